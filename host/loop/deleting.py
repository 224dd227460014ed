"""Removes sessions, and tells the plugins that keep something for them."""

from collections.abc import Iterable

from ..errors import ConfigError
from ..events import SessionsDeleted
from .scope import Scope


async def delete_sessions(scope: Scope, ids: Iterable[str]) -> list[str]:
    """Returns the ids that are gone. Those of the sessions that their runs started, such as a summary's, are too."""
    if isinstance(ids, str):
        raise ConfigError("Give the sessions' ids as a list.")
    store = scope.runtime.store
    known = [summary.header for summary in await store.summaries(unprompted=True)]
    deleted: list[str] = []
    while ids := list(dict.fromkeys(ids)):
        gone = dict.fromkeys(await store.delete(ids))
        deleted += gone
        ids = [header.id for header in known if header.started_by in gone and header.id not in deleted]
    for id in deleted:
        scope.runtime.ended.pop(id, None)
    if deleted:
        await scope.emit(SessionsDeleted(session_ids=tuple(deleted)))
    return deleted
