"""What hooks do between a front end's runs."""

import asyncio
import contextlib

from hookhost import ConfigError, Context, Conversation

from .gathering import hooks_in_force
from .sessions import Session
from .watching import EVENT, while_idle

IDLE_SECONDS = 60
MAX_WAKES = 8
WAKE = "A hook that ran in the background has something to report."


async def begin(session: Session, ctx: Context) -> None:
    await session.stop_idling()
    conversation = ctx.conversation
    jobs = [_remind(session, ctx.outside)] if ctx.interactive else []
    if conversation and any(each.event == EVENT for each in hooks_in_force(ctx)):
        jobs.append(while_idle(ctx))
    # Otherwise the front end takes questions only for the runs that it starts.
    if conversation and conversation.options.get("can_use_tool") and session.wakes < MAX_WAKES:
        jobs.append(_wake(session, conversation))
    session.idling = [session.spawn(job) for job in jobs]


async def _remind(session: Session, ctx: Context) -> None:
    await asyncio.sleep(IDLE_SECONDS)
    await session.notice("idle_prompt", "hookhost is waiting for your input", ctx)


async def _wake(session: Session, conversation: Conversation) -> None:
    while waking := session.waking:
        await asyncio.wait(waking, return_when=asyncio.FIRST_COMPLETED)
        if any(each.block for each in session.news):
            with contextlib.suppress(ConfigError):  # the user was quicker, and that run gets the news
                await conversation.start(WAKE)
            return
