"""The one way out for events: through their handlers, and then to whoever listens."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ..errors import ConfigError, describe
from ..events import EndRun, Event, HandlerReturned, Notification, PluginFailed
from ..events.dispatch import Handler, Outcome, dispatch
from .cascade import Cascade
from .result import Ending, Halt

Listener = Callable[[Event[Any]], object]

MAX_POSTED = 50_000

log = logging.getLogger("hookhost")


def log_problems(event: Event[Any]) -> None:
    """A host's default listener."""
    if type(event) is PluginFailed or (type(event) is Notification and event.level == "warning"):
        log.warning(event.message)


class Outlet:
    """`ending` is set once a handler has asked for the run to end."""

    def __init__(self, context_for: Callable[[str], object], listeners: Sequence[Listener]) -> None:
        self.listeners = list(listeners)
        self.ending: Ending | None = None
        self.chains: Mapping[str, Sequence[Handler]] = {}
        self.traced = False
        self._context_for = context_for
        self.loop = asyncio.get_running_loop()
        self._posted: deque[tuple[Callable[[], Awaitable[object]], Cascade]] = deque()
        self._poster: asyncio.Task[None] | None = None
        self.closed = False

    def handles(self, event: type[Event[Any]]) -> bool:
        return event.__name__ in self.chains

    async def emit[E: Event[Any]](self, event: E, settle: Callable[[E], Awaitable[E]] | None = None) -> E:
        """Announce an event and return it as its handlers left it. A denial blocks the run."""
        if settle is None and type(event).__name__ not in self.chains:
            self.tell(event)
            return event
        return self.passed(await self.dispatch(event, settle))

    async def dispatch[E: Event[Any]](self, event: E, settle: Callable[[E], Awaitable[E]] | None = None) -> Outcome[E]:
        """Announce an event, and leave it to the caller to act on the replies."""
        trace: list[HandlerReturned] | None = [] if self.traced and type(event) is not HandlerReturned else None
        outcome = await dispatch(self.chains.get(type(event).__name__, ()), event, self._context_for, settle, trace)
        for returned in trace or ():
            await self.emit(returned)
        if not outcome.withheld:
            self.tell(outcome.event)
        for handler, message in outcome.failures:
            failure = PluginFailed(plugin=handler.plugin, message=message)
            if isinstance(event, PluginFailed):
                self.tell(failure)
            else:
                await self.emit(failure)
        for handler, reply in outcome.all(EndRun):
            self.ending = self.ending or Ending(reply.status, reply.reason, handler.plugin)
        return outcome

    def passed[E: Event[Any]](self, outcome: Outcome[E]) -> E:
        if (verdict := outcome.verdict) and verdict.decision == "deny":
            raise Halt(
                self.ending or Ending("blocked", f"Blocked by {verdict.plugin}: {verdict.reason}", verdict.plugin)
            )
        return outcome.event

    def post(self, what: str, job: Callable[[], Awaitable[object]]) -> None:
        """Run a job soon, after those posted before it. This is how sync code, in any thread, emits and stores."""
        if not self.closed:
            if len(self._posted) >= MAX_POSTED:
                raise ConfigError(f"{what} is refused, because {MAX_POSTED:,} events are waiting to go out.")
            self._posted.append((job, Cascade(what)))
            self.loop.call_soon_threadsafe(self._start_poster)

    def post_event(self, event: Event[Any]) -> None:
        self.post(type(event).__name__, lambda: self.emit(event))

    async def flush(self) -> None:
        """Wait for the jobs posted so far."""
        self._start_poster()
        if self._poster and not self._poster.done() and self._poster is not asyncio.current_task():
            await asyncio.wait([self._poster])

    async def close(self) -> None:
        await self.flush()
        self.closed = True
        self._posted.clear()

    def _start_poster(self) -> None:
        if self._posted and (self._poster is None or self._poster.done()):
            self._poster = self.loop.create_task(self._run_posted())

    async def _run_posted(self) -> None:
        while self._posted:
            job, cascade = self._posted.popleft()
            if cascade.stopped:
                continue
            try:
                # On a Halt the event was withheld, and the failure behind that was reported.
                with cascade, contextlib.suppress(Halt):
                    await job()
            except Exception as error:
                self.tell(Notification(message=describe(error), level="warning"))

    def tell(self, event: Event[Any]) -> None:
        for listener in self.listeners:
            try:
                listener(event)
            except Exception:
                log.exception("A listener failed on %s.", type(event).__name__)
