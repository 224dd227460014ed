"""Getting a person's word on a call: from a handler, a callback, the run's handle, or a later process."""

import asyncio
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ...concurrency import call_off_loop, is_own_failure
from ...contracts.entries import Verdict
from ...errors import ConfigError, describe, did_you_mean
from ...events import Allow, Defer, Deny, PermissionGranted, PermissionRequest
from ...events.dispatch import deadline_paused, strongest
from ...events.replies import Ruling
from ..state import RunState


def by_host(ruling: Ruling, handler: str = "approval") -> Verdict:
    return Verdict(plugin="host", handler=handler, **vars(ruling), decision=ruling.decision)


def check_answers(run: RunState) -> None:
    """Answers given before a run has begun are for the calls that its session is waiting on."""
    waiting = run.projection.waiting
    if run.answers and not waiting:
        raise ConfigError("No call of this session is waiting for approval.")
    for id in (id for id in run.answers if id is not None and id not in waiting):
        raise ConfigError(f"The call {id} is not waiting for approval.{did_you_mean(id, waiting)}")
    if answer := run.answers.pop(None, None):
        run.answers = dict.fromkeys(waiting, answer) | run.answers


def earlier_answer(run: RunState, answer: Ruling | None, call_id: str, input: dict[str, object]) -> Verdict | None:
    """The answer to a deferred call. An approval is of the input that was shown, and of no other."""
    if answer is None or (isinstance(answer, Allow) and run.projection.waiting.get(call_id) != input):
        return None
    return by_host(answer, "resume")


async def ask(run: RunState, request: PermissionRequest) -> tuple[list[Verdict], dict[str, Any]]:
    """At least one answer, and the input that they are about. The last is "ask" only if its handler changed that."""
    seconds = run.settings["host"].approval_timeout
    with deadline_paused():
        async with run.root.asking:  # one question at a time
            try:
                async with asyncio.timeout(seconds):
                    outcome = await run.dispatch(request)
                    if (withdrawal := outcome.withheld) and withdrawal.decision == "ask":
                        return [*outcome.verdicts, withdrawal], outcome.event.input
                    return outcome.verdicts or await _callers_answer(run, request), request.input
            except TimeoutError:
                reason = f"{request.reason} Nobody approved it within {seconds:g} s."
                return [by_host(Deny(reason.lstrip(), request.rules))], request.input


async def announce_approval(run: RunState, request: PermissionRequest, answers: Sequence[Verdict]) -> None:
    if (answer := strongest(answers)) and answer.decision == "allow":
        call = {name: getattr(request, name) for name in ("call_id", "tool", "input", "rules")}
        await run.emit(PermissionGranted(**call, remember=answer.remember or "once"))


async def _callers_answer(run: RunState, request: PermissionRequest) -> list[Verdict]:
    if callback := run.options.get("can_use_tool"):
        return [by_host(await _call_back(callback, request), "can_use_tool")]
    if answer := await _from_handle(run.root, request.call_id):
        return [by_host(answer)]
    if run.settings["host"].unanswered == "defer":
        return [by_host(Defer(request.reason, request.rules))]
    reason = f"{request.reason} Nobody was there to approve it, nor will be in this run."
    return [by_host(Deny(reason.lstrip(), request.rules))]


async def _call_back(callback: Callable[[PermissionRequest], object], request: PermissionRequest) -> Ruling:
    try:
        answer = await call_off_loop(functools.partial(callback, request.isolated()))
    except BaseException as error:
        if not is_own_failure(error):
            raise
        return Deny(f"can_use_tool failed: {describe(error)}")
    match answer:
        case Allow() | Deny() | Defer():
            return answer
        case bool():
            return Allow("Approved.") if answer else Deny("The user refused it.")
        case _:
            return Deny(f"can_use_tool returned {answer!r:.80}, not True, False, Allow, Deny or Defer.")


async def _from_handle(run: RunState, call_id: str) -> Ruling | None:
    """Whoever reads `run.events()` may answer before reading on. With "wait", anyone may, until the timeout."""
    while call_id not in run.answers:
        if run.settings["host"].unanswered != "wait" and not any(run.unread.values()):
            return None
        run.nudge.clear()
        await run.nudge.wait()
    return run.answers.pop(call_id)
