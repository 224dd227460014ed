"""Request: get one complete reply from the model, through retries and repairs."""

import asyncio
import random
import time
import weakref
from typing import Any

from ..contracts.data import unchecked
from ..contracts.images import Image
from ..contracts.messages import AssistantMessage, Message, Text, ToolCall
from ..contracts.model import Effort, Emit, Model, ModelRequest
from ..errors import ConfigError, ModelError, RunFailedError, one_line
from ..events import (
    ContextOverflow,
    Continue,
    Event,
    ModelRetry,
    ModelSwitch,
    Notification,
    PostModelCall,
    PreModelCall,
    RequestEnd,
    RequestStart,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from .assemble import change_context, restart_context
from .setup.models import choose_model, find_model
from .state import RunState

MAX_BACK_OFF = 30.0
MAX_RETRY_AFTER = 120.0
MAX_REPAIRS = 3
MAX_CALLS = 1000


async def request(run: RunState) -> AssistantMessage:
    model, effort = await _approve(run)
    for each in run.lineage():
        each.spent.turns += 1
        if each.aside:  # its tokens and cost count for those above it, but it is none of their turns
            break
    if run.projection.model not in (None, model.name):
        await run.emit(ModelSwitch(previous=run.projection.model or "", model=model.name))
    if run.projection.added_for not in (None, model.name):
        await restart_context(run, tuple(run.projection.messages), "host", "tools were added for another model")

    reply = await _send(run, model, effort)
    for account in run.accounts():
        account.add(reply)
    if len(reply.content) > MAX_CALLS and (calls := len(reply.tool_calls)) > MAX_CALLS:
        raise RunFailedError(f"{model.name} made {calls:,} calls in one reply. The limit is {MAX_CALLS:,}; none ran.")
    await run.hold.wait()

    async def show(final: PostModelCall) -> PostModelCall:
        if run.hold.whole and run.outlet.ending is None:
            return final.model_copy(update={"shown": await run.hold.show(final.message)})
        return final

    outcome = await run.dispatch(unchecked(PostModelCall, message=reply, shown=None), show)
    run.wishes = outcome.all(Continue)
    reply = run.outlet.passed(outcome).message
    if reply.sources and reply.text:
        pages = (
            f"- {one_line(str(title), 100)}: {url}" if title else f"- {url}" for url, title in reply.sources.items()
        )
        await run.emit(Notification(message="\n".join(["Sources:", *pages])))
    return reply


async def warm_cache(run: RunState) -> AssistantMessage | None:
    """The reply holds only the usage and the cost. It is None for a model that cannot be warmed."""
    if run.last_request is None:
        return None
    model, sent = run.last_request
    if not hasattr(model, "warm") or (usage := await model.warm(sent, run.emit)) is None:
        return None
    reply = _completed(AssistantMessage(content=(), usage=usage), model)
    for account in run.accounts():
        account.add(reply)
    return reply


async def _approve(run: RunState) -> tuple[Model, Effort | None]:
    def propose(model: Model, effort: Effort | None) -> PreModelCall:
        return PreModelCall(model=model.name, effort=effort, priced=getattr(model, "price", None) is not None)

    async def look_up_price(event: PreModelCall) -> PreModelCall:
        model = await find_model(run, event.model)
        return event if event is proposal and model is run.model else propose(model, event.effort)

    if run.model_choice is not run.model:
        run.model = await choose_model(run)
    proposal = propose(run.model, run.effort)
    approved = await run.emit(proposal, look_up_price)
    run.checkpoint()
    return run.models[approved.model], approved.effort


async def _send(run: RunState, model: Model, effort: Effort | None) -> AssistantMessage:
    settings, projection = run.settings["host"], run.projection
    emit: Emit = run.hold.emit if run.hold.checks or run.hold.whole else run.emit
    if projection.cache_owner != (plugins := weakref.ref(run.generation)):  # a reloaded model may encode another way
        projection.cache, projection.cache_owner = {}, plugins
    retries = repairs = 0
    while True:
        sent = ModelRequest(projection.system, tuple(projection.messages), projection.tools, effort, projection.cache)
        run.last_request = model, sent
        try:
            if run.outlet.handles(RequestEnd):
                return await _timed_attempt(run, model, sent, emit)
            return _completed(await model.respond(sent, emit), model)
        except ModelError as error:
            run.hold.forget_attempt()
            if error.retryable and retries < settings.max_retries and (error.retry_after or 0) <= MAX_RETRY_AFTER:
                retries += 1
                back_off = min(settings.retry_delay * 2 ** min(retries - 1, 20), MAX_BACK_OFF) * random.uniform(0.75, 1)
                delay = max(back_off, error.retry_after or 0)
                await run.emit(
                    ModelRetry(attempt=retries, max_retries=settings.max_retries, delay=delay, error=str(error))
                )
                await asyncio.sleep(delay)
            elif repairs < MAX_REPAIRS and await _repair(run, error):
                repairs += 1
            elif error.kind == "not_found":
                raise ConfigError(f"{model.name}: {error}") from error
            elif error.kind == "overflow" and run.session.withdraw_prompts():
                advice = "The session goes on without that prompt."
                raise RunFailedError(f"{model.name} failed: {str(error).removesuffix('.')}. {advice}") from error
            else:
                tries = f" after {retries + 1} tries" if retries else ""
                raise RunFailedError(f"{model.name} failed{tries}: {error}") from error


async def _timed_attempt(run: RunState, model: Model, sent: ModelRequest, emit: Emit) -> AssistantMessage:
    await run.emit(RequestStart(model=model.name, effort=sent.effort))
    started, first_token = time.perf_counter(), None

    async def note_first[E: Event[Any]](event: E) -> E:
        nonlocal first_token
        if first_token is None and isinstance(event, TextDelta | ThinkingDelta | ToolCallDelta):
            first_token = time.perf_counter() - started
        return await emit(event)

    try:
        reply = _completed(await model.respond(sent, note_first), model)
    except Exception as error:
        kind = error.kind if isinstance(error, ModelError) else type(error).__name__
        await run.emit(RequestEnd(first_token=first_token, error=kind))
        raise
    await run.emit(
        RequestEnd(first_token=first_token, stop_reason=reply.stop_reason, usage=reply.usage, cost=reply.cost)
    )
    return reply


async def _repair(run: RunState, error: ModelError) -> bool:
    """Change the context so that the provider may accept it. The change is stored, so it also holds after a resume."""
    messages = tuple(run.projection.messages)
    match error.kind:
        case "overflow":
            outcome = await run.dispatch(ContextOverflow(error=str(error), messages=messages))
            shorter = run.outlet.passed(outcome).messages
            if shorter != messages:
                await change_context(run, shorter, ", ".join(outcome.rewritten_by), "the context overflowed")
            return shorter != messages
        case "stale_thinking" if any(block.type == "thinking" for each in messages for block in each.content):
            await restart_context(run, messages, "host", "the provider refused earlier thinking")
            return True
        case "images" if (plain := tuple(map(_without_images, messages))) != messages:
            await run.emit(Notification(message=f"The model no longer sees images: {error}", level="warning"))
            await restart_context(run, plain, "host", "the provider refused the images")
            return True
        case _:
            return False


def _without_images(message: Message) -> Message:
    if not any(isinstance(block, Image) for block in message.content):
        return message
    stand_in = Text(text="(An image was here, but the model's provider refused it.)")
    return message.model_copy(
        update={"content": tuple(stand_in if each.type == "image" else each for each in message.content)}
    )


def _completed(reply: AssistantMessage, model: Model) -> AssistantMessage:
    """The reply with its model and cost, and with a reason on each call that must not run."""
    if not isinstance(reply, AssistantMessage):
        raise RunFailedError(f"{model.name} returned {reply!r:.80}, not an AssistantMessage.")
    content = list(reply.content)
    for position, block in enumerate(content):
        if isinstance(block, ToolCall) and reply.stop_reason == "refusal":
            content[position] = block.model_copy(update={"error": "Not run: the reply ended in a refusal."})
        elif isinstance(block, ToolCall) and reply.stop_reason == "length" and position == len(content) - 1:
            error = "Not run: your reply was cut off at the output token limit in this call. Send it in smaller parts."
            content[position] = block.model_copy(update={"error": error})
    price = getattr(model, "price", None)
    cost = price(reply.usage) if reply.cost is None and price and reply.usage else reply.cost
    return reply.model_copy(update={"content": tuple(content), "model": model.name, "cost": cost})
