"""Claude's events about tool calls."""

import os
from collections.abc import Sequence
from typing import Any

from hookhost import ApprovedCall, Context, Text
from hookhost.events import (
    AddContext,
    Allow,
    Ask,
    Defer,
    Deny,
    EndRun,
    PermissionDenied,
    PermissionRequest,
    PostToolBatch,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    Rewrite,
)

from . import updates
from .answers import Answer, joined
from .declared import Hook
from .handlers import tool_of, working_for
from .names import claude_call, claude_input, claude_name, claude_response, text_of
from .places import APPROVED
from .run_events import BLOCKS, refusal
from .sessions import announce, fire, hooks_for, hooks_for_call
from .transcript import redactor
from .watching import look_for_changes

HALT = "halt"
AUTHORS = "authors"  # in scratch: the answer that changed a call's input when approval was sought, by id
CallEvent = PreToolUse | PermissionRequest | PermissionDenied | PostToolUse | PostToolUseFailure


async def rewrite_input(event: PreToolUse, ctx: Context) -> Rewrite | EndRun | None:
    """Runs the hooks. Their verdicts wait for `hooks`, which sees the final input."""
    ctx.scratch.setdefault(APPROVED, {}).pop(event.call_id, None)
    if halt := ctx.scratch.get(HALT):
        return EndRun(halt)
    await look_for_changes(ctx)
    answers = await _fire("PreToolUse", event, ctx)
    ctx.scratch.setdefault("answers", {})[event.call_id] = event.input, answers
    rewrites = [each.specific.updated_input for each in answers if each.specific.updated_input is not None]
    return Rewrite(input=rewrites[-1]) if rewrites and not any(each.block for each in answers) else None


async def hooks(event: PreToolUse, ctx: Context) -> Allow | Ask | Defer | Deny | EndRun | None:
    seen, answers = ctx.scratch.get("answers", {}).pop(event.call_id, (None, []))
    if why := refusal(ctx):
        return EndRun(why, "invalid")
    if HALT in ctx.scratch:
        return None
    if seen != event.input and not any(each.block for each in answers):
        answers = await _judge_again(event, answers, ctx)
    if event.tool == "write" and isinstance(path := event.input.get("file_path"), str):
        ctx.scratch.setdefault("existed", {})[event.call_id] = os.path.lexists(ctx.path(path))
    if (caller := working_for.get()) and caller.handler.type == "mcp_tool" and tool_of(caller, ctx) == event.tool:
        _approve(event, caller, ctx)
    if context := joined(each.context for each in answers):
        await ctx.add_context(context)
    if halt := joined(each.halt for each in answers):
        return EndRun(halt)
    if why := joined(each.block for each in answers):
        return Deny(why)
    for ruling in (Defer, Ask, Allow):
        if said := [each for each in answers if each.specific.permission_decision == ruling.decision]:
            if ruling is Allow:
                _approve(event, said[0].hook, ctx)
            reasons = joined(each.specific.permission_decision_reason for each in said)
            return ruling(reasons[:2000] or f"The {said[0].hook} says {ruling.decision}.")
    return None


async def _judge_again(event: PreToolUse, earlier: Sequence[Answer], ctx: Context) -> list[Answer]:
    """The input is not what the hooks saw, so each but its author judges it anew. An earlier `allow` lapses."""
    authors = [each for each in earlier if _is_input(each.specific.updated_input, event, ctx)]
    others = [
        each
        for each in hooks_for_call(ctx, "PreToolUse", event.tool, event.input)
        if not each.in_background and each.identity not in (author.hook.identity for author in authors)
    ]
    answers = await fire(ctx, others, claude_call(event.tool, event.input, event.call_id, ctx))
    for each in answers:  # what it allows is its own rewrite, and that is not what runs
        rewrite = each.specific.updated_input
        if each.specific.permission_decision == "allow" and rewrite is not None and not _is_input(rewrite, event, ctx):
            each.specific.permission_decision = None
    return [*authors, *answers, *(each for each in earlier if each.halt)]


