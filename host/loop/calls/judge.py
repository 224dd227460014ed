"""Whether a call may run, and with what input."""

from dataclasses import dataclass, replace
from typing import Any

from ...contracts.entries import Verdict
from ...contracts.messages import ToolCall
from ...contracts.tools import Tool
from ...errors import ToolError, describe
from ...events import Ask, PermissionRequest, PreToolUse
from ...events.dispatch import strongest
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


async def settle(run: RunState, call: ToolCall, judgement: Judgement) -> Judgement:
    """Add a person's word, where one is needed or was given. The verdict is then never "ask"."""
    decision = judgement.verdict.decision if judgement.verdict else "allow"
    earlier = earlier_answer(run, call.id, judgement.input)
    if decision == "deny" or (decision != "ask" and earlier is None):
        return judgement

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
    answers = [earlier] if earlier else await ask(run, request)
    await announce_approval(run, request, answers)
    return replace(judgement, verdict=strongest(answers), verdicts=(*judgement.verdicts, *answers))


def unasked(judgement: Judgement) -> Judgement:
    """Where nobody may be asked, a question is a refusal."""
    if judgement.verdict is None or judgement.verdict.decision != "ask":
        return judgement
    return replace(judgement, verdict=judgement.verdict.model_copy(update={"decision": "deny"}))


def undeferred(judgement: Judgement) -> Judgement:
    """A subagent's parent has started its call, and cannot stop to wait."""
    if (verdict := judgement.verdict) is None or verdict.decision != "defer":
        return judgement
    refusal = {"decision": "deny", "reason": f"{verdict.reason} A subagent cannot wait for approval."}
    return replace(judgement, verdict=verdict.model_copy(update=refusal))


def _validated(tool: Tool, input: dict[str, Any], subject: str) -> dict[str, Any]:
    try:
        return tool.validated(input)
    except Exception as error:
        raise ToolError(f"{subject} is not valid for {tool.name}: {describe(error)}") from error
