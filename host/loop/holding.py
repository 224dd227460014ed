"""Holds a reply back, from every screen and from its tools, until a plugin's check has ended."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ..contracts.messages import AssistantMessage, Text
from ..events import Event, TextDelta, ThinkingDelta, ToolCallDelta
from .outlet import Outlet


class Hold:
    """`checks` are of the prompt, and run beside the request. `whole` keeps all deltas until the reply is final."""

    def __init__(self, outlet: Outlet) -> None:
        self.checks: list[asyncio.Future[Any]] = []
        self.whole = False
        self.shown_as: Callable[[str], Awaitable[str]] | None = None
        self._outlet = outlet
        self._deltas: list[Event[Any]] = []

    @property
    def passed(self) -> bool:
        return all(check.done() and not check.cancelled() and not check.exception() for check in self.checks)

    async def emit[E: Event[Any]](self, event: E) -> E:
        if not isinstance(event, TextDelta | ThinkingDelta | ToolCallDelta):
            return await self._outlet.emit(event)
        if not self.whole:
            self._deltas.append(event)
            if self.passed:
                await self._release()
        return event

    def forget_attempt(self) -> None:
        self._deltas.clear()

    async def wait(self) -> None:
        """Return once every check has passed. One that fails interrupts the run."""
        if self.checks:
            await asyncio.gather(*self.checks)
            self.checks.clear()
            await self._release()

    async def show(self, reply: AssistantMessage) -> str | None:
        """For a reply that was held whole, emit the text that its handlers left. Returns any that took its place."""
        texts = [block.text for block in reply.content if isinstance(block, Text)] if self.whole else []
        shown_as, self.whole, self.shown_as = self.shown_as, False, None
        if shown_as and reply.text:
            return (await self._outlet.emit(TextDelta(text=await shown_as(reply.text)))).text
        for text in texts:
            await self._outlet.emit(TextDelta(text=text))
        return None

    async def abandon(self) -> bool:
        """End the checks, and say whether the prompt failed to pass any of them."""
        passed = self.passed
        for check in self.checks:
            check.cancel()
        await asyncio.gather(*self.checks, return_exceptions=True)
        return not passed

    async def _release(self) -> None:
        deltas, self._deltas = self._deltas, []
        for delta in deltas:
            await self._outlet.emit(delta)
