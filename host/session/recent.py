"""What was last read of a few session files, so that a conversation's next prompt costs only what it adds."""

import os
from collections.abc import Callable
from pathlib import Path

from ..contracts.entries import Entry, StoredSession
from .lazy import Entries

KEPT_SESSIONS = 8
REREAD_GROWTH = 1.25  # a share, so that all the readings of a growing file add up to a few times its size


class Reading:
    """A file's entries. They hold until something other than this store's own writer changes the file."""

    def __init__(self, status: os.stat_result, stored: StoredSession) -> None:
        self._status: os.stat_result | None = status
        self._header, self._damage, self._entries = stored.header, stored.damage, Entries.copy_of(stored.entries)
        self._size = status.st_size

    def holds(self, now: os.stat_result) -> bool:
        then = self._status
        return then is not None and _stamp(then) == _stamp(now)

    def stored(self) -> StoredSession:
        return StoredSession(self._header, self._entries[:], list(self._damage))

    def follow(self, entry: Entry, before: os.stat_result, after: os.stat_result) -> None:
        """Reading anew after a change of context lets go of the messages before it."""
        if self.holds(before) and not (entry.type == "context" and self._is_worth_rereading(after.st_size)):
            self._entries.append(entry)
            self._status = after
        else:
            self._entries, self._status = Entries([]), None

    def _is_worth_rereading(self, size: int) -> bool:
        return size > self._size * REREAD_GROWTH or not any(node.type == "context" for node in self._entries.nodes)


class Recent:
    def __init__(self, read: Callable[[Path], StoredSession]) -> None:
        self._read = read
        self._readings: dict[Path, Reading] = {}  # the latest used last

    def reading_of(self, path: Path) -> Reading:
        status = path.stat()  # first, so that a write during the reading shows as a change
        reading = self._readings.pop(path, None)
        if reading is None or not reading.holds(status):
            reading = Reading(status, self._read(path))
        keep_latest(self._readings, path, reading)
        return reading

    def forget(self, path: Path) -> None:
        self._readings.pop(path, None)


def keep_latest[K, V](kept: dict[K, V], key: K, value: V) -> None:
    kept.pop(key, None)
    kept[key] = value
    if len(kept) > KEPT_SESSIONS:
        del kept[next(iter(kept))]


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns
