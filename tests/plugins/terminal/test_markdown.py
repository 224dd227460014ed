"""Markdown as it streams."""

import random

import pytest
from rich.cells import cell_len
from rich.text import Text

from hookhost_plugins.terminal import markdown
from hookhost_plugins.terminal.markdown import MarkdownStream, markdown_rows
from hookhost_plugins.terminal.paint import Painter
from hookhost_plugins.terminal.themes import BUNDLED

PAINTER = Painter(BUNDLED["dark"], lambda: 40)
DOCUMENT = """
## A *title*


- [x] an item that is long enough to need a second row
  1. nested
> a [link](https://example.com) &#x202e;<b>

| a | b |
|:--|--:|
| `x\\|y` | 1 | extra |

| no table
````md
```
  **as it is**
````
"""


def shown(rows):
    return [Text.from_ansi(row).plain for row in rows]


@pytest.mark.parametrize("piece", [1, 7, 1000])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_how_the_text_arrives_makes_no_difference(piece, line_end):
    text, stream, rows = DOCUMENT.replace("\n", line_end), MarkdownStream(PAINTER), []
    for start in range(0, len(text), piece):
        rows += stream.feed(text[start : start + piece])
        stream.tail()
    assert shown(rows + stream.finish()) == [
        "A title",
        "",
        "☑ an item that is long enough to need a",
        "  second row",
        "  1. nested",
        r"│ a link (https://example.com) \u202e<b>",
        "",
        "a    │         b",
        "─────┼──────────",
        "x|y  │ 1 | extra",
        "",
        "| no table",
        "````md",
        "```",
        "  **as it is**",
        "````",
    ]


@pytest.mark.parametrize(
    ("opening", "piece"),
    [
        ("```python\n'''\n", "w{} = 1\n"),
        ("", "- w{}\n"),
        ("", "some **bold w{}** and "),
        ("`", "w{} 没有结束的中文"),
        ("| a |\n|---|\n", "| w{} |\n"),
    ],
)
def test_the_part_that_is_drawn_again_stays_small_and_nothing_is_lost(opening, piece):
    stream = MarkdownStream(PAINTER)
    rows = stream.feed(opening)
    for number in range(600):
        rows += stream.feed(piece.format(number))
        assert number % 25 or len(stream.tail()) < 60
    rows = shown(rows + stream.finish())
    assert max(map(cell_len, rows)) <= 40 and "**" not in "".join(rows)
    assert "".join(each for each in "".join(rows) if each.isdigit()).replace("1", "") == "".join(
        map(str, range(600))
    ).replace("1", "")


@pytest.mark.parametrize(("language", "opening", "closing"), [("python", 'x = """', '"""'), ("js", "/*", "*/")])
def test_highlighting_knows_of_a_string_or_comment_that_began_many_lines_earlier(language, opening, closing):
    *_, inside, _, outside = markdown_rows("\n".join([f"```{language}", opening, *["if"] * 30, closing, "if"]), PAINTER)
    assert outside == markdown_rows(f"```{language}\nif", PAINTER)[-1] != inside


def test_no_jumble_of_markup_raises_or_lets_a_control_sequence_through():
    pieces = [*"*_`|#>-[]()\\\t\r ", "\n", "\n", "```", "|-|\n", "~~", "1. ", "![", "中", "\x1b[2J", "&#27;", "x" * 300]
    choose = random.Random(0)
    for _ in range(100):
        stream, rows = MarkdownStream(PAINTER), []
        for piece in choose.choices(pieces, k=40):
            rows += stream.feed(piece) + stream.tail()[-1:]
        assert not any(control in row for row in rows + stream.finish() for control in ("\x1b[2J", "\r", "\n", "\t"))


def test_a_line_with_nowhere_to_cut_is_not_searched_again_for_each_delta(monkeypatch):
    searched, safe_cut = [], markdown.safe_cut
    monkeypatch.setattr(markdown, "safe_cut", lambda source: searched.append(len(source)) or safe_cut(source))
    stream = MarkdownStream(PAINTER)
    rows = [row for _ in range(2000) for row in stream.feed("abcde")] + stream.finish()
    assert "".join(shown(rows)) == "abcde" * 2000 and sum(searched) < 20_000
