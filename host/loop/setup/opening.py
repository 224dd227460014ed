"""Gives a run its session: a new one, a stored one, a branch of one, or the caller's own messages."""

import functools
import time
from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from ...contracts.entries import Entry, MessageEntry, SessionHeader, SessionStore, StoredSession
from ...contracts.messages import Message, UserMessage
from ...errors import ConfigError, describe
from ...events import Notification, PostBranch, PreBranch
from ...session.memory import MemoryStore
from ...session.session import Session
from ...session.tree import SessionTree
from ..options import check_length
from ..state import RunState
from .choices import follow_choices


async def open_session(run: RunState) -> list[UserMessage]:
    """Returns the prompts at the end of the caller's own messages, which are new and have yet to pass their gates."""
    store, id, messages = run.runtime.store, run.options.get("session"), run.options.get("messages")
    if messages is not None:
        return await _from_messages(run, messages)
    if id is None:
        await _create(run, store)
    elif run.options.get("fork"):
        await _fork(run, await run.runtime.read(id))
    elif draft := run.runtime.drafts.get(id):
        run.session = Session(draft.header, await store.create(draft.header), draft.entries)
    else:
        await _resume(run, id)
    return []


async def release_session(run: RunState) -> None:
    """A front end goes on with a session's id, so the host remembers one that has not been written."""
    session = run.session
    goes_on = (session.drafting or run.options.get("commands")) and not run.options.get("work")
    if session.is_new and goes_on and run.options.get("messages") is None:
        run.runtime.drafts[run.session_id] = session.draft()
    elif not session.is_new:
        run.runtime.drafts.pop(run.session_id, None)
    if run.options.get("session") and not run.parent:
        run.runtime.keep(session)
    await session.writer.close()


async def _create(
    run: RunState, store: SessionStore, forked_from: str | None = None, path: Sequence[Entry] = ()
) -> None:
    started_by = run.parent.session_id if run.parent else None
    header = SessionHeader(
        id=run.session_id,
        cwd=str(run.cwd),
        time=time.time(),
        forked_from=forked_from,
        started_by=started_by,
        started_by_call=run.started_by_call,
    )
    run.session = Session(header, await store.create(header), path)


async def _from_messages(run: RunState, messages: Sequence[object]) -> list[UserMessage]:
    try:
        valid = _messages_adapter().validate_python(messages)
    except ValidationError as error:
        raise ConfigError(f"messages: {describe(error)}.") from None
    for message in valid:
        check_length(message.text, "One of the messages")
    await _create(run, MemoryStore(keeps_output=False))
    prompts: list[UserMessage] = []
    while valid and isinstance(last := valid[-1], UserMessage) and last.source is None:
        prompts.insert(0, last)
        valid.pop()
    for message in valid:
        await run.session.append(MessageEntry, message=message)
    return prompts


async def _fork(run: RunState, stored: StoredSession) -> None:
    tree, chosen = await _choose_path(run, stored)
    path = list(chosen)
    # A label may have been given further on, or on another branch.
    copied = SessionTree(path)
    for name, target in (dict.fromkeys(copied.labels) | tree.labels).items():
        if (kept := target if target in copied.positions else None) != copied.labels.get(name):
            path.append(copied.label(name, kept).model_copy(update={"parent_id": path[-1].id}))
    await _create(run, run.runtime.store, stored.header.id, path)
    run.branched = _arrival(run, tree.leaf, stored.header.id)


async def _resume(run: RunState, id: str) -> None:
    stored, writer = await run.runtime.store.open(id)
    run.session_id = stored.header.id
    if not (run.options.get("from_entry") or stored.damage) and (last := run.runtime.kept(stored)):
        run.session = last.continued(writer)
        return
    try:
        tree, path = await _choose_path(run, stored)
        run.session = Session(stored.header, writer, path, stored.entries)
    except BaseException:
        await writer.close()
        raise
    if run.options.get("from_entry"):
        run.branched = _arrival(run, tree.leaf)


async def _choose_path(run: RunState, stored: StoredSession) -> tuple[SessionTree, Sequence[Entry]]:
    for problem in stored.damage:
        await run.emit(Notification(message=problem, level="warning"))
    tree, fork, name = SessionTree(stored.entries), bool(run.options.get("fork")), run.options.get("from_entry")
    leaf = tree.destination(name).id if name else tree.leaf
    if fork or name:
        await run.emit(PreBranch(session_id=stored.header.id, entry_id=leaf, fork=fork))
    return tree, tree.path(leaf)


async def go_to(run: RunState, name: str) -> None:
    """Move within the open session. Plugins' state goes back too."""
    await run.store_states()
    tree = run.session.tree()
    leaf = tree.destination(name).id
    await run.emit(PreBranch(session_id=run.session_id, entry_id=leaf, fork=False))
    await run.store_states()
    run.session.move(tree.path(leaf))
    run.forget_states()
    follow_choices(run)
    run.prompt_is_stale = True
    await run.emit(_arrival(run, tree.leaf))


def _arrival(run: RunState, left: str | None, forked_from: str | None = None) -> PostBranch:
    return PostBranch(session_id=run.session_id, entry_id=run.session.leaf, forked_from=forked_from, left=left)


@functools.cache
def _messages_adapter() -> TypeAdapter[list[Message]]:
    return TypeAdapter(list[Message])
