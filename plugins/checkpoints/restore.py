"""Turns a working tree from one checkpoint into another. What either of them leaves out is never touched."""

import contextlib
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hookhost import Keepsake

from .git import joined, split
from .store import Checkpoint, Store
from .survey import Survey, lineage

Saved = tuple[Checkpoint, Survey]


@dataclass
class Changes:
    """`skipped` gives the reason for each file that was not brought back."""

    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def restore(store: Store, root: Path, present: Saved, wanted: Saved, keepsakes: Mapping[str, Keepsake]) -> Changes:
    (start, now), (end, then) = present, wanted

    def why_not(path: str) -> str | None:
        return now.why_left_out(path) or then.why_left_out(path)

    fields = split(store.git("diff-tree", "-r", "-z", "--name-status", "--no-renames", start.tree, end.tree))
    changes, differences = Changes(), dict(zip(fields[1::2], fields[::2], strict=True))
    at_stake = differences.keys() & now.files.keys()
    now.left_out |= {path: kind for path in at_stake for kind, is_one in keepsakes.items() if is_one(root / path)}
    for path, status in differences.items():
        if reason := why_not(path):
            changes.skipped |= {path: reason} if path in then.files or reason != "ignored" else {}
        else:
            (changes.removed if status == "D" else changes.restored).append(path)

    locked = {path for path, mode in now.folders.items() if mode & stat.S_IRWXU != stat.S_IRWXU}
    for path in locked:
        with contextlib.suppress(PermissionError):  # somebody else's
            (root / path).chmod(now.folders[path] | stat.S_IRWXU)
    for path in changes.removed:
        (root / path).unlink(missing_ok=True)
    for path in sorted(now.folders.keys() - then.folders.keys(), reverse=True):
        if not why_not(path):
            with contextlib.suppress(OSError):  # it still holds something that is left out
                (root / path).rmdir()
    _write(store, root, end, changes)
    _set_modes(root, now, then, changes, locked)
    return changes


def _write(store: Store, root: Path, checkpoint: Checkpoint, changes: Changes) -> None:
    # git would clear a folder that is in a file's way, with all that is ignored in it.
    blocked = {path for path in changes.restored if _is_folder(root / path)}
    changes.skipped |= dict.fromkeys(blocked, "a folder of ignored files is in the way")
    changes.restored = [path for path in changes.restored if path not in blocked]
    try:
        store.git("read-tree", checkpoint.tree, index="restoring")
        store.git("checkout-index", "-f", "-z", "--stdin", input=joined(changes.restored), root=root, index="restoring")
    finally:
        (store.path / "restoring").unlink(missing_ok=True)


def _set_modes(root: Path, now: Survey, then: Survey, changes: Changes, unlocked: set[str]) -> None:
    """No link is followed: each path here is one that the survey saw as a file or a folder, or that was just made."""
    written = set(changes.restored)
    for path, mode in then.files.items():
        if (path in written or now.files.get(path, mode) != mode) and path not in changes.skipped:
            if not (root / path).is_symlink():
                (root / path).chmod(mode)
            changes.restored += [] if path in written else [path]
    wanted = {path: mode for path, mode in then.folders.items() if not now.why_left_out(path)}
    for path in sorted(wanted.keys() - now.folders.keys()):
        (root / path).mkdir(exist_ok=True)
    for path, mode in sorted(({path: now.folders[path] for path in unlocked} | wanted).items(), reverse=True):
        if (path in unlocked or now.folders.get(path) != mode) and all(
            _is_folder(root / each) for each in lineage(path)
        ):
            with contextlib.suppress(PermissionError):
                (root / path).chmod(mode)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
