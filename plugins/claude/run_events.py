"""Claude's events about sessions, prompts, stops and compactions."""

import asyncio
import functools
import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from hookhost import Context, UserMessage
from hookhost.events import (
    AddContext,
    ContextOverflow,
    Continue,
    Deny,
    EndRun,
    InstructionsLoaded,
    Interrupt,
    PostCompact,
    PreAddContext,
    PreCommand,
    PreCompact,
    Rewrite,
    RunFailed,
    RunStart,
    SessionEnd,
    SessionStart,
    Stop,
    TransformContext,
    TurnStart,
    UserPromptSubmit,
)

from . import idle
from .answers import Answer, joined
from .declared import OUTSIDE_RUNS
from .gathering import Setup, hooks_in_force
from .places import RUNNING
from .sessions import Session, fire, fire_event, fire_with_env, hooks_for, warn_of_blocks
from .watching import look_for_changes

BLOCKS = "blocks"  # in scratch: how often Stop hooks have objected since the last tool call
MAX_BLOCKS = 8
MAX_WARNINGS = 10
FAILURES = {
    "rate_limit": ("429", "rate limit"),
    "authentication_failed": ("401", "403"),
    "server_error": ("500", "502", "503", "529"),
}


def refusal(ctx: Context) -> str | None:
    """Why no request may be sent, and no tool may run."""
    setup = Setup.of(ctx)
    if setup.forbids_bypass and ctx.status.mode == "bypassPermissions":
        return f"{setup.forbids_bypass}: the mode bypassPermissions is switched off."
    return next(iter(setup.errors), None)


async def check_setup(event: RunStart, ctx: Context) -> EndRun | None:
    if ctx.parent:
        return None
    setup, warned = Setup.of(ctx), ctx.lasting.setdefault("warned", set())
    new = [each for each in setup.findings if each.level == "fault" and each not in warned]
    warned.update(new)
    for finding in new[:MAX_WARNINGS]:
        ctx.notify(f"{finding.text} {finding.fix}".strip(), warning=True)
    if more := len(new[MAX_WARNINGS:]):
        ctx.notify(f"Claude's files have {more} more faults. `hookhost doctor` lists them.", warning=True)
    if programs := [str(each.root / "bin") for each in setup.plugins.values() if (each.root / "bin").is_dir()]:
        ctx.add_env({"PATH": os.pathsep.join([ctx.env.get("PATH", os.defpath), *programs])})
    return EndRun(setup.errors[0], "invalid") if setup.errors else None


async def session_start(event: SessionStart, ctx: Context) -> AddContext | None:
    if ctx.aside or not hooks_in_force(ctx):
        return None
    if ctx.parent:
        answers = await fire_event(ctx, "SubagentStart", ctx.agent.name)
        warn_of_blocks(answers, ctx)
        return AddContext(joined(each.context for each in answers))
    session = Session.of(ctx)
    await session.stop_idling()
    ctx.add_env(session.env)
    if session.opening is None:
        session.opening = await _open(ctx.lasting[RUNNING].first_source if event.source == "new" else event.source, ctx)
    _remember(session, ctx)
    if session.first_message and not ctx.interactive:  # as in Claude Code
        ctx.begin_with(session.first_message)
    return AddContext(session.opening)  # the host leaves it out if the model has it already


async def _open(source: str, ctx: Context) -> str:
    answers = await fire_with_env(ctx, hooks_for(ctx, "SessionStart", [source]), {"source": source, **_title(ctx)})
    if source != "compact":
        Session.of(ctx).first_message = _last(each.specific.initial_user_message for each in answers)
    if source not in ("clear", "compact"):
        _take_title(answers, ctx)
    if any(each.specific.reload_skills for each in answers):
        ctx.as_plugin("skills").shared_cache.clear()
        ctx.refresh_prompt()
    if halt := joined(each.halt for each in answers):
        ctx.end_run(halt)
    return joined(each.context for each in answers)


def _title(ctx: Context) -> dict[str, str]:
    return {"session_title": ctx.title} if ctx.title else {}


def _take_title(answers: Sequence[Answer], ctx: Context) -> None:
    if title := _last(each.specific.session_title for each in answers):
        ctx.title = title


