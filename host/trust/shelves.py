"""The places where people keep skills, commands, agents and the like."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import ConfigError, place
from .copies import Copy
from .folder import Folder, Reader
from .project import PART_FOLDERS, Project


@dataclass(frozen=True)
class Shelf:
    """One folder of one kind. `problems` has a sentence for each part of it that could not be read.

    `plugin_root` is the folder of the plugin that it belongs to.
    """

    origin: Literal["user", "project", "plugin"]
    folder: Folder
    problems: list[str] = field(default_factory=list)
    plugin: str | None = None
    plugin_root: Path | None = None


def project_shelves(project: Project, kind: str, cwd: Path) -> Iterator[Shelf]:
    """From the working folder up to the repository's root. These are the very bytes that were trusted."""
    for folder in reversed(project.down_to(cwd if cwd.is_relative_to(project.root) else project.root)):
        if folder != project.root:
            yield from part_shelves(project, kind, folder)
        elif project.trusted:
            for found in (project.snapshot.under(f"{name}/{kind}") for name in project.FOLDERS):
                yield Shelf("project", found, _unreadable(found))


def part_shelves(project: Project, kind: str, folder: Path) -> Iterator[Shelf]:
    if not project.has_part(folder):
        return
    try:
        part = project.part(folder)
    except ConfigError as error:
        yield Shelf("project", Folder(folder, {}), [str(error)])
        return
    for name in (f"{each}/{kind}" for each in PART_FOLDERS):
        found = part.snapshot.under(name)
        if (project.trusted and part.trusted) or not found.files:
            links = (place(folder / path) for path in part.snapshot.outside if path.startswith(name))
            problems = [f"{link}: It links out of {place(folder)}." for link in links]
            yield Shelf("project", found, [*_unreadable(found), *problems])
        else:
            why = "has changed since you trusted it" if part.trust == "changed" else "is not trusted"
            yield Shelf("project", Folder(folder, {}), [f"{place(found.root)}: It {why}. Run `hookhost trust`."])


def read_shelf(root: Path, kind: str, stop_at: str | None, home: Path | None, plugin: str | None = None) -> Shelf:
    try:
        found = _read(Reader(root, [kind], confined=False, stop_at=stop_at), home)
    except ConfigError as error:
        return Shelf("plugin" if plugin else "user", Folder(root, {}), [str(error)], plugin)
    return Shelf(
        "plugin" if plugin else "user", found.under(kind), _unreadable(found), plugin, root if plugin else None
    )


def _read(reader: Reader, home: Path | None) -> Folder:
    if home is None or not reader.root.is_dir():
        return reader.read()
    if kept := (copy := Copy(home, reader)).read():
        return kept[0]
    copy.keep(found := reader.read())
    return found


def _unreadable(folder: Folder) -> list[str]:
    return [f"{place(folder.root / path)}: {why}" for path, why in folder.unreadable.items()]
