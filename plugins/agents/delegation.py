"""The tools with which a model starts subagents, and follows them up."""

import dataclasses
from typing import Literal

from hookhost import ConfigError, Context, ToolError, ToolResult, did_you_mean

from .children import Children
from .roster import GENERAL, offered


async def agent(
    ctx: Context,
    prompt: str,
    subagent_type: str = GENERAL,
    description: str = "",
    run_in_background: bool = False,
    isolation: Literal["worktree"] | None = None,
    model: Literal["sonnet", "opus", "haiku", "fable"] | None = None,
) -> ToolResult:
    """Give a task to a subagent, which sees only the prompt and returns only its answer. Calls run side by side.

    In the background, you go on and are told its result. In a worktree, its changes go to a git branch of its own.
    """
    known = offered(ctx)
    if subagent_type not in known:  # only the listed spelling, so that a rule such as Agent(Explore) holds
        hint = did_you_mean(subagent_type, known) or f" Choose from: {', '.join(known)}."
        raise ToolError(f"No agent is named {subagent_type}.{hint}")
    chosen = known[subagent_type]
    if model and await _has_parents_provider(model, ctx):
        chosen = dataclasses.replace(chosen, model=model)
    background, worktree = run_in_background or chosen.background, bool(isolation)
    return await Children.of(ctx).delegate(chosen, prompt, ctx, background=background, worktree=worktree, named=True)


async def agent_control(
    ctx: Context, agent_id: str, action: Literal["wait", "message", "cancel"], message: str = ""
) -> ToolResult:
    """Wait for a subagent's result, message it, or cancel it. A message to one that has ended resumes it."""
    children = Children.of(ctx)
    if agent_id not in children.records:
        raise ToolError(f"You started no subagent {agent_id}.{did_you_mean(agent_id, children.records)}")
    if action == "message":
        if not message.strip():
            raise ToolError("The message is empty.")
        return await children.message(agent_id, message, ctx)
    if action == "cancel" and (child := children.by_id.get(agent_id)):
        child.run.abort()
    return await children.collect(agent_id)


async def _has_parents_provider(model: str, ctx: Context) -> bool:
    """Claude's commands ask for "a haiku agent". That must not send the work to a provider that nobody chose."""
    try:
        return (await ctx.find_model(model)).name.partition("/")[0] == ctx.model.name.partition("/")[0]
    except ConfigError:
        return False
