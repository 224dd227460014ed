"""The start of a run: open its session, and take in its prompt."""

import contextlib
import itertools
from pathlib import Path

from ...contracts.data import clean_json
from ...contracts.messages import AssistantMessage, UserMessage
from ...errors import ConfigError
from ...events import RunStart, SessionStart
from ...events.session import Source
from ..assemble import select_tools, update_prompt
from ..calls.approval import check_answers
from ..decide import NextTurn
from ..execute import abandon_calls
from ..options import GUARDS, check_length, joined, policy_in
from ..reloading.catching_up import use_latest
from ..result import Ending
from ..state import RunState
from ..teams.agents import check_plugins, find_holder, record_holder
from .choices import follow_choices
from .commands import find_command, run_command
from .models import choose_model
from .opening import open_session
from .prompts import load_images, submit


async def begin(run: RunState, prompt: str | None) -> NextTurn | Ending:
    options = run.options
    check_length(prompt or "")
    if prompt is not None and not prompt.strip() and not options.get("images"):
        raise ConfigError("The prompt is empty.")
    await run.runtime.lanes.enter(run)
    await use_latest(run)
    images = await load_images(options.get("images", ()))
    prompts = await open_session(run)
    check_answers(run)
    command, work = None, options.get("work")
    if run.answers and prompt:  # a prompt would drop the calls that these answers are for, so it follows them
        run.queues["steering"].append(prompt)
    elif (command := find_command(run, prompt)) is None and (prompt or images):
        prompts.append(UserMessage(content=(*images, prompt or "")))
    unprompted = not (prompts or command or work or _has_work_left(run))  # a plugin may yet supply a message
    run.session.drafting = bool(command or work or unprompted)
    moved = await take_up(run, needs_model=not run.session.drafting)
    await select_tools(run)

    await run.emit(RunStart(agent=run.agent.name, session_id=run.session_id, depth=len([*run.lineage()]) - 1))
    run.checkpoint()
    source: Source = "fork" if _is_fresh_fork(run) else "new" if _is_new(run) else "resume"
    if run.branched:
        await run.emit(run.branched)
    started = await run.dispatch(SessionStart(session_id=run.session_id, source=source))
    if unprompted:
        if not run.first_message:
            why = ": there is no unfinished turn to go on with" if run.projection.messages else ""
            raise ConfigError(f"Give a prompt{why}.")
        run.model = await choose_model(run)
    if moved:
        await abandon_calls(run)  # they were meant for another folder
    await record_holder(run)
    await update_prompt(run)
    if not run.aside:
        await run.add_context(started, standing=True)

    if work:
        run.checkpoint()
        return Ending("done", output=await work(run.context_for("host")))
    if command:
        if (made := await run_command(run, *command)) is None:
            return Ending("done")
        run.model = await choose_model(run)
        prompts.append(made.model_copy(update={"content": (*images, *made.content)}))
    if run.first_message and (prompts or unprompted):
        run.queues["follow_up"].extendleft(each.text for each in reversed(prompts) if each.text)
        prompts = [UserMessage(content=(*images, run.first_message))]
    for message in prompts:
        await submit(run, message)
    return NextTurn("prompt" if prompts else "resume")


async def take_up(run: RunState, *, needs_model: bool) -> bool:
    """Give the run its session's folder, agent, choices and model. Returns whether the folder differs."""
    moved = _carry_on(run)
    find_holder(run)
    check_plugins(run)
    follow_choices(run)
    with contextlib.nullcontext() if needs_model else contextlib.suppress(ConfigError):
        run.model = await choose_model(run)
    run.taken_up.set()
    return moved


def _is_new(run: RunState) -> bool:
    return not run.session.path or run.session_id in run.runtime.drafts


def _is_fresh_fork(run: RunState) -> bool:
    """No model has replied in it yet: a front end makes the copy before the first run."""
    header = run.session.header
    # The copied entries keep their times.
    since = itertools.takewhile(lambda each: each.time >= header.time, reversed(run.session.path))
    replies = (each for each in since if each.type == "message" and each.message.role == "assistant")
    return header.forked_from is not None and not any(replies)


def _carry_on(run: RunState) -> bool:
    """Take over the session's folder, and the settings of a run that is waiting. Returns whether the folder differs."""
    projection = run.projection
    if projection.waiting:
        given = clean_json(policy_in(run.generation.overrides, GUARDS))  # lists add up, so none may come twice
        kept = {key: value for key, value in projection.waiting_settings.items() if given.get(key) != value}
        run.use_settings(joined(kept, run.own_settings))
    if projection.prompt is None:
        return False
    if not run.options.get("cwd") and Path(projection.prompt.cwd).is_dir():
        run.cwd = Path(projection.prompt.cwd)
    return projection.prompt.cwd != str(run.cwd)


def _has_work_left(run: RunState) -> bool:
    projection = run.projection
    if not projection.messages:
        return False
    last = projection.messages[-1]
    return not isinstance(last, AssistantMessage) or bool(projection.open_calls) or last.stop_reason == "pause"
