"""Markdown as it streams. Each line is printed once, when it is whole, and only the open one is drawn again."""

import re

from rich.text import Text

from .code import Highlighter
from .inline import inline, safe_cut
from .paint import Painter, fold, plain
from .tables import DIVIDER, Table

FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?=[^`]*$)|~{3,})\s*(\S*).*")
RULE = re.compile(r" {0,3}([-*_=]) *(?:\1 *){2,}")
LEAD = re.compile(
    r"(?P<quote>(?: {0,3}> ?){0,8})(?P<indent> *)"
    r"(?:(?P<heading>#{1,6}) +|(?P<marker>[-*+]|\d{1,9}[.)]) +(?:\[(?P<box>[ xX])\] +)?)?"
)
LONG_LINE = 500  # past this, the start of an open line is printed without waiting for its end
BOXES = {" ": "☐", "x": "☑", "X": "☑"}


class Paragraph:
    """One line of prose: a paragraph, a heading, a quotation or an item of a list."""

    def __init__(self, painter: Painter, source: str) -> None:
        lead = LEAD.match(source)
        assert lead
        self.skipped = lead.end()
        self._painter, self._style = painter, "heading" if lead["heading"] else ""
        margin = Text.assemble(("│ " * lead["quote"].count(">"), "border"), lead["indent"][: painter.width // 2])
        marker = BOXES.get(lead["box"]) or ("•" if lead["marker"] in ("-", "*", "+") else lead["marker"])
        self._lead = Text.assemble(margin, (f"{marker} " if marker else "", "accent"))
        self._hanging = Text.assemble(margin, " " * (self._lead.cell_len - margin.cell_len))
        self._last_row = Text()

    def rows(self, source: str) -> list[str]:
        """All that is not yet printed, if the line ended with this."""
        return self._painter.wrapped(self._with(source), self._lead, self._hanging)

    def take(self, source: str) -> list[str]:
        """The rows that this fills. The last one is kept, since more may fit on it."""
        *full, self._last_row = fold(self._with(source), self._painter.width - self._lead.cell_len)
        rows = [self._painter.row(self._hanging if number else self._lead, row) for number, row in enumerate(full)]
        self._lead = self._hanging if full else self._lead
        return rows

    def _with(self, source: str) -> Text:
        text = inline(source)
        text.stylize(self._style)
        return Text.assemble(self._last_row, text)


class MarkdownStream:
    """`feed` and `finish` return the rows to print. `tail` returns the rest, as it stands."""

    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._open, self._longest = "", LONG_LINE
        self._paragraph: Paragraph | None = None
        self._fence: tuple[str, Highlighter] | None = None
        self._header: str | None = None  # a table's, if a divider follows
        self._table: Table | None = None
        self._begun = self._gap = False

    def feed(self, text: str) -> list[str]:
        *ends, rest = text.split("\n")
        rows = []
        for end in ends:
            line, self._open, self._longest = self._open + end, "", LONG_LINE
            rows += self._line(line.removesuffix("\r"))
        self._open += rest
        if len(self._open) > self._longest and not (self._fence or self._may_be_a_row(self._open)):
            rows += self._start_of_long_line()
        return rows

    def finish(self) -> list[str]:
        return (self.feed("\n") if self._open or self._paragraph else []) + self._end_table()

    def tail(self) -> list[str]:
        source, painter = self._open[-3 * LONG_LINE :], self._painter
        if self._fence:
            return painter.wrapped(self._fence[1].line(source, finished=False), words=False) if source else []
        rows = self._table.preview() if self._table else []
        if self._paragraph:
            rows = self._paragraph.rows(source)
        elif source.strip() and not self._may_be_a_row(self._open):
            paragraph = Paragraph(painter, source)
            rows = rows + paragraph.rows(source[paragraph.skipped :])
        return [""] * (self._gap and bool(rows)) + rows

    def _line(self, line: str) -> list[str]:
        if self._fence:
            return [self._code(line, *self._fence)]
        if paragraph := self._paragraph:
            self._paragraph = None
            return self._spaced(paragraph.rows(line.rstrip()))
        if self._header is not None and DIVIDER.fullmatch(line):
            self._table, self._header = Table(self._painter, self._header, line), None
            return []
        if self._table and self._may_be_a_row(line):
            return self._spaced(self._table.add(line))
        return self._end_table() + self._spaced(self._new_block(line))

    def _new_block(self, line: str) -> list[str]:
        if not line.strip():
            self._gap = self._begun
        elif self._may_be_a_row(line):
            self._header = line
        elif fence := FENCE.fullmatch(line):
            self._fence = fence[1], Highlighter(fence[2], self._painter.theme.code)
            return [self._painter.row(plain(line, "border"))]
        elif RULE.fullmatch(line):
            return [self._painter.row(plain("─" * min(self._painter.width, 40), "border"))]
        else:
            return self._prose(line)
        return []

    def _prose(self, line: str) -> list[str]:
        paragraph = Paragraph(self._painter, line)
        return paragraph.rows(line[paragraph.skipped :].rstrip())

    def _code(self, line: str, fence: str, highlighter: Highlighter) -> str:
        if (bare := line.strip()).startswith(fence) and not bare.strip(fence[0]):
            self._fence = None
            return self._painter.row(plain(line, "border"))
        return self._painter.row(highlighter.line(line))

    def _start_of_long_line(self) -> list[str]:
        rows = self._end_table()
        if self._paragraph is None:
            self._paragraph = Paragraph(self._painter, self._open)
            self._open = self._open[self._paragraph.skipped :]
        while len(self._open) > LONG_LINE:
            cut = safe_cut(self._open[: 2 * LONG_LINE]) or 2 * LONG_LINE
            if cut > len(self._open):
                self._longest = cut  # the open span may yet close, and looking again for each delta is slow
                break
            rows += self._spaced(self._paragraph.take(self._open[:cut]))
            self._open, self._longest = self._open[cut:], LONG_LINE
        return rows

    def _end_table(self) -> list[str]:
        rows = self._table.finish() if self._table else self._prose(self._header) if self._header else []
        self._table = self._header = None
        return self._spaced(rows)

    def _may_be_a_row(self, line: str) -> bool:
        return self._paragraph is None and line[:20].lstrip().startswith("|")

    def _spaced(self, rows: list[str]) -> list[str]:
        """Blank lines count as one, and only between blocks."""
        if not rows:
            return rows
        gap, self._gap, self._begun = self._gap, False, True
        return [""] * gap + rows


def markdown_rows(text: str, painter: Painter) -> list[str]:
    stream = MarkdownStream(painter)
    return stream.feed(text) + stream.finish()
