"""Work that is done for each key, delta or read must not go through all that came before."""

import pytest
from prompt_toolkit.input.vt100_parser import Vt100Parser

from hookhost_plugins.terminal.completion import LIMIT, Names
from hookhost_plugins.terminal.keyboard import WholePastes


@pytest.mark.parametrize("step", [1, 4, 1024])
def test_a_paste_reaches_the_parser_whole_wherever_the_reads_end(step, monkeypatch):
    keys, fed, feed = [], [], Vt100Parser.feed
    monkeypatch.setattr(Vt100Parser, "feed", lambda self, data: fed.append(data) or feed(self, data))
    parser, text = WholePastes(keys.append), "a ~ line\n" * 5000
    typed = f"\x1b[200~{text}\x1b[201~x\x1b[200~more\x1b[201~y"
    for at in range(0, len(typed), step):
        parser.feed(typed[at : at + step])
    assert [key.data for key in keys] == [text, "x", "more", "y"]
    assert len(fed) < 30


def test_files_that_start_so_come_first_and_scattered_letters_last():
    names = Names(["a/b/Main.py", "main/", "a/domain.py", "x/main/z.py", "m/a/i/n", "a/main.py", "other"])
    assert names.best("MAIN") == ["main/", "a/main.py", "a/b/Main.py", "a/domain.py", "x/main/z.py", "m/a/i/n"]
    many = Names([*(f"src/domain{number}.py" for number in range(500)), "z/z/z/main.py"])
    assert many.best("main")[0] == "z/z/z/main.py" and len(many.best("main")) == LIMIT
