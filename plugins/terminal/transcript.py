"""The scrollback: blocks that are printed once, with a blank row between them."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

from hookhost import View

from .cards import Card, body_rows
from .markdown import MarkdownStream
from .paint import Painter, plain

MAX_FOLDED = 50
PROMPT_LINES = 20


class Transcript:
    def __init__(self, painter: Painter, print: Callable[[Iterable[str]], None]) -> None:
        self.painter, self._print = painter, print
        self._stream: MarkdownStream | None = None
        self._last: object = None  # what kind of block was printed last
        self._folded: deque[Card] = deque(maxlen=MAX_FOLDED)

    def prompt(self, text: str) -> None:
        lines = text.strip("\n").split("\n")
        shown = "\n".join(line[:2000] + "…" * (len(line) > 2000) for line in lines[:PROMPT_LINES])
        more = f"\n… {len(lines) - PROMPT_LINES:,} more lines" if len(lines) > PROMPT_LINES else ""
        self._block(self.painter.wrapped(plain(shown, "user") + plain(more, "muted"), plain("> ", "accent")))

    def note(self, text: str, style: str = "") -> None:
        """A line that is indented or in columns, as in a command's listing, wraps under its own last column."""
        mark, rows = {"warning": "! ", "error": "✗ "}.get(style, ""), list[str]()
        for line in text.rstrip("\n").split("\n"):
            start = line[: self.painter.width // 2]
            column = start.rfind("  ") + 2 if "  " in start else 0
            lead = (" " * len(mark) if rows else mark) + line[:column]
            rows += self.painter.wrapped(plain(line[column:], style), plain(lead, style))
        self._block(rows, kind="note")

    def listing(self, title: str, items: Mapping[str, str]) -> None:
        column = min(max(map(len, items), default=0), 20) + 2
        rows = [self.painter.row(plain(title, "heading"))]
        for name, text in items.items():
            rows += self.painter.wrapped(plain(text), plain(f"  {name.strip() + '  ':<{column}}", "accent"))
        self._block(rows)

    def card(self, card: Card) -> None:
        rows, cut = card.folded(self.painter)
        self._folded += [card] * cut
        self._block(rows, kind="one-row card" if len(rows) == 1 else None)

    def thought(self, text: str) -> None:
        """Its first rows. Ctrl-O shows the rest."""
        start = plain(" ".join(text[: 4 * self.painter.width].split()), "thinking")
        rows = self.painter.wrapped(start, plain("∴ ", "thinking"))
        if len(rows) > 3 or len(text) > 4 * self.painter.width:
            self._folded.append(Card("thinking", View(body=text), "thinking", "∴"))
            rows[2:] = [self.painter.row(plain("  … more (ctrl+o)", "muted"))]
        self._block(rows)

    def in_full(self, card: Card, *more: View) -> None:
        self._block([*card.rows(self.painter), *(row for view in more for row in body_rows(view, self.painter))])

    def expand(self) -> bool:
        """Print all of the latest card that was folded. The next call takes the one before."""
        if not self._folded:
            return False
        self.in_full(self._folded.pop())
        return True

    def stream(self, text: str) -> None:
        self._stream = self._stream or MarkdownStream(self.painter)
        self._block(self._stream.feed(text), kind=self._stream)

    def end_stream(self) -> None:
        if stream := self._stream:
            self._stream = None
            self._block(stream.finish(), kind=stream)

    def tail(self) -> list[str]:
        rows = self._stream.tail() if self._stream else []
        return [""] * (bool(rows) and self._last is not self._stream) + rows

    def _block(self, rows: list[str], kind: object = None) -> None:
        """Blocks of one kind follow each other with no blank row."""
        self._print([""] * (bool(rows) and (kind is None or kind != self._last)) + rows)
        self._last = kind if rows else self._last
