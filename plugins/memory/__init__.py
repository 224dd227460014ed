"""Memory across sessions: a thread's history, working memory, recall, and observations. It is off until configured.

owner.py decides whose memory a run uses. recording.py takes lines from the log, and assembling.py brings them back.
archive.py holds the open store.py, over sqlite.py or postgres.py. While memory is off, none of that is imported.
"""

from hookhost import (
    ConfigError,
    Context,
    Finding,
    Late,
    Message,
    MessageEntry,
    OldMessages,
    Registry,
    Tool,
    describe,
    hookimpl,
)
from hookhost.events import EndRun, EntryAppended, HostShutdown, Rewrite, RunStart, SessionsDeleted, TransformContext

from .owner import is_on
from .settings import Settings

HOOKHOST_API = 1
NO_DEADLINE = float("inf")  # the database, the embedder and the Observer have their own limits


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.tool_source(working_memory_tool)
    registry.check(check)
    registry.cli_command("memory", Late(__name__, "commands.show"))
    for name in ("show", "search", "forget", "index"):
        registry.cli_command(f"memory {name}", Late(__name__, f"commands.{name}"))

    async def observations(old: OldMessages, ctx: Context) -> list[Message]:
        """Dated observations of the old messages, which are condensed when they grow long."""
        from .observing import compact

        return await compact(old, ctx.as_plugin(registry.plugin))

    registry.compaction_strategy("observations", observations)


def working_memory_tool(ctx: Context) -> list[Tool]:
    if not (ctx.settings.has_working_memory and is_on(ctx)):
        return []
    from .working import update_tool

    return [update_tool(ctx.settings)]


@RunStart.on(deadline=NO_DEADLINE)
async def open_memory(ctx: Context) -> EndRun | None:
    if ctx.rehearsing:
        return None
    if not is_on(ctx):
        if ctx.state.get("all stored"):  # the Observer will not see this run, so its notes cannot stand for it
            ctx.state["all stored"] = False
        return None
    from .remembering import memory_of

    try:
        await memory_of(ctx)
    except ConfigError as error:
        return EndRun(str(error), "invalid")
    except Exception as error:
        return EndRun(f"Memory cannot be opened: {describe(error)}", "failed")
    ctx.scratch["on"] = True
    return None


def _is_open(ctx: Context) -> bool:
    return "on" in ctx.scratch


# After a compaction, which starts from the stored context.
@TransformContext.on(when=_is_open, priority=-10, deadline=NO_DEADLINE)
async def bring_back(event: TransformContext, ctx: Context) -> Rewrite | None:
    from .assembling import with_memory

    messages = await with_memory(event.messages, ctx)
    return None if messages == list(event.messages) else Rewrite(messages=messages)


@EntryAppended.on(when=_is_open, deadline=NO_DEADLINE)
async def remember_turn(event: EntryAppended, ctx: Context) -> None:
    entry = event.entry
    if isinstance(entry, MessageEntry) and entry.message.role == "assistant" and entry.message.content:
        from .remembering import remember

        await remember(entry, ctx)


@SessionsDeleted.on(deadline=NO_DEADLINE)
async def forget_deleted(event: SessionsDeleted, ctx: Context) -> None:
    """Also while memory is off, since a run's own options may have switched it on."""
    if ctx.settings.store or ctx.lasting or (ctx.home and (ctx.home / "memory").exists()):
        from .archive import archive_of
        from .browsing import is_absent
        from .forgetting import forget_sessions

        for archive in {*ctx.lasting.get("archives", {}).values(), *([] if is_absent(ctx) else [archive_of(ctx)])}:
            await archive.use(lambda store: forget_sessions(store, event.session_ids))


@HostShutdown.on(deadline=NO_DEADLINE)
async def close_memory(ctx: Context) -> None:
    for archive in ctx.lasting.pop("archives", {}).values():
        await archive.close()


async def check(ctx: Context) -> list[Finding]:
    settings = ctx.settings
    if settings.enabled is False or not (settings.enabled or settings.resource or settings.thread or settings.store):
        return []
    from .browsing import findings

    return await findings(ctx)
