"""The bytes of a conversation's requests."""

import functools
import io
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic_core import from_json, to_json

MAX_HELD_BYTES = 4_000_000  # about the largest window's text. Images go past it, and should not be in memory twice.
# So many at once, as on a resume, make a large request. They go to the spool in small pieces from the start.
MANY_MESSAGES, PIECE_BYTES = 5000, 100_000


class Spool:
    """A file with no name, which only grows, and lasts as long as a request needs it."""

    def __init__(self) -> None:
        import tempfile

        self.size, self._file = 0, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, content: memoryview) -> None:
        """All of it, or none."""
        written = 0
        try:
            while written < len(content):
                written += os.pwrite(self._file.fileno(), content[written:], self.size + written)
        except OSError:
            self._file.truncate(self.size)  # the session may need that room
            raise
        self.size += written

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)


class Spooled:
    """A body whose oldest messages are in a spool. They belong `at` that offset of the `rest`."""

    def __init__(self, rest: bytes, at: int, spool: Spool) -> None:
        self._rest, self._at, self._spool, self._end = rest, at, spool, at + spool.size

    def __len__(self) -> int:
        return len(self._rest) + self._end - self._at

    def __bytes__(self) -> bytes:
        return b"".join(self.piece(start, len(self)) for start in (0, self._at, self._end))

    def piece(self, start: int, most: int) -> bytes:
        """It ends early where the spool starts or ends."""
        if start < self._at:
            return self._rest[start : min(start + most, self._at)]
        if start < self._end:
            return self._spool.read(start - self._at, min(most, self._end - start))
        start -= self._end - self._at
        return self._rest[start : start + most]


Payload = bytes | Spooled


class Body:
    """A conversation's requests, each written over the last. `count` messages are settled, and never encoded again.

    BytesIO hands out its bytes without a copy, and copies them only if they are still in use when it next changes.
    """

    def __init__(self, key: str = "messages") -> None:
        self._opening = f',"{key}":['.encode()
        self._start_over()

    def _start_over(self) -> None:
        self.count, self._buffer, self._head, self._end = 0, io.BytesIO(), b"", 0
        self._head_source: object = None
        self._spool: Spool | None = None
        self._to_json: Callable[[object], bytes] = functools.partial(to_json, inf_nan_mode="null")
        self._failed_at = 0  # the size that was held when the spool last had no room

    def begin[*A](self, fields: Callable[[*A], Mapping[str, Any]], *arguments: *A) -> None:
        """Set the fields that come before the messages. They are made anew only from other arguments."""
        if self._head_source == (fields, arguments):
            return
        if (head := to_json(fields(*arguments))[:-1] + self._opening) != self._head:
            self._buffer = io.BytesIO(head + memoryview(self._buffer.getvalue())[len(self._head) : self._end])
            self._head, self._end = head, self._end + len(head) - len(self._head)
        self._head_source = fields, arguments

    def write(self, count: int, settled: Iterable[object], latest: Iterable[object] = ()) -> Payload:
        """`settled` are the messages from `self.count` up to `count`. `latest` follow them in this request alone."""
        self._buffer.seek(self._end)
        most = MAX_HELD_BYTES if count - self.count < MANY_MESSAGES else PIECE_BYTES
        try:
            for message in settled:
                if self._append(message) > self._failed_at * 2 + most:
                    self._spill()
        except BaseException:  # some of them may be in the spool, and would be sent twice
            self._start_over()
            raise
        self.count, self._end = count, self._buffer.tell()
        for message in latest:
            self._append(message)
        self._buffer.write(b"]}")
        self._buffer.truncate()
        held = self._buffer.getvalue()
        return Spooled(held, len(self._head), self._spool) if self._spool else held

    def _append(self, message: object) -> int:
        if self._spool or self._buffer.tell() > len(self._head):
            self._buffer.write(b",")
        self._buffer.write(self._to_json(message))
        return self._buffer.tell()

    def _spill(self) -> None:
        from msgspec.json import Encoder  # twice as fast, which from this size on is worth its import

        self._to_json = Encoder(enc_hook=lambda value: from_json(to_json(value))).encode  # it refuses a subclass of str
        try:
            spool = self._spool or Spool()
            spool.add(memoryview(self._buffer.getvalue())[len(self._head) : self._buffer.tell()])
        except OSError:  # the messages stay in memory. It is tried again once they have doubled.
            self._failed_at = self._buffer.tell()
        else:
            self._spool, self._failed_at = spool, 0
            self._buffer.seek(len(self._head))
