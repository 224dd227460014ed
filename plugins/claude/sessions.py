"""Fires hooks. To them a session lasts from its first run in this process until it is left, or the host closes."""

import asyncio
import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any

from hookhost import Confinement, Context, Processes, RuleMatcher, describe
from hookhost.events import Deny

from . import handlers
from .answers import Answer, interpret, joined, no_answer
from .declared import Hook
from .folders import project_folder
from .gathering import hooks_in_force
from .handlers import NoAnswerError, Scene, working_for
from .names import spellings
from .places import FOLDER, RUNNING, scratch_root
from .transcript import Transcript, redactor, write_private

MAX_TEXT, PREVIEW = 10_000, 2_000
GRACE = 1.5  # seconds that hooks in the background get to finish when their session ends
ENV_SECONDS = 10
_SHELLS_OWN = re.compile(r"_|SHLVL|(OLD)?PWD|HOOKHOSTCOMMAND_\w+")
SOURCES = {"settings.local.json": "local_settings"}


class Session:
    def __init__(self, id: str, home: Path | None, processes: Processes) -> None:
        self._id, self._home, self._processes = id, home, processes
        self._folder: Path | None = None
        self._transcripts: dict[str, Transcript] = {}
        self._told_of_sandbox = False
        self.opening: str | None = None  # what SessionStart hooks gave, once they have run
        self.env: dict[str, str] = {}
        self.watch_paths: list[str] = []
        self.stamps: dict[Path, tuple[int, ...] | None] = {}  # of the watched files
        self.switches: dict[str, dict[str, str]] = {}  # how each model was asked for, until a request goes to it
        self.announced: set[str] = set()  # instruction files, and fields that are ignored
        self.news: list[Answer] = []  # from hooks that answered when no request was about to be made
        self.background: dict[asyncio.Task[None], Hook | None] = {}
        self.idling: list[asyncio.Task[None]] = []  # which go on until the next run
        self.looking = asyncio.Lock()  # held while one of those looks at the watched files
        self.interactive = False
        self.first_message = self.prompt_id = ""
        self.wakes = 0  # runs that hooks have begun since the user's last prompt
        self.last: tuple[Sequence[Hook], Scene] | None = None  # for the events that come outside a run

    @classmethod
    def of(cls, ctx: Context) -> Session:
        running: Running = ctx.lasting.get(RUNNING) or ctx.lasting.setdefault(RUNNING, Running(ctx))
        id = ctx.root.session_id
        key = f"{id} rehearsed" if ctx.rehearsing else id
        return running.sessions.get(key) or running.sessions.setdefault(key, cls(id, ctx.home, running.processes))

    @property
    def folder(self) -> Path:
        """Made when the first hook runs. The model may read what is in `shown` below it."""
        if self._folder is None or not self._folder.is_dir():
            if above := self._home and scratch_root(self._home):
                above.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(prefix=f"{self._id}-", dir=above)).resolve()
            (self._folder / "shown").mkdir(mode=0o700)
            self._transcripts.clear()
        return self._folder

    @property
    def waking(self) -> list[asyncio.Task[None]]:
        return [task for task, hook in self.background.items() if hook and hook.handler.async_rewake]

    def transcript(self, ctx: Context) -> str:
        path = self.folder / "shown" / f"{ctx.session_id}.jsonl"
        ctx.root.scratch[FOLDER] = path.parent
        return self._transcripts.setdefault(ctx.session_id, Transcript(path)).flush(ctx)

    def scene(self, ctx: Context) -> Scene:
        status, project, self.interactive = ctx.status, ctx.project, ctx.interactive
        fields: dict[str, Any] = {
            "session_id": self._id,
            "transcript_path": self.transcript(ctx.root),
            "cwd": str(ctx.cwd),
            "prompt_id": self.prompt_id,
            "permission_mode": status.mode,
            "model": status.model,
            "effort": status.effort and {"level": status.effort},
            **({"agent_id": ctx.session_id, "agent_type": ctx.agent.name} if ctx.parent else {}),
        }
        env = {"CLAUDE_PROJECT_DIR": str(project_folder(ctx)), "CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": self._id}
        env |= {"PWD": str(ctx.cwd)} | ({"CLAUDE_EFFORT": status.effort} if status.effort else {})
        if not self._told_of_sandbox and any(each.in_force(ctx) for each in ctx.services(Confinement).values()):
            self._told_of_sandbox = True
            ctx.notify(
                "Hooks run outside the sandbox, as you, and so does any project file that they run.", warning=True
            )
        known = {name: value for name, value in fields.items() if value}
        return Scene(known, ctx.cwd, {**ctx.env, **env}, project.snapshot if project and project.trusted else None)

    async def run(self, hooks: Sequence[Hook], scene: Scene, fields: Mapping[str, Any], ctx: Context) -> list[Answer]:
        """Side by side. The answers are in the order of declaration, without those of hooks in the background."""
        scene = dataclasses.replace(scene, fields={**scene.fields, "hook_event_name": hooks[0].event, **fields})
        for hook in (each for each in hooks if each.in_background):
            self.spawn(self._answer_later(hook, scene, ctx.outside), hook)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._answer(each, scene, ctx)) for each in hooks if not each.in_background]
        return [task.result() for task in tasks]

    async def run_outside(self, event: str, match: str, fields: Mapping[str, Any], ctx: Context) -> list[Answer]:
        hooks = matching(self.last[0], event, [match]) if self.last else []
        return await self.run(hooks, self.last[1], fields, ctx) if self.last and hooks else []

    async def notice(self, kind: str, message: str, ctx: Context) -> None:
        await self.run_outside("Notification", kind, {"notification_type": kind, "message": message}, ctx)

    async def stop_idling(self) -> None:
        async with self.looking:  # a hook that has seen a change gets to set its variables
            for task in self.idling:
                task.cancel()

    def spawn(self, job: Coroutine[Any, Any, Any], hook: Hook | None = None) -> asyncio.Task[None]:
        self.background[task := asyncio.create_task(job)] = hook
        task.add_done_callback(self.background.pop)
        return task

    def for_model(self, text: str, ctx: Context) -> str:
        """A long text goes to a file, which the model may read."""
        if len(text) <= MAX_TEXT:
            return text
        text = redactor(ctx)(text)
        write_private(path := self.folder / "shown" / f"output-{os.urandom(4).hex()}.txt", text)
        ctx.root.scratch[FOLDER] = path.parent
        return f"{text[:PREVIEW]}\n[A hook's output is cut here. All {len(text):,} characters are in {path}]"

    def env_file(self) -> dict[str, str]:
        write_private(script := self.folder / "env.sh", "")
        return {"CLAUDE_ENV_FILE": str(script)}

    async def take_settings(self, answers: Sequence[Answer], cwd: Path, env: Mapping[str, str], ctx: Context) -> None:
        """From hooks that cannot refuse, but can set variables and name files to watch."""
        warn_of_blocks(answers, ctx)
        if (script := self.folder / "env.sh").is_file() and script.stat().st_size:
            self.env |= await self._exported_by(script, cwd, dict(env), ctx)
        if lists := [each.specific.watch_paths for each in answers if each.specific.watch_paths is not None]:
            self.watch_paths = [path for each in lists for path in each]

    async def _exported_by(self, script: Path, cwd: Path, env: dict[str, str], ctx: Context) -> dict[str, str]:
        """The variables that the lines in CLAUDE_ENV_FILE change."""
        output = bytearray()
        argv = ["bash", "-c", '. "$0" >&2; exec /usr/bin/env -0', str(script)]
        try:
            async with asyncio.timeout(ENV_SECONDS):
                await self._processes.run(argv, cwd, env, output.extend, errors=lambda _: None)
        except (TimeoutError, OSError) as error:
            ctx.notify(f"What hooks wrote to CLAUDE_ENV_FILE is ignored: {describe(error)}", warning=True)
            return {}
        after = dict(each.split("=", 1) for each in os.fsdecode(bytes(output)).split("\0") if "=" in each)
        return {
            name: value for name, value in after.items() if env.get(name) != value and not _SHELLS_OWN.fullmatch(name)
        }

    async def end(self, reason: str, ctx: Context) -> None:
        try:
            for task in self.idling:
                task.cancel()
            warn_of_blocks(await self.run_outside("SessionEnd", reason, {"reason": reason}, ctx), ctx)
            if self.background:
                await asyncio.wait(self.background, timeout=GRACE)
        finally:
            self.remove()
            await asyncio.gather(*self.background, return_exceptions=True)

    def remove(self) -> None:
        for task in self.background:
            task.cancel()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _answer(self, hook: Hook, scene: Scene, ctx: Context) -> Answer:
        if hook.handler.status_message:
            ctx.notify(hook.handler.status_message)
        try:
            answer = interpret(hook, await handlers.run(hook, scene, self._processes, ctx))
        except NoAnswerError as error:
            answer = no_answer(hook, str(error))
        for text in answer.notices:
            ctx.notify(text[:MAX_TEXT])
        for text in answer.warnings:
            ctx.notify(text, warning=True)
        for key in (answer.specific.model_extra or {}).keys() - self.announced - {"hookEventName"}:
            self.announced.add(key)
            ctx.notify(f"The {hook} gave {key!r:.60}, which hookhost ignores.", warning=True)
        if answer.sequence and self.interactive and os.isatty(0):
            with contextlib.suppress(OSError):
                Path("/dev/tty").write_bytes(answer.sequence.encode())
        return answer

    async def _answer_later(self, hook: Hook, scene: Scene, ctx: Context) -> None:
        answer = await self._answer(hook, scene, ctx)
        if hook.handler.async_rewake and answer.block:
            ctx.notify(hook.handler.rewake_summary or f"The {hook} has something for the model.")
            self.news.append(Answer(hook, block=joined([hook.handler.rewake_message, answer.block])))
        if answer.context:
            self.news.append(Answer(hook, context=answer.context))


