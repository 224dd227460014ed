"""Keys from the terminal, with a paste that costs no more than its length."""

from collections.abc import Callable
from typing import TextIO

from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress

END_OF_PASTE = "\x1b[201~"


class Keyboard(Vt100Input):
    def __init__(self, stdin: TextIO) -> None:
        super().__init__(stdin)
        self.vt100_parser = WholePastes(self.vt100_parser.feed_key_callback)


class WholePastes(Vt100Parser):
    """Holds a paste back until it ends. The stock parser copies and searches all of it again for each kilobyte."""

    def __init__(self, on_key: Callable[[KeyPress], None]) -> None:
        super().__init__(on_key)
        self._held: list[str] = []
        self._latest = ""

    def feed(self, data: str) -> None:
        self._held.append(data)
        self._latest = self._latest[-len(END_OF_PASTE) :] + data
        if not self._in_bracketed_paste or END_OF_PASTE in self._latest:
            data, self._held, self._latest = "".join(self._held), [], ""
            super().feed(data)
