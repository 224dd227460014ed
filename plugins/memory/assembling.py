"""What memory does to the context before a request.

A new session starts with its thread's history, and observations take the place of what they cover. All else is added
at the end, so that the prompt cache holds.
"""

import asyncio
import itertools
from collections.abc import Sequence

from hookhost import AssistantMessage, Context, ContextEntry, Message, MessageEntry, ToolMessage, UserMessage
from hookhost.events import PreAddContext

from . import observing, working
from .notes import OBSERVATIONS, RECALLED, excerpt, is_note, note, observed, quoted
from .recording import redacted
from .remembering import Memory, memory_of
from .store import Line, Store

WAIT_AT = 2  # times the threshold


async def with_memory(messages: Sequence[Message], ctx: Context) -> list[Message]:
    memory, settings, result = await memory_of(ctx), ctx.settings, list(messages)
    has_replies = any(isinstance(each, AssistantMessage) for each in messages)
    is_new = not (has_replies or any(isinstance(each, ContextEntry) for each in reversed(ctx.entries)))
    # Observations may replace messages only if the Observer was given all of them.
    ctx.state["all stored"] = settings.observe and (is_new or ctx.state.get("all stored", False))
    upto = await _keep_observing(memory, ctx) if settings.observe else 0
    if is_new:
        result = [*await _history(memory, ctx), *result]
    elif upto and upto != ctx.state.get("observed") and ctx.state["all stored"]:
        result = await _with_observations(result, memory, ctx)

    reminder = await working.reminder(result, memory, ctx) if settings.has_working_memory else None
    recalled = await _recalled(result, memory, ctx) if settings.recall else None
    for text in filter(None, [reminder, recalled]):
        passed = await ctx.emit(PreAddContext(text=text, plugin=ctx.plugin))
        result.append(UserMessage(content=passed.event.text, source=ctx.plugin))
    return result


async def _keep_observing(memory: Memory, ctx: Context) -> int:
    """Returns the last line observed. A turn waits for it only if the Observer is far behind."""
    archive, thread, key = memory.archive, memory.place.thread, ("observe", memory.place.thread)
    upto, tokens = await archive.use(lambda store: store.progress(thread))
    if tokens >= ctx.settings.observe_at and not ctx.scratch.get("observer failed"):
        job = ctx.scratch["observing"] = archive.begin(key, lambda: observing.catch_up(memory, ctx))
        if tokens >= ctx.settings.observe_at * WAIT_AT:
            await asyncio.wait([job])
            return (await archive.use(lambda store: store.progress(thread)))[0]
    return upto


async def _history(memory: Memory, ctx: Context) -> list[Message]:
    thread, settings = memory.place.thread, ctx.settings

    def read(store: Store) -> tuple[str, int, list[Line]]:
        if not settings.observe:
            return "", 0, store.latest(thread, settings.last_messages)
        observations = store.observations(thread)
        upto = observations[-1].upto if observations else 0
        return observed(observations), upto, store.lines_after(thread, upto, observing.MAX_LINES)

    observations, ctx.state["observed"], lines = await memory.archive.use(read)
    history: list[Message] = [UserMessage(content=note(OBSERVATIONS, observations), source=ctx.plugin)] * bool(
        observations
    )
    for line in lines:
        if line.role == "assistant":
            history.append(AssistantMessage(content=line.text))
        elif line.role == "user":
            history.append(UserMessage(content=line.text))
        else:
            history.append(UserMessage(content=note(RECALLED, quoted(line)), source=ctx.plugin))
    return history


async def _with_observations(messages: list[Message], memory: Memory, ctx: Context) -> list[Message]:
    if not (observations := await memory.archive.use(lambda store: store.observations(memory.place.thread))):
        return messages
    ctx.state["observed"] = observations[-1].upto
    if (cut := _end_of_turn(observations[-1].turn, messages, ctx)) is None:
        return messages
    # The request that the agent is working on stays in the user's own words.
    task = next(filter(_is_prompt, reversed(messages)), None)
    standing = [each for each in messages[:cut] if each is task or (isinstance(each, UserMessage) and each.pinned)]
    return [
        UserMessage(content=note(OBSERVATIONS, observed(observations)), source=ctx.plugin),
        *standing,
        *messages[cut:],
    ]


def _end_of_turn(turn: str, messages: Sequence[Message], ctx: Context) -> int | None:
    """None if that turn is in another session, on another branch, or compacted away."""
    later = 0
    for entry in reversed(ctx.entries):
        if entry.id == turn:
            break
        later += isinstance(entry, MessageEntry) and entry.message.role == "assistant"
    else:
        return None
    replies = [at for at, each in enumerate(messages) if isinstance(each, AssistantMessage)]
    if later >= len(replies):
        return None
    after = replies[-later - 1] + 1
    return after + sum(1 for _ in itertools.takewhile(lambda each: isinstance(each, ToolMessage), messages[after:]))


async def _recalled(messages: Sequence[Message], memory: Memory, ctx: Context) -> str | None:
    """For the prompts that have no reply yet. What the context holds already is not repeated."""
    unanswered = itertools.takewhile(lambda each: isinstance(each, UserMessage), reversed(messages))
    prompts = filter(_is_prompt, itertools.takewhile(lambda each: not is_note(each, RECALLED, ctx.plugin), unanswered))
    if not (query := redacted("\n".join(each.text for each in reversed(list(prompts))), ctx)).strip():
        return None
    shown = {each.text for each in messages if not isinstance(each, ToolMessage)}
    noted = "\n".join(each.text for each in messages if is_note(each, RECALLED, ctx.plugin))

    def is_shown(line: Line) -> bool:
        return line.text in shown or f"{quoted(line)}\n" in noted

    archive, place, embedder, _ = memory
    found = await archive.search(place.space, query, embedder, ctx.settings.recall, is_shown, memory.pay)
    memory.index_soon()  # what an earlier process left, or another model made
    lines = sorted((each.line for each in found), key=lambda line: line.id)
    fresh = [text for line in lines if (text := quoted(line, excerpt(line.text, query))) not in noted]
    return note(RECALLED, "\n".join(fresh)) if fresh else None


def _is_prompt(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.source is None
