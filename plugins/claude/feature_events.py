"""Claude's events about what other plugins do: worktrees, MCP questions, inline commands, tasks and models."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from hookhost import AssistantMessage, ConfigError, Context, HookEvent, MessageEntry, Model, RunBlockedError, Usage
from hookhost.events import ModelSwitch

from .answers import Answer, joined
from .gathering import hooks_in_force
from .sessions import Session, announce, fire_event, warn_of_blocks

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


async def answer(event: HookEvent, fields: Mapping[str, Any], ctx: Context) -> Mapping[str, Any]:
    """The `HookRunner`."""
    if ctx.rehearsing or not hooks_in_force(ctx):
        return {}
    if event == "PreModelSwitch":
        await _judge_switch(fields["to_model"], fields["requested_model"], ctx)
        return {}
    given = {name: value for name, value in fields.items() if value is not None}
    answers = await fire_event(ctx, event, given.get("mcp_server_name") or given.get("command_name"), **given)
    if event == "WorktreeRemove":
        warn_of_blocks(answers, ctx)
        return {}
    _refuse(joined(each.block for each in answers))
    match event:
        case "WorktreeCreate" if answers:
            return {"worktreePath": _worktree(answers)}
        case "Elicitation" | "ElicitationResult":
            if not (said := _elicited(answers)) and event == "Elicitation":
                announce(ctx, "elicitation_dialog", "hookhost needs your input")
            return said
        case "PreSkillShellCommand":
            _refuse(joined(map(_objection_to_command, answers)))
        case "TaskCompleted" if halt := joined(each.halt for each in answers):
            ctx.end_run(halt)
    return {}


def _refuse(why: str) -> None:
    if why:
        raise RunBlockedError(why)


def _worktree(answers: Sequence[Answer]) -> str:
    for each in answers:
        if path := each.specific.worktree_path or _ESCAPE.sub("", each.printed).strip().rpartition("\n")[2].strip():
            return path
    raise RunBlockedError(f"The {answers[0].hook} gave no path.")


def _elicited(answers: Sequence[Answer]) -> dict[str, Any]:
    """A refusal beats an answer, and of several answers the last counts."""
    said = [each.specific for each in answers if each.specific.action or each.specific.content is not None]
    said.sort(key=lambda each: each.action in ("decline", "cancel"))
    return said[-1].model_dump(include={"action", "content"}, exclude_none=True) if said else {}


def _objection_to_command(answer: Answer) -> str | None:
    specific = answer.specific
    if specific.updated_input is not None:
        return f"The {answer.hook} would change it, which is not possible."
    if specific.permission_decision not in (None, "allow"):
        return specific.permission_decision_reason or f"The {answer.hook} says {specific.permission_decision}."
    return answer.halt


async def _judge_switch(model: str, requested: str, ctx: Context) -> None:
    if (previous := ctx.status.model or "") == model:
        return
    asked = {"requested_model": requested, "source": "command" if ctx.interactive or "typed" in ctx.scratch else "sdk"}
    answers = await fire_event(ctx, "PreModelSwitch", model, **await _switch(previous, model, ctx), **asked)
    _refuse(joined(each.block or each.halt for each in answers))
    for each in (each for each in answers if each.specific.permission_decision == "ask"):
        why = each.specific.permission_decision_reason or f"The {each.hook} wants the switch confirmed."
        if (await ctx.ask(f"{why} Switch to {model}?", ["Yes", "No"]) or "").strip().casefold() != "yes":
            _refuse(why)
    Session.of(ctx).switches[model] = asked


async def model_switch(event: ModelSwitch, ctx: Context) -> None:
    if not any(each.event == "PostModelSwitch" for each in hooks_in_force(ctx)):
        return
    session = Session.of(ctx)
    asked = session.switches.pop(event.model, {"requested_model": None, "source": "auto"})
    fields = await _switch(event.previous, event.model, ctx)
    answers = await fire_event(ctx, "PostModelSwitch", event.model, **fields, **asked)
    session.news += [Answer(each.hook, context=each.context) for each in answers]


async def _switch(previous: str, model: str, ctx: Context) -> dict[str, Any]:
    """What a switch costs."""
    seconds = getattr(await _found(previous, ctx), "cache_seconds", None) or 0
    price, tokens = getattr(await _found(model, ctx), "price", None), ctx.context_tokens
    messages = (each for each in reversed(ctx.entries) if isinstance(each, MessageEntry))
    replied = next((each.time for each in messages if isinstance(each.message, AssistantMessage)), 0)
    return {
        "from_model": previous,
        "to_model": model,
        "context_tokens": tokens,
        "prompt_cache_warm": time.time() < replied + seconds,
        "cache_ttl": "1h" if seconds >= 3600 else "5m",
        "estimated_cache_write_usd": price(Usage(cache_write_tokens=tokens)) if price else 0,
        "pricing": "catalog" if price else "default",
    }


async def _found(model: str, ctx: Context) -> Model | None:
    try:
        return await ctx.find_model(model) if model else None
    except ConfigError:
        return None
