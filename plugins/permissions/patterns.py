"""What the pattern in a rule's brackets matches: a command, a path or a host."""

import fnmatch
import functools
import glob
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


def literal_command(text: str) -> str:
    """A pattern that matches this command alone."""
    return text.replace("*", r"\*")


class CommandPattern:
    """`*` is any text. A final ` *` or `:*` needs a space or the end, and `\\*` is a star."""

    def __init__(self, spec: str) -> None:
        pieces = [piece.replace(r"\*", "*") for piece in re.split(r"(?<!\\)\*", re.sub(r":\*$", " *", spec))]
        self.has_wildcard = len(pieces) > 1
        self.head, self._only_a_start = pieces[0], pieces[1:] == [""]
        self.first_words = tuple(self.head.split(" ")[: -1 if self.has_wildcard else None])
        pattern = "*".join(map(glob.escape, pieces))
        self._globs = [pattern, pattern[:-2]] if pattern.endswith(" *") else [pattern]

    def matches(self, text: str) -> bool:
        if not self.has_wildcard:
            return text == self.head
        if self._only_a_start:
            return text.startswith(self.head) or f"{text} " == self.head
        return text.startswith(self.head.rstrip()) and any(fnmatch.fnmatchcase(text, each) for each in self._globs)

    def could_follow(self, start: str) -> bool:
        return f"{self.head} ".startswith(start) or (self.has_wildcard and start.startswith(self.head))


class Anchors(NamedTuple):
    """The folders that patterns start from. `settings` is the user's hookhost folder."""

    cwd: Path
    home: Path
    project: Path
    settings: Path | None

    def root_of(self, folder: Path | None) -> Path:
        """What `/` means in a rule from this folder's config.toml, or with None, from a flag."""
        return self.cwd if folder is None else folder if folder == self.settings else self.project


def segments(path: str, *, fold: bool) -> list[str]:
    """Some file systems ignore letter case and Unicode form, so a rule that restricts must too."""
    if fold and not path.isascii():
        import unicodedata

        path = unicodedata.normalize("NFC", path)
    text = path.casefold() if fold else path
    return [*filter(None, text.split("/"))] or [""]


class PathPattern:
    """A gitignore pattern below an anchor: `//` the root, `~/` home, `/` the project, or else the working folder."""

    def __init__(self, spec: str, *, restricts: bool) -> None:
        self.negated, self._restricts = spec.startswith("!"), restricts
        spec = spec.removeprefix("!")
        self._anchor = next((each for each in ("//", "~/", "/", "./") if f"{spec}/".startswith(each)), "")
        self.relative = self._anchor in ("", "./")
        body = re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), spec[len(self._anchor) :])
        parts = [part for part in segments(body, fold=restricts) if part not in ("", ".")]
        self._up = next((index for index, part in enumerate(parts) if part != ".."), len(parts))
        parts = parts[self._up :]

        one_name = len(parts) == 1 and (self._anchor == "" or restricts)
        one_folder = restricts and len(parts) == 2 and parts[1] == "**"
        self._any_depth = self.relative and not self._up and (one_name or one_folder)
        # A folder's name covers what is in it. An allow rule that ends in a single * does not reach that far.
        below = restricts or not parts or not glob.has_magic(parts[-1])
        steps = [*(["**"] if self._any_depth else []), *parts, *(["**"] if below else [])]
        self._lead = list(itertools.takewhile(lambda part: not glob.has_magic(part), steps))
        self._rest = steps[len(self._lead) :]
        literals = [part for part in parts if not glob.has_magic(part)]
        endings = [f"*.{part.rpartition('.')[2]}" for part in parts if re.search(r"\.\w+$", part)]
        # Only a path with this as a segment or a segment's ending, and with this text in it, can match.
        self.key = next(reversed(literals or endings), None)
        self.text = max(re.split(r"\[.*\]|[*?/]", "/".join(parts)), key=len)

    def matches(self, path: list[str], anchors: Anchors, folder: Path | None) -> bool:
        for base in self._bases(anchors, folder):
            start = _start(str(base), self._up, self._restricts) + self._lead
            if path[: len(start)] == start and (self._rest == ["**"] or _match(self._rest, path[len(start) :])):
                return True
        return False

    def _bases(self, anchors: Anchors, folder: Path | None) -> Sequence[Path]:
        """A rule that restricts is also tried in the other senses that its writer may have meant."""
        match self._anchor:
            case "//":
                return [Path("/")]
            case "~/":
                return [anchors.home]
            case "/":
                return [anchors.root_of(folder), Path("/")] if self._restricts else [anchors.root_of(folder)]
            case _:
                return [anchors.cwd, anchors.project] if self._restricts else [anchors.cwd]


@functools.lru_cache(maxsize=64)
def _start(base: str, up: int, fold: bool) -> list[str]:
    parts = [part for part in segments(base, fold=fold) if part]
    return parts[: max(len(parts) - up, 0)]


def _match(pattern: Sequence[str], path: Sequence[str]) -> bool:
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(path) and fnmatch.fnmatchcase(path[at], part)}):
            return False
    return len(path) in reached


def host_matches(pattern: str, host: str) -> bool:
    """A lone `*` is every host, and a leading `*.` any depth of subdomain. Any other `*` stops at a dot."""
    wanted, labels = pattern.casefold().removesuffix(".").split("."), host.casefold().removesuffix(".").split(".")
    if wanted[0] == "*":
        wanted, labels = (
            wanted[1:],
            labels[len(labels) - len(wanted) + 1 :] if len(labels) >= len(wanted) else [""] * len(wanted),
        )
    return len(wanted) == len(labels) and all(map(fnmatch.fnmatchcase, labels, wanted, strict=True))
