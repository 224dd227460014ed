"""Bash's own ways to run code, or to change folder, that its grammar shows as ordinary words.

It evaluates a variable's name and an arithmetic operand, so `read 'a[$(rm x)]'` runs `rm`.
"""

import itertools
import re
from collections.abc import Sequence

from .script import Command
from .words import Word

_TO_BUILTIN = ("builtin", "command", "time")
_EVALUATED = r"BASH_ALIASES|BASH_CMDS|BASH_ENV|HISTCMD|OPTIND|PS4|S?RANDOM"
_ODD_NAME = rf"[^=\0]*[\[$*?{{]|(?:{_EVALUATED})\b"
_SETS = rf".*\0(?:{_ODD_NAME})"
# A builtin hides code if its arguments, each after a NUL, start with a match.
_HIDES = {
    **dict.fromkeys(("bind", "compgen", "complete", "enable", "fc", "let"), r""),
    **dict.fromkeys(("declare", "export", "local", "readonly", "typeset"), rf"{_SETS}|.*\0-\w*[aAin]"),
    **dict.fromkeys(("mapfile", "readarray"), rf"{_SETS}|.*\0-\w*C"),
    **dict.fromkeys(("getopts", "read", "unset"), _SETS),
    **dict.fromkeys(("test", "["), rf".*\0-v\0(?:{_ODD_NAME})"),
    **dict.fromkeys(("source", "."), r"(?:\0--)?\0(?:/dev/|/proc/)"),
    "alias": r".*[=$]",
    "hash": r".*\0-\w*p",
    "printf": rf"\0-v\0?(?:{_ODD_NAME})",
    "wait": rf".*\0-\w*p\0?(?:{_ODD_NAME})",
}
_COMPARISON = re.compile(r"(?<=\0)([^\0]*+)\0-(?:eq|ne|lt|le|gt|ge)\0(?=([^\0]*))")
INDIRECT = frozenset({*_HIDES, *_TO_BUILTIN, "popd", "pushd"})


def hides_code(command: Command, assigned: Sequence[str]) -> bool:
    if any(re.fullmatch(_EVALUATED, name) for name in assigned):
        return True
    name, *arguments = [word.text for word in _as_builtin(command.words)] or [""]
    joined = "".join(f"\0{text}" for text in arguments)
    if command.source.startswith("[["):
        operands = itertools.chain.from_iterable(_COMPARISON.findall(joined))
        if not all(re.fullmatch(r"-?\d+|\$[?#]", each) for each in operands):
            return True
    return name in _HIDES and bool(re.match(_HIDES[name], joined, re.DOTALL))


def moves_unseen(words: Sequence[Word]) -> bool:
    """Only a plain `cd` is followed from folder to folder."""
    builtin = _as_builtin(words)
    return bool(builtin) and (builtin[0].text in ("pushd", "popd") or (builtin[0].text == "cd" != words[0].text))


def _as_builtin(words: Sequence[Word]) -> list[Word]:
    return list(itertools.dropwhile(lambda word: word.text in (*_TO_BUILTIN, "-p", "--"), words))
