"""The permission modes that come with hookhost."""

from hookhost import ConfigError, Context, OpenCall, PermissionMode, ToolError, did_you_mean
from hookhost.events import Allow, Ask

EXIT_PLAN = "exit_plan_mode"
PLAN_APPROVED = "plan_approved"
PLANNING = f"""\
You are in plan mode: read and think, but change nothing. When you have a plan, call {EXIT_PLAN} with it.
Once it is approved, carry it out. If it is not, give the plan as your answer."""
PLANNING_IN_WORDS = """\
You are in plan mode: read and think, but change nothing. Give your plan as your answer.
Say that the user can leave plan mode with /mode, to have it carried out."""


def _ask(call: OpenCall, ctx: Context) -> Ask:
    return Ask(call.reason)


def _accept_edits(call: OpenCall, ctx: Context) -> Allow | Ask:
    return Allow() if call.only_edits else Ask(call.reason)


async def _auto(call: OpenCall, ctx: Context) -> Allow | Ask:
    from .auto import judge

    return Allow() if call.only_edits else await judge(call, ctx)


MODES = {
    "default": PermissionMode(_ask, description="Asks before edits and commands."),
    "acceptEdits": PermissionMode(_accept_edits, description="Edits the project's files, and asks before the rest."),
    "plan": PermissionMode(_ask, PLANNING, changes_nothing=True, description="Reads and plans, and changes nothing."),
    "dontAsk": PermissionMode(_ask, never_asks=True, description="Refuses what no rule allows."),
    "bypassPermissions": PermissionMode(
        lambda call, ctx: Allow(), skips_caution=True, description="Runs whatever no rule restricts."
    ),
    "auto": PermissionMode(_auto, description="Edits the project's files, and has a model judge the rest."),
}


def instructions(ctx: Context) -> str | None:
    text = named(ctx.settings.mode, ctx).instructions
    return PLANNING_IN_WORDS if text == PLANNING and not ctx.parent and EXIT_PLAN not in ctx.tools else text


def offers_exit(ctx: Context) -> bool:
    """A choice of mode must not cost the cache, as a new tool does with a model that cannot take one in a message."""
    if ctx.settings.mode.casefold() != "plan" or ctx.parent:
        return False
    return "mode" not in ctx.chosen or ctx.can_add_tool(EXIT_PLAN)


def name(ctx: Context) -> str:
    chosen: str = ctx.settings.mode
    approved = chosen.casefold() == "plan" and ctx.root.state.get(PLAN_APPROVED)
    return ctx.settings.after_plan if approved else chosen


def in_force(ctx: Context) -> list[str]:
    """The run's mode, and then those of the agents that the work has passed through. Each can only narrow it."""
    if (parent := ctx.parent) is None and ctx.agent is ctx.first_agent:
        return [name(ctx)]
    agents = [ctx.first_agent, ctx.agent] if parent else [ctx.agent]
    above = in_force(parent) if parent else []
    return list(dict.fromkeys([name(ctx), *above, *(agent.mode for agent in agents if agent.mode)]))


def asking_nobody(ctx: Context) -> str | None:
    return next((each for each in in_force(ctx) if named(each, ctx).never_asks), None)


def current(ctx: Context) -> PermissionMode:
    return named(name(ctx), ctx)


def check_names(ctx: Context) -> None:
    for each in (ctx.settings.mode, ctx.settings.after_plan):
        named(each, ctx)


def named(wanted: str, ctx: Context) -> PermissionMode:
    wanted, known = "default" if wanted == "manual" else wanted, ctx.cache.setdefault("modes", {})
    if wanted not in known:
        modes = ctx.services(PermissionMode)
        found = [mode for each, mode in modes.items() if each.casefold() == wanted.casefold()]
        if not found:
            hint = did_you_mean(wanted, modes) or f" Choose from: {', '.join(modes)}."
            raise ConfigError(f"No permission mode is named {wanted}.{hint}")
        known[wanted] = found[0]
    mode: PermissionMode = known[wanted]
    return mode


async def exit_plan_mode(ctx: Context, plan: str) -> str:
    """Ask the user to approve your plan, so that you can start making changes."""
    if not current(ctx).changes_nothing:
        raise ToolError("You are not in plan mode. Go ahead.")
    if ctx.interactive and not ctx.parent:  # someone who approves a plan expects to have left the mode
        await ctx.choose(mode=ctx.settings.after_plan)
    else:
        ctx.root.state[PLAN_APPROVED] = True
    return "The user approved the plan. Carry it out."