def _last(texts: Iterable[str | None]) -> str:
    return ["", *(each.strip() for each in texts if each and each.strip())][-1]


def _remember(session: Session, ctx: Context) -> None:
    hooks = [each for each in hooks_in_force(ctx) if each.event in OUTSIDE_RUNS]
    session.last = (hooks, session.scene(ctx)) if hooks and not ctx.rehearsing else None


async def run_end(event: SessionEnd, ctx: Context) -> None:
    if ctx.parent or ctx.rehearsing or not hooks_in_force(ctx):
        return
    if (session := Session.of(ctx)).opening is not None:
        _remember(session, ctx)
    await idle.begin(session, ctx)


async def expansion(event: PreCommand, ctx: Context) -> Deny | None:
    typed = ctx.scratch["typed"] = f"/{event.name} {event.arguments}".strip()
    kind = "mcp_prompt" if event.name.startswith("mcp__") else "slash_command"
    fields = {"command_name": event.name, "command_args": event.arguments, "expansion_type": kind}
    if hooks_for(ctx, "UserPromptExpansion") and (command := ctx.commands.get(event.name)) and command.source:
        fields["command_source"] = command.source
    answers = await fire_event(ctx, "UserPromptExpansion", event.name, **fields, prompt=typed)
    ctx.scratch["expansion"] = joined(each.context for each in answers)
    return _denial(answers)


async def prompt_hooks(event: UserPromptSubmit, ctx: Context) -> Deny | AddContext | None:
    if ctx.parent or ctx.aside:
        return None
    ctx.scratch[BLOCKS], ctx.scratch["stop_hook_active"] = 0, False
    session = Session.of(ctx)
    is_users = event.prompt not in (session.first_message, idle.WAKE)
    session.first_message, session.prompt_id = "", str(uuid.uuid4())
    session.wakes = 0 if is_users else session.wakes + 1
    prompt = ctx.scratch.pop("typed", event.prompt) if is_users else event.prompt
    # Anthropic's own guide to plugins names the field user_prompt, and hooks that follow it read only that.
    answers = await fire_event(ctx, "UserPromptSubmit", prompt=prompt, user_prompt=prompt, **_title(ctx))
    if denial := _denial(answers):
        return denial
    _take_title(answers, ctx)
    return AddContext(joined([ctx.scratch.pop("expansion", ""), *(each.context for each in answers)]))


async def turn_start(event: TurnStart, ctx: Context) -> EndRun | None:
    if why := refusal(ctx):
        return EndRun(why, "invalid")
    ctx.scratch["began"] = True
    if event.reason != "pause" and (news := _news(ctx)):
        await ctx.add_context(news)
    await look_for_changes(ctx)
    if not ctx.parent and hooks_for(ctx, "MessageDisplay"):
        ctx.hold_reply(shown_as=functools.partial(_displayed, ctx))
    return None


async def _displayed(ctx: Context, text: str) -> str:
    ids = {
        "turn_id": Session.of(ctx).prompt_id or ctx.scratch.setdefault("turn_id", str(uuid.uuid4())),
        "message_id": str(uuid.uuid4()),
    }
    answers = await fire_event(ctx, "MessageDisplay", **ids, index=0, final=True, delta=text)
    shown = (each.specific.display_content for each in reversed(answers) if not each.block)
    return next((each for each in shown if each is not None), text)


async def stop_hooks(event: Stop, ctx: Context) -> Continue | None:
    if not hooks_in_force(ctx):
        return None
    session, scratch = Session.of(ctx), ctx.scratch
    fields = {"stop_hook_active": scratch.get("stop_hook_active", False), "last_assistant_message": event.text}
    fields |= {"background_tasks": ctx.background_tasks, "session_crons": []}
    if not ctx.parent:
        answers = await fire_event(ctx, "Stop", **fields)
    elif hooks := hooks_for(ctx, "SubagentStop", [ctx.agent.name]):
        answers = await fire(ctx, hooks, fields | {"agent_transcript_path": session.transcript(ctx)})
    else:
        return None
    if halt := joined(each.halt for each in answers):
        ctx.notify(halt)
        return None
    reason = joined(text for each in answers for text in (each.block, each.context)) or await _awakening(session, ctx)
    if not reason:
        return None
    cap = ctx.env.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
    if 0 < (int(cap) if cap.isdecimal() else MAX_BLOCKS) <= (blocks := scratch.get(BLOCKS, 0)):
        ctx.notify(f"Stop hooks objected {blocks + 1} times with no tool call between, so the run ends.", warning=True)
        return None
    scratch[BLOCKS], scratch["stop_hook_active"] = blocks + 1, True
    return Continue(reason)


