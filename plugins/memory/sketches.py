"""Narrowing a space's vectors to the few that are worth reading.

A sketch holds the sign of each of a vector's numbers. Reading a row for each would take most of a recall's time, so
they are stored in blocks. A block is a matrix of 64-bit words with a column for each message: its id, then its bits.
A block that changes gets a new id, so one that was read before need not be read again, whatever other processes do.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from .database import Database, Vector, listed

type Block = NDArray[np.uint64]
WORD = np.dtype("<u8")
BLOCK_SIZE = 1024
CACHED_SPACES = 32


class Sketches:
    """To add or remove, hold the lock on the space."""

    def __init__(self, database: Database) -> None:
        self._run, self._stream = database.run, database.stream
        self._cache: dict[int, dict[int, Block]] = {}

    def nearest(self, space: int, model: int, query: Vector, count: int) -> list[int]:
        """The messages whose signs are most like the query's."""
        wanted, ids, distances = _signs([query]), [], []

        def compare(block: Block) -> None:
            ids.append(block[0].copy())  # a view would keep the whole block alive
            distances.append(np.bitwise_count(block[1:] ^ wanted).sum(axis=0, dtype=np.uint16))

        self._visit_blocks(space, model, compare)
        if not ids:
            return []
        messages = np.concatenate(ids)
        if len(messages) > count:
            messages = messages[np.argpartition(np.concatenate(distances), count)[:count]]
        return list(messages.tolist())

    def add(self, space: int, model: int, vectors: Mapping[int, Vector]) -> None:
        block = np.vstack([np.array(list(vectors), WORD), _signs(list(vectors.values()))])
        unfilled = "delete from memory_sketches where space = ? and model = ? and size < ? returning size, block"
        block = np.hstack([*(_decoded(*row) for row in self._run(unfilled, space, model, BLOCK_SIZE)), block])
        for start in range(0, block.shape[1], BLOCK_SIZE):
            self._insert(space, model, block[:, start : start + BLOCK_SIZE])

    def remove(self, space: int, messages: Collection[int]) -> None:
        around = "select id, model, size, block from memory_sketches where space = ? and high >= ? and low <= ?"
        unwanted = np.array(list(messages), WORD)
        for id, model, *stored in self._run(around, space, min(messages), max(messages)):
            block = _decoded(*stored)
            if (gone := np.isin(block[0], unwanted)).any():
                self._run("delete from memory_sketches where id = ?", id)
                if not gone.all():
                    self._insert(space, model, block[:, ~gone])

    def _insert(self, space: int, model: int, block: Block) -> None:
        self._run(
            "insert into memory_sketches (space, model, size, low, high, block) values (?, ?, ?, ?, ?, ?)",
            *(space, model, block.shape[1], int(block[0].min()), int(block[0].max()), block.astype(WORD).tobytes()),
        )

    def _visit_blocks(self, space: int, model: int, visit: Callable[[Block], None]) -> None:
        """They are kept from a space's second search on. A command makes only one, and new memory is slow to get."""
        keeps, known = space in self._cache, self._cache.pop(space, {})
        kept = self._cache[space] = {}
        if len(self._cache) > CACHED_SPACES:
            del self._cache[next(iter(self._cache))]
        with self._stream(
            f"select id, size, case when id in {listed(known)} then null else block end from memory_sketches"
            " where space = ? and model = ?",
            *(space, model),
        ) as rows:
            for id, size, new in rows:
                visit(block := _decoded(size, new) if new else known[id])
                if keeps:
                    kept[id] = block


def _signs(vectors: list[Vector]) -> Block:
    bits = np.packbits(np.array(vectors) > 0, axis=1)
    padded = np.zeros((len(bits), -(-bits.shape[1] // WORD.itemsize) * WORD.itemsize), np.uint8)
    padded[:, : bits.shape[1]] = bits
    return padded.view(WORD).T


def _decoded(size: int, block: bytes) -> Block:
    return np.frombuffer(block, WORD).reshape(-1, size)
