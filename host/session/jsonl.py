"""Sessions as JSON Lines files, one for each, in a folder for each working folder."""

import asyncio
import contextlib
import fcntl
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic_core import to_json

from ..contracts.data import clean_text
from ..contracts.entries import FORMAT_VERSION, Entry, SessionHeader, SessionSummary, StoredSession
from ..contracts.home import expand_home
from ..errors import ConfigError, RunFailedError, did_you_mean
from .lazy import Entries
from .recent import Reading, Recent
from .records import BUFFER, MAX_LINE_BYTES, read_header, read_messages, read_nodes, read_title
from .summary import summarise


class JsonlWriter:
    """Holds the session's lock, which the system releases however the process ends."""

    def __init__(self, path: Path, header: SessionHeader | None = None) -> None:
        self._path = path
        self._fd: int | None = None
        self.reading: Reading | None = None
        # A new session gets its file with its first entry, so a run that never began leaves none.
        self._lead = to_json(header) + b"\n" if header else b""
        if header is None:
            self._fd = self._lock(0)
            self._mend_last_line(self._fd)

    def _lock(self, flags: int) -> int:
        fd = os.open(self._path, os.O_RDWR | os.O_APPEND | flags, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(fd)
            raise ConfigError(f"Session {self._path.stem} is in use by another run. Wait for it, or fork it.") from None
        if os.fstat(fd).st_nlink == 0:
            os.close(fd)
            raise ConfigError(f"Session {self._path.stem} has just been deleted.")
        return fd

    def _mend_last_line(self, fd: int) -> None:
        size = os.fstat(fd).st_size
        if size:
            self._lead = b"" if os.pread(fd, 1, size - 1) == b"\n" else b"\n"

    def output_folder(self) -> Path:
        folder = self._path.with_suffix(".output")
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    async def append(self, entry: Entry) -> None:
        if self._fd is None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._fd = self._lock(os.O_CREAT | os.O_EXCL)
        record = b"".join((self._lead, to_json(entry), b"\n"))
        if len(record) >= MAX_LINE_BYTES:
            raise RunFailedError(f"The {entry.type} entry was not stored: it is over {MAX_LINE_BYTES:,} bytes.")
        before = self.reading and os.fstat(self._fd)
        try:
            while record:
                record = record[os.write(self._fd, record) :]
        except OSError as error:
            self._mend_last_line(self._fd)
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        self._lead = b""
        if self.reading and before:
            self.reading.follow(entry, before, os.fstat(self._fd))

    async def close(self) -> None:
        fd, self._fd = self._fd, -1  # a late append must fail, not write to whatever gets this number next
        if fd is not None:
            try:
                await asyncio.to_thread(os.fsync, fd)
            finally:
                os.close(fd)


class JsonlStore:
    """Keeps each session as `ID.jsonl`, readable by its owner alone. A unique start of an id also names it."""

    def __init__(self, root: str | Path) -> None:
        self.root = expand_home(root).absolute()
        self._recent = Recent(read_session)

    async def create(self, header: SessionHeader) -> JsonlWriter:
        return JsonlWriter(self._folder_for(header.cwd) / f"{header.id}.jsonl", header)

    async def open(self, id: str) -> tuple[StoredSession, JsonlWriter]:
        path = self.path_of(id)
        writer = JsonlWriter(path)
        try:
            writer.reading = self._recent.reading_of(path)
            return writer.reading.stored(), writer
        except BaseException:
            await writer.close()
            raise

    async def read(self, id: str) -> StoredSession:
        return self._recent.reading_of(self.path_of(id)).stored()

    async def summaries(
        self, cwd: Path | None = None, limit: int | None = None, *, unprompted: bool = False
    ) -> list[SessionSummary]:
        paths = self._folder_for(str(cwd)).glob("*.jsonl") if cwd else self.root.glob("*/*.jsonl")
        newest_first = sorted(((_updated(path), path) for path in paths), reverse=True)
        return list(itertools.islice(filter(None, (_summary(*each, unprompted) for each in newest_first)), limit))

    async def delete(self, ids: Sequence[str]) -> list[str]:
        known = {path.stem: path for path in self.root.glob("*/*.jsonl")}
        paths = dict.fromkeys(known.get(id) or self.path_of(id) for id in ids)
        deleted = [path.stem for path in paths if _unlink_if_idle(path)]
        for path in paths:
            self._recent.forget(path)
        self._sweep_output()
        return deleted

    def _sweep_output(self) -> None:
        """Empty the output folders that have lost their session. What a fork names stays until that has gone too."""
        import shutil

        orphans = [folder for folder in self.root.glob("*/*.output") if not folder.with_suffix(".jsonl").exists()]
        named = {name for path in self.root.glob("*/*.jsonl") for name in _borrowed_output(path)} if orphans else set()
        for folder in orphans:
            kept = [file for file in folder.iterdir() if (folder.name, file.name) in named]
            for each in set(folder.iterdir()).difference(kept) if kept else [folder]:
                if each.is_dir() and not each.is_symlink():
                    shutil.rmtree(each)
                else:
                    each.unlink(missing_ok=True)

    def header(self, id: str) -> SessionHeader:
        with (path := self.path_of(id)).open("rb") as file:
            return read_header(path, file, [])

    def path_of(self, id: str) -> Path:
        matches = []
        if re.fullmatch(r"[\w-]{1,200}", id):  # a whole id is found without listing any folder's sessions
            matches = list(self.root.glob(f"*/{id}.jsonl")) or list(self.root.glob(f"*/{id}*.jsonl"))
        if len(matches) > 1:
            raise ConfigError(f"{len(matches)} sessions have an id that starts with {id}. Give more of it.")
        if not matches:
            known = (path.stem for path in self.root.glob("*/*.jsonl"))
            raise ConfigError(f"No session has the id {id}.{did_you_mean(id, known)}")
        return matches[0]

    def _folder_for(self, cwd: str) -> Path:
        digest = hashlib.sha256(clean_text(cwd).encode()).hexdigest()[:10]
        return self.root / f"{re.sub(r'[^A-Za-z0-9]+', '-', Path(clean_text(cwd)).name)[:40]}-{digest}"


def read_session(path: Path) -> StoredSession:
    damage: list[str] = []
    with path.open("rb", BUFFER) as file:
        header = read_header(path, file, damage)
        if header.version > FORMAT_VERSION:
            raise ConfigError(f"{path} has format version {header.version}, from a newer hookhost. Upgrade to open it.")
        return StoredSession(header, Entries(list(read_nodes(path, file, damage))), damage)


# Another process may delete a session at any moment, so those that read many pass over a file that has gone.


def _updated(path: Path) -> float:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def _summary(updated: float, path: Path, unprompted: bool) -> SessionSummary | None:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return summarise(read_header(path, file, []), read_messages(file), updated, unprompted, read_title(file))
    return None


def _borrowed_output(path: Path) -> Iterator[tuple[str, str]]:
    """The folder and the name of each output file that a fork mentions."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        if read_header(path, file, damage := list[str]()).forked_from or damage:
            for line in (line for line in file if b".output/" in line):
                for folder, name in re.findall(rb"/([\w-]+\.output)/([\w.-]*\w)", line):
                    yield folder.decode(), name.decode()


def _unlink_if_idle(path: Path) -> bool:
    with contextlib.suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()
        return True
    return False
