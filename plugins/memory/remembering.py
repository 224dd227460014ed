"""A run's hold on its memory, and what it writes there."""

import asyncio
from typing import NamedTuple

from hookhost import AssistantMessage, Context, MessageEntry

from .archive import Archive, archive_of
from .embedders import Embedder
from .owner import owner_of
from .recording import lines_of_turn
from .store import Place


class Memory(NamedTuple):
    archive: Archive
    place: Place
    embedder: Embedder | None


async def memory_of(ctx: Context) -> Memory:
    if "memory" not in ctx.cache:
        owner, archive, settings = owner_of(ctx), archive_of(ctx), ctx.settings
        embedder = archive.embedder(settings.embedder) if settings.recall else None
        ctx.cache["memory"] = Memory(archive, await archive.use(lambda store: store.claim(owner)), embedder)
        ctx.scratch.setdefault("first of its host", not ctx.lasting.get("has run"))
        ctx.lasting["has run"] = True
        ctx.state["resource"] = owner.resource
        if owner.agent:  # its session may be resumed without the parent
            ctx.state["agent"] = owner.agent
        if not owner.parent and owner.thread != ctx.session_id:
            ctx.state["thread"] = owner.thread
    memory: Memory = ctx.cache["memory"]
    return memory


async def remember(reply: MessageEntry, ctx: Context) -> None:
    archive, place, embedder = await memory_of(ctx)
    if lines := lines_of_turn(ctx, reply):
        archive.add(place, lines)
        archive.index_soon(place.space, embedder)
    # A command's host closes with its only run. Each would pay for an observation, and throw it away half done.
    is_answer = isinstance(reply.message, AssistantMessage) and not reply.message.tool_calls
    if is_answer and ctx.scratch["first of its host"] and (observing := ctx.scratch.get("observing")):
        await asyncio.wait([observing])
