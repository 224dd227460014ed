"""Execute: give each of a reply's calls exactly one result, whatever goes wrong."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from ..concurrency import is_own_failure
from ..contracts.data import clean_json, unchecked
from ..contracts.entries import CallEntry, HeldCall
from ..contracts.messages import AssistantMessage, ToolCall, ToolMessage, ToolResult
from ..errors import ToolError, choices, describe
from ..events import PermissionDenied, PostToolBatch, PostToolUse, PostToolUseFailure, ToolStart
from ..events.tools import CallEvent, ResultEvent
from ..registry.registrations import Registration
from ..session.tree import new_id
from .calls.judge import Judgement, judge, settle, unasked, undeferred
from .calls.output import as_result, failure, fitted
from .result import Ending, Halt
from .state import RunState

MAX_SIDE_BY_SIDE = 100  # each may hold a thread, a process and open files


async def execute(run: RunState, reply: AssistantMessage) -> None:
    """Neighbouring calls that only read run side by side. Any other call waits for all before it, and runs alone."""
    if not run.projection.open_calls:
        return

    def only_reads(call: ToolCall) -> bool:
        return call.name in run.tools and run.tools[call.name].value.effect == "read"

    async def answer(call: ToolCall) -> None:
        if call.id in run.projection.started:  # by a run that died: it may have taken effect, so it is not repeated
            await _store(run, run.projection.interrupted(call))
        elif isinstance(result := await _perform(run, call, run.tools.get(call.name)), HeldCall):
            run.deferred.append(result)
        else:
            await _store(run, ToolMessage(call_id=call.id, tool=call.name, **vars(result)))

    for reads, neighbours in itertools.groupby(list(run.projection.open_calls.values()), only_reads):
        for group in [list(neighbours)] if reads else [[call] for call in neighbours]:
            run.checkpoint()
            await (answer(group[0]) if len(group) == 1 else _side_by_side(answer, group))
            if waiting := run.deferred:
                raise Halt(
                    Ending("waiting", f"Deferred by {waiting[0].plugin}: {waiting[0].reason}", waiting[0].plugin)
                )

    batch = unchecked(PostToolBatch, calls=tuple(reply.tool_calls), results=run.projection.latest_results())
    await run.add_context(await run.dispatch(batch))


async def abandon_calls(run: RunState) -> None:
    """Answer the calls that are left, because they will never run."""
    for call in list(run.projection.open_calls.values()):
        await _store(run, run.projection.interrupted(call))


async def call_for_plugin(run: RunState, plugin: str, name: str, input: dict[str, Any], *, ask: bool) -> ToolResult:
    run.must_be_live()
    call = ToolCall(id=f"call_{new_id()}", name=name, input=input)
    tool = run.find_tool(name)
    result = await _perform(run, call, tool, caller=plugin, ask=ask)
    if isinstance(result, HeldCall):
        result = failure(f"Deferred by {result.plugin}, but a plugin's call cannot wait: {result.reason}")
    await run.append(CallEntry, call_id=call.id, tool=name, state="finished", caller=plugin, result=result)
    return result


async def _perform(
    run: RunState, call: ToolCall, tool: Registration | None, caller: str | None = None, *, ask: bool = True
) -> ToolResult | HeldCall:
    """The call's result, unless it is deferred."""
    if call.error or tool is None:
        problem = call.error or f"There is no tool named {call.name}.{choices(call.name, run.visible_tools)}"
        return await _review(run, call, failure(problem))
    try:
        judgement = await judge(run, call, tool)
    except ToolError as error:
        return await _review(run, call, failure(str(error)))
    run.checkpoint()
    withdrawn = caller is None and call.name in run.projection.declared and call.name not in run.visible_tools
    if withdrawn and not (judgement.verdict and judgement.verdict.decision == "deny"):
        return await _review(run, call, failure(f"The tool {call.name} is no longer available."))
    judgement = await _settled(run, call, tool, judgement, caller, ask=ask)
    if (verdict := judgement.verdict) is None or verdict.decision == "allow":
        return await _run_tool(run, unchecked(ToolCall, **vars(call) | {"input": judgement.input}), tool)

    about: dict[str, Any] = {"call_id": call.id, "tool": call.name, "input": judgement.input}
    held = HeldCall(**about, plugin=verdict.plugin, reason=verdict.reason, flags=verdict.flags)
    if verdict.decision == "defer":
        return held
    for each in run.lineage():
        each.denied.append(held)
    await run.emit(PermissionDenied(**about, verdict=verdict))
    return failure(f"Denied by {verdict.plugin}: {verdict.reason}")


async def _settled(
    run: RunState, call: ToolCall, tool: Registration, judged: Judgement, caller: str | None, *, ask: bool
) -> Judgement:
    """The last word on a call, which is in the log before anything acts on it."""
    judgement = await settle(run, call, tool, judged) if ask else unasked(judged)
    if run.parent:
        judgement = undeferred(judgement)
    decision = judgement.verdict.decision if judgement.verdict else "allow"
    await run.append(
        CallEntry,
        call_id=call.id,
        tool=call.name,
        state={"allow": "started", "defer": "waiting", "deny": "denied"}[decision],
        effect=tool.value.effect,
        verdicts=judgement.verdicts,
        answers=len(judgement.verdicts) - len(judged.verdicts),
        input=judgement.input if judgement.rewritten_by or caller or decision == "defer" else None,
        rewritten_by=judgement.rewritten_by,
        caller=caller,
    )
    return judgement


async def _run_tool(run: RunState, call: ToolCall, tool: Registration) -> ToolResult:
    await run.emit(_about(ToolStart, call))
    run.checkpoint()
    started = time.perf_counter()
    try:
        value = await tool.value.run(call.input, run.runtime.make_context(tool.plugin, run, call))
        result = await as_result(value)
        if call.name in run.agent.stop_at:
            run.returned[call.id] = value
    except BaseException as error:
        if not is_own_failure(error):
            raise
        result = failure(describe(error))
    seconds = time.perf_counter() - started
    await run.outlet.flush()
    return await _review(run, call, result, seconds)


async def _review(run: RunState, call: ToolCall, result: ToolResult, seconds: float = 0.0) -> ToolResult:
    """Let handlers change a result, and only then cut it to size, so that no file holds what one of them removed."""

    async def fit(event: ResultEvent) -> ResultEvent:
        bounded = fitted(event.result, run.settings["host"].max_tool_output, run.session.writer)
        return event if bounded is event.result else event.model_copy(update={"result": bounded})

    kind: type[ResultEvent] = PostToolUseFailure if result.is_error else PostToolUse
    outcome = await run.dispatch(_about(kind, call, result=result, seconds=seconds), fit)
    if outcome.rewritten_by:
        run.returned.pop(call.id, None)
    await run.add_context(outcome)
    return failure(f"The result is withheld: {outcome.withheld.reason}") if outcome.withheld else outcome.event.result


def _about[E: CallEvent[Any]](kind: type[E], call: ToolCall, **more: Any) -> E:
    """An event with its own copy of the call's input."""
    return unchecked(kind, call_id=call.id, tool=call.name, input=clean_json(call.input), **more)


async def _store(run: RunState, result: ToolMessage) -> None:
    await run.store_states()
    await run.record(result)


async def _side_by_side(answer: Callable[[ToolCall], Awaitable[None]], calls: list[ToolCall]) -> None:
    waiting = iter(calls)

    async def take_calls() -> None:
        for call in waiting:
            await answer(call)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in calls[:MAX_SIDE_BY_SIDE]:
                group.create_task(take_calls())
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None
