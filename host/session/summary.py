"""How stores describe a session in a list."""

from collections.abc import Iterable
from pathlib import Path

from ..contracts.entries import Entry, MessageEntry, SessionHeader, SessionStore, SessionSummary
from ..contracts.messages import UserMessage
from ..errors import ConfigError


async def latest_session(store: SessionStore, cwd: Path) -> str:
    """The id of the folder's latest session."""
    for summary in await store.summaries(cwd, limit=1):
        return summary.header.id
    raise ConfigError("This folder has no sessions. `hookhost sessions --all` lists those of other folders.")


def summarise(
    header: SessionHeader, entries: Iterable[Entry], updated: float, unprompted: bool, title: str
) -> SessionSummary | None:
    """None for a session that no person prompted, unless those are wanted. Reads no further than the first prompt."""
    if header.started_by is None:
        for entry in entries:
            match entry:
                case MessageEntry(message=UserMessage(source=None) as prompt):
                    return SessionSummary(header, updated, prompt.text, title)
    return SessionSummary(header, updated, "", title) if unprompted else None
