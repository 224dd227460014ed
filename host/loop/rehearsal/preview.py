"""The next request, worked out in a copy of the session, with nothing stored or sent."""

import contextlib
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from ...contracts.entries import Entry, Section, SessionHeader
from ...contracts.messages import Message
from ...contracts.tools import ToolSpec
from ...events import SessionEnd, SessionStart
from ...session.memory import MemorySession
from ...session.projection import Projection
from ...session.session import Session
from ...session.tree import SessionTree
from ..assemble import select_tools, update_prompt
from ..result import halts_as_errors
from ..setup.begin import take_up
from ..state import RunState


class Preview(NamedTuple):
    """What the next request holds, before its prompt. `owners` gives each tool's plugin."""

    sections: Sequence[Section]
    tools: Sequence[ToolSpec]
    owners: Mapping[str, str]
    messages: Sequence[Message]
    model: str | None
    window: int | None


def preview_of(run: RunState) -> Preview:
    projection, model = run.projection, getattr(run, "model", None)
    owners = {name: found.plugin for name in projection.declared if (found := run.find_tool(name))}
    return Preview(
        projection.sections,
        list(projection.declared.values()),
        owners,
        projection.history(),
        getattr(model, "name", None),
        getattr(model, "window", None),
    )


async def preview(run: RunState, *, opening: bool = True) -> Preview:
    """Without `opening`, no handler of SessionStart runs, so the messages lack what those would add."""
    async with rehearsed(run, opening=opening):
        return preview_of(run)


@contextlib.asynccontextmanager
async def rehearsed(run: RunState, *, opening: bool, quiet: bool = False) -> AsyncIterator[RunState]:
    """The run as it would be before its first request."""
    id = run.options.get("session")
    stored = await run.runtime.read(id) if id else None
    entries, last = (stored.entries, run.runtime.kept(stored)) if stored else ((), None)
    path, projection = (last.path, last.projection.copy()) if last else (SessionTree(entries).path(), None)
    if quiet:
        run.outlet.listeners.clear()
        run.glancing = True
    async with rehearsal(run, path, entries, projection):
        await take_up(run, needs_model=False)  # without a key, only the window is unknown
        await select_tools(run)
        start = SessionStart(session_id=run.session_id, source="resume" if id else "new")
        started = await run.dispatch(start) if opening else None
        await update_prompt(run)
        run.checkpoint()
        if started:
            await run.add_context(started, standing=True)
            await run.emit(SessionEnd(session_id=run.session_id))
        yield run


@contextlib.asynccontextmanager
async def rehearsal(
    run: RunState, path: Sequence[Entry], entries: Sequence[Entry] = (), projection: Projection | None = None
) -> AsyncIterator[None]:
    """Gives the run a session that is kept nowhere, in which plugins can call no model and no tool."""
    header = SessionHeader(id=run.session_id, cwd=str(run.cwd), time=time.time())
    run.session = Session(header, MemorySession(header, keeps_output=False), path, entries or path, projection)
    run.rehearsing = True
    try:
        with halts_as_errors():
            yield
    finally:
        await run.outlet.close()
