"""Finds the skills and commands, and settles which of two with one name is used."""

import contextlib
import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from hookhost import ConfigError, Context, Folder, place

from .skill import Kind, Skill, Source

SKILL_FILE = "skill.md"
SUBFOLDERS = "subfolders"  # in the outermost run's state: those with skills, in which a tool has touched a file
KINDS: tuple[Kind, ...] = ("skill", "command")  # a skill beats a command


class Library:
    """Files are parsed in order of precedence, and only as far as is needed, which keeps a start with thousands quick.

    Of those so far, `problems` has a sentence for each that cannot be used, and `shadowed` pairs losers with winners.
    """

    def __init__(self, ctx: Context, subfolders: Iterable[str | Path]) -> None:
        self.shadowed: list[tuple[Skill, Skill]] = []
        self.switched_off: list[Skill] = []
        self.problems: list[str] = []
        self._overrides: dict[str, str] = ctx.settings.overrides
        self._seen: set[str] = set()
        self._winners: dict[str, Skill] = {}
        self._in_order: list[Skill] = []
        sources = []
        for kind in KINDS:
            for shelf in ctx.shelves(f"{kind}s", stop_at=SKILL_FILE if kind == "skill" else None):
                label = f"plugin {shelf.plugin}" if shelf.plugin else shelf.origin
                sources.append(Source(label, kind, shelf.folder, shelf.plugin, shelf.plugin_root))
                self.problems += shelf.problems
        for within in map(Path, subfolders):
            for shelf in ctx.shelves("skills", within=ctx.project.root / within) if ctx.project else ():
                sources.append(Source("project", "skill", shelf.folder, within=within))
                self.problems += shelf.problems
        self._unparsed = (skill for source in sources for skill in self._read(source) if self._wins(skill))

    @classmethod
    def of(cls, ctx: Context) -> Library:
        if "library" not in (cache := ctx.shared_cache):
            subfolders = ()
            with contextlib.suppress(ConfigError):  # outside a run
                subfolders = ctx.root.state.get(SUBFOLDERS, ())
            cache["library"] = cls(ctx, subfolders)
        library: Library = cache["library"]
        return library

    @classmethod
    def whole(cls, ctx: Context) -> Library:
        """For a report: with the skills of every subfolder, which takes a walk through the project."""
        project = ctx.project
        below = [each.relative_to(project.root) for each in project.parts_below(ctx.cwd)] if project else []
        library = ctx.shared_cache["library"] = cls(ctx, below)
        return library

    def __iter__(self) -> Iterator[Skill]:
        for position in itertools.count():
            if position == len(self._in_order):
                if (skill := next(self._unparsed, None)) is None:
                    return
                self._in_order.append(skill)
            yield self._in_order[position]

    def get(self, name: str) -> Skill | None:
        return self._winners.get(name) or self.skills.get(name)

    @functools.cached_property
    def skills(self) -> dict[str, Skill]:
        return {each.name: each for each in sorted(self, key=lambda each: each.name)}

    @functools.cached_property
    def conditional(self) -> list[Skill]:
        return [each for each in self if each.for_model and each.waits]

    @functools.cached_property
    def by_any_name(self) -> dict[str, Skill]:
        """A second name holds only if nothing else wants it."""
        wanted = Counter(alias for each in self.skills.values() for alias in each.aliases)
        aliases = {alias: each for each in self.skills.values() for alias in each.aliases if wanted[alias] == 1}
        return aliases | self.skills

    def _read(self, source: Source) -> Iterator[Skill]:
        folder = source.folder
        real_root = os.path.realpath(folder.root) if folder.files else ""
        for file in definitions(folder, source.kind):
            if (real := folder.real.get(file) or f"{real_root}/{file}") in self._seen:
                continue
            self._seen.add(real)
            try:
                if source.kind == "skill" and "/" not in file:
                    raise ConfigError("A skill needs a folder of its own, as in skills/NAME/SKILL.md.")
                yield Skill(source, file)
            except ConfigError as error:
                why = str(error)  # one about the encoding starts with the file and line
                where = place(folder.root / file)
                self.problems.append(where + (why.removeprefix(file) if why.startswith(f"{file}:") else f": {why}"))

    def _wins(self, skill: Skill) -> bool:
        if skill.source.within and skill.name in self._winners:
            skill.qualify()
        override = self._overrides.get(skill.name)
        if override == "off":
            self.switched_off.append(skill)
        elif (winner := self._winners.setdefault(skill.name, skill)) is not skill:
            self.shadowed.append((skill, winner))
        elif override == "name-only":
            skill.description = ""
        elif override == "user-invocable-only":
            skill.for_model = False
        return self._winners.get(skill.name) is skill


def definitions(folder: Folder, kind: Kind) -> list[str]:
    """The files that define one each. Skills may be grouped in folders, but one inside another is only its material."""
    if kind == "command":
        return [file for file in folder.files if file.casefold().endswith(".md") and not _is_hidden(file)]
    found = [file for file in folder.files if file.rpartition("/")[2].casefold() == SKILL_FILE]
    homes = {file.rpartition("/")[0] for file in found} - {""}
    return [
        file
        for file in found
        if not _is_hidden(file) and (file.count("/") < 2 or homes.isdisjoint(map(str, Path(file).parent.parents)))
    ]


def _is_hidden(file: str) -> bool:
    """Such as an editor's copy, or the `._NAME` that macOS leaves on other systems' disks."""
    return "/." in f"/{file}"
