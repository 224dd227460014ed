"""All that follows from sending something. It is imported once the editor takes keys, since it needs rich."""

import asyncio
import inspect
import re
from typing import TYPE_CHECKING, Any

from hookhost import Command, ConfigError, RunEntry, View, one_line
from hookhost.events import Event, Notification, PluginFailed, PluginsReloaded, RunEnd, RunStart

from . import COMMANDS
from .activity import Activity
from .cards import Card
from .commands import Commands
from .driver import SHELL, Driver
from .paint import Painter, plain
from .questions import Questions
from .transcript import Transcript

if TYPE_CHECKING:
    from .main import Terminal

QUEUE_NAMES = {"steering": "steer", "follow_up": "follow-up"}
CYCLED_MODES = ("default", "acceptEdits", "plan")
NO_MODEL = (
    "No model is ready. Quit and export ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, "
    "or choose one that needs no key, as in: /model ollama/qwen3"
)


class Work:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal, self._ctx, screen = terminal, terminal.ctx, terminal.screen
        self.transcript = Transcript(Painter(screen.theme, lambda: screen.width, screen.color_depth.name), screen.print)
        self.activity = Activity(self.transcript, terminal.extensions, self._ctx.cwd)
        give_back = terminal.editor.give_back
        self.driver = Driver(terminal.launch, self.transcript, self.activity, give_back, screen.invalidate)
        self.questions = Questions(self._ctx, terminal.dialogs, self.activity, self.driver.abort)
        self.own_commands = Commands(self).by_name
        self._background: set[str] = set()
        self._opened, self._in_order = asyncio.Event(), asyncio.Lock()
        self.offer_commands()

    def offer_commands(self) -> None:
        self._ctx.lasting[COMMANDS] = self.own_commands | {SHELL: Command(self.driver.shell)}

    async def open(self) -> None:
        launch, driver = self.terminal.launch, self.driver
        await driver.open_first(can_use_tool=self.questions.approve)
        self._opened.set()
        if launch.options.get("session"):
            await self.recall()
        if launch.prompt:
            self.terminal.spawn(self.submit(launch.prompt))
        elif driver.status and driver.status.model is None:
            self.transcript.note(NO_MODEL, "warning")

    async def recall(self) -> None:
        entries = await self.driver.conversation.entries()
        self.activity.recall(entries)
        waits = bool(entries) and isinstance(last := entries[-1], RunEntry) and last.status == "waiting"
        advice = " A call waits for approval: /retry asks about it." if waits else ""
        self.transcript.note(f"This is session {self.driver.conversation.id}.{advice}", "muted")

    async def submit(self, text: str, *, follow_up: bool = False) -> None:
        async with self._in_order:  # what is typed right after /fork belongs to the copy
            await self._opened.wait()
            await self._submit(text, follow_up)

    async def _submit(self, text: str, follow_up: bool) -> None:
        typed = re.fullmatch(r"/([^\s/]+)(?:\s+(.*))?", text, re.DOTALL)
        name, arguments = (typed[1], (typed[2] or "").strip()) if typed else ("", "")
        command = self.terminal.commands().get(name) if typed else None
        if command and command is self.own_commands.get(name):
            self.transcript.prompt(text)
            if inspect.isawaitable(outcome := command.run(arguments, self._ctx)):
                await outcome
        elif command and arguments and self.driver.busy and name in ("model", "effort", "mode"):
            await self.driver.choose(**{name: arguments})  # these cannot wait for the run to end
        elif text.strip() == SHELL:
            raise ConfigError("Give a command after the !, as in: !git status")
        else:
            self.driver.send(text, follow_up=follow_up, own_run=bool(command) or text.startswith(SHELL))

    async def next_mode(self) -> None:
        async with self._in_order:
            await self._opened.wait()
            await self._next_mode()

    async def _next_mode(self) -> None:
        if (status := self.driver.status) and (modes := [mode for mode in CYCLED_MODES if mode in status.modes]):
            await self.driver.choose(
                mode=modes[(modes.index(status.mode) + 1) % len(modes) if status.mode in modes else 0]
            )

    def expand(self) -> None:
        if any(call.output for call in self.activity.running.values()):
            self.activity.tall = not self.activity.tall
        elif not self.transcript.expand():
            self.terminal.flash("Nothing is folded.")

    def rows(self) -> list[str]:
        painter, height = self.transcript.painter, self.terminal.screen.tty.size.rows - 8
        waiting = [
            *((text, QUEUE_NAMES[queue]) for text, queue in self.activity.queued),
            *((text, "next") for text in self.driver.waiting if text),
        ]
        return [
            *self.activity.rows(height, waiting=self.terminal.dialogs.open is not None),
            *(
                painter.clipped(plain(f"  {kind}: ", "muted"), plain(one_line(text, 300)))
                for text, kind in waiting[-5:]
            ),
        ]

    def listen(self, event: Event[Any]) -> None:
        """The host's own events, and those of runs that plugins start."""
        match event:
            case Notification():
                aside = "muted" if self.activity.prompted else ""  # before that, it is a command's answer
                self.transcript.note(event.message, "warning" if event.level == "warning" else aside)
            case PluginFailed():
                self.transcript.note(event.message, "warning")
            case PluginsReloaded():
                changes = [*event.loaded, *(f"without {name}" for name in event.removed)]
                self.transcript.note(f"Reloaded {', '.join(changes) or 'prompts and settings'}.", "muted")
                self.offer_commands()
                self.terminal.reloaded()
                self.terminal.spawn(self._refresh())
            case RunStart():
                self._started_elsewhere(event)
            case RunEnd() if event.session_id in self._background:
                self._background.remove(event.session_id)
                view = View(event.session_id, event.reason or str(event.output or ""), "markdown", note=event.status)
                self.transcript.card(Card("background run", view, "success" if event.status == "done" else "error"))

    def _started_elsewhere(self, event: RunStart) -> None:
        ours = self._opened.is_set() and event.session_id == self.driver.conversation.id
        if ours and (runs := [run for run in self._ctx.runs if run.session_id == event.session_id]):
            self.transcript.note("A plugin has woken the agent.", "muted")
            self.driver.adopt(runs[-1])
        else:
            self._background.add(event.session_id)
            self.transcript.note(f"{event.agent} has started in the background, in {event.session_id}.", "muted")

    async def _refresh(self) -> None:
        await self._opened.wait()
        await self.driver.refresh()
