"""The events that one reader of `run.events()` has yet to read."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any

from ..errors import LimitReachedError
from ..events import Event, PermissionRequest, ProviderRequest
from .state import RunState

MAX_EVENTS = 250_000
MAX_BYTES = 500_000_000  # of requests, each of which holds the whole conversation


class Backlog:
    """The run does not wait for its reader, who may mean to read only once it has ended."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._events: deque[Event[Any]] = deque()
        self._bytes = 0
        self._ended = self._overflowed = False
        self._news = asyncio.Event()

    def add(self, event: Event[Any]) -> None:
        if self._ended:
            return
        if not self._events:
            self._news.set()
        self._events.append(event)
        if type(event) is PermissionRequest and self in self._run.unread:
            self._run.unread[self] += 1
        elif type(event) is ProviderRequest:
            self._bytes += len(event.payload)
        if len(self._events) > MAX_EVENTS or self._bytes > MAX_BYTES:
            self._ended = self._overflowed = True

    def end(self) -> None:
        self._ended = True
        self._news.set()

    async def read(self) -> AsyncGenerator[Event[Any]]:
        run = self._run
        run.unread[self] = 0
        try:
            while self._events or not self._ended:
                if not self._events:
                    self._news.clear()
                    await self._news.wait()
                    continue
                yield (event := self._events.popleft())
                if type(event) is PermissionRequest:
                    run.unread[self] = max(run.unread[self] - 1, 0)
                    run.nudge.set()
                elif type(event) is ProviderRequest:
                    self._bytes -= len(event.payload)
            if self._overflowed:
                limit = f"{MAX_EVENTS:,} events or {MAX_BYTES:,} bytes"
                raise LimitReachedError(f"The reader fell over {limit} behind the run, and missed the rest.")
        finally:
            self.end()
            del run.unread[self]
            run.nudge.set()
