"""The editor: several lines, history, pasting and completion."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import BufferControl, Dimension, Window
from prompt_toolkit.widgets import SearchToolbar

from hookhost import Command, ConfigError, Context, decode_text

from .completion import Completer, Suggestion
from .history import PromptHistory
from .menu import menu_rows
from .screen import Row, Screen

PASTE_LINES, PASTE_CHARACTERS = 10, 1000
PASTED = re.compile(r"\[Pasted #\d+: [\d,]+ \w+\]")
MENU_HEIGHT = 8


def as_text(text: str) -> str:
    """With a space before it, if it would otherwise be taken for a command."""
    return f" {text}" if text.startswith(("!", "/")) else text


class Editor:
    def __init__(self, ctx: Context, screen: Screen, commands: Callable[[], Mapping[str, Command]]) -> None:
        self._ctx, self._screen = ctx, screen
        file = ctx.home / "history.jsonl" if ctx.home and ctx.settings.history else None
        self.buffer = Buffer(history=PromptHistory(file, ctx), multiline=True)
        self.buffer.on_text_changed += lambda _: self._suggest()
        self.buffer.on_cursor_position_changed += lambda _: self._suggest()
        self.completer = Completer(ctx, commands, self._suggest)
        self.suggestions: list[Suggestion] = []
        self._chosen = 0
        self._pastes: dict[str, str] = {}
        self.search = SearchToolbar(ignore_case=True, backward_search_prompt="search: ")
        self.window = Window(
            BufferControl(self.buffer, search_buffer_control=self.search.control, preview_search=True),
            height=lambda: Dimension(min=1, max=max(screen.tty.size.rows // 2, 1)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:accent", "  " if line or wraps else "> ")],
        )

    @property
    def text(self) -> str:
        """With what was pasted in the place of its marker. A folded paste is never a command."""
        text = PASTED.sub(lambda marker: self._pastes.get(marker[0], marker[0]), self.buffer.text)
        return as_text(text) if PASTED.match(self.buffer.text) else text

    def replace(self, text: str) -> None:
        self.buffer.save_to_undo_stack()
        self.buffer.document = Document(text)
        self.suggestions = []

    def give_back(self, texts: list[str]) -> None:
        """Put messages that were not sent before whatever is being written. None becomes part of a command."""
        if texts:
            first, *rest = filter(None, [*texts, self.buffer.text])
            self.replace("\n\n".join([as_text(first), *rest]) if rest else first)

    def take(self) -> str:
        """Empty the editor into the history."""
        text = self.text
        if text.strip():
            self.buffer.document = Document(text)
            self.buffer.append_to_history()
        self.buffer.reset()
        self.suggestions = []
        self.completer.forget()
        return text

    def complete(self) -> bool:
        """Take the chosen suggestion. Returns whether it was so clearly meant that Enter may also send it."""
        suggestion = self.suggestions[self._chosen]
        typed = self.buffer.delete_before_cursor(suggestion.replaces)
        self.buffer.insert_text(suggestion.text)
        is_command = typed.startswith("/") and typed != "/"
        return suggestion.text.rstrip() == typed or (is_command and suggestion.text.startswith(typed))

    def menu(self) -> list[Row]:
        items = [(each.label.rstrip(), each.description) for each in self.suggestions]
        return menu_rows(items, self._chosen, self._screen.width, MENU_HEIGHT)

    def keys(self) -> KeyBindings:
        keys, focused = KeyBindings(), has_focus(self.buffer)
        suggesting = focused & Condition(lambda: bool(self.suggestions))
        keys.add("c-j", filter=focused)(lambda _: self.buffer.insert_text("\n"))
        keys.add("escape", "#", filter=focused)(lambda _: self.buffer.insert_text("#"))  # the stock key drops the draft
        keys.add("<bracketed-paste>", filter=focused)(lambda event: self._paste(event.data))
        keys.add("tab", filter=suggesting)(lambda _: self.complete())
        keys.add("up", filter=suggesting)(lambda _: self._move(-1))
        keys.add("down", filter=suggesting)(lambda _: self._move(1))
        return keys

    async def edit_outside(self) -> None:
        """In the user's own editor. If that fails, the draft stays as it was."""
        command = self._ctx.env.get("VISUAL") or self._ctx.env.get("EDITOR") or "vi"
        device = self._screen.tty.fileno()
        with tempfile.TemporaryDirectory(prefix="hookhost-") as folder:
            path = Path(folder, "prompt.md")
            path.write_text(self.text, encoding="utf-8", errors="replace")
            line = f"{command} {shlex.quote(os.fspath(path))}"
            if status := await run_in_terminal(
                lambda: subprocess.call(line, shell=True, stdout=device, stderr=device), in_executor=True
            ):
                raise ConfigError(f"{command} ended with status {status}, so the draft is as it was.")
            self.replace(decode_text(path.read_bytes(), path).rstrip("\n"))

    def _paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.rstrip("\n").count("\n") + 1
        if lines > PASTE_LINES or len(text) > PASTE_CHARACTERS:
            size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
            marker = f"[Pasted #{len(self._pastes) + 1}: {size}]"
            self._pastes[marker], text = text, marker
        self.buffer.insert_text(text)

    def _move(self, by: int) -> None:
        self._chosen = (self._chosen + by) % len(self.suggestions)

    def _suggest(self) -> None:
        # A menu over a recalled prompt would take the arrow keys from the history.
        earlier, place = self.buffer.history.get_strings(), self.buffer.working_index
        recalled = earlier[place : place + 1] == [self.buffer.text]
        self.suggestions = [] if recalled else self.completer.suggest(self.buffer.document.text_before_cursor)
        self._chosen = 0
        self._screen.invalidate()
