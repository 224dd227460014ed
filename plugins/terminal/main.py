"""Puts the terminal together, opens it, and leaves everything in order however it ends."""

import asyncio
import contextlib
import functools
import importlib
import os
import signal
import sys
import time
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, merge_key_bindings
from prompt_toolkit.layout import AnyContainer, ConditionalContainer
from prompt_toolkit.renderer import print_formatted_text

from hookhost import Command, ConfigError, Context, Launch, describe, printable

from . import COMMANDS, Settings
from .dialogs import Dialogs
from .editor import Editor
from .extensions import Extensions
from .footer import footer_rows
from .keyboard import Keyboard
from .keys import TWICE_SECONDS, TerminalKeys
from .screen import Row, Screen, fitted, panel, parsed
from .themes import find_theme
from .tty import Tty

if TYPE_CHECKING:
    from .work import Work

INTERRUPTED = 130
TICK_SECONDS = 0.1
FIRST_KEYS_SECONDS = 0.02  # for drawing what was typed during the launch, before imports compete with that


class Terminal:
    def __init__(self, ctx: Context, launch: Launch) -> None:
        if ctx.env.get("TERM") == "dumb":
            raise ConfigError('This terminal cannot move its cursor (TERM=dumb). Use: hookhost run "a prompt"')
        self.ctx, self.launch = ctx, launch
        self.screen = Screen(Tty(ctx.env), Keyboard(sys.stdin))
        self.extensions = Extensions(ctx, self.warn)
        self.editor = Editor(ctx, self.screen, self.commands)
        self.dialogs = Dialogs(self.screen, self.editor)
        self._keys, self._added_keys = TerminalKeys(self), KeyBindings()
        self._chosen_theme: str | None = None
        self._status_texts: list[str] = []
        self._flash = "", 0.0
        self._tasks: set[asyncio.Task[None]] = set()
        self._exit_status: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._arrange()

    @functools.cached_property
    def work(self) -> Work:
        from .work import Work

        return Work(self)

    @property
    def busy(self) -> bool:
        return self._has_work and self.work.driver.busy

    @property
    def _has_work(self) -> bool:
        return "work" in vars(self)

    async def run(self) -> int:
        launch, quiet_listener = self.launch, self.launch.listener
        launch.listener = lambda event: self.work.listen(event)
        launch.answer = lambda question, ctx: self.work.questions.answer(question, ctx)
        launch.trust = lambda request: self.work.questions.trust(request)
        self.reloaded()
        self._greet()
        self._heed_signals()
        try:
            with self.screen.tty.catching_output(self._stray):
                status = await self._until_quit()
        finally:
            launch.listener, launch.answer, launch.trust = quiet_listener, None, None
            self.ctx.lasting.pop(COMMANDS, None)
        self._say_goodbye()
        return status

    def commands(self) -> Mapping[str, Command]:
        """Its own stay, even if a reload has disabled this plugin or another's commands cannot be listed."""
        self.work.offer_commands()
        known = {**self.work.own_commands, **self.extensions.commands()}
        return {name: each for name, each in known.items() if name != "!"}

    def spawn(self, job: Coroutine[Any, Any, None]) -> None:
        """Whatever goes wrong in it is shown, and the terminal goes on."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.work.transcript.note(describe(error), "error")

        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(ended)

    def warn(self, text: str) -> None:
        self.work.transcript.note(text, "warning")

    def flash(self, text: str) -> None:
        """In the footer's place, for a moment."""
        self._flash = text, time.monotonic() + TWICE_SECONDS

    def quit(self, status: int = 0) -> None:
        if not self._exit_status.done():
            self._exit_status.set_result(status)

    def use_theme(self, name: str | None) -> None:
        """None stands for the setting."""
        settings = self.ctx.settings or Settings()  # a reload may have disabled this plugin
        self.screen.use(theme := find_theme(name or settings.theme, self.ctx))
        self._chosen_theme = name
        if self._has_work:
            self.work.transcript.painter.use(theme)

    def reloaded(self) -> None:
        self.extensions.reloaded()
        self.editor.completer.forget()
        self._added_keys = self._keys.added()
        try:
            self.use_theme(self._chosen_theme)
        except ConfigError as error:
            self.warn(str(error))

    async def _until_quit(self) -> int:
        drawing = asyncio.create_task(self.screen.run_async(set_exception_handler=False))
        drawing.add_done_callback(lambda _: self.quit(INTERRUPTED))  # the keyboard has gone
        serving = asyncio.create_task(self._serve())
        serving.add_done_callback(lambda _: self.quit())
        try:
            await self._exit_status
            if serving.done():
                serving.result()  # the session could not be opened
            return self._exit_status.result()
        finally:
            for task in (tasks := [serving, *self._tasks]):
                task.cancel()
            await asyncio.wait(tasks)
            if self._has_work:
                await self.work.driver.close()
            self.editor.take()  # so that the history keeps a draft when the window is closed
            if self.screen.future and not self.screen.future.done():
                self.screen.exit()
            with contextlib.suppress(EOFError, OSError):
                await drawing

    async def _serve(self) -> None:
        await asyncio.sleep(FIRST_KEYS_SECONDS)
        await asyncio.to_thread(importlib.import_module, f"{__package__}.work")
        await self.work.open()
        ticks = 0
        while True:
            texts = self._status_texts if ticks % 10 else self.extensions.status_texts()
            expired = 0 < self._flash[1] < time.monotonic()
            if self.busy or expired or texts != self._status_texts:
                self._status_texts, self._flash = texts, ("", 0) if expired else self._flash
                self.screen.invalidate()
            self.screen.pace(busy=self.busy)
            ticks += 1
            await asyncio.sleep(TICK_SECONDS)

    def _arrange(self) -> None:
        screen, editor, dialogs = self.screen, self.editor, self.dialogs
        answering = Condition(lambda: dialogs.has_keys)
        parts: list[AnyContainer] = [
            panel(screen, self._live_rows),
            panel(screen, lambda: [self._rule(), *dialogs.rows()]),
            ConditionalContainer(editor.window, ~answering),
            ConditionalContainer(dialogs.window, answering),
            editor.search,
            panel(screen, lambda: [self._rule(), *self._bottom_rows()]),
        ]
        added = DynamicKeyBindings(lambda: self._added_keys)
        screen.arrange(parts, merge_key_bindings([editor.keys(), dialogs.keys(), self._keys.own(), added]))
        screen.layout.focus(editor.window)

    def _live_rows(self) -> list[Row]:
        return [*map(parsed, self.work.rows()[-self.screen.tty.size.rows :] if self._has_work else ()), []]

    def _rule(self) -> Row:
        role = "warning" if self.dialogs.open or self.editor.buffer.text.startswith("!") else "border"
        return [(f"class:{role}", "─" * self.screen.width)]

    def _bottom_rows(self) -> list[Row]:
        if hint := self.dialogs.hint() or self._flash[0]:
            return footer_rows(None, hint.split(" · "), self.screen.width)
        status = self.work.driver.status if self._has_work else None
        return self.editor.menu() or footer_rows(status, self._status_texts, self.screen.width)

    def _greet(self) -> None:
        cwd, home = self.ctx.cwd, Path.home()
        folder = f"~/{cwd.relative_to(home)}".removesuffix("/.") if cwd.is_relative_to(home) else str(cwd)
        about = fitted(printable(f"{folder} · /help lists commands and keys"), 1000)
        greeting: Row = [("class:accent bold", "hookhost"), ("class:muted", f" {about}\n")]
        assert self.screen.style
        print_formatted_text(self.screen.tty, greeting, self.screen.style, color_depth=self.screen.color_depth)

    def _say_goodbye(self) -> None:
        if self._has_work and (status := self.work.driver.status) and status.usage.total_tokens:
            self.work.transcript.note(f"To go on: hookhost --resume {status.session_id}", "muted")
        self.screen.print_remaining()

    def _stray(self, line: str) -> None:
        self.work.transcript.note(line, "muted")

    def _heed_signals(self) -> None:
        """A second signal exits at once, for when a plugin blocks the event loop. The session survives that too."""
        loop, seen = asyncio.get_running_loop(), set[int]()

        def leave(number: int, frame: object) -> None:
            if number in seen and number != signal.SIGHUP:  # a closing terminal and its shell each send that one
                self.screen.tty.reset_at_once()
                os._exit(INTERRUPTED)
            seen.add(number)
            if not loop.is_closed():
                loop.call_soon_threadsafe(self.quit, INTERRUPTED)

        heeded = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN]
        for number in heeded:
            signal.signal(number, leave)
