"""Allow, ask and deny rules in Claude Code's syntax, and modes for the calls that they leave open.

actions.py works out what a call would do, with commands.py for a shell command. policy.py holds the
order in which rules, protected files and the mode have their say.
"""

from collections.abc import Callable
from pathlib import Path

from hookhost import ConfigError, Context, FileScreen, Finding, Registry, RuleChecker, RuleMatcher, hookimpl, tool
from hookhost.events import (
    Allow,
    Ask,
    ChoiceMade,
    ConfigChange,
    Defer,
    Deny,
    EndRun,
    PermissionGranted,
    PermissionRequest,
    PreToolUse,
    Rewrite,
    RunStart,
    SelectTools,
    TurnStart,
)

from . import modes, remembered, slash
from .policy import Policy
from .rules import problem_with
from .settings import Settings

HOOKHOST_API = 1


class RuleScreen:
    def __init__(self, plugin: str) -> None:
        self._plugin = plugin

    def hides(self, tool: str, folder: Path, ctx: Context) -> Callable[[str], bool]:
        return Policy.of(ctx.as_plugin(self._plugin)).hides(tool, folder)


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.provide(RuleChecker, problem_with)
    registry.provide(
        RuleMatcher, lambda rule, tool, input, ctx: Policy.of(ctx.as_plugin(registry.plugin)).covers(rule, tool, input)
    )
    for name, mode in modes.MODES.items():
        registry.permission_mode(name, mode)
    registry.provide(FileScreen, RuleScreen(registry.plugin), name="rules")
    registry.optional_tool(modes.EXIT_PLAN, lambda: tool(modes.exit_plan_mode, effect="read"))
    registry.prompt_section("mode", modes.instructions)
    registry.command("mode", slash.mode)
    registry.command("why", slash.why)
    registry.check(check_rules)


def check_rules(ctx: Context) -> list[Finding]:
    Policy.of(ctx)
    return [Finding("ok", f"The rules are valid, and the mode is {ctx.settings.mode}.")]


@RunStart.on
async def check_configuration(ctx: Context) -> EndRun | None:
    try:
        Policy.of(ctx)
    except ConfigError as error:
        return EndRun(str(error), "invalid")
    return None


@ConfigChange.on
async def check_new_settings(ctx: Context) -> Deny | None:
    try:
        modes.check_names(ctx)
    except ConfigError as error:
        return Deny(str(error))
    return None


@SelectTools.on(role="rewriter")
def hide_tools(event: SelectTools, ctx: Context) -> Rewrite:
    """A tool whose every call is denied costs no tokens, and the way out of plan mode shows only in it."""
    try:
        policy = Policy.of(ctx)
    except ConfigError as error:
        ctx.end_run(error)
        return Rewrite(tools=[])
    tools = [name for name in event.tools if not policy.denies_tool(name) and not _cannot_be_checked(name, ctx)]
    return Rewrite(tools=[*tools, modes.EXIT_PLAN] if modes.offers_exit(ctx) else tools)


def _cannot_be_checked(name: str, ctx: Context) -> bool:
    """A hosted tool's calls pass no gate, so any rule that restricts it takes it away."""
    return getattr(ctx.tool(name), "hosted", False) and Policy.of(ctx).restricts_tool(name)


@PreToolUse.on(deadline=120)  # the auto mode asks a model
async def check_call(event: PreToolUse, ctx: Context) -> Allow | Ask | Defer | Deny | EndRun:
    try:
        return await Policy.of(ctx).judge(event)
    except ConfigError as error:
        return EndRun(str(error), "invalid")


@PermissionRequest.on
async def answer_from_rules(event: PermissionRequest, ctx: Context) -> Allow | Deny | None:
    """An allow rule is also the approval that a tool marked `needs_approval` waits for."""
    if set(event.asked_by) == {"host"} and (rule := Policy.of(ctx).allows_tool(event.tool)):
        return Allow(f"Allowed by {rule}.")
    if set(event.asked_by) <= {"host", ctx.plugin} and (approval := await Policy.of(ctx).approved_since(event)):
        return approval
    if silent := modes.asking_nobody(ctx):
        return Deny(f"{event.reason} The mode {silent} asks nobody.", event.rules)
    return None


@PermissionGranted.on
def remember(event: PermissionGranted, ctx: Context) -> None:
    if event.rules and event.remember != "once":
        remembered.add(ctx, event.rules, for_good=event.remember == "always")


@TurnStart.on(role="observer")
def plan_again(event: TurnStart, ctx: Context) -> None:
    """The approval of a plan does not reach to the next run's prompt."""
    if event.reason == "prompt" and ctx.settings.mode.casefold() == "plan":
        ctx.state.pop(modes.PLAN_APPROVED, None)


@ChoiceMade.on(role="observer")
def plan_anew(event: ChoiceMade, ctx: Context) -> None:
    """Nor does it reach past a choice of mode."""
    if event.mode:
        ctx.state.pop(modes.PLAN_APPROVED, None)
