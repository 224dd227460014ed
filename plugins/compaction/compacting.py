"""One compaction. It gives a smaller context that keeps all standing instructions, or changes nothing and says why."""

import inspect
from typing import Literal

from hookhost import (
    AssistantMessage,
    CallEntry,
    CompactionStrategy,
    Context,
    Message,
    MessageEntry,
    OldMessages,
    RunFailedError,
    ToolMessage,
    UserMessage,
    describe,
    estimate_tokens,
)
from hookhost.events import PostCompact, PreCompact

from . import COMPACTED
from .identifiers import carried_over
from .keeping import cut_to_fit, in_order, split
from .strategies import as_summary

# Shares of the threshold: the aim, and how far results that the model has not seen may take the context past it.
TARGET, MOST = 5 / 8, 7 / 8
MAX_CARRIED_TOKENS = 4000


async def compact(
    ctx: Context, trigger: Literal["auto", "overflow", "manual"], window: int | None, focus: str = ""
) -> list[Message] | None:
    """The new messages, or None if the context is to stay as it is."""
    if _is_waiting(ctx):
        return _unchanged(ctx, trigger, "A call waits for approval. Answer it, and then compact.")
    whole, before = ctx.messages, ctx.context_tokens
    fixed, size = sum(_fixed_parts(ctx).values()), estimate_tokens(whole)
    room = most = None
    if window:
        # All that follows is estimated. Where the provider counts more for the same text, less of it fits.
        counted = max(before, window if trigger == "overflow" else 1)
        threshold = window * ctx.settings.threshold * min((fixed + size) / counted, 1)
        room, most = (max(int(threshold * share) - fixed, 0) for share in (TARGET, MOST))
    messages = cut_to_fit(whole, most)
    standing, old, recent = split(messages, ctx.settings.keep_turns, room, most)
    kept = [*standing, *recent]
    nothing_old = all(isinstance(message, UserMessage) and message.source == ctx.plugin for message in old)
    if nothing_old and messages is whole:
        return _unchanged(ctx, trigger, "There is nothing old enough to compact.")
    if window and fixed + estimate_tokens(kept) >= window:
        return _unchanged(ctx, trigger, f"What must stay does not fit by itself. {what_fills(ctx, window)}")

    outcome = await ctx.emit(PreCompact(trigger=trigger, instructions=focus, tokens=before))
    if outcome.verdict:
        return _unchanged(ctx, trigger, f"{outcome.verdict.plugin} cancelled the compaction: {outcome.verdict.reason}")
    try:
        if nothing_old:
            new, used = [*old], list[str]()
        elif outcome.event.summary is None:
            enough = None if trigger == "manual" or room is None else room - estimate_tokens(kept)
            new, used = await _apply_strategies(OldMessages(old, outcome.event.instructions, window), enough, ctx)
        else:
            new, used = [as_summary(outcome.event.summary, ctx)], outcome.rewritten_by[-1:]
    except Exception as error:
        return _unchanged(ctx, trigger, f"The compaction failed, and changed nothing: {describe(error)}", failed=True)

    budget = min(MAX_CARRIED_TOKENS, window // 20) if window else MAX_CARRIED_TOKENS
    if carried := carried_over(old, [*new, *kept], budget):
        new.append(UserMessage(content=carried, source=ctx.plugin))
    compacted = [*in_order(standing, new, messages), *recent]
    if (after := fixed + estimate_tokens(compacted)) >= fixed + size:
        return _unchanged(ctx, trigger, "Compacting would not make the context smaller.")

    ctx.scratch["tokens_after"] = after
    ctx.state[COMPACTED] = True
    how = ", ".join(used if messages is whole else [*used, "cutting the latest results"])
    ctx.notify(f"Compacted the context from about {before:,} to {after:,} tokens ({how}).")
    summary = "\n\n".join(each.text for each in new if isinstance(each, UserMessage) and each.source == ctx.plugin)
    await ctx.emit(
        PostCompact(trigger=trigger, strategies=tuple(used), tokens_before=before, tokens_after=after, summary=summary)
    )
    return compacted


def what_fills(ctx: Context, window: int) -> str:
    parts = _fixed_parts(ctx) | {"the messages": estimate_tokens(ctx.messages)}
    largest = sorted(parts.items(), key=lambda part: -part[1])[:3]
    return f"Of a window of {window:,} tokens, " + ", ".join(f"{size:,} go to {name}" for name, size in largest) + "."


def _fixed_parts(ctx: Context) -> dict[str, int]:
    if (prompt := ctx.prompt_entry) is None:
        return {}
    sections = {f"the section {each.name}": estimate_tokens(each.text) for each in prompt.sections}
    return sections | {"the tools' definitions": sum(estimate_tokens(each.model_dump_json()) for each in prompt.tools)}


def _is_waiting(ctx: Context) -> bool:
    """Whether a call of the last turn waits for approval. A change of context would end it as interrupted."""
    settled = set()
    for entry in reversed(ctx.entries):
        match entry:
            case CallEntry(state="waiting") if entry.call_id not in settled:
                return True
            case CallEntry(call_id=id) | MessageEntry(message=ToolMessage(call_id=id)):
                settled.add(id)
            case MessageEntry(message=AssistantMessage()):
                break
    return False


async def _apply_strategies(old: OldMessages, enough: int | None, ctx: Context) -> tuple[list[Message], list[str]]:
    """Each works on what the one before left, until that is within `enough` tokens."""
    used, strategies = [], ctx.services(CompactionStrategy)
    for name in ctx.settings.strategies:
        result = strategies[name](old, ctx)
        old = old._replace(messages=await result if inspect.isawaitable(result) else result)
        used.append(name)
        if enough is not None and estimate_tokens(old.messages) <= enough:
            break
    return list(old.messages), used


def _unchanged(ctx: Context, trigger: str, why: str, *, failed: bool = False) -> list[Message] | None:
    if failed:
        ctx.record("failure", why)
    if failed and trigger == "manual":  # it is all that this run was for
        raise RunFailedError(why)
    if failed or trigger == "manual":
        ctx.notify(why, warning=True)
    return None
