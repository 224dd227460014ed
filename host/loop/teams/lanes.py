"""With `host.max_runs`, a session's runs take turns, and at most that many sessions run at once."""

import asyncio
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..state import RunState


class Lanes:
    def __init__(self, max_runs: int | None = None) -> None:
        self._slots = asyncio.Semaphore(max_runs) if max_runs else None
        self._sessions: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def enter(self, run: RunState) -> None:
        """A run that waits for its session holds no slot. A child or an aside needs none: a run may be awaiting it."""
        if self._slots and not (run.parent or run.aside):
            await run.held.enter_async_context(self._sessions.setdefault(run.session_id, asyncio.Lock()))
            await run.held.enter_async_context(self._slots)
