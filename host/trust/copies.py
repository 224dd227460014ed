"""A kept copy of a large snapshot, which spares a start from reading and hashing thousands of files.

As with git's index, it holds while every file and folder has the inode, size and times that it had. Unlike the index,
it has the content too, so what is loaded is always what was hashed, even if a file system's times were to lie.
"""

import contextlib
import hashlib
import itertools
import json
import os
import struct
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from . import folder
from .folder import Folder, OnDemand, Reader

FORMAT_VERSION = 1
MIN_FILES = 200  # fewer are quickly read
SETTLED = 2  # seconds. File systems round their times, so a file that is newer could change again unseen.
_STAMP = struct.Struct("QQQdq")


class Copy:
    """Of the files that `reader` reads, kept in the user's folder."""

    def __init__(self, home: Path, reader: Reader) -> None:
        self._reader, self._started = reader, time.time()
        self._path = home / "trust" / f"{_key(reader.root)}-{_key(reader.names)}.copy"

    def read(self) -> tuple[Folder, str] | None:
        """The snapshot and the fingerprint that it was kept with, if nothing has changed since."""
        reader = self._reader
        with (
            contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError),
            self._path.open("rb") as file,
        ):
            head, start = json.loads(file.readline(folder.MAX_TOTAL_BYTES)), file.tell()
            if (
                head["version"] == FORMAT_VERSION
                and head["asked"] == self._asked()
                and start + sum(head["sizes"].values()) == os.fstat(file.fileno()).st_size
                and all(os.path.realpath(reader.root / link) == real for link, real in head["links"].items())
                and head["stamp"] == _stamp(_statuses(reader.root, head["looked_at"]))
            ):
                files = _contents(os.dup(file.fileno()), start, head["sizes"])
                return Folder(reader.root, files, head["outside"], {}, head["real"]), head["fingerprint"]
            self._path.unlink()
        return None

    def keep(self, snapshot: Folder, fingerprint: str = "") -> None:
        """What the reader has just read. If that cannot be done, the next start merely reads it again."""
        if len(snapshot.files) < MIN_FILES or snapshot.unreadable:
            return
        reader, draft = self._reader, self._path.with_suffix(f".{os.urandom(4).hex()}")
        with contextlib.suppress(OSError):
            statuses = list(_statuses(reader.root, reader.looked_at))
            if any(each.st_ctime > self._started - SETTLED for each in (reader.root.stat(), *statuses)):
                return
            head = {
                "version": FORMAT_VERSION,
                "asked": self._asked(),
                "fingerprint": fingerprint,
                "stamp": _stamp(statuses),
                "looked_at": reader.looked_at,
                "links": reader.links,
                "outside": snapshot.outside,
                "real": snapshot.real,
                "sizes": {path: len(content) for path, content in snapshot.files.items()},
            }
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            try:
                with draft.open("xb") as file:
                    file.writelines([json.dumps(head).encode(), b"\n", *snapshot.files.values()])
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)

    def _asked(self) -> list[object]:
        """With the rules for which files count, as an upgrade may change them."""
        reader, rules = self._reader, hashlib.sha256(Path(folder.__file__).read_bytes()).hexdigest()
        top = sorted(entry.name for entry in reader.top())
        return [rules, os.path.realpath(reader.root), top, reader.confined, reader.stop_at]


def discard_copies(home: Path, root: Path) -> None:
    for path in home.glob(f"trust/{_key(root)}-*"):
        path.unlink(missing_ok=True)


def _key(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _statuses(root: Path, paths: Sequence[str]) -> Iterator[os.stat_result]:
    descriptor = os.open(root, os.O_RDONLY)
    try:
        for path in paths:
            try:
                yield os.stat(path, dir_fd=descriptor)
            except OSError:  # it has gone, or is a link to nothing
                continue
    finally:
        os.close(descriptor)


def _stamp(statuses: Iterable[os.stat_result]) -> str:
    """No program can set a ctime. A folder's changes whenever an entry comes or goes."""
    packed = [_STAMP.pack(each.st_dev, each.st_ino, each.st_size, each.st_mtime, each.st_ctime_ns) for each in statuses]
    return hashlib.sha256(b"".join(packed)).hexdigest()


def _contents(descriptor: int, start: int, sizes: dict[str, int]) -> OnDemand[tuple[int, int]]:
    """A copy is replaced and never written to, so the one that is open stays as it is."""
    places = zip(sizes.values(), itertools.accumulate(sizes.values(), initial=start), strict=False)
    files = OnDemand(dict(zip(sizes, places, strict=True)), lambda place: os.pread(descriptor, *place))
    weakref.finalize(files, os.close, descriptor)
    return files
