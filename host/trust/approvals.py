"""What a person approved, kept outside the project."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from ..errors import ConfigError
from .copies import discard_copies
from .folder import MAX_TOTAL_BYTES, Folder

FORMAT_VERSION = 1
MAX_LINE_BYTES = (100_000, MAX_TOTAL_BYTES)


def fingerprint(snapshot: Folder) -> str:
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in snapshot.files.items()}
    return _digest(json.dumps([hashes, [*snapshot.outside, *snapshot.unreadable]], sort_keys=True))


def readable(snapshot: Folder) -> dict[str, str]:
    """The snapshot as a person reviews it."""
    texts = {path: content.decode(errors="backslashreplace") for path, content in snapshot.files.items()}
    texts |= {path: f"(not read: {why})" for path, why in snapshot.unreadable.items()}
    return texts | dict.fromkeys(snapshot.outside, "(a link out of the project, which is not followed)")


class Approvals:
    """One record for each checkout of a project. An approval in any worktree of a repository holds in all of them.

    A record is two lines of JSON. The first holds the fingerprint; the second, read only to show a change, the texts.
    """

    def __init__(self, home: Path, root: Path, repository: Path | None, records: str = "trust") -> None:
        shared = (_shared_git_folder(repository), root.relative_to(repository)) if repository else (root,)
        self._home, self._root, self._repository, self._folder = home, root, repository, home / records
        self._family, self._checkout = (_digest(json.dumps(list(map(str, each))))[:32] for each in (shared, (root,)))
        self._record = self._folder / f"{self._family}-{self._checkout}.jsonl"

    def of_part(self, folder: Path) -> Approvals:
        """Those of another folder of the project. They are kept below the project's, and are revoked with them."""
        return Approvals(self._home, folder, self._repository, f"trust/{self._family}")

    def fingerprints(self) -> list[str]:
        """One for each record. A damaged record matches nothing, so its project counts as changed."""
        return [_read_line(record, 0).get("fingerprint", "") for record in self._records()]

    def approved_texts(self) -> dict[str, str]:
        """The files as they were last approved: in this checkout, or else in another."""
        records = [self._record] if self._record.exists() else self._records()
        return _read_line(records[0], 1) if records else {}

    def grant(self, snapshot: Folder) -> None:
        head = {"version": FORMAT_VERSION, "root": str(self._root), "fingerprint": fingerprint(snapshot)}
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._record.with_suffix(f".{os.getpid()}")
        draft.write_text(f"{json.dumps(head)}\n{json.dumps(readable(snapshot))}\n", encoding="ascii")
        draft.replace(self._record)
        for earlier in set(self._folder.glob(f"*-{self._checkout}.jsonl")) - {self._record}:
            earlier.unlink()

    def revoke(self) -> None:
        import shutil

        for record in self._records():
            record.unlink()
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._folder / self._family)
        discard_copies(self._home, self._root)

    def _records(self) -> list[Path]:
        """A folder keeps its own record when `git init` or a removed `.git` puts it in another family."""
        return sorted({*self._folder.glob(f"{self._family}-*.jsonl"), *self._folder.glob(f"*-{self._checkout}.jsonl")})


def _read_line(record: Path, index: int) -> dict[str, str]:
    with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError), record.open("rb") as file:
        lines = [json.loads(file.readline(limit)) for limit in MAX_LINE_BYTES[: index + 1]]
        if lines[0].get("version") != FORMAT_VERSION:
            raise ConfigError(f"{record} is from a newer hookhost. Upgrade, or delete it and trust the project again.")
        return dict(lines[index])
    return {}


def _shared_git_folder(repository: Path) -> Path:
    """The git folder that a repository shares with its worktrees."""
    dot_git = repository / ".git"
    if dot_git.is_file() and not dot_git.is_symlink():
        with contextlib.suppress(OSError, ValueError):
            own = (repository / dot_git.read_text("utf-8").removeprefix("gitdir:").strip()).resolve()
            # Any folder can claim to be a worktree, so the repository has to list it as one.
            points_back = (own / (own / "gitdir").read_text("utf-8").strip()).resolve() == dot_git
            if points_back and own.parent.name == "worktrees":
                return own.parent.parent
    return dot_git


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
