import pytest
from rich.text import Text

from hookhost import View
from hookhost_plugins.terminal.cards import Card
from hookhost_plugins.terminal.paint import Painter
from hookhost_plugins.terminal.themes import BUNDLED


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("docs/api.md", "docs/api.md"),
        ("/usr/lib/python3/site-packages/docs/api.md", "…/docs/api.md"),
        ("文档/文档/文档/文档/文档/api.md", "…/文档/文档/文档/api.md"),
        ("https://example.com/a/long/way/down", "https://example.com/a/…"),
        ("rm -r /usr/lib/python3/site-packages", "rm -r /usr/lib/python3…"),
    ],
)
def test_a_long_path_keeps_its_end_and_any_other_title_its_start(title, shown):
    head = Card("read", View(title)).head(Painter(BUNDLED["dark"], lambda: 30))
    assert Text.from_ansi(head).plain == f"● read {shown}"
