"""Several agents: handoffs, subagents, and an evaluator that sends work back until it passes.

files.py reads agents from Markdown. handoffs.py makes the `transfer_to` tools. children.py follows subagents,
for `as_tool` and for the tools in delegation.py, perhaps in a worktree.py. evaluator.py judges an answer.
"""

from collections.abc import Iterable

from pydantic import Field

from hookhost import Agent, Context, Data, Delegator, Finding, Registry, Tool, ToolResult, Until, hookimpl, tool
from hookhost.events import Continue, EndRun, Rewrite, SelectTools, SessionEnd, Stop, TurnStart

from . import files, roster

HOOKHOST_API = 1
NO_DEADLINE = float("inf")  # children and checks have limits of their own


class Settings(Data):
    max_handoffs: int = Field(10, ge=0)
    until: str | None = Field(None, pattern=r"\S")
    rounds: int = Field(5, gt=0)


@hookimpl
def register(registry: Registry) -> None:
    async def delegate(agent: Agent, prompt: str, ctx: Context, *, background: bool = False) -> ToolResult:
        from .children import Children

        ctx = ctx.as_plugin(registry.plugin)
        return await Children.of(ctx).delegate(agent, prompt, ctx, background=background, named=background)

    registry.settings(Settings)
    registry.provide(Delegator, delegate)
    registry.agent_source(roster.defined)
    registry.tool_source(_handoff_tools)
    registry.optional_tool("agent", lambda: _delegation_tool("agent"))
    registry.optional_tool("agent_control", lambda: _delegation_tool("agent_control"))
    registry.prompt_section("agents", roster.section)
    registry.check(_check_files)
    registry.cli_command("agents", files.listing)


def _check_files(ctx: Context) -> list[Finding]:
    found = files.Definitions.of(ctx)
    faults = [Finding("fault", problem, "Runs skip it. Correct it, or remove it.") for problem in found.problems]
    return [*faults, *(Finding("note", note) for note in (*found.warnings, *found.notes))]


def _handoff_tools(ctx: Context) -> Iterable[Tool]:
    if not ctx.agent.handoffs:
        return ()
    from .handoffs import transfer_tool

    return [transfer_tool(way, ctx) for way in ctx.agent.ways_on]


def _delegation_tool(name: str) -> Tool:
    from . import delegation

    return tool(getattr(delegation, name), effect="read")  # each call that a child makes passes the gates itself


@SelectTools.on(priority=10)  # before those that hide tools
def offer_delegation(event: SelectTools, ctx: Context) -> Rewrite | None:
    wanted = "agent" in event.tools or ctx.agent.subagents or ("*" in ctx.agent.tools and roster.has_own(ctx))
    return Rewrite(tools=[*event.tools, "agent", "agent_control"]) if wanted and roster.offered(ctx) else None


@TurnStart.on(when=lambda ctx: ctx.scratch or ctx.state, deadline=NO_DEADLINE)
async def report_children(event: TurnStart, ctx: Context) -> None:
    if "children" in ctx.scratch or (event.turn == 1 and ctx.state):  # an earlier run may have left some
        from .children import Children

        if news := await Children.of(ctx).news():
            await ctx.add_context(news)


@Stop.on(deadline=NO_DEADLINE)
async def hold_answer(event: Stop, ctx: Context) -> Continue | EndRun | None:
    """An answer is not final while a child works on, or before the evaluator has passed it."""
    if (children := ctx.scratch.get("children")) and (news := await children.news(wait=True)):
        return Continue(news)
    command = None if ctx.parent else ctx.settings.until
    flag = Until(command=command, rounds=ctx.settings.rounds) if command else None
    checks = list(dict.fromkeys(filter(None, (ctx.agent.until, ctx.first_agent.until, flag))))
    if not checks:
        return None
    from .evaluator import evaluate

    return await evaluate(checks, event.text, ctx)


@SessionEnd.on(deadline=NO_DEADLINE)
async def end_children(ctx: Context) -> None:
    if children := ctx.scratch.get("children"):
        await children.close()
