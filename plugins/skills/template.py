"""Fills in a body's arguments and variables, and finds its inline commands and `@file` mentions.

The body is taken apart before anything is put into it, so what was typed, and what a command prints, stay text.
"""

import functools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hookhost import ConfigError

Span = tuple[int, int]

MAX_PLACEHOLDERS = 1000
MAX_COMMANDS = 100
MAX_FILLED = 5_000_000  # characters

# A fence that is never closed takes the rest, which is then only text.
_INLINE = re.compile(
    r"^[ \t]*+(`{3,}+)![ \t]*+\n(?:(.*?)\n[ \t]*+\1`*+[ \t]*$|.*)|(?<!\S)!`([^`\n]+)`", re.DOTALL | re.MULTILINE
)
_CODE = re.compile(r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(
    r"^[ \t]*+(`{3,}+|~{3,}+)[ \t]*+(\S*+)[^\n]*+(.*?)(?:^[ \t]*+\1[`~]*+[ \t]*+$|\Z)", re.DOTALL | re.MULTILINE
)
_COMMAND_FIELD = re.compile(r"^[ \t]*+(?:allowed-tools|argument-hint):", re.MULTILINE)
_MENTION = re.compile(r"(?<![^\s(])@([^\s`]+)")
_PLACEHOLDER = re.compile(
    r"(?<!\\)(\\*+)\$(?:ARGUMENTS\[(\d{1,9})\]|(ARGUMENTS)|(\d{1,9})(?!\w)|\{(\w+)\}|(\w[\w-]{0,99}))"
)
_PLAIN_WORD = re.compile(r"[\w@%+=:,./-]*")
_SHELL_TOKEN = re.compile(r"\\.|<<|\$[({\[']|\(\(|\[\[|[\w\s]+|.", re.DOTALL)
# PowerShell takes typographic quotes for plain ones.
_SINGLE, _DOUBLE = "'\u2018\u2019\u201a\u201b", '"\u201c\u201d\u201e'
_PWSH_PLAIN_WORD = re.compile(r"[\w./-]*")
_PWSH_TOKEN = re.compile(rf"`.|@[{_SINGLE}{_DOUBLE}]|\$[({{]|--%|[\w\s]+|.", re.DOTALL)
_NESTS = ("$(", "${", "$[", "`")


class Filler:
    """One use's arguments, their `names`, and the values of `${VARIABLES}`."""

    def __init__(self, arguments: str, names: Sequence[str], variables: Mapping[str, Callable[[], object]]) -> None:
        self._typed, self._variables = arguments, variables
        self._positions = {name: at for at, name in reversed(list(enumerate(names)))}
        self._placeholders = self._characters = 0
        self.took_arguments = False

    @functools.cached_property
    def _words(self) -> list[str]:
        try:
            return shlex.split(self._typed)
        except ValueError:  # an apostrophe, as in "don't"
            return self._typed.split()

    def text(self, template: str) -> str:
        return self._fill(template, lambda before, value, whole: value)

    def variables(self, template: str) -> str:
        """With no arguments, for a permission rule."""
        return re.sub(r"\$\{(\w+)\}", lambda match: str(self._variables.get(match[1], match.group)()), template)

    def path(self, template: str) -> str:
        return self._fill(template, lambda before, value, whole: " ".join(self._words) if whole else value)

    def command(self, template: str, *, powershell: bool = False) -> str:
        """Each value is quoted to suit its place, so that the shell takes it as text."""

        def quoted(before: str, value: str, whole: bool) -> str:
            quote = _open_pwsh_quote(before) if powershell else _open_quote(before)
            words = self._words if whole and not quote else [value] if value else []
            if all(map((_PWSH_PLAIN_WORD if powershell else _PLAIN_WORD).fullmatch, words)) and all(words):
                return " ".join(words)
            if quote is None:
                raise ConfigError(f"{value!r:.60} cannot be quoted safely at its place in `{template}`.")
            if powershell:
                return " ".join(_for_pwsh(word, quote) for word in words)
            return f"{quote}{shlex.join(words)}{quote}"

        return self._fill(template, quoted)

    def _fill(self, template: str, written: Callable[[str, str, bool], str]) -> str:
        done, position = "", 0
        for match in _PLACEHOLDER.finditer(template):
            if (found := self._find(match)) is None:
                continue
            (value, end), slashes = found, match[1]
            self._count(value or "")
            done += template[position : match.start()]
            if len(slashes) % 2:
                done += template[match.start() + 1 : end]
            elif value is None:
                done += template[match.start() : end]
            else:
                self.took_arguments |= match[5] not in self._variables
                done += slashes + written(done + slashes, value, bool(match[3]))
            position = end
        return done + template[position:]

    def _count(self, value: str) -> None:
        self._placeholders += 1
        self._characters += len(value)
        if self._placeholders > MAX_PLACEHOLDERS:
            raise ConfigError(f"it has over {MAX_PLACEHOLDERS:,} placeholders.")
        if self._characters > MAX_FILLED:
            raise ConfigError(f"its placeholders come to over {MAX_FILLED:,} characters.")

    def _find(self, match: re.Match[str]) -> tuple[str | None, int] | None:
        """A placeholder's value, or None for an argument that was not given, and its end. None if it is none."""
        if match[3]:
            return self._typed, match.end()
        if number := match[2] or match[4]:
            return self._word(int(number)), match.end()
        if match[5] in self._variables:
            return str(self._variables[match[5]]()), match.end()
        if match[5] in self._positions:
            return self._word(self._positions[match[5]]) or "", match.end()
        name = match[6]
        while name and name not in self._positions:  # the longest name that fits: in `$file-old` it may be `file`
            name = name.rpartition("-")[0]
        if name:
            return self._word(self._positions[name]) or "", match.start(6) + len(name)
        return None

    def _word(self, index: int) -> str | None:
        return self._words[index] if index < len(self._words) else None


class Piece(NamedTuple):
    """A stretch of text, and after it an inline command or an example."""

    text: str
    command: str | None = None
    example: str = ""


def find_examples(body: str) -> list[Span]:
    """A body that quotes a command's front matter teaches how to write one, so its fences of Markdown are examples."""
    fences = [each for each in _FENCE.finditer(body) if each[2] != "!"]
    quoted = [each for each in fences if _COMMAND_FIELD.search(each[3])]
    starts = {each.start() for each in quoted}
    shown = (each for each in fences if each.start() in starts or each[2].casefold() in ("markdown", "md"))
    return [each.span() for each in shown] if quoted else []


def pieces(body: str, examples: Sequence[Span]) -> Iterator[Piece]:
    position = count = 0
    for start, end in (*examples, (len(body), len(body))):
        for match in (each for each in _INLINE.finditer(body, position, start) if each.lastindex != 1):
            if (count := count + 1) > MAX_COMMANDS:
                raise ConfigError(f"it has over {MAX_COMMANDS} inline commands.")
            yield Piece(body[position : match.start()], match[3] or match[2])
            position = match.end()
        yield Piece(body[position:start], None, body[start:end])
        position = end


def mentions(body: str) -> list[str]:
    return _MENTION.findall(_CODE.sub(" ", body))


def counts_from_one(body: str) -> bool:
    """Older files have `$1` for the first argument."""
    numbers = {match[4] for match in _PLACEHOLDER.finditer(body) if not match[1]}
    return "1" in numbers and "0" not in numbers


def _open_quote(shell: str) -> str | None:
    """The quote that is open at the end of this much of a command, or "". None where that is not certain."""
    quote = ""
    for token in _SHELL_TOKEN.findall(shell):
        if quote == "'":
            quote = "" if token.endswith("'") else quote
        elif token in _NESTS or (not quote and token in ("<<", "$'", "((", "[[", "#")):
            return None
        elif token == quote or (not quote and token in "\"'"):
            quote = "" if quote else token
    return None if shell.endswith("$") else quote


def _open_pwsh_quote(script: str) -> str | None:
    quote = ""
    for token in _PWSH_TOKEN.findall(script):
        if quote == "'":
            quote = "" if token[-1] in _SINGLE else quote
        elif token in ("$(", "${") or (not quote and (token in ("#", "--%") or (token[0] == "@" and token[1:]))):
            return None
        elif token[0] != "`" and token[-1] in _DOUBLE:
            quote = "" if quote else '"'
        elif not quote and token in _SINGLE:
            quote = "'"
    return None if script.endswith(("$", "`", "@")) else quote


def _for_pwsh(word: str, quote: str) -> str:
    if quote == '"':
        return re.sub(f"[`${_DOUBLE}]", r"`\g<0>", word)
    doubled = re.sub(f"[{_SINGLE}]", r"\g<0>\g<0>", word)
    return doubled if quote else f"'{doubled}'"
