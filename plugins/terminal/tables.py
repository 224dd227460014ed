"""Markdown tables. A long one is printed in batches, with the columns that its first batch chose."""

import itertools
import re

from rich.text import Text

from .inline import inline
from .paint import Painter, fold

BATCH = 30
DIVIDER = re.compile(r"\s*\|(\s*:?-+:?\s*(\||$))+\s*")


class Table:
    def __init__(self, painter: Painter, header: str, divider: str) -> None:
        self._painter = painter
        self._right = [cell.endswith(":") and not cell.startswith(":") for cell in _cells(divider)]
        self._widths: list[int] = []
        self._waiting: list[list[Text]] = []
        self._preview: tuple[int, list[str]] | None = None
        self.add(header)
        for cell in self._waiting[0]:
            cell.stylize("bold")

    def add(self, line: str) -> list[str]:
        cells, last = _cells(line), len(self._right) - 1
        cells = [*cells[:last], " | ".join(cells[last:])]  # no cell is lost for being one too many
        self._waiting.append([inline(cell) for cell in cells] + [Text()] * (last + 1 - len(cells)))
        self._preview = None
        return self.finish() if len(self._waiting) >= BATCH else []

    def finish(self) -> list[str]:
        rows = self.preview()
        self._widths, self._waiting, self._preview = self._widths or self._choose_widths(), [], None
        return rows

    def preview(self) -> list[str]:
        if self._preview is None or self._preview[0] != self._painter.width:
            widths = self._widths or self._choose_widths()
            groups = [self._draw(cells, widths) for cells in self._waiting]
            if not self._widths:
                groups.insert(1, [self._painter.row(Text.assemble(("─┼─".join("─" * w for w in widths), "border")))])
            self._preview = self._painter.width, [row for group in groups for row in group]
        return self._preview[1]

    def _choose_widths(self) -> list[int]:
        room = self._painter.width - 3 * (len(self._right) - 1)
        widths = [min(max(4, *(cell.cell_len for cell in column)), room) for column in zip(*self._waiting, strict=True)]
        while sum(widths) > room and max(widths) > 4:
            widths[widths.index(max(widths))] -= 1
        return [max(width, 4) for width in widths]

    def _draw(self, cells: list[Text], widths: list[int]) -> list[str]:
        rows, bar = [], Text.assemble((" │ ", "border"))
        for pieces in itertools.zip_longest(*map(fold, cells, widths, strict=True), fillvalue=Text()):
            padded = []
            for piece, width, right in zip(pieces, widths, self._right, strict=True):
                gap = " " * (width - piece.cell_len)
                padded.append(Text.assemble(gap, piece) if right else Text.assemble(piece, gap))
            row = bar.join(padded)
            row.rstrip()
            rows.append(self._painter.row(row))
        return rows


def _cells(line: str) -> list[str]:
    inside = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inside)]
