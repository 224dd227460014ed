"""Finite budgets for every run: turns, tokens, cost and time, shared by a run and all the agents that it starts.

It also ends a run that repeats itself with no progress, or that a Stop handler keeps going for too long.
The handlers are async only so that they need no thread.
"""

import asyncio
from typing import Any

from pydantic import Field

from hookhost import Context, Data, Registry, hookimpl
from hookhost.events import Deny, EndRun, PostHandoff, PostToolBatch, PreModelCall, RunEnd, RunStart, TurnStart

HOOKHOST_API = 1
NEVER_WAITS = float("inf")  # so a timer for each turn would be of no use


class Settings(Data):
    max_turns: int = Field(2000, gt=0)
    max_tokens: int = Field(500_000_000, gt=0)
    max_cost: float = Field(200, gt=0)
    max_seconds: float = Field(12 * 3600, gt=0)
    max_repeats: int = Field(10, gt=0)
    max_continuations: int = Field(20, ge=0)
    max_depth: int = Field(5, ge=0)
    max_agents: int = Field(200, ge=0)


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.command("cost", cost)


def cost(arguments: str, ctx: Context) -> None:
    """Show what the whole session has used, with its subagents and summaries."""
    status = ctx.status
    usage, amount = status.usage, f"${status.known_cost:.4f}"
    if status.cost is None:
        amount = f"{amount} and more, since a price is unknown" if status.known_cost else "an unknown amount"
    ctx.notify(
        f"This session has cost {amount}.\n"
        f"Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out, "
        f"{usage.cache_read_tokens:,} read from the cache, {usage.cache_write_tokens:,} written to it.\n"
        f"Each run may spend ${ctx.settings.max_cost:g} (limits.max_cost)."
    )


@RunStart.on
async def admit_run(event: RunStart, ctx: Context) -> Deny | None:
    root, limits = ctx.root, ctx.root.settings
    if event.depth == 0:
        reason = _reached("max_seconds", f"{limits.max_seconds:g} s")
        ctx.scratch["timer"] = asyncio.get_running_loop().call_later(limits.max_seconds, ctx.end_run, reason, "limit")
        return None
    if ctx.aside:
        return None
    if event.depth > limits.max_depth:
        return Deny(_reached("max_depth", f"{limits.max_depth} levels of agents"))
    root.scratch["agents"] = root.scratch.get("agents", 0) + 1
    return (
        Deny(_reached("max_agents", f"{limits.max_agents} agents"))
        if root.scratch["agents"] > limits.max_agents
        else None
    )


@RunEnd.on
def stop_timer(ctx: Context) -> None:
    if timer := ctx.scratch.get("timer"):
        timer.cancel()


# The last gate, so that nothing is awaited between this check and the host counting the turn.
@PreModelCall.on(priority=-1000, deadline=NEVER_WAITS)
async def check_budget(event: PreModelCall, ctx: Context) -> EndRun | None:
    root = ctx.root
    limits, spent = root.settings, root.spent
    if "max_cost" in limits.model_fields_set and not event.priced:
        advice = f'Remove the limit, or give its price in [providers.prices."{event.model}"].'
        return EndRun(f"limits.max_cost is set, but the price of {event.model} is unknown. {advice}", "invalid")
    if "max_cost" in limits.model_fields_set and spent.cost is None:
        return EndRun("limits.max_cost is set, but the provider does not report how many tokens it uses.", "invalid")
    if (ctx.spent if ctx.aside else spent).turns >= limits.max_turns:
        return EndRun(_reached("max_turns", f"{limits.max_turns} turns"), "limit")
    if spent.usage.total_tokens >= limits.max_tokens:
        return EndRun(_reached("max_tokens", f"{limits.max_tokens:,} tokens"), "limit")
    if spent.known_cost >= limits.max_cost:
        return EndRun(_reached("max_cost", f"${limits.max_cost:g}"), "limit")
    return None if ctx.aside else _check_agents(ctx, priced=event.priced)


@PostHandoff.on
async def note_handoff(ctx: Context) -> None:
    ctx.scratch["before handoff"] = ctx.spent.turns, ctx.spent.known_cost


def _check_agents(ctx: Context, *, priced: bool) -> EndRun | None:
    """An agent's own limits cover all that it starts, and nothing from before it was handed the conversation."""
    for agent, (turns, cost) in {ctx.agent: ctx.scratch.get("before handoff", (0, 0)), ctx.first_agent: (0, 0)}.items():
        if agent.max_turns is not None and ctx.spent.turns - turns >= agent.max_turns:
            return EndRun(f"Reached the limit of {agent.max_turns} turns for agent {agent.name}.", "limit")
        if agent.max_cost is not None and not (priced and ctx.spent.all_priced):
            return EndRun(f"Agent {agent.name} has a max_cost, but the cost of its model is unknown.", "invalid")
        if agent.max_cost is not None and ctx.spent.known_cost - cost >= agent.max_cost:
            return EndRun(f"Reached the limit of ${agent.max_cost:g} for agent {agent.name}.", "limit")
    return _check_agents(parent, priced=priced) if (parent := ctx.parent) else None


@TurnStart.on
def cap_continuations(event: TurnStart, ctx: Context) -> EndRun | None:
    if event.reason != "continuation":
        return None
    most = ctx.settings.max_continuations
    ctx.scratch["continuations"] = ctx.scratch.get("continuations", 0) + 1
    if ctx.scratch["continuations"] > most:
        return EndRun(
            _reached("max_continuations", f"{most} continuations forced by {', '.join(event.forced_by)}"), "limit"
        )
    return None


@PostToolBatch.on
def fuse(event: PostToolBatch, ctx: Context) -> EndRun | None:
    """A turn made progress if any of its calls or results is new in this run. That catches cycles too."""
    scratch: dict[str, Any] = ctx.scratch
    seen = scratch.setdefault("seen", set())
    pairs = {
        hash((call.name, repr(call.input), result.content))
        for call, result in zip(event.calls, event.results, strict=True)
    }
    scratch["repeats"] = scratch.get("repeats", 0) + 1 if pairs <= seen else 0
    seen |= pairs
    if scratch["repeats"] >= ctx.settings.max_repeats:
        tools = ", ".join(sorted({call.name for call in event.calls}))
        return EndRun(
            _reached("max_repeats", f"{scratch['repeats']} repeated calls to {tools} with no progress"), "limit"
        )
    return None


def _reached(setting: str, amount: str) -> str:
    return f"Reached the limit of {amount} (limits.{setting})."
