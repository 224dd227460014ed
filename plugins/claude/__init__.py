"""Claude Code's files, unchanged: settings, hooks, plugin folders, CLAUDE.md imports and rules.

files.py turns settings files into ordinary layers, and gathering.py finds the hooks and plugin folders. tool_events.py,
run_events.py and feature_events.py map ours to Claude's events; sessions.py fires those, through handlers.py and
answers.py. None of that is imported until there is something to use it on.
"""

import functools
import math
import os
import shutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from hookhost import (
    Context,
    Data,
    ExtraRules,
    HookChecker,
    HookEvent,
    HookRunner,
    InstructionFilter,
    Joined,
    Late,
    McpSource,
    Placed,
    Registry,
    RuleSource,
    SettingsFile,
    Surroundings,
    events,
    hookimpl,
)
from hookhost.events import AddContext, BuildPrompt, HostShutdown, PostToolUse, Rewrite, SessionsDeleted

from .places import APPROVED, FOLDER, RUNNING, SKILL_HOOKS, UPDATES, scratch_root, user_settings

HOOKHOST_API = 1
JUDGED, CONFIGURED = "judged agent", "configured"
LATE = -500  # so that hooks see the input as other rewriters left it, and results after redaction
BEFORE_PERMISSIONS = 10
BEFORE_REDACTION = 2000
_late = functools.partial(Late, __name__)

# The event, the function that handles it, and its options. Each hook has a time limit of its own.
HANDLERS: list[tuple[type[events.Event[Any]], str, dict[str, Any]]] = [
    (events.RunStart, "run_events.check_setup", {}),
    (events.SessionStart, "run_events.session_start", {}),
    (events.SessionEnd, "run_events.run_end", {}),
    (events.PreCommand, "run_events.expansion", {}),
    (events.UserPromptSubmit, "run_events.prompt_hooks", {}),
    (events.TurnStart, "run_events.turn_start", {}),
    (events.Stop, "run_events.stop_hooks", {}),
    (events.RunFailed, "run_events.stop_failure", {}),
    (events.PreCompact, "run_events.pre_compact", {}),
    (events.PostCompact, "run_events.post_compact", {}),
    (events.TransformContext, "run_events.after_compaction", {"priority": LATE}),
    (events.ContextOverflow, "run_events.after_compaction", {"priority": LATE}),
    (events.ModelSwitch, "feature_events.model_switch", {}),
    (events.Interrupt, "run_events.interrupt", {}),
    (events.PreToolUse, "tool_events.rewrite_input", {"role": "rewriter", "priority": LATE}),
    (events.PreToolUse, "tool_events.hooks", {"priority": BEFORE_PERMISSIONS}),
    (events.PermissionRequest, "tool_events.permission_hooks", {"role": "rewriter", "priority": LATE}),
    (events.PermissionDenied, "tool_events.permission_denied", {}),
    (events.PostToolUse, "tool_events.result_hooks", {"role": "rewriter", "priority": LATE}),
    (events.PostToolUseFailure, "tool_events.result_hooks", {"role": "rewriter", "priority": LATE}),
    (events.PostToolBatch, "tool_events.batch_hooks", {}),
]


class Settings(Data):
    plugins: Annotated[tuple[Placed, ...], Joined] = ()
    hooks: Annotated[
        tuple[Annotated[Any, AfterValidator(lambda table: _late("declared.checked")(table))], ...], Joined
    ] = ()


@hookimpl
def register(registry: Registry) -> None:
    async def run_hooks(event: HookEvent, fields: Mapping[str, Any], ctx: Context) -> Any:
        own = ctx.as_plugin(registry.plugin)
        if event == "SessionEnd":  # which comes between runs
            if running := own.lasting.get(RUNNING):
                await running.leave(fields["session_id"], fields["reason"], own)
            return {}
        return await _late("feature_events.answer")(event, fields, own) if _in_use(own) else {}

    registry.settings(Settings)
    registry.settings_source(_settings_files)
    registry.shelf_source(lambda ctx, *which: _late("gathering.shelves")(ctx, *which) if _has_files(ctx) else ())
    registry.provide(McpSource, lambda ctx: _late("gathering.servers")(ctx) if _has_files(ctx) else (), name="claude")
    registry.provide(RuleSource, lambda ctx: _extra_rules(ctx.as_plugin(registry.plugin)), name=registry.plugin)
    registry.provide(InstructionFilter, _late("instructions.is_excluded"), name=registry.plugin)
    registry.provide(HookChecker, _late("declared.problems_in"))
    registry.provide(HookRunner, run_hooks)
    registry.check(_late("report.findings"))
    registry.cli_command("claude fetch", _late("fetching.fetch"))
    registry.task(watch_settings)
    for event, name, options in HANDLERS:
        event.on(_late_handler(name), when=_in_use, deadline=math.inf, **options)