class Running:
    """The sessions of one host, and the processes of their hooks."""

    def __init__(self, ctx: Context) -> None:
        self.processes = Processes()
        self.sessions: dict[str, Session] = {}
        self.first_source = "startup"  # of a new session: "clear", once a front end has left one to begin another
        self._files = ctx.settings_files

    async def config_change(self, ctx: Context) -> Deny | None:
        """The hooks from before the change judge it."""
        changed = {
            each.path: each
            for each in (*self._files, *ctx.settings_files)
            if each not in self._files or each not in ctx.settings_files
        }
        for file in changed.values():
            source = SOURCES.get(file.path.name, f"{file.origin}_settings")
            fields = {"source": source, "file_path": str(file.path)}
            for session in list(self.sessions.values()):
                if why := joined(each.block for each in await session.run_outside("ConfigChange", source, fields, ctx)):
                    return Deny(why[:MAX_TEXT])
        self._files = ctx.settings_files
        return None

    def forget(self, ids: Collection[str]) -> None:
        for id in self.sessions.keys() & {*ids, *(f"{id} rehearsed" for id in ids)}:
            self.sessions.pop(id).remove()

    async def leave(self, id: str, reason: str, ctx: Context) -> None:
        if session := self.sessions.pop(id, None):
            self.first_source = "clear" if reason == "clear" else self.first_source
            await session.end(reason, ctx)

    async def close(self, ctx: Context) -> None:
        ends = [each.end("prompt_input_exit" if each.interactive else "other", ctx) for each in self.sessions.values()]
        try:
            await asyncio.gather(*ends)
        finally:
            await self.processes.close()