async def permission_hooks(event: PermissionRequest, ctx: Context) -> Allow | Deny | Rewrite | None:
    """A changed input may come back as a request of its own. Each hook but its author then judges it anew."""
    author: Answer | None = ctx.scratch.setdefault(AUTHORS, {}).pop(event.call_id, None)
    found = [
        each
        for each in hooks_for_call(ctx, "PermissionRequest", event.tool, event.input)
        if not (author and (each.in_background or each.identity == author.hook.identity))
    ]
    call = claude_call(event.tool, event.input, event.call_id, ctx) if found else {}
    answers = await fire(ctx, found, call | {"permission_suggestions": _suggestions(event)})
    decisions = [(each, each.specific.decision) for each in answers if each.specific.decision]
    denials = [said.message or f"The {each.hook} refused it." for each, said in decisions if said.behavior == "deny"]
    if why := joined([*denials, *(each.halt for each in answers)]):
        if any(each.halt for each in answers) or any(said.interrupt for _, said in decisions):
            ctx.end_run(why)
        return Deny(why)
    for each, said in decisions:
        await updates.apply(said.updated_permissions or [], each.hook, ctx)
    decisions += [(author, author.specific.decision)] if author and author.specific.decision else []
    changes = [
        (each, said.updated_input)
        for each, said in decisions
        if said.updated_input is not None and not _is_input(said.updated_input, event, ctx)
    ]
    if changes and not author:
        ctx.scratch[AUTHORS][event.call_id], input = changes[-1]
        return Rewrite(input=input)
    for hook in (each.hook for each, said in decisions if (each, said.updated_input) not in changes):
        if event.tool == "exit_plan_mode" or set(event.asked_by) <= {"host", ctx.plugin}:
            return Allow(f"Allowed by the {hook}.")
        _approve(event, hook, ctx)  # whoever asked decides whether that is enough
        return None
    announce(ctx, "permission_prompt", f"hookhost needs your permission to use {claude_name(event.tool, ctx)}")
    return None


def _suggestions(event: PermissionRequest) -> list[dict[str, Any]]:
    rules = [
        dict(zip(("toolName", "ruleContent"), each.removesuffix(")").split("(", 1), strict=False))
        for each in event.rules
    ]
    return [{"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}] if rules else []


async def permission_denied(event: PermissionDenied, ctx: Context) -> None:
    if caller := working_for.get():
        ctx.scratch.setdefault("refused to hooks", set()).add(caller)
    if hooks_for(ctx, "PermissionDenied") and ctx.status.mode == "auto":  # as in Claude Code
        answers = await _fire("PermissionDenied", event, ctx, reason=event.verdict.reason)
        if any(each.specific.retry for each in answers):
            await ctx.add_context("A hook says that you may try the denied call again.")


async def result_hooks(event: PostToolUse | PostToolUseFailure, ctx: Context) -> Rewrite | None:
    ctx.scratch.get(APPROVED, {}).pop(event.call_id, None)
    existed = ctx.scratch.get("existed", {}).pop(event.call_id, True)
    name, result = type(event).__name__, event.result
    if not event.seconds or not hooks_for(ctx, name):  # a call that took no time was malformed, and never ran
        return None
    fields: dict[str, Any] = {"error": result.text, "is_interrupt": False}
    if not result.is_error:
        fields = {
            "tool_response": claude_response(
                event.tool, claude_input(event.tool, event.input, ctx), result, existed=existed
            )
        }
    answers = await _fire(name, event, ctx, **fields, duration_ms=round(event.seconds * 1000))
    if context := joined(
        text for each in answers for text in (each.block and f"A {name} hook says: {each.block}", each.context)
    ):
        await ctx.add_context(context)
    if halt := joined(each.halt for each in answers):
        ctx.scratch[HALT] = halt  # a rewriter has one reply, and the result must still be stored
    outputs = [
        output
        for each in answers
        for output in (each.specific.updated_mcp_tool_output, each.specific.updated_tool_output)
        if output is not None
    ]
    if not outputs:
        return None
    # What the hook meant to hide must not be shown just because its replacement has an unknown shape.
    text = text_of(outputs[-1])
    content = Text(text=redactor(ctx)(str(outputs[-1]) if text is None else text))
    return Rewrite(result=result.model_copy(update={"content": (content,), "details": None}))


async def batch_hooks(event: PostToolBatch, ctx: Context) -> AddContext | EndRun | None:
    ctx.scratch[BLOCKS], ctx.scratch[AUTHORS] = 0, {}
    if halt := ctx.scratch.get(HALT):
        return EndRun(halt)
    if ctx.aside or not (found := hooks_for(ctx, "PostToolBatch")):
        return None
    calls = [
        claude_call(call.name, call.input, call.id, ctx) | {"tool_response": result.text}
        for call, result in zip(event.calls, event.results, strict=False)
    ]
    answers = await fire(ctx, found, {"tool_calls": calls})
    if why := joined(each.halt or each.block for each in answers):
        return EndRun(why)
    return AddContext(joined(each.context for each in answers))


async def _fire(name: str, event: CallEvent, ctx: Context, **fields: Any) -> list[Answer]:
    found = hooks_for_call(ctx, name, event.tool, event.input)
    return await fire(ctx, found, claude_call(event.tool, event.input, event.call_id, ctx) | fields) if found else []


def _approve(event: CallEvent, hook: Hook, ctx: Context) -> None:
    ctx.scratch.setdefault(APPROVED, {})[event.call_id] = ApprovedCall(event.call_id, event.input, f"the {hook}")


def _is_input(given: dict[str, Any] | None, event: CallEvent, ctx: Context) -> bool:
    """Whether a hook's `updatedInput` comes to the same as the call's input."""
    if given is None or (tool := ctx.tool(event.tool)) is None:
        return False
    try:
        return claude_input(event.tool, tool.validated(given), ctx) == claude_input(event.tool, event.input, ctx)
    except Exception:  # a tool's own check may raise anything
        return False
