"""Reads a program's arguments against the options that are known to be harmless."""

import re
from collections.abc import Sequence

from .words import Word


class Options:
    """Short options with no value, those with one, and long ones by name.

    A long name that ends in = takes a value, and any other may have one after an =. No value here names a file.
    """

    def __init__(self, flags: str = "", valued: str = "", long: str = "", *, numbers: bool = False) -> None:
        self.flags, self.valued, self.long, self.numbers = flags, valued, frozenset(long.split()), numbers

    def split(self, arguments: Sequence[Word]) -> tuple[set[str], list[Word]] | None:
        """The options that were given, and the operands. None if any option is not listed."""
        given: set[str] = set()
        operands: list[Word] = []
        rest, names = iter(arguments), self.long
        for word in rest:
            text, wants_value = word.text, False
            if text == "--":
                operands += rest
            elif text == "-" or not text.startswith("-"):
                operands.append(word)
            elif text.startswith("--"):
                name, equals, _ = text[2:].partition("=")
                if name not in names and f"{name}=" not in names:
                    return None
                given.add(name)
                wants_value = name not in names and not equals
            elif not (self.numbers and text[1:].isdigit()):
                value_at = len(text) - len(text[1:].lstrip(self.flags))
                if text[value_at : value_at + 1] not in self.valued:
                    return None
                given.update(text[1 : value_at + 1])
                wants_value = value_at == len(text) - 1
            # Were this table wrong about a value, the option that came next would go unread.
            if wants_value and re.match(r"-\D", next(rest, Word("--")).text):
                return None
        return given, operands
