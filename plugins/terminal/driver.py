"""Turns what the user sends into runs of one conversation, one after another."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any, Unpack, cast

from hookhost import Context, Conversation, HookhostError, Launch, Result, Run, RunOptions, SessionStatus, describe
from hookhost.events import (
    ChoiceMade,
    EntryAppended,
    Event,
    Notification,
    PluginFailed,
    PostCompact,
    TurnStart,
)

from .activity import Activity
from .editor import as_text
from .shell import run_for_user
from .transcript import Transcript

SHELL = "!"
FIRST_SESSION_ONLY = ("session", "fork", "from_entry", "summarise", "images")


class Driver:
    """`waiting` holds what could not join the run under way, such as a command, and gets a run of its own."""

    def __init__(
        self,
        launch: Launch,
        transcript: Transcript,
        activity: Activity,
        give_back: Callable[[list[str]], None],
        changed: Callable[[], None],
    ) -> None:
        self._launch, self._transcript, self._activity = launch, transcript, activity
        self._give_back, self._changed = give_back, changed
        self._options = RunOptions()
        self._work: asyncio.Task[None] | None = None
        self._shell_command: str | None = None
        self._took_a_turn = False
        self._chosen: dict[str, str] = {}
        self.conversation: Conversation
        self.run: Run | None = None
        self.status: SessionStatus | None = None
        self.waiting: deque[str | None] = deque()

    @property
    def busy(self) -> bool:
        return self._work is not None and not self._work.done()

    async def open_first(self, **options: Unpack[RunOptions]) -> None:
        """The session that the command line asked for. These options hold for every later one too."""
        given = {**self._launch.options, **options, "interactive": True}
        self._options = cast(RunOptions, {name: given[name] for name in given if name not in FIRST_SESSION_ONLY})
        await self.open(**cast(RunOptions, given))

    async def open(self, **options: Unpack[RunOptions]) -> None:
        if options.get("session") and "start_with" not in options:
            options["start_with"] = None  # it has its own agent
        left: Conversation | None = getattr(self, "conversation", None)
        self.conversation = await self._launch.host.conversation(self._launch.agent, **self._options | options)
        if left:
            await left.leave("resume" if options.get("session") else "clear")
        await self.refresh()

    async def open_new(self) -> None:
        """What was chosen at this terminal holds, or a mode that the user left could come back unasked."""
        await self.open()
        for name in sorted(self._chosen, key="model".__eq__):  # last, since a hook may refuse it
            await self.choose(**{name: self._chosen[name]})

    async def choose(self, **wanted: str) -> None:
        await self.conversation.choose(**wanted)
        self._chosen |= wanted
        await self.refresh()

    async def refresh(self) -> None:
        with contextlib.suppress(HookhostError, OSError):  # the next run will say what is wrong
            self.status = await self.conversation.status()
        self._changed()

    def send(self, text: str | None, *, follow_up: bool = False, own_run: bool = False) -> None:
        """With no text, the session goes on where it stopped."""
        if text and not own_run and self.run and self.run.takes_messages:
            (self.run.follow_up if follow_up else self.run.steer)(text)
            return
        self.waiting.append(text)
        if not self.busy:
            self._work = asyncio.create_task(self._work_through())

    def adopt(self, run: Run) -> None:
        """Show a run that a plugin started in this session, and let the user steer and stop it."""
        self.run, events, earlier = run, run.events(), self._work

        async def watch() -> None:
            if earlier:
                await asyncio.wait([earlier])
            self._activity.begin()
            async for event in events:
                if not isinstance(event, Notification | PluginFailed):  # the host's listener has had those
                    self._follow(event)
            await self._see_out(run, None)
            await self._work_through()

        self._work = asyncio.create_task(watch())

    def abort(self) -> None:
        """Stop the run, and put all that waits back in the editor."""
        queued = self.run.abort() if self.run else []
        self._give_back([*map(as_text, queued), *filter(None, self.waiting)])
        self.waiting.clear()

    async def close(self) -> None:
        while self._work and not self._work.done():
            self.abort()  # again, if a run was just starting
            await asyncio.wait([self._work], timeout=0.1)

    async def shell(self, arguments: str, ctx: Context) -> None:
        """The command comes from the keyboard alone, so that no other run's prompt can name one."""
        command, self._shell_command = self._shell_command, None
        if command and ctx.session_id == self.conversation.id:
            activity, input = self._activity, {"command": command}
            activity.start_call(SHELL, "shell", input)
            result = await run_for_user(command, ctx, lambda text: activity.show_progress(SHELL, text))
            activity.end_shell(SHELL, command, result)

    async def _work_through(self) -> None:
        while self.waiting and not self.run:
            text = prompt = self.waiting.popleft()
            if text is not None:
                self._transcript.prompt(text)
            if text and text.startswith(SHELL):
                self._shell_command, prompt = text[1:].strip(), f"/{SHELL}"
            self._took_a_turn = False
            try:
                self.run = await self.conversation.start(prompt, listener=self._listen)
            except HookhostError as error:
                self._transcript.note(describe(error), "error")
                continue
            self._activity.begin()
            await self._see_out(self.run, text)

    async def _see_out(self, run: Run, text: str | None) -> None:
        try:
            result: Result | None = await run
        except HookhostError as error:
            result = error.result
        self.run, self._shell_command = None if self.run is run else self.run, None
        self._activity.end()
        if result:
            self._report(result, text)
        await self.refresh()

    def _report(self, result: Result, text: str | None) -> None:
        queued = list(map(as_text, result.queued))  # a plugin may have queued these
        if result.done:
            self.waiting.extendleft(reversed(queued))  # typed while a command ran
        elif result.status == "aborted":
            self._transcript.note("Interrupted.", "warning")
        else:
            stopped = result.status in ("limit", "waiting") or (result.status == "failed" and self._took_a_turn)
            advice = " /retry goes on from here." if stopped else ""
            self._transcript.note(f"{result.reason}{advice}", "warning" if result.status == "waiting" else "error")
            unsent = [text] if text and not self._took_a_turn and not text.startswith(("/", SHELL)) else []
            self._give_back([*unsent, *queued, *filter(None, self.waiting)])
            self.waiting.clear()

    def _listen(self, event: Event[Any]) -> None:
        if isinstance(event, Notification | PluginFailed):
            self._launch.listener(event)
        else:
            self._follow(event)

    def _follow(self, event: Event[Any]) -> None:
        self._activity.follow(event)
        self._took_a_turn |= isinstance(event, TurnStart)
        if isinstance(event, ChoiceMade):
            self._chosen |= event.model_dump(exclude_none=True)
        if self.run and isinstance(event, EntryAppended | ChoiceMade | PostCompact):
            self.status = self.run.status or self.status
        self._changed()
