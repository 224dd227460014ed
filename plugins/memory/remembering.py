"""A run's hold on its memory, and what it writes there."""

import asyncio
import contextlib
from typing import NamedTuple

from hookhost import AssistantMessage, Context, HookhostError, MessageEntry, Spent

from .archive import Archive, archive_of
from .embedders import Embedder
from .owner import owner_of
from .recording import lines_of_turn
from .store import Place


class Memory(NamedTuple):
    archive: Archive
    place: Place
    embedder: Embedder | None
    ctx: Context

    def pay(self, spent: Spent) -> None:
        self.ctx.add_spent(spent)
        self.keep_unreported()

    def keep_unreported(self) -> None:
        """What is spent too late for this run's result is stored, for that of the next run with this memory."""
        self.archive.add_unreported(self.place.space, self.ctx.take_unreported())

    async def report_earlier_spending(self) -> None:
        if (space := self.place.space) in self.archive.owing:
            self.archive.owing.discard(space)
            with contextlib.suppress(HookhostError):  # it stays in the store
                self.pay(await self.archive.use(lambda store: store.take_unreported(space)))

    def index_soon(self) -> None:
        self.archive.index_soon(self.place.space, self.embedder, self.pay)


async def memory_of(ctx: Context) -> Memory:
    if "memory" not in ctx.cache:
        owner, archive, settings = owner_of(ctx), archive_of(ctx), ctx.settings
        embedder = archive.embedder(settings) if settings.recall else None
        place, owes = await archive.use(lambda store: (own := store.claim(owner), store.has_unreported(own.space)))
        if owes:
            archive.owing.add(place.space)
        ctx.cache["memory"] = Memory(archive, place, embedder, ctx)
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
    memory = await memory_of(ctx)
    if lines := lines_of_turn(ctx, reply):
        memory.archive.add(memory.place, lines)
        memory.index_soon()
    if not isinstance(reply.message, AssistantMessage) or reply.message.tool_calls:
        return
    await memory.report_earlier_spending()  # only now, so that it takes nothing from the budget for this answer
    # A command's host closes with its only run. Each would pay for an observation, and throw it away half done.
    if ctx.scratch["first of its host"] and (observing := ctx.scratch.get("observing")):
        await asyncio.wait([observing])
