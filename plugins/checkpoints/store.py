"""A bare git repository for each working tree. Its sessions share it, and each holds its checkpoints by refs."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from hookhost import Data

from .git import git, joined, split
from .survey import Scope, Survey, survey

ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
CLOCK_SLACK = 2  # seconds: file systems round their times
CONFIG = """\
[core]
repositoryformatversion = 0
filemode = true
symlinks = true
protectNTFS = false
looseCompression = 1
"""
# This file outranks any .gitattributes in the tree.
ATTRIBUTES = "* -text -eol -crlf -ident -filter -working-tree-encoding\n"


class Checkpoint(Data):
    """`tree` holds the files' content, and `survey` all else."""

    tree: ObjectId
    survey: ObjectId


class Store:
    """Use it within `locked()`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, folder: Path, root: Path) -> Store:
        return cls(folder / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}.git")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for stale in self.path.glob("*.lock"):  # of a git that was killed
                stale.unlink()
            yield

    def git(self, *arguments: str, input: bytes = b"", root: Path | None = None, index: str = "cache") -> bytes:
        """No index has git's usual name, so the store can stand in for a repository that tracks nothing."""
        env = {"GIT_DIR": str(self.path), "GIT_INDEX_FILE": str(self.path / index)}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_WORK_TREE": str(root or self.path)}
        return git(*arguments, cwd=root or self.path, env=env, input=input)

    def save(self, scope: Scope, session: str) -> tuple[Checkpoint, Survey]:
        self._create()
        stamp, started = self.path / "stamp", time.time()
        found, fresh = survey(scope, self.path, stamp.stat().st_mtime - CLOCK_SLACK if stamp.exists() else 0)
        # git compares times to the second, so a file that changed since the last save is read again whatever they say.
        stale = set(split(self.git("ls-files", "-z", root=scope.root))).difference(found.files).union(fresh)
        self.git("update-index", "--force-remove", "-z", "--stdin", input=joined(sorted(stale)[::-1]), root=scope.root)
        paths = joined(sorted(found.files))
        self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=paths, root=scope.root)
        checkpoint = Checkpoint(
            tree=self.git("write-tree").decode().strip(),
            survey=self.git("hash-object", "-w", "--stdin", input=found.encode()).decode().strip(),
        )
        self.hold([checkpoint], session)
        stamp.touch()
        os.utime(stamp, (started, started))
        return checkpoint, found

    def hold(self, checkpoints: Collection[Checkpoint], session: str) -> None:
        ids = {id for each in checkpoints for id in (each.tree, each.survey) if self._has(id)}
        updates = "".join(f"update refs/sessions/{_ref_name(session)}/{id} {id}\n" for id in ids)
        self.git("update-ref", "--stdin", input=updates.encode())

    def survey_of(self, checkpoint: Checkpoint) -> Survey | None:
        """None if the checkpoint is gone."""
        present = self._has(checkpoint.tree) and self._has(checkpoint.survey)
        return Survey.decode(self.git("cat-file", "blob", checkpoint.survey)) if present else None

    def forget(self, sessions: Collection[str]) -> None:
        """Remove what only these sessions hold. The store is never packed, so refs and objects are plain files."""
        held = set(self.path.glob("refs/sessions/*"))
        doomed = held & {self.path / "refs/sessions" / _ref_name(session) for session in sessions}
        if held == doomed:
            shutil.rmtree(self.path)
        elif doomed:
            for refs in doomed:
                shutil.rmtree(refs)
            (self.path / "cache").unlink(missing_ok=True)  # it would keep the latest content alive
            self.git("prune", "--expire=now")

    def _has(self, id: str) -> bool:
        is_empty_tree = id == "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # which git knows without storing it
        return is_empty_tree or (self.path / "objects" / id[:2] / id[2:]).exists()

    def _create(self) -> None:
        """Without `git init`, which would copy templates and follow the user's choice of formats."""
        if not (self.path / "HEAD").exists():
            self.path.mkdir(mode=0o700, exist_ok=True)
            for folder in ("objects", "refs", "info"):
                (self.path / folder).mkdir(exist_ok=True)
            (self.path / "config").write_text(CONFIG)
            (self.path / "info/attributes").write_text(ATTRIBUTES)
            (self.path / "HEAD").write_text("ref: refs/heads/none\n")


def _ref_name(session: str) -> str:
    """A store of sessions may use any text as an id."""
    return session.encode().hex()
