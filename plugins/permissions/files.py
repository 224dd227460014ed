"""The files that a shell command's words stand for."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Sequence

from hookhost import Context

from .actions import Access, Kind, located
from .limits import FILE_COST, MAX_PATTERN, MAX_WORK, Uncheckable
from .programs import Behaviour
from .words import Word

MAX_MATCHES = 2000


class Files:
    """For one command, whose work it counts. `start` is the one folder in which that begins."""

    def __init__(self, ctx: Context) -> None:
        self.ctx, self.start, self._work = ctx, [str(ctx.cwd)], 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise Uncheckable("too many files or wrapped commands")

    def touched(self, program: str, found: Behaviour, folder: str) -> list[Access]:
        accesses, edits = self.named("read", found.reads, folder, found.deep), found.edits
        if not edits:
            return accesses
        sources = found.reads if program == "cp" else edits[:-1]
        if program in ("cp", "mv") and edits[-1].known and all(word.known for word in sources):
            accesses += [
                self._access("edit", edits[-1], self._target(each, edits[-1], folder), True) for each in sources
            ]
            edits = [] if program == "cp" and sources else edits[:-1] if sources else edits
        changed = self.named("edit", edits, folder, found.deep, removes=program in ("rm", "rmdir", "mv"))
        return accesses + ([each._replace(selective=True) for each in changed] if found.selective else changed)

    def named(
        self, kind: Kind, words: Iterable[Word], folder: str, deep: bool = False, removes: bool = False
    ) -> list[Access]:
        found = []
        for word in words:
            if not word.known:
                found.append(Access(kind, word.text, removes=removes))
                if usual := re.fullmatch(r"\$\{?(HOME|PWD)\}?(/[^$]*)?", word.text):  # what it most likely is, as well
                    start = self.ctx.path("~") if usual[1] == "HOME" else folder
                    found.append(self._access(kind, word, f"{start}{usual[2] or ''}", deep, removes))
            elif word.text != "/dev/null":
                found.append(self._access(kind, word, self._located(word, folder), deep, removes))
        return found

    def expanded(self, words: Sequence[Word], folder: str) -> list[Word]:
        """With wildcards replaced by what they match, since a file may be a link or be named like an option."""
        expanded: list[Word] = []
        for word in words:
            if word.pattern is None:
                expanded.append(word)
                continue
            pattern = glob.escape(str(self.ctx.path("~"))) + word.pattern[1:] if word.tilde else word.pattern
            if len(pattern) > MAX_PATTERN or (matches := self._matches(pattern, folder)) is None:
                expanded.append(Word(word.text, known=False))
            else:
                expanded += [Word(match, pattern=word.pattern) for match in matches] or [word]
        return expanded

    def lead_astray(self, program: str, found: Behaviour, folder: str) -> bool:
        """Whether, in this folder, a known program may do more than its arguments say."""
        match program:
            case "git":  # a repository's configuration can name programs to run, so only the project's own is trusted
                return not _in_own_repository(os.path.realpath(folder), self.start[0])
            case "diff":  # comparing folders, and copying into one that exists, go through whatever links are in them
                return any(os.path.isdir(located(word.text, folder)) for word in found.reads)
            case "cp":
                return any(os.path.isdir(self._target(word, found.edits[0], folder)) for word in found.reads)
            case _:
                return False

    def _access(self, kind: Kind, word: Word, path: str, deep: bool, removes: bool = False) -> Access:
        self.spend(FILE_COST + len(path) // 50)
        return Access.of(kind, word.text, path, deep, removes)

    def _matches(self, pattern: str, folder: str) -> list[str] | None:
        """None if there are too many, at any level on the way."""
        matches: list[str] = []
        for level, end in enumerate([*(found.start() for found in re.finditer(r"(?<=[^/])/", pattern)), len(pattern)]):
            matches = list(itertools.islice(glob.iglob(pattern[:end], root_dir=folder), MAX_MATCHES + 1))
            self.spend((FILE_COST + len(matches)) * (level + 1) + end)
            if len(matches) > MAX_MATCHES:
                return None
        return sorted(matches)

    def _target(self, source: Word, destination: Word, folder: str) -> str:
        path = self._located(destination, folder)
        return located(os.path.basename(source.text.rstrip("/")), path) if os.path.isdir(path) else path

    def _located(self, word: Word, folder: str) -> str:
        return str(self.ctx.path(word.text)) if word.tilde else located(word.text, folder)


def _in_own_repository(folder: str, cwd: str) -> bool:
    while folder != cwd:
        if folder == "/" or os.path.lexists(f"{folder}/.git") or os.path.lexists(f"{folder}/HEAD"):
            return False
        folder = os.path.dirname(folder)
    return not os.path.lexists(f"{cwd}/HEAD")