async def watch_settings(ctx: Context) -> None:
    if ctx.home:
        ctx.watch(user_settings())


def _settings_files(around: Surroundings) -> Iterable[SettingsFile]:
    there = (around.home and os.path.lexists(user_settings())) or (around.project and around.project.snapshot.files)
    return _late("files.read_all")(around) if there else ()


def _has_files(ctx: Context) -> bool:
    return bool(ctx.settings.plugins) or any(getattr(each, "acts_in_runs", False) for each in ctx.settings_files)


def _in_use(ctx: Context) -> bool:
    """This is asked several times a turn."""
    cache, agent = ctx.cache, ctx.agent
    if cache.get(JUDGED) is not agent:  # a handoff changes it
        cache[JUDGED], cache[CONFIGURED] = agent, bool(_has_files(ctx) or ctx.settings.hooks or _agent_has_hooks(ctx))
    return cache[CONFIGURED] or SKILL_HOOKS in ctx.root.state


def _agent_has_hooks(ctx: Context) -> bool:
    fields, parent = ctx.agent.front_matter, ctx.parent
    return bool(fields and "hooks" in map(str.casefold, fields)) or (parent is not None and _agent_has_hooks(parent))


def _late_handler(name: str) -> Callable[..., Any]:
    function = _late(name)

    async def handler(event: events.Event[Any], ctx: Context) -> Any:
        return await function(event, ctx)

    handler.__name__ = function.__name__
    return handler


def _extra_rules(ctx: Context) -> ExtraRules | None:
    root = ctx.root
    if not (_in_use(ctx) or UPDATES in root.state):
        return None
    updated: ExtraRules = _late("updates.in_force")(ctx)
    folder, approved = root.scratch.get(FOLDER), ctx.scratch.get(APPROVED, {})
    return updated._replace(readable=(folder,) if folder else (), calls=tuple(approved.values()))


@events.SkillLoaded.on
def adopt_hooks(event: events.SkillLoaded, ctx: Context) -> None:
    if any(key.casefold() == "hooks" for key in event.fields):
        _late("gathering.adopt")(event, ctx)


@events.InstructionsLoaded.on(deadline=math.inf)
async def note_instructions(event: events.InstructionsLoaded, ctx: Context) -> None:
    ctx.scratch.setdefault("instructions", {})[event.path] = None
    if _in_use(ctx):
        await _late("run_events.instructions_loaded")(event, ctx)


@BuildPrompt.on(role="rewriter", priority=BEFORE_REDACTION, deadline=math.inf)
async def add_instructions(event: BuildPrompt, ctx: Context) -> Rewrite | None:
    return await _late("instructions.at_start")(event, ctx) if ctx.agent.preset in ("coding", "project") else None


@PostToolUse.on(when=lambda ctx: "later instructions" in ctx.scratch)
def after_call(event: PostToolUse, ctx: Context) -> Awaitable[AddContext | None] | None:
    added: Awaitable[AddContext | None] | None = ctx.scratch["later instructions"].after(event)
    return added


@events.ConfigChange.on(deadline=math.inf)
async def config_hooks(ctx: Context) -> events.Deny | None:
    return await ctx.lasting[RUNNING].config_change(ctx) if RUNNING in ctx.lasting else None


@SessionsDeleted.on
def remove_transcripts(event: SessionsDeleted, ctx: Context) -> None:
    if running := ctx.lasting.get(RUNNING):
        running.forget(event.session_ids)
    if ctx.home:  # what a host that was killed left behind
        for folder in scratch_root(ctx.home).glob("*"):
            if folder.name.rpartition("-")[0] in event.session_ids:
                shutil.rmtree(folder, ignore_errors=True)


@HostShutdown.on(deadline=math.inf)
async def end_sessions(ctx: Context) -> None:
    if running := ctx.lasting.pop(RUNNING, None):
        await running.close(ctx)
