"""Draws a `View` as a card: one row that says what it is, and a body that may be folded."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from hookhost import View, one_line

from .code import Highlighter
from .markdown import markdown_rows
from .paint import Painter, plain

# For each format: how many of its first and last lines a folded body keeps.
KEPT = {"text": (2, 3), "code": (8, 0), "diff": (40, 0), "markdown": (30, 0)}
DIFF_STYLES = {"+": "added", "-": "removed", "@": "muted"}
GUTTER = plain("  │ ", "border")


@dataclass(frozen=True)
class Card:
    """`style` is that of the `mark`, and says how it went."""

    name: str
    view: View
    style: str = "success"
    mark: str = "●"

    def rows(self, painter: Painter) -> list[str]:
        """All of it."""
        head = Text.assemble(plain(self.name, "bold"), " ", plain(self.view.title), self._note())
        return [*painter.wrapped(head, plain(f"{self.mark} ", self.style)), *body_rows(self.view, painter)]

    def head(self, painter: Painter) -> str:
        lead, note = Text.assemble((f"{self.mark} ", self.style), plain(self.name, "bold")), self._note()
        room = max(painter.width - lead.cell_len - note.cell_len, 10)
        title = plain(f" {_shortened(one_line(self.view.title, 1000), room - 1)}".rstrip())
        title.truncate(room, overflow="ellipsis")
        return painter.clipped(lead, title, note)

    def folded(self, painter: Painter) -> tuple[list[str], bool]:
        """Its rows, and whether they leave anything out."""
        view, (first, last) = self.view, KEPT[self.view.format]
        lines, longest = _lines(view.body), 3 * painter.width
        hidden = len(lines) - first - last if len(lines) > first + last + 1 else 0
        parts = [lines[:first], lines[len(lines) - last :]] if hidden else [lines, []]
        start, end = (
            body_rows(
                view._replace(body="\n".join(line[:longest] + "…" * (len(line) > longest) for line in part)), painter
            )
            for part in parts
        )
        note = [painter.clipped(GUTTER, plain(f"… {hidden:,} more lines (ctrl+o)", "muted"))] if hidden else []
        long_title = "\n" in view.title or len(view.title) + len(self.name) + len(view.note) + 6 > painter.width
        cut = bool(hidden) or long_title or any(len(line) > longest for line in lines)
        return [self.head(painter), *start, *note, *end], cut

    def _note(self) -> Text:
        return plain(f" · {one_line(self.view.note, 200)}" if self.view.note else "", "muted")


def body_rows(view: View, painter: Painter) -> list[str]:
    if view.format == "markdown":
        narrower = painter.narrowed(GUTTER.cell_len)
        return [painter.row(GUTTER) + row for row in markdown_rows(view.body, narrower)]
    lines = _lines(view.body)
    if view.format == "code":
        texts = list(map(Highlighter(view.language, painter.theme.code).line, lines))
    else:
        texts = [plain(line, DIFF_STYLES.get(line[:1], "") if view.format == "diff" else "") for line in lines]
    return [row for text in texts for row in painter.wrapped(text, GUTTER, GUTTER, words=view.format == "text")]


def live_rows(lines: Sequence[str], painter: Painter, style: str = "muted") -> list[str]:
    return [painter.clipped(GUTTER, plain(line[: 2 * painter.width], style)) for line in lines]


def _shortened(title: str, room: int) -> str:
    """A path that is too long loses its first folders, and keeps the file's name."""
    if " " in title or ":" in title or cell_len(title) <= room:
        return title
    while cell_len(title) >= room and "/" in title[1:]:
        title = title[title.index("/", 1) :]
    return f"…{title}" if title.startswith("/") else title


def _lines(body: str) -> list[str]:
    return body.replace("\r\n", "\n").rstrip("\n").split("\n") if body else []
