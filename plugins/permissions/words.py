"""The value of one shell word, by a grammar that accepts only what it fully understands."""

import glob
import re
from typing import NamedTuple

SUBSTITUTION = "\0"  # stands for a command substitution, which is checked as a script of its own
_VARIABLE = r"\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*(?::?[-+][\w./-]*)?\}|[0-9?#$!@*])"
_BARE = re.compile(r"[\w./:,+@%^-]+")
_PART = re.compile(
    rf"""(?P<plain>[^ \t\n'"\\$`;&|<>()\0]+)
    | \\(?P<escaped>[^\n\0])
    | '(?P<single>[^'\0]*)'
    | "(?P<double>(?:[^"\\$`]|\\[^\n\0]|{_VARIABLE}|\$(?=[\s"|)]))*+)"
    | (?P<dynamic>{_VARIABLE}|\0)
    | (?P<dollar>\$\Z)""",
    re.VERBOSE | re.ASCII,
)
_DYNAMIC_IN_QUOTES = re.compile(rf"\\.|({_VARIABLE}|\0)", re.ASCII)
# Braces that expand, a character class, and a ~ that bash would replace by something other than the user's home.
_EXPANDS = re.compile(r"[^{]*+\{(?>.*?(?:,|\.\.)).*\}|[^\[]*+\[.*\]|~[^/]|\w++\+?=.*~")


class NotUnderstood(Exception):
    """The command uses syntax whose effect cannot be vouched for."""


class Word(NamedTuple):
    """`text` has its quotes removed. If it is not `known`, bash will put something else in its place.

    `pattern` is set for a word with `*` or `?`, which names files. `tilde` says that a leading `~` means home.
    """

    text: str
    known: bool = True
    pattern: str | None = None
    tilde: bool = False


def read_word(source: str) -> Word:
    if _BARE.fullmatch(source):
        return Word(source)
    text = bare = pattern = ""
    known, position = True, 0
    while position < len(source):
        if (part := _PART.match(source, position)) is None:
            raise NotUnderstood(source.replace(SUBSTITUTION, "$(...)"))
        kind, position = part.lastgroup or "", part.end()
        value = part[kind]
        if kind == "double":
            known &= not any(_DYNAMIC_IN_QUOTES.findall(value))
            value = re.sub(r'\\([\\"$`])', r"\1", value)
        known &= kind != "dynamic"
        text += value
        bare += value if kind == "plain" else "'"  # quoted text takes part in no expansion
        pattern += value if kind == "plain" else glob.escape(value)
    names_files = "*" in bare or "?" in bare
    # Older shells let `.*` match `..`.
    goes_up = names_files and any(re.fullmatch(r"\.[.*?]*[*?][.*?]*", part) for part in text.split("/"))
    known &= not _EXPANDS.match(bare) and not goes_up
    return Word(
        text.replace(SUBSTITUTION, "$(...)"), known, pattern if names_files and known else None, bare[:1] == "~"
    )
