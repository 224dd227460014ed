"""A handler for each stage. They are the last rewriters, so guardrails judge what other plugins have left."""

import asyncio
import itertools

from hookhost import Context, Guardrail, Text, ToolCall, ToolResult, Trip, UserMessage
from hookhost.events import (
    Continue,
    Deny,
    PostModelCall,
    PostToolUse,
    PostToolUseFailure,
    PreModelCall,
    PreToolUse,
    Rewrite,
    ToolProgress,
    UserPromptSubmit,
)

from .checks import Checked, all_guardrails, guardrails_for, run_checks, tripped

LAST = -1000
NO_DEADLINE = float("inf")  # each guardrail has its own
WITHHELD = "(A guardrail withheld this.)"


@UserPromptSubmit.on(when=all_guardrails, role="rewriter", priority=LAST, deadline=NO_DEADLINE)
async def check_prompt(event: UserPromptSubmit, ctx: Context) -> Rewrite | None:
    first = [each for each in guardrails_for(ctx, "input") if each.before_request or ctx.rehearsing]
    checked = await run_checks(first, event.prompt, ctx)
    if checked.refusal:
        ctx.end_run(await tripped(checked, ctx))
        return Rewrite(prompt=WITHHELD, images=(), verdict=Deny(checked.rejection))
    return None if checked.value == event.prompt else Rewrite(prompt=checked.value)


@PreModelCall.on(when=all_guardrails)
async def hold_reply(ctx: Context) -> None:
    """Prompts with no reply yet are checked here, so that one left by a crash is checked too."""
    if beside := [each for each in guardrails_for(ctx, "input") if not each.before_request]:
        for message in itertools.takewhile(lambda each: isinstance(each, UserMessage), reversed(ctx.messages)):
            if isinstance(message, UserMessage) and message.source is None:
                for guardrail in beside:
                    ctx.hold_reply(asyncio.create_task(_check_beside(guardrail, message.text, ctx)))
    if guardrails_for(ctx, "output"):
        ctx.hold_reply()


async def _check_beside(guardrail: Guardrail, prompt: str, ctx: Context) -> None:
    checked = await run_checks([guardrail], prompt, ctx)
    if checked.value != prompt:
        checked = Checked(
            prompt, guardrail, Trip("it replaced a prompt that was already sent. Set before_request=True.")
        )
    if checked.refusal:
        raise await tripped(checked, ctx)


@PostModelCall.on(when=all_guardrails, role="rewriter", priority=LAST, deadline=NO_DEADLINE)
async def check_reply(event: PostModelCall, ctx: Context) -> Rewrite | None:
    """Text beside a tool call is shown too, so it is checked too. If it is rejected, it is only dropped."""
    reply, guardrails = event.message, guardrails_for(ctx, "output")
    if not guardrails or (reply.tool_calls and not reply.text.strip()):
        return None
    checked = await run_checks(guardrails, reply.text, ctx)
    if checked.refusal is None and checked.value == reply.text:
        return None

    # The model's thinking goes too, since it may hold what was refused.
    content: list[Text | ToolCall] = [*reply.tool_calls]
    if checked.refusal is None:
        content.insert(0, Text(text=checked.value))
    elif isinstance(checked.refusal, Trip) or (not content and not _may_ask_again(ctx)):
        ctx.end_run(await tripped(checked, ctx))
        content = []
    else:
        assert checked.refused_by
        # Not its message, which is for the model and may quote what was withheld.
        ctx.notify(f"The guardrail {checked.refused_by.name} withheld what the model wrote.")
        if not content:
            ctx.scratch["again"] = (
                f"Your answer was withheld. {checked.rejection}\nThe user saw none of it, so answer in full."
            )
    return Rewrite(message=reply.model_copy(update={"content": tuple(content)}))


def _may_ask_again(ctx: Context) -> bool:
    ctx.scratch["rejections"] = ctx.scratch.get("rejections", 0) + 1
    return bool(ctx.scratch["rejections"] <= ctx.settings.max_rejections)


@PostModelCall.on(when=all_guardrails)
def ask_again(ctx: Context) -> Continue | None:
    return Continue(reason) if (reason := ctx.scratch.pop("again", None)) else None


@PreToolUse.on(when=all_guardrails, role="rewriter", priority=LAST, deadline=NO_DEADLINE)
async def check_call(event: PreToolUse, ctx: Context) -> Rewrite | Deny | None:
    if not (guardrails := guardrails_for(ctx, "tool_input", event.tool)):
        return None
    call = ToolCall(id=event.call_id, name=event.tool, input=event.input)
    checked = await run_checks(guardrails, event.input, ctx, call)
    if isinstance(checked.refusal, Trip):
        ctx.end_run(await tripped(checked, ctx))
    if checked.refusal:
        return Deny(checked.rejection)
    return None if checked.value == call.input else Rewrite(input=checked.value)


@PostToolUse.on(when=all_guardrails, role="rewriter", priority=LAST, deadline=NO_DEADLINE)
@PostToolUseFailure.on(when=all_guardrails, role="rewriter", priority=LAST, deadline=NO_DEADLINE)
async def check_result(event: PostToolUse | PostToolUseFailure, ctx: Context) -> Rewrite | None:
    """What a tool in `stop_at` returns is the run's answer, so the output guardrails apply to it as well."""
    is_answer = event.tool in ctx.agent.stop_at and not event.result.is_error
    guardrails = guardrails_for(ctx, "tool_output", event.tool) + (guardrails_for(ctx, "output") if is_answer else [])
    if not guardrails:
        return None
    result, call = event.result, ToolCall(id=event.call_id, name=event.tool, input=event.input)
    checked = await run_checks(guardrails, result.text, ctx, call)
    as_answer = checked.refused_by and checked.refused_by.stage == "output"
    if isinstance(checked.refusal, Trip) or (as_answer and not _may_ask_again(ctx)):
        ctx.end_run(await tripped(checked, ctx))
    if checked.refusal:
        return Rewrite(
            result=ToolResult(content=f"The call ran, but its result is withheld. {checked.rejection}", is_error=True)
        )
    # The details go with the old text, since they may repeat it.
    return (
        None
        if checked.value == result.text
        else Rewrite(result=ToolResult(content=checked.value, is_error=result.is_error))
    )


@ToolProgress.on(when=all_guardrails, role="rewriter", priority=LAST)
def hide_progress(event: ToolProgress, ctx: Context) -> Rewrite | None:
    """Progress would show a result before its guardrails have seen it."""
    return Rewrite(text="") if guardrails_for(ctx, "tool_output", event.tool) else None