def matching(hooks: Sequence[Hook], event: str, names: Sequence[str]) -> list[Hook]:
    return list({each.identity: each for each in hooks if each.event == event and each.matches(names)}.values())


def hooks_for(ctx: Context, event: str, names: Sequence[str] = ()) -> list[Hook]:
    hooks = matching(hooks_in_force(ctx), event, names)
    spent = ctx.root.state.get("spent", ())
    return [
        each
        for each in hooks
        if not ((each.needs_run and working_for.get()) or (each.in_background and ctx.rehearsing))
        and not (each.handler.once and _once_key(each) in spent)
    ]


def hooks_for_call(ctx: Context, event: str, tool: str, input: dict[str, Any]) -> list[Hook]:
    """A plugin's own question to a model is no part of the work, so only the guards see its calls."""
    if ctx.aside and event != "PreToolUse":
        return []
    hooks = hooks_for(ctx, event, spellings(tool, ctx))
    covers = ctx.services(RuleMatcher).get("default") if hooks else None
    return [
        each for each in hooks if not (covers and (rule := each.handler.condition)) or covers(rule, tool, input, ctx)
    ]


async def fire(
    ctx: Context, hooks: Sequence[Hook], fields: Mapping[str, Any], env: Mapping[str, str] = {}
) -> list[Answer]:
    if not hooks:
        return []
    session = Session.of(ctx)
    scene = session.scene(ctx)
    # As in Claude Code, `once` counts only in a skill.
    if once := [_once_key(each) for each in hooks if each.handler.once and each.place.casefold().endswith(".md")]:
        ctx.root.state.setdefault("spent", []).extend(once)
    answers = await session.run(hooks, dataclasses.replace(scene, env={**scene.env, **env}), fields, ctx)
    for answer in answers:
        answer.context, answer.block = (
            session.for_model(answer.context, ctx),
            answer.block and session.for_model(answer.block, ctx),
        )
    return answers


async def fire_event(ctx: Context, event: str, match: str | None = None, /, **fields: Any) -> list[Answer]:
    return [] if ctx.aside else await fire(ctx, hooks_for(ctx, event, [match] if match else []), fields)


async def fire_with_env(ctx: Context, hooks: Sequence[Hook], fields: Mapping[str, Any]) -> list[Answer]:
    if not hooks:
        return []
    session = Session.of(ctx)
    answers = await fire(ctx, hooks, fields, session.env_file())
    await session.take_settings(answers, ctx.cwd, ctx.env, ctx)
    ctx.add_env(session.env)
    return answers


def announce(ctx: Context, kind: str, message: str) -> None:
    """Fire Notification, if a person is about to be asked something."""
    if ctx.interactive:
        session = Session.of(ctx)
        session.spawn(session.notice(kind, message, ctx.outside))


def warn_of_blocks(answers: Sequence[Answer], ctx: Context) -> None:
    """On an event that cannot be refused, only the user hears of an objection."""
    for answer in (each for each in answers if each.block and each.block not in each.warnings):
        ctx.notify(f"The {answer.hook}: {answer.block}"[:MAX_TEXT], warning=True)


def _once_key(hook: Hook) -> str:
    return f"{Path(hook.place).parts[-2:]} {hook.identity}"
