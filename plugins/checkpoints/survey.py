"""What a checkpoint covers in a working tree, and what it leaves out. Paths are relative to the tree's root."""

import contextlib
import json
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .git import CheckpointError, git, split

FORMAT_VERSION = 1
LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
CONFIG_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")  # which lead to core.excludesFile


@dataclass(frozen=True)
class Scope:
    """`own` are hookhost's folders, in case they are inside the tree. A session's log must never be rewound."""

    root: Path
    own: Collection[Path]
    max_file_bytes: int
    max_total_bytes: int
    max_files: int


@dataclass
class Survey:
    """What git's trees cannot hold: whole modes, empty folders, and the paths that exist but are left out, with why."""

    files: dict[str, int] = field(default_factory=dict)
    folders: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        return json.dumps({"version": FORMAT_VERSION, **vars(self)}, sort_keys=True, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, content: bytes) -> Survey:
        fields = json.loads(content)
        if fields.pop("version") != FORMAT_VERSION:
            raise CheckpointError("This checkpoint is from a newer hookhost. Upgrade to use it.")
        return cls(**fields)

    def why_left_out(self, path: str) -> str | None:
        return next((self.left_out[each] for each in lineage(path) if each in self.left_out), None)


def lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def survey(scope: Scope, empty_repository: Path, since: float) -> tuple[Survey, list[str]]:
    """Also returns the files that changed after `since`."""
    found, fresh, total = Survey(), [], 0
    ignored = _ignored(scope.root, empty_repository, "")
    own = {str(each.relative_to(scope.root)) for each in scope.own if each.is_relative_to(scope.root)}
    pending = [""]
    while pending:
        prefix = pending.pop()
        entries = _entries(scope.root / prefix)
        if prefix and any(entry.name == ".git" for entry in entries):
            ignored |= _ignored(scope.root / prefix, empty_repository, prefix)
        for entry in entries:
            path = prefix + entry.name
            if path in ignored or path in own or entry.name.lower() == ".git":
                found.left_out[path] = "ignored"
                continue
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if reason := _obstacle(entry.path, status, scope):
                found.left_out[path] = reason
            elif stat.S_ISDIR(status.st_mode):
                found.folders[path] = stat.S_IMODE(status.st_mode)
                pending.append(f"{path}/")
            else:
                found.files[path] = 0 if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)
                total += status.st_size
                if status.st_ctime >= since:
                    fresh.append(path)
        _check_size(scope, len(found.files) + len(found.folders), total)
    return found, fresh


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _obstacle(path: str, status: os.stat_result, scope: Scope) -> str | None:
    mode = status.st_mode
    if stat.S_ISREG(mode):
        if status.st_size > scope.max_file_bytes:
            return "too large"
        return None if (mode & 0o444) == 0o444 or os.access(path, os.R_OK) else "unreadable"
    if stat.S_ISDIR(mode):
        return None if os.access(path, os.R_OK | os.X_OK) else "unreadable"
    if stat.S_ISLNK(mode):
        return "a link that git refuses" if path.lower().endswith("/.gitmodules") else None
    return "not a regular file"


def _check_size(scope: Scope, files: int, total: int) -> None:
    for amount, limit, setting in ((files, scope.max_files, "files"), (total, scope.max_total_bytes, "total_bytes")):
        if amount > limit:
            unit = setting.removeprefix("total_")
            raise CheckpointError(f"{scope.root} has over {limit:,} {unit} not ignored (checkpoints.max_{setting}).")


def _ignored(folder: Path, empty_repository: Path, prefix: str) -> set[str]:
    """The folder's own repository knows best: a file that it tracks is not ignored. The listing only reads."""
    listed, config = ["./"], {name: os.environ[name] for name in CONFIG_VARIABLES if name in os.environ}
    with contextlib.suppress(CheckpointError):
        listed = split(git(*LIST_IGNORED, cwd=folder, env=config))
    if "./" in listed:  # there is no repository, or one further up has nothing to do with this folder
        stand_in = {"GIT_DIR": str(empty_repository), "GIT_WORK_TREE": str(folder)}
        listed = split(git(*LIST_IGNORED, cwd=folder, env=config | stand_in))
    paths = {path.removesuffix("/") for path in listed}
    # git also lists a folder that merely holds nothing but ignored files.
    above = {parent for path in paths for parent in lineage(path.rpartition("/")[0])}
    return {prefix + path for path in paths - above}
