"""Keeps a long session inside the model's window: near its end, after an overflow, and on `/compact [focus]`.

keeping.py chooses what stays, and compacting.py passes the rest through the strategies. The log keeps everything, and
once a session has been compacted the model can search it.
"""

from typing import Annotated

from pydantic import Field

from hookhost import CompactionStrategy, Context, Data, Late, Registry, did_you_mean, hookimpl, tool
from hookhost.events import ContextOverflow, EndRun, PostHandoff, Rewrite, RunStart, SelectTools, TransformContext

HOOKHOST_API = 1
COMPACTED, FILTERED_AT = "compacted", "filtered_at"  # keys of the state
MAX_FRUITLESS = 3
NO_DEADLINE = float("inf")  # a summary takes as long as its requests, which have their own limits
compact, what_fills = Late(__name__, "compacting.compact"), Late(__name__, "compacting.what_fills")
search_history, window_in = Late(__name__, "search.search_history"), Late(__name__, "strategies.window_in")


class Settings(Data):
    auto: bool = True
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.8
    keep_turns: int = Field(4, ge=0)
    strategies: tuple[str, ...] = Field(("clear_output", "chunks"), min_length=1)
    model: str | None = None


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    for name in ("summary", "chunks", "clear_output", "window"):
        registry.compaction_strategy(name, Late(__name__, f"strategies.{name}"))
    registry.optional_tool(search_history.__name__, lambda: tool(search_history.load(), effect="read"))
    registry.command("compact", on_command)


@RunStart.on
async def check_strategies(ctx: Context) -> EndRun | None:
    known = ctx.services(CompactionStrategy)
    for name in (name for name in ctx.settings.strategies if name not in known):
        return EndRun(f"compaction.strategies: no strategy is named {name}.{did_you_mean(name, known)}", "invalid")
    return None


@SelectTools.on
def offer_search(event: SelectTools, ctx: Context) -> Rewrite | None:
    return Rewrite(tools=[*event.tools, search_history.__name__]) if ctx.state.get(COMPACTED) else None


@PostHandoff.on
def limit_search(event: PostHandoff, ctx: Context) -> None:
    ways = ctx.find_agent(event.previous).ways_on
    if any(way.filter and way.name.casefold() == event.agent.casefold() for way in ways):
        ctx.state[FILTERED_AT] = ctx.entries[-1].id


async def on_command(focus: str, ctx: Context) -> None:
    """Summarise the older messages. Words after the command say what to attend to."""
    if (messages := await compact(ctx, "manual", ctx.window, focus)) is not None:
        await ctx.replace_messages(messages, "the context was compacted")


@TransformContext.on(deadline=NO_DEADLINE)
async def near_the_end(ctx: Context) -> Rewrite | None:
    """It gives up for the run after a few tries that leave the context over the threshold, and says why."""
    window, settings = ctx.scratch.get("windows", {}).get(ctx.model.name) or ctx.window, ctx.settings
    if not (settings.auto and window) or ctx.aside or ctx.context_tokens < window * settings.threshold:
        return None
    if ctx.scratch.get("fruitless", 0) >= MAX_FRUITLESS:
        return None
    messages = await compact(ctx, "auto", window)
    helped = messages is not None and ctx.scratch["tokens_after"] < window * settings.threshold
    ctx.scratch["fruitless"] = 0 if helped else ctx.scratch.get("fruitless", 0) + 1
    if ctx.scratch["fruitless"] == MAX_FRUITLESS:
        ctx.notify(f"Compaction cannot make enough room, and stops trying. {what_fills(ctx, window)}", warning=True)
    return None if messages is None else Rewrite(messages=messages)


@ContextOverflow.on(deadline=NO_DEADLINE)
async def after_overflow(event: ContextOverflow, ctx: Context) -> Rewrite | None:
    if ctx.aside or not ctx.settings.auto:
        return None
    # Unless the provider says how large the window is, it is known only to be smaller than this request.
    at_most = min(filter(None, [ctx.window, ctx.context_tokens]), default=1)
    window = ctx.scratch.setdefault("windows", {})[ctx.model.name] = window_in(event.error) or at_most
    if (messages := await compact(ctx, "overflow", window)) is None:
        ctx.notify(f"Compaction cannot make room. {what_fills(ctx, window)}", warning=True)
        return None
    return Rewrite(messages=messages)
