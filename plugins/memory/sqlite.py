"""Memory in one private file, which several processes can share."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hookhost import ConfigError

from .database import Vector, listed, prepare

BUSY_SECONDS = 30
TYPES = {"key": "integer primary key autoincrement", "vector": "blob", "blob": "blob", "compact": "without rowid"}


class Sqlite:
    failure: type[Exception] = sqlite3.Error

    def __init__(self, path: Path | None) -> None:
        """With no path, nothing is written to disk."""
        try:
            with _private_and_locked(path) if path else contextlib.nullcontext():
                self._connection = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None)
                try:
                    self._prepare(str(path))
                except BaseException:
                    self.close()
                    raise
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"memory.store: cannot open {path}: {getattr(error, 'strerror', error)}.") from None

    def _prepare(self, name: str) -> None:
        is_new = not self.run("select 1 from sqlite_master where name = 'memory_format'")
        with self.transaction() if is_new else contextlib.nullcontext():
            prepare(self, name, is_new=is_new, **TYPES)
        for setting in ("journal_mode=wal", "synchronous=normal", "foreign_keys=on", "temp_store=memory"):
            self.run(f"pragma {setting}")

    def run(self, sql: str, *values: object) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def stream(self, sql: str, *values: object) -> contextlib.closing[sqlite3.Cursor]:
        return contextlib.closing(self._connection.execute(sql, values))

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._connection.executemany(f"insert into {table} values ({', '.join('?' * len(rows[0]))})", rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("begin immediate")
        with self._connection:
            yield

    def encode(self, vector: Vector) -> bytes:
        return vector.astype("<f2").tobytes()

    def similarities(self, messages: Sequence[int], model: int, query: Vector) -> dict[int, float]:
        import numpy as np

        rows = self.run(
            f"select message, vector from memory_vectors where message in {listed(messages)} and model = ?", model
        )
        vectors = np.frombuffer(b"".join(row[1] for row in rows), "<f2").reshape(len(rows), len(query))
        return dict(
            zip((row[0] for row in rows), np.einsum("ij,j", vectors.astype(np.float32), query).tolist(), strict=True)
        )

    def scrub(self) -> None:
        self.run("vacuum")
        self.run("pragma wal_checkpoint(truncate)")

    def close(self) -> None:
        self._connection.close()


@contextlib.contextmanager
def _private_and_locked(path: Path) -> Iterator[None]:
    """SQLite does not wait for another process while it changes the journal's mode, so they take turns.

    The lock is on the folder: closing any descriptor of the file itself would drop the locks that SQLite holds on it.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if not path.exists():
            path.touch(mode=0o600)
        yield
    finally:
        os.close(folder)
