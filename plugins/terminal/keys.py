"""The keys that act on the whole terminal, and those that plugins add."""

import inspect
import re
import time
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, has_focus, is_searching
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import ALL_KEYS, Keys

from hookhost import ConfigError, KeyBinding, Submit, describe

if TYPE_CHECKING:
    from .main import Terminal

HELP = {
    "enter": "Send. While the agent works, steer it.",
    "alt+enter": "Queue a follow-up, for when the agent has finished.",
    "ctrl+j": "A new line. So is \\ and then enter.",
    "esc": "Interrupt, and get queued messages back.",
    "shift+tab": "The next permission mode.",
    "ctrl+o": "Expand live output, or the latest folded card.",
    "ctrl+r": "Search the history.",
    "ctrl+g": "Write the message in $EDITOR.",
    "ctrl+c": "Interrupt, or clear the editor. Twice quits, as does ctrl+d.",
    "@": "Complete a file's name.",
    "!command": "Run it yourself. The model sees its output.",
}
RESERVED = ("c-c", "c-d", "c-h", "c-i", "c-j", "c-m")
TWICE_SECONDS = 2
SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")  # on terminals that tell it from Enter


class TerminalKeys:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal, self._editor, self._dialogs = terminal, terminal.editor, terminal.dialogs
        self._last_interrupt = -TWICE_SECONDS - 1.0
        ANSI_SEQUENCES.update(dict.fromkeys(SHIFT_ENTER, Keys.ControlJ))

    def own(self) -> KeyBindings:
        keys, terminal, editor = KeyBindings(), self._terminal, self._editor
        editing = has_focus(editor.buffer)
        keys.add("enter", filter=editing)(lambda _: self._enter())
        keys.add("escape", "enter", filter=editing)(lambda _: self._send(follow_up=True))
        keys.add("escape", filter=editing)(lambda _: self._escape())
        keys.add("s-tab", filter=editing)(lambda _: terminal.spawn(terminal.work.next_mode()))
        keys.add("c-g", filter=editing)(lambda _: terminal.spawn(editor.edit_outside()))
        keys.add("c-d", filter=editing & Condition(lambda: not editor.buffer.text))(lambda _: terminal.quit())
        keys.add("c-o")(lambda _: terminal.work.expand())
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        for key in ("c-c", "<sigint>"):
            keys.add(key, filter=~is_searching)(lambda _: self._interrupt())
        return keys

    def added(self) -> KeyBindings:
        keys = KeyBindings()
        for name, binding in self._terminal.ctx.services(KeyBinding).items():

            def press(_: KeyPressEvent, name: str = name, binding: KeyBinding = binding) -> None:
                self._terminal.spawn(self._press(name, binding))

            if sequence := _sequence(name):
                keys.add(*sequence, filter=has_focus(self._editor.buffer))(press)
            else:
                advice = "Use one like ctrl+t, alt+x or f5, but not ctrl+c, d, h, i, j or m."
                self._terminal.warn(f"{binding.plugin} cannot bind the key {name}. {advice}")
        return keys

    async def _press(self, name: str, binding: KeyBinding) -> None:
        try:
            outcome = binding.press(self._editor.text, self._terminal.ctx.as_plugin(binding.plugin))
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{binding.plugin}'s key {name} failed: {describe(error)}") from error
        match outcome:
            case Submit(text=str(text)) if text.strip():
                await self._terminal.work.submit(text)
            case str():
                self._editor.replace(outcome)
            case _ if outcome is not None:
                raise ConfigError(f"{binding.plugin}'s key {name} returned {outcome!r:.80}, not text or a Submit.")

    def _enter(self) -> None:
        editor, buffer = self._editor, self._editor.buffer
        if buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif not editor.suggestions or editor.complete():
            self._send()

    def _send(self, *, follow_up: bool = False) -> None:
        if (text := self._editor.take().rstrip()).strip():
            self._terminal.spawn(self._terminal.work.submit(text, follow_up=follow_up))

    def _escape(self) -> None:
        if self._editor.suggestions:
            self._editor.suggestions = []
        elif self._terminal.busy:
            self._terminal.work.driver.abort()

    def _interrupt(self) -> None:
        if self._terminal.busy:
            self._terminal.work.driver.abort()
        elif self._dialogs.has_keys:
            self._dialogs.answer(None)
        elif self._editor.buffer.text:
            self._editor.take()  # into the history, so that Up brings it back
        elif time.monotonic() - self._last_interrupt < TWICE_SECONDS:
            self._terminal.quit()
        else:
            self._last_interrupt = time.monotonic()
            self._terminal.flash("Press ctrl+c again to quit.")


def _sequence(name: str) -> list[str]:
    """The key as prompt_toolkit spells it. Empty if it is none, or one that the editor cannot do without."""
    key = name.removeprefix("alt+").replace("ctrl+", "c-").replace("shift+", "s-")
    if name.startswith("alt+") and (len(key) == 1 or key in ALL_KEYS):
        return ["escape", key]
    return [key] if key in ALL_KEYS and key not in RESERVED and re.fullmatch(r"[cs]-.+|f\d+", key) else []
