"""The rows at the bottom that are drawn again and again, and printing above them."""

import functools
from collections.abc import Callable, Iterable, Sequence

from prompt_toolkit import ANSI, Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import StyleAndTextTuples, to_formatted_text
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import AnyContainer, HSplit, Layout, UIContent, UIControl, VerticalAlign, Window
from prompt_toolkit.layout.controls import GetLinePrefixCallable
from prompt_toolkit.styles import DynamicStyle
from prompt_toolkit.utils import get_cwidth

from hookhost import Theme

from .themes import BUNDLED, editor_style
from .tty import Tty

Row = StyleAndTextTuples
FRAME_SECONDS = 1 / 40
NARROWEST = 40


class Screen(Application[None]):
    def __init__(self, tty: Tty, keyboard: Vt100Input) -> None:
        self.tty, self.theme = tty, BUNDLED["plain"]
        self._editor_style = editor_style(self.theme)
        self._unprinted: list[str] = []
        self._row_ends: list[int] = []
        super().__init__(
            style=DynamicStyle(lambda: self._editor_style),
            include_default_pygments_style=False,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._begin_frame(),
            after_render=lambda _: self._end_frame(),
            input=keyboard,
            output=tty,
        )
        # How long Esc waits to see whether it is the start of Alt+Enter, or of an arrow key.
        self.ttimeoutlen = self.timeoutlen = 0.05

    @property
    def width(self) -> int:
        return self.tty.size.columns

    def arrange(self, parts: Sequence[AnyContainer], keys: KeyBindingsBase) -> None:
        self.layout = Layout(HSplit(parts, align=VerticalAlign.TOP))
        self.key_bindings = keys

    def use(self, theme: Theme) -> None:
        self.theme, self._editor_style = theme, editor_style(theme)
        self.invalidate()

    def print(self, rows: Iterable[str]) -> None:
        """Add rows, with their colour codes, to the scrollback."""
        self._unprinted += rows
        self.invalidate()

    def pace(self, *, busy: bool) -> None:
        """While events pour in, frames are rationed. Otherwise a key is drawn at once."""
        # Not None: a frame that was put off reads this again, and if that fails, nothing is ever drawn again.
        self.min_redraw_interval = FRAME_SECONDS if busy else 0

    def print_remaining(self) -> None:
        rows, self._unprinted = self._unprinted, []
        self.tty.write_raw("".join(f"{row}\r\n" for row in rows))
        self.tty.flush()

    def _on_resize(self) -> None:
        """The stock handler erases as if no row had wrapped, which leaves pieces of the editor behind."""
        self.invalidate()

    def _begin_frame(self) -> None:
        self.tty.begin_frame()
        size = self.tty.measure()
        if size.columns < self.width and self.renderer.last_rendered_screen:
            # The terminal has wrapped what we drew, so more rows lie above the cursor.
            self.tty.cursor_up(sum(end // size.columns for end in self._row_ends))
        if self._unprinted or size != self.tty.size:
            self.tty.size, self._row_ends = size, []
            self.renderer.erase()
            self.print_remaining()

    def _end_frame(self) -> None:
        before, self._row_ends = self._row_ends, self._measure_rows()
        # To tmux a shortened row is as long as it was, and a resize would wrap it. Only erasing it whole helps.
        if any(old > max(new, NARROWEST) for old, new in zip(before[:-1], self._row_ends, strict=False)):
            self.renderer.erase()
            self.renderer.render(self, self.layout)
        self.tty.end_frame()

    def _measure_rows(self) -> list[int]:
        """The last column in use on each row above the cursor, and then the cursor's own."""
        if (drawn := self.renderer.last_rendered_screen) is None:
            return []
        cursor = drawn.get_cursor_position(self.layout.current_window)
        rows = (drawn.data_buffer[y].items() for y in range(cursor.y))
        width = self.width
        return [*(max((x for x, cell in row if cell.char != " " and x < width), default=0) for row in rows), cursor.x]


class _Rows(UIControl):
    def __init__(self, rows: Callable[[], Sequence[Row]], screen: Screen) -> None:
        self._supply = functools.lru_cache(maxsize=1)(lambda frame: rows())
        self._screen = screen

    def preferred_height(
        self, width: int, max_available_height: int, wrap_lines: bool, get_line_prefix: GetLinePrefixCallable | None
    ) -> int:
        return len(self._supply(self._screen.render_counter))

    def create_content(self, width: int, height: int) -> UIContent:
        rows = self._supply(self._screen.render_counter)[-height:]
        return UIContent(lambda number: rows[number], len(rows), Point(0, 0), show_cursor=False)


def panel(screen: Screen, rows: Callable[[], Sequence[Row]]) -> Window:
    """As high as its rows. Where there is no room, the first ones go."""
    return Window(_Rows(rows, screen), dont_extend_height=True)


@functools.lru_cache(maxsize=256)
def parsed(row: str) -> Row:
    return to_formatted_text(ANSI(row))


def fitted(text: str, width: int) -> str:
    """On one row of at most this many cells."""
    text = " ".join(text[: 4 * max(width, 0) + 4].splitlines()).replace("\t", " ")
    if get_cwidth(text) <= width:
        return text
    used = 0
    for position, character in enumerate(text):
        if (used := used + get_cwidth(character)) >= width:
            return f"{text[:position]}…"
    return text
