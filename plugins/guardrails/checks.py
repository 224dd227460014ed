"""Finds the guardrails for a stage, and runs them."""

import asyncio
import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from hookhost import (
    Context,
    Guardrail,
    GuardrailStage,
    GuardrailTrippedError,
    HookhostError,
    Reject,
    Replace,
    ToolCall,
    Trip,
)
from hookhost.events import GuardrailEnd, GuardrailStart, GuardrailTripped

from .ready_made import configured


class Checked(NamedTuple):
    """The value as the guardrails left it, and the one that refused it, if any did."""

    value: Any
    refused_by: Guardrail | None = None
    refusal: Reject | Trip | None = None

    @property
    def why(self) -> str:
        return self.refusal.message if isinstance(self.refusal, Reject) else self.refusal.reason if self.refusal else ""

    @property
    def rejection(self) -> str:
        return f"The guardrail {self.refused_by.name} rejected it: {self.why}" if self.refused_by else ""


def all_guardrails(ctx: Context) -> list[Guardrail]:
    if "all" not in ctx.cache:
        shared = [*configured(ctx.settings), *ctx.services(Guardrail).values()]
        own = {id(each): each for each in (*_inherited(ctx), *ctx.agent.guardrails)}
        ctx.cache["all"] = [] if ctx.aside else [*shared, *own.values()]
    found: list[Guardrail] = ctx.cache["all"]
    return found


def guardrails_for(ctx: Context, stage: GuardrailStage, tool: str | None = None) -> list[Guardrail]:
    return [
        each
        for each in all_guardrails(ctx)
        if each.stage == stage and (tool is None or not each.tools or tool.casefold() in map(str.casefold, each.tools))
    ]


def _inherited(ctx: Context) -> list[Guardrail]:
    """A child's calls are held to the guardrails of those above it. Its prompt and answer are such a call's."""
    if (parent := ctx.parent) is None:
        return []
    return [*_inherited(parent), *(each for each in parent.agent.guardrails if each.stage.startswith("tool"))]


async def run_checks(
    guardrails: Sequence[Guardrail], value: Any, ctx: Context, call: ToolCall | None = None
) -> Checked:
    """In order, each on what the one before left, until one refuses."""
    for guardrail in guardrails:
        match await _timed_verdict(guardrail, value, ctx, call):
            case Replace(value=value):
                pass
            case Reject() | Trip() as refusal:
                return Checked(value, guardrail, refusal)
    return Checked(value)


async def tripped(checked: Checked, ctx: Context) -> GuardrailTrippedError:
    assert checked.refused_by
    name, stage = checked.refused_by.name, checked.refused_by.stage
    await ctx.emit(GuardrailTripped(guardrail=name, stage=stage, reason=checked.why))
    return GuardrailTrippedError(name, stage, checked.why)


async def _timed_verdict(
    guardrail: Guardrail, value: Any, ctx: Context, call: ToolCall | None
) -> Replace | Reject | Trip | None:
    about: dict[str, Any] = {"guardrail": guardrail.name, "stage": guardrail.stage}
    await ctx.emit(GuardrailStart(**about))
    began, started = time.time(), time.perf_counter()
    verdict = await _verdict(guardrail, value, ctx, call)
    about |= {
        "verdict": type(verdict).__name__.lower() if verdict else "pass",
        "seconds": time.perf_counter() - started,
    }
    ctx.record("checked", about | {"began": began})
    await ctx.emit(GuardrailEnd(**about))
    return verdict


async def _verdict(
    guardrail: Guardrail, value: Any, ctx: Context, call: ToolCall | None
) -> Replace | Reject | Trip | None:
    """A guardrail that raises, is late or makes no sense refuses: a tool's call or result, or else the whole run.

    The refusal names only types, since an exception's text or a wrong return value may hold what was checked.
    """
    refuse = Reject if guardrail.stage.startswith("tool") else Trip
    seconds, subject = ctx.settings.timeout, value
    try:
        async with asyncio.timeout(seconds) as limit:
            if guardrail.judge:
                text = json.dumps({"tool": call.name, "input": value}) if call and isinstance(value, dict) else value
                subject = (await ctx.run_agent(guardrail.judge, text.strip() or "(empty)", aside=True)).output
            verdict = await guardrail.apply(subject, ctx, call)
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, HookhostError) else type(error).__name__
        return refuse(f"it timed out after {seconds:g} s." if limit.expired() else f"it failed: {cause}")
    match verdict:
        case None | Reject() | Trip():
            return verdict
        case Replace(value=new) if isinstance(new, type(value)):
            return verdict
        case _:
            return refuse(f"it returned a {type(verdict).__name__}, not None, Reject, Trip or a fitting Replace.")
