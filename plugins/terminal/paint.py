"""From styled text to rows with colour codes."""

import copy
import re
from collections.abc import Callable, Iterator

from rich.cells import cell_len, chop_cells
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text
from rich.theme import Theme as RichTheme

from hookhost import Theme, printable

# A row may end after any character of a script without spaces, but not before its closing punctuation.
WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"
WORD = re.compile(rf"(?:[{WIDE}][\u3001\u3002\u300d\uff01\uff09\uff0c\uff1a\uff1b\uff1f]*|[^ {WIDE}]+) *| +")
SYSTEMS = {"DEPTH_4_BIT": ColorSystem.STANDARD, "DEPTH_24_BIT": ColorSystem.TRUECOLOR}


def plain(text: str, style: str = "") -> Text:
    """The one way in for text from outside: its control sequences are shown, and it is never read as markup."""
    return Text.assemble((printable(text).expandtabs(4), style))


class Painter:
    """`depth` is a name of prompt_toolkit's for how many colours there are."""

    def __init__(self, theme: Theme, width: Callable[[], int], depth: str = "DEPTH_8_BIT") -> None:
        self._width, self._system = width, SYSTEMS.get(depth, ColorSystem.EIGHT_BIT)
        self._coloured = depth != "DEPTH_1_BIT"
        self.use(theme)

    def use(self, theme: Theme) -> None:
        self.theme = theme
        self._console = Console(theme=RichTheme({role: style or "none" for role, style in theme.styles.items()}))

    @property
    def width(self) -> int:
        return self._width()

    def narrowed(self, cells: int) -> Painter:
        other = copy.copy(self)
        other._width = lambda: self.width - cells
        return other

    def row(self, *parts: Text) -> str:
        """However long: the terminal wraps it, and joins it again when it is copied."""
        return "".join(
            (style if self._coloured else style.without_color).render(text, color_system=self._system)
            if style
            else text
            for text, style, _ in Text.assemble(*parts).render(self._console)
        )

    def clipped(self, *parts: Text) -> str:
        text = Text.assemble(*parts)
        text.truncate(self.width, overflow="ellipsis")
        return self.row(text)

    def wrapped(
        self, text: Text, first: Text | None = None, rest: Text | None = None, *, words: bool = True
    ) -> list[str]:
        """`first` leads the first row, and `rest` the others. By default they are indented as far."""
        first = first or Text()
        rest = Text(" " * first.cell_len) if rest is None else rest
        lines = text.split("\n", allow_blank=True) if "\n" in text.plain else [text]
        pieces = [piece for line in lines for piece in fold(line, self.width - first.cell_len, words=words)]
        return [self.row(rest if number else first, piece) for number, piece in enumerate(pieces)]


def fold(line: Text, width: int, *, words: bool = True) -> list[Text]:
    """Cut a line into rows, between words or else anywhere."""
    width = max(width, 4)
    if _cells(line.plain) <= width:
        return [line]
    pieces = list(line.divide(_breaks(line.plain, width, words)))
    for piece in pieces[:-1] if words else ():
        piece.rstrip()
    return pieces


def _breaks(line: str, width: int, words: bool) -> Iterator[int]:
    position = used = 0
    for word in WORD.findall(line) if words else [line]:
        for part in chop_cells(word, width) if cell_len(word) > width else [word]:
            if used and used + _cells(part.rstrip() if words else part) > width:
                yield position
                used = 0
            position, used = position + len(part), used + _cells(part)


def _cells(text: str) -> int:
    """Some terminals draw a joined emoji as its parts, so leave room for those."""
    return len(text) if text.isascii() else max(cell_len(text), sum(map(cell_len, text)))
