"""Whether a call may run, and with what input."""

import json
from dataclasses import dataclass, replace
from typing import Any

from ...contracts.entries import Verdict
from ...contracts.messages import ToolCall
from ...contracts.tools import Tool
from ...errors import ToolError, describe, one_line
from ...events import Ask, PermissionRequest, PreToolUse
from ...events.dispatch import strongest
from ...events.replies import Ruling
from ...registry.registrations import Registration
from ..state import RunState
from .approval import announce_approval, ask, by_host, earlier_answer


@dataclass(frozen=True)
class Judgement:
    """What the handlers made of a call. `verdict` is the one that decides; with none, the call runs."""

    input: dict[str, Any]
    verdict: Verdict | None
    verdicts: tuple[Verdict, ...]
    rewritten_by: tuple[str, ...]


async def judge(run: RunState, call: ToolCall, registered: Registration) -> Judgement:
    """Pass a call through the gates. Raises `ToolError` if its input is invalid, as sent or as rewritten."""
    tool: Tool = registered.value
    proposed = _validated(tool, call.input, "The input")
    event = PreToolUse(call_id=call.id, tool=call.name, input=proposed, effect=tool.effect, owner=registered.plugin)

    async def validate_again(final: PreToolUse) -> PreToolUse:
        if final is event:
            return final
        return final.model_copy(update={"input": _validated(tool, final.input, "As a plugin rewrote it, the input")})

    outcome = await run.dispatch(event, validate_again)
    await run.add_context(outcome)
    verdicts = outcome.verdicts
    if tool.needs_approval:
        verdicts.append(by_host(Ask(f"{tool.name} needs approval.", (tool.name,)), "needs_approval"))
    return Judgement(outcome.event.input, strongest(verdicts), tuple(verdicts), tuple(outcome.rewritten_by))


async def settle(run: RunState, call: ToolCall, registered: Registration, judgement: Judgement) -> Judgement:
    """Add a person's word, where one is needed or was given. The verdict is then never "ask"."""
    given = run.answers.pop(call.id, None)
    first, input = await _answered(run, call, judgement, given)
    if first.verdict is None or first.verdict.decision != "ask":
        return first

    # A handler has changed the input, so nothing that was said of the old one holds.
    change = first.verdict.model_copy(update={"reason": f"It changed the input to {one_line(json.dumps(input), 300)}"})
    try:
        again = await judge(run, call.model_copy(update={"input": input}), registered)
    except ToolError as error:
        again = Judgement(input, refusal := _denial(change, f"{change.reason}. {error}"), (refusal,), ())
    run.checkpoint()
    last, _ = await _answered(run, call, again, given)
    if last.verdict and last.verdict.decision == "ask":
        refusal = _denial(last.verdict, "It changed an input that was changed already while approval was sought.")
        last = replace(last, verdict=refusal, verdicts=(*last.verdicts[:-1], refusal))
    verdicts = (*judgement.verdicts, change, *last.verdicts)
    return Judgement(last.input, last.verdict, verdicts, (*judgement.rewritten_by, change.plugin, *last.rewritten_by))


async def _answered(
    run: RunState, call: ToolCall, judgement: Judgement, given: Ruling | None
) -> tuple[Judgement, dict[str, Any]]:
    """If the verdict is still "ask", its handler wants the input that is returned in place of the one judged."""
    decision = judgement.verdict.decision if judgement.verdict else "allow"
    earlier = earlier_answer(run, given, call.id, judgement.input)
    if decision == "deny" or (decision != "ask" and earlier is None):
        return judgement, judgement.input

    asks = [verdict for verdict in judgement.verdicts if verdict.decision in ("ask", "defer")]
    request = PermissionRequest(
        call_id=call.id,
        tool=call.name,
        input=judgement.input,
        reason=" ".join(verdict.reason for verdict in asks).strip(),
        rules=tuple(dict.fromkeys(rule for each in asks for rule in each.rules))
        if all(each.rules for each in asks)
        else (),
        asked_by=tuple(verdict.plugin for verdict in asks),
        subagent=run.agent.name if run.parent else None,
    )
    answers, input = ([earlier], judgement.input) if earlier else await ask(run, request)
    await announce_approval(run, request, answers)
    return replace(judgement, verdict=strongest(answers), verdicts=(*judgement.verdicts, *answers)), input


def unasked(judgement: Judgement) -> Judgement:
    """Where nobody may be asked, a question is a refusal."""
    if judgement.verdict is None or judgement.verdict.decision != "ask":
        return judgement
    return replace(judgement, verdict=_denial(judgement.verdict, judgement.verdict.reason))


def undeferred(judgement: Judgement) -> Judgement:
    """A subagent's parent has started its call, and cannot stop to wait."""
    if (verdict := judgement.verdict) is None or verdict.decision != "defer":
        return judgement
    return replace(judgement, verdict=_denial(verdict, f"{verdict.reason} A subagent cannot wait for approval."))


def _denial(verdict: Verdict, reason: str) -> Verdict:
    return verdict.model_copy(update={"decision": "deny", "reason": reason})


def _validated(tool: Tool, input: dict[str, Any], subject: str) -> dict[str, Any]:
    try:
        return tool.validated(input)
    except Exception as error:
        raise ToolError(f"{subject} is not valid for {tool.name}: {describe(error)}") from error
