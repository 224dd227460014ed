"""Walks an event's handlers. pluggy registers and validates them, but it cannot await."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..concurrency import in_thread, is_own_failure, resolved
from ..contracts.entries import Decision, Verdict
from ..errors import ConfigError, describe, raised_at
from .base import Event
from .host import HandlerReturned
from .replies import Ask, Deny, Rewrite, Ruling

# A responder is an unmarked handler of an event that takes replies but cannot be denied.
Stage = Literal["rewriter", "responder", "gate", "observer"]
STAGES: tuple[Stage, ...] = ("rewriter", "responder", "gate", "observer")
STRENGTH: dict[Decision, int] = {"allow": 0, "ask": 1, "defer": 2, "deny": 3}

_deadline: contextvars.ContextVar[asyncio.Timeout | None] = contextvars.ContextVar("deadline", default=None)


class Handler(NamedTuple):
    plugin: str
    function: Callable[..., Any]
    parameters: tuple[str, ...]
    stage: Stage
    accepts: tuple[type, ...]
    tools: frozenset[str] | None
    when: Callable[[Any], object] | None
    deadline: float | None
    threaded: bool

    @property
    def name(self) -> str:
        return f"{self.plugin}.{self.function.__name__}"


@dataclass(slots=True, eq=False)
class Outcome[E: Event[Any]]:
    """An event as its handlers left it, and what they said.

    `withheld` says why nobody may use the event: a rewriter failed, so it may hold what that one would have removed.
    Or a rewrite has withdrawn it, and the decision is then "ask".
    """

    event: E
    replies: list[tuple[Handler, object]] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    rewritten_by: list[str] = field(default_factory=list)
    failures: list[tuple[Handler, str]] = field(default_factory=list)
    withheld: Verdict | None = None

    @property
    def verdict(self) -> Verdict | None:
        return strongest(self.verdicts) if self.verdicts else None

    def all[T](self, kind: type[T]) -> list[tuple[Handler, T]]:
        return [(handler, reply) for handler, reply in self.replies if isinstance(reply, kind)]


def strongest(verdicts: Sequence[Verdict]) -> Verdict | None:
    return max(verdicts, key=lambda verdict: STRENGTH[verdict.decision], default=None)


async def dispatch[E: Event[Any]](
    chain: Sequence[Handler],
    event: E,
    context_for: Callable[[str], object],
    settle: Callable[[E], Awaitable[E]] | None = None,
    trace: list[HandlerReturned] | None = None,
) -> Outcome[E]:
    """Call a chain in order. `settle` runs once, after the last handler that may rewrite and before the first gate."""
    outcome, call = Outcome(event), _call if trace is None else functools.partial(_traced_call, trace)
    for handler in chain:
        if settle and handler.stage in ("gate", "observer"):
            outcome.event, settle = await settle(outcome.event), None
        if handler.tools is not None and vars(event)["tool"].casefold() not in handler.tools:
            continue
        try:
            if handler.when and not handler.when(context_for(handler.plugin)):
                continue
            if (reply := await call(handler, outcome.event, context_for)) is not None:
                _apply(outcome, handler, reply)
        except BaseException as error:
            if not is_own_failure(error):
                raise
            _fail(outcome, handler, error)
        if outcome.withheld:
            return outcome
    if settle:
        outcome.event = await settle(outcome.event)
    return outcome


async def _call(handler: Handler, event: Event[Any], context_for: Callable[[str], object]) -> object:
    arguments = [event.isolated() if name == "event" else context_for(handler.plugin) for name in handler.parameters]
    reply = (
        in_thread(functools.partial(handler.function, *arguments)) if handler.threaded else handler.function(*arguments)
    )
    if reply is None:
        return None
    if handler.deadline in (None, math.inf):
        return await resolved(reply)
    limit = asyncio.timeout(handler.deadline)
    token = _deadline.set(limit)
    try:
        async with limit:
            while reply is not None and inspect.isawaitable(reply):  # a function in a thread may return a coroutine
                reply = await reply
    except TimeoutError:
        if not limit.expired():
            raise
    finally:
        _deadline.reset(token)
    # The clock is read too, because async code that blocks the loop cannot be interrupted.
    if limit.expired() or asyncio.get_running_loop().time() > (limit.when() or math.inf):
        raise ConfigError(f"it timed out after {handler.deadline:g} s")
    return reply


async def _traced_call(
    trace: list[HandlerReturned], handler: Handler, event: Event[Any], context_for: Callable[[str], object]
) -> object:
    started, shown = time.perf_counter(), "failed"
    try:
        reply = await _call(handler, event, context_for)
        shown = repr(reply) if isinstance(reply, Rewrite | None) else type(reply).__name__
        shown += f": {reply.reason}" if isinstance(reply, Ruling) and reply.reason else ""
        return reply
    finally:
        about = {"event": type(event).__name__, "plugin": handler.plugin, "handler": handler.function.__name__}
        trace.append(HandlerReturned(**about, reply=shown, seconds=time.perf_counter() - started))


def _apply(outcome: Outcome[Any], handler: Handler, reply: object) -> None:
    event = outcome.event
    if not isinstance(reply, handler.accepts):
        accepted = " or ".join([*(kind.__name__ for kind in handler.accepts), "None"])
        hint = ' To rewrite, mark it role="rewriter".' if isinstance(reply, Rewrite) and event.rewritable else ""
        raise ConfigError(f"it returned {reply!r:.80}, but may only return {accepted}.{hint}")
    if isinstance(reply, Rewrite):
        for name in reply.changes.keys() - set(event.rewritable):
            raise ConfigError(f"it rewrote {name}, but may only rewrite {' or '.join(event.rewritable)}")
        outcome.event = type(event)(**vars(event) | reply.changes)
        outcome.rewritten_by.append(handler.plugin)
        if reply.verdict is not None:
            _apply(outcome, handler, reply.verdict)
        if event.withdrawn_by_rewrite and outcome.event != event:
            outcome.withheld = _verdict(handler, Ask(f"It changed the {' and '.join(reply.changes)}."))
    elif isinstance(reply, Ruling):
        outcome.verdicts.append(_verdict(handler, reply))
    else:
        outcome.replies.append((handler, reply))


def _fail(outcome: Outcome[Any], handler: Handler, error: BaseException) -> None:
    where = raised_at(error, handler.function.__code__.co_filename)
    message = f"{handler.name} failed on {type(outcome.event).__name__} ({where}): {describe(error)}"
    outcome.failures.append((handler, message))
    if handler.stage in ("gate", "rewriter"):
        outcome.verdicts.append(_verdict(handler, Deny(message)))
    if handler.stage == "rewriter":
        outcome.withheld = outcome.verdicts[-1]


def _verdict(handler: Handler, ruling: Ruling) -> Verdict:
    name = handler.function.__name__
    return Verdict(decision=ruling.decision, plugin=handler.plugin, handler=name, **vars(ruling))


@contextlib.contextmanager
def deadline_paused() -> Iterator[None]:
    """Stop the clock of the handler that is running, while it waits for a person."""
    limit, loop = _deadline.get(), asyncio.get_running_loop()
    if limit is None or (due := limit.when()) is None or limit.expired():
        yield
        return
    remaining = due - loop.time()
    _reschedule(limit, None)
    try:
        yield
    finally:
        _reschedule(limit, loop.time() + remaining)


def _reschedule(limit: asyncio.Timeout, when: float | None) -> None:
    with contextlib.suppress(RuntimeError):  # a task that the handler started can outlive it
        limit.reschedule(when)