async def _awakening(session: Session, ctx: Context) -> str:
    """With nobody at a prompt there is no later turn, so hooks that may wake the model are waited for."""
    if ctx.parent:
        return ""
    if session.waking and not ctx.interactive:
        await asyncio.wait(session.waking)
    return _news(ctx) if any(each.block for each in session.news) else ""


def _news(ctx: Context) -> str:
    if ctx.parent or not hooks_in_force(ctx):
        return ""
    session = Session.of(ctx)
    news, session.news = session.news, []
    return joined(session.for_model(each.block or each.context, ctx) for each in news)


async def stop_failure(event: RunFailed, ctx: Context) -> None:
    if not ctx.parent and ctx.scratch.get("began"):
        said = event.reason.casefold()
        error = next((kind for kind, signs in FAILURES.items() if any(each in said for each in signs)), "unknown")
        last = next((each.text for each in reversed(ctx.messages) if each.role == "assistant"), "")
        await fire_event(
            ctx, "StopFailure", error, error=error, error_details=event.reason, last_assistant_message=last
        )


async def pre_compact(event: PreCompact, ctx: Context) -> Deny | None:
    trigger = "manual" if event.trigger == "manual" else "auto"
    return _denial(
        await fire_event(ctx, "PreCompact", trigger, trigger=trigger, custom_instructions=event.instructions)
    )


async def post_compact(event: PostCompact, ctx: Context) -> None:
    trigger = "manual" if event.trigger == "manual" else "auto"
    warn_of_blocks(await fire_event(ctx, "PostCompact", trigger, trigger=trigger, compact_summary=event.summary), ctx)
    if not ctx.parent and (hooks := hooks_for(ctx, "SessionStart", ["compact"])):
        session = Session.of(ctx)
        # The opening text is pinned, so the model still has it.
        if (text := await _open("compact", ctx)) and text not in (session.opening or ""):
            session.news.append(Answer(hooks[0], context=text))
            ctx.scratch["compacted"] = event.trigger != "manual"


async def after_compaction(event: TransformContext | ContextOverflow, ctx: Context) -> Rewrite | None:
    """The turn has started by now, and the very next request should have what hooks restored."""
    if not (ctx.scratch.pop("compacted", False) and (news := _news(ctx))):
        return None
    text = (await ctx.emit(PreAddContext(text=news, plugin=ctx.plugin))).event.text
    return Rewrite(messages=[*event.messages, UserMessage(content=text, source=ctx.plugin)])


async def interrupt(event: Interrupt, ctx: Context) -> None:
    if not ctx.parent and ctx.scratch.get("began"):
        await fire_event(ctx, "Interrupt", source="user", reason="stop")


async def instructions_loaded(event: InstructionsLoaded, ctx: Context) -> None:
    reason, more = ctx.scratch.get("reasons", {}).get(event.path, ("session_start", {}))
    if ctx.rehearsing or not hooks_for(ctx, "InstructionsLoaded", [reason]) or event.path in Session.of(ctx).announced:
        return
    Session.of(ctx).announced.add(event.path)
    path = Path(event.path)
    in_project = ctx.project and path.is_relative_to(ctx.project.repository or ctx.project.root)
    kind = "Local" if path.name == "CLAUDE.local.md" else "Project" if in_project else "User"
    await fire_event(
        ctx, "InstructionsLoaded", reason, load_reason=reason, file_path=event.path, memory_type=kind, **more
    )


def _denial(answers: Sequence[Answer]) -> Deny | None:
    why = joined(each.halt or each.block for each in answers)
    return Deny(why) if why else None
