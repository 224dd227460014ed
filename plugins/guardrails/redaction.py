"""Removes secrets from all text that comes from outside, before any other plugin sees it."""

import math
from typing import Any, cast

from hookhost import Context, Text
from hookhost.events import (
    BuildPrompt,
    Deny,
    MessageQueued,
    PostToolUse,
    PostToolUseFailure,
    PreAddContext,
    PreToolUse,
    Rewrite,
    ToolProgress,
    UserPromptSubmit,
)

from .ready_made import map_text
from .secrets import MARKER, Redactor

FIRST = 1000


def _redactor(ctx: Context) -> Redactor | None:
    if "redactor" not in ctx.cache:
        wanted = ctx.settings.redact_secrets
        on = _sees_the_machine(ctx.root) if wanted is None else wanted
        ctx.cache["redactor"] = _for_environment(ctx) if on else None
    redactor: Redactor | None = ctx.cache["redactor"]
    return redactor


def _sees_the_machine(ctx: Context) -> bool:
    """An agent that has only the caller's own functions may be meant to handle secrets, so its text is left alone."""
    agents = ctx.given_agent, ctx.agent
    names = [each for agent in agents for each in agent.tools if isinstance(each, str)]
    return any(agent.preset for agent in agents) or any(
        name == "*" or ((found := ctx.tool(name)) and found.in_workspace) for name in names
    )


def redacted(value: Any, ctx: Context) -> Any:
    """For a plugin that sends text elsewhere. This works whatever the setting says."""
    return map_text(value, _for_environment(ctx))


def _for_environment(ctx: Context) -> Redactor:
    """Going through the variables takes a while, so a child uses what its parent found."""
    env, redactor = ctx.shared_cache.get("found", (None, None))
    if redactor is None or env is not ctx.env:
        ctx.shared_cache["found"] = ctx.env, (redactor := Redactor(ctx.env))
    return cast(Redactor, redactor)


@UserPromptSubmit.on(role="rewriter", priority=FIRST)
async def redact_prompt(event: UserPromptSubmit, ctx: Context) -> Rewrite | None:
    if (redact := _redactor(ctx)) and (prompt := redact(event.prompt)) != event.prompt:
        ctx.notify("A secret in the prompt was redacted before the model saw it.", warning=True)
        return Rewrite(prompt=prompt)
    return None


@BuildPrompt.on(role="rewriter", priority=FIRST)
def redact_sections(event: BuildPrompt, ctx: Context) -> Rewrite | None:
    if (redact := _redactor(ctx)) is None:
        return None
    return Rewrite(sections=[each.model_copy(update={"text": redact(each.text)}) for each in event.sections])


@MessageQueued.on(role="rewriter", priority=FIRST)
@PreAddContext.on(role="rewriter", priority=FIRST)
@ToolProgress.on(role="rewriter", priority=FIRST)
def redact_text(event: MessageQueued | PreAddContext | ToolProgress, ctx: Context) -> Rewrite | None:
    redact = _redactor(ctx)
    return Rewrite(text=redact(event.text)) if redact else None


@PostToolUse.on(role="rewriter", priority=FIRST)
@PostToolUseFailure.on(role="rewriter", priority=FIRST)
def redact_result(event: PostToolUse | PostToolUseFailure, ctx: Context) -> Rewrite | None:
    if (redact := _redactor(ctx)) is None:
        return None
    result = event.result
    content = tuple(
        Text(text=clean) if isinstance(block, Text) and (clean := redact(block.text)) != block.text else block
        for block in result.content
    )
    details = map_text(result.details, redact)
    if content == result.content and details == result.details:
        return None
    return Rewrite(result=result.model_copy(update={"content": content, "details": details}))


@PreToolUse.on(when=_redactor, deadline=math.inf)  # it never waits, and a timer costs more than it does
async def refuse_markers(event: PreToolUse, ctx: Context) -> Deny | None:
    """A marker that went into a file would take the place of the secret."""
    if event.effect != "read" and (marker := MARKER.search(str({**event.input, "old_string": ""}))):
        return Deny(
            f"{marker[0]} stands for a secret that is hidden from you, and is not what the file holds. "
            "Use edit on the text around it, so that the secret stays as it is."
        )
    return None
