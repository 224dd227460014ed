"""From a shell command's text to the simple commands and redirections in it.

Most commands are a line of bare words and operators, which bash can read in only one way. Those are split here.
All others go to shell.py, which brings in the parser.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .limits import MAX_BYTES, Uncheckable
from .words import Word

MAX_BARE = 900  # too short to be past any limit
START = frozenset({"."})
OPENERS = frozenset({"(", "{", "!", "if", "then", "elif", "else", "while", "until", "do"})
CLOSERS = frozenset({"}", "fi", "done"})
RESERVED = OPENERS | CLOSERS | {"[[", "]]", "case", "coproc", "esac", "for", "function", "in", "select"}
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=", re.ASCII)
_NOT_BARE = RESERVED | {"cd", "unset", "unsetenv"}
_BARE_COMMAND = re.compile(
    r"(([\w./][\w./+-]*+)(?: [\w./:,+@%-][\w./:,+@%=-]*+(?!>))*+)"
    r"(?: 2?>>? ?([\w./][\w./-]*+))?(?: 2>&1)?"
    r"(?:(?: &&| \|\|?|;) (?!\Z)|\Z)",
    re.ASCII,
)


class Command(NamedTuple):
    """`assigned` names the variables set before it, or by it if it has no words. It may run in any of `folders`."""

    words: list[Word]
    source: str
    assigned: tuple[str, ...] = ()
    folders: frozenset[str] = START


class Redirect(NamedTuple):
    target: Word
    writes: bool
    folders: frozenset[str] = START


class Script(NamedTuple):
    """If `doubt` is set, it quotes what was not understood, and the steps are only the parser's guess."""

    steps: Sequence[Command | Redirect]
    doubt: str | None = None


def parse(text: str) -> Script:
    if len(text) <= MAX_BARE and (steps := bare_steps(text)):
        return Script(steps)
    if len(text.encode()) > MAX_BYTES:
        raise Uncheckable(f"over {MAX_BYTES:,} bytes")
    from .shell import read_script

    return read_script(text)


def bare_steps(text: str) -> list[Command | Redirect] | None:
    """None unless all of the text is bare words, `&&`, `||`, `|`, `;` and redirections of output."""
    steps: list[Command | Redirect] = []
    position = 0
    while position < len(text):
        if (found := _BARE_COMMAND.match(text, position)) is None:
            return None
        source, name, target = found.groups()
        if name in _NOT_BARE:
            return None
        steps.append(Command([*map(Word, source.split(" "))], source))
        if target:
            steps.append(Redirect(Word(target), True))
        position = found.end()
    return steps
