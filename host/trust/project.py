"""Finding a project, and what the trust gate makes of it."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from ..contracts.home import expand_home
from ..errors import ConfigError
from .approvals import Approvals, fingerprint, readable
from .copies import Copy
from .folder import Folder, Reader, read_folder

Trust = Literal["trusted", "untrusted", "changed"]

USER_FILES = ("config.toml", "system.md", "append_system.md", "extensions")
PART_FOLDERS = (".claude", ".agents")
MAX_WALKED = 200_000


@dataclass(frozen=True)
class Project:
    """A project's gated files as they were read, and whether a person approved exactly those."""

    FOLDERS: ClassVar = (".hookhost", ".claude", ".agents")

    snapshot: Folder
    repository: Path | None
    shadows: Path | None
    trust: Trust
    approvals: Approvals | None

    @property
    def root(self) -> Path:
        return self.snapshot.root

    @property
    def trusted(self) -> bool:
        return self.trust == "trusted"

    def down_to(self, folder: Path) -> list[Path]:
        """Each folder from the repository's root, or else the project's, to this one, if it is inside."""
        top = (self.repository or self.root).parts
        return [*reversed(folder.parents), folder][len(top) - 1 :] if folder.parts[: len(top)] == top else []

    def has_part(self, folder: Path) -> bool:
        """Whether this is another folder of the repository with skills and the like of its own."""
        top = self.repository or self.root
        return (
            # As text, since pathlib would parse the whole path again at each level.
            any(os.path.isdir(f"{folder}/{name}") for name in PART_FOLDERS)  # noqa: PTH112
            and folder not in (self.root, expand_home("~").resolve())
            and folder.is_relative_to(top)
            and all(map(_may_hold_part, folder.relative_to(self.root if self.root in folder.parents else top).parts))
            and folder.resolve() == folder
        )

    def parts_below(self, start: Path) -> Iterator[Path]:
        """This walks the project, so no run does it."""
        for folder, below, _ in itertools.islice(os.walk(start), MAX_WALKED):
            path = None if set(PART_FOLDERS).isdisjoint(below) else Path(folder)
            if path and path != start and self.root in path.parents and self.has_part(path):
                yield path
            below[:] = sorted(filter(_may_hold_part, below))

    def part(self, folder: Path) -> Project:
        """Each is trusted by itself, so that a start need not look for them all."""
        whole = read_folder(folder, PART_FOLDERS, confined=True)
        outside = list(filter(_is_shelved, whole.outside))
        snapshot = Folder(folder, _shelved(whole.files), outside, _shelved(whole.unreadable), whole.real)
        approvals = self.approvals.of_part(folder) if self.approvals else None
        approved = approvals.fingerprints() if approvals else []
        return Project(snapshot, self.repository, None, _trust(fingerprint(snapshot), approved), approvals)

    def parts(self) -> Iterator[Project]:
        """All that have something to load, above the root and below it."""
        for folder in (*filter(self.has_part, self.down_to(self.root)), *self.parts_below(self.root)):
            with contextlib.suppress(ConfigError):  # a run that comes to it says why it cannot be read
                if (part := self.part(folder)).snapshot.files:
                    yield part


def _trust(present: str, approved: Sequence[str]) -> Trust:
    return "trusted" if present in approved else "changed" if approved else "untrusted"


def _may_hold_part(name: str) -> bool:
    return name[0] != "." and name not in ("node_modules", "site-packages", "__pycache__")


def _shelved[T](by_path: Mapping[str, T]) -> dict[str, T]:
    return {path: each for path, each in by_path.items() if _is_shelved(path)}


def _is_shelved(path: str) -> bool:
    return path.casefold().split("/")[1:2] in (["skills"], ["commands"], ["agents"], ["rules"])


GATED = (*Project.FOLDERS, ".mcp.json")


def open_project(start: Path, home: Path | None, exempt: Sequence[Path] = ()) -> Project:
    """The project that holds `start`. Approvals are kept in `home`; with none, nothing is trusted.

    A change at or below an `exempt` path needs no approval.
    """
    root, repository, shadows = locate_project(start, home)
    # In the user's home these folders are the user's own, not a project's.
    names = [name for name in GATED if root != expand_home("~").resolve() and root / name not in _own_folders(home)]
    reader = Reader(root, names, confined=True)
    approvals = Approvals(home, root, repository) if home else None
    approved = approvals.fingerprints() if approvals else []
    copy = Copy(home, reader) if home and approved else None
    if copy and (kept := copy.read()):
        snapshot, present = kept
    else:
        present = fingerprint(snapshot := reader.read())
        if copy and present in approved:
            copy.keep(snapshot, present)
    trust = _trust(present, approved)
    if trust != "trusted" and approvals and (inside := [each for each in exempt if each.is_relative_to(root)]):
        before, now = approvals.approved_texts(), readable(snapshot)
        changed = [root / path for path in before.keys() | now.keys() if before.get(path) != now.get(path)]
        if changed and (approved or not shadows) and all(any(map(each.is_relative_to, inside)) for each in changed):
            trust = "trusted"
    return Project(snapshot, repository, shadows, trust, approvals)


def locate_project(start: Path, home: Path | None) -> tuple[Path, Path | None, Path | None]:
    """The project's root, its git repository, and the `.hookhost/` further up that its own takes the place of."""
    upwards = [start := start.resolve(), *start.parents]
    repository = next((folder for folder in upwards if (folder / ".git").exists()), None)
    if repository:
        del upwards[upwards.index(repository) + 1 :]
    candidates, own = (folder / ".hookhost" for folder in upwards), _own_folders(home)
    marked = [each for each in candidates if each not in own and each.is_dir() and any(each.iterdir())]
    return marked[0].parent if marked else repository or start, repository, marked[1] if marked[1:] else None


def _own_folders(home: Path | None) -> set[Path | None]:
    return {expand_home("~").resolve() / ".hookhost", home.resolve() if home else None}


def read_user_folder(home: Path) -> Folder:
    return read_folder(home, USER_FILES, confined=False)
