"""JSON-RPC messages, one a line, in bounded memory. Threads do the I/O, so a pipe, a socket or a file will do."""

import asyncio
import contextlib
import json
import os
import queue
import select
import threading
from collections.abc import Callable
from typing import Any, ClassVar

from pydantic_core import to_json

from ..contracts.data import clean_json

PARSE_ERROR, INVALID_REQUEST = -32700, -32600


class RpcStream:
    """Past `CONGESTED` unread bytes, `drain` and `receive` wait. Past `MAX_BACKLOG`, the reader counts as gone.

    When the input runs out, the stream is `exhausted`, and the client may still be reading. It has `ended` once
    nobody waits for more work.
    """

    MAX_LINE: ClassVar = 32 * 2**20
    CONGESTED: ClassVar = 4 * 2**20
    MAX_BACKLOG: ClassVar = 256 * 2**20
    SECONDS_TO_FLUSH: ClassVar = 5

    def __init__(self, input: int, output: int) -> None:
        self.exhausted = self.ended = self.interrupted = self._reader_gone = False
        self.failure: str | None = None
        self._loop = asyncio.get_running_loop()
        self._line: bytes | None = None
        self._line_taken = threading.Semaphore(0)
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._backlog = 0
        self._news = asyncio.Event()
        for job, fd in ((self._read, input), (self._write, output), (self._watch, output)):
            os.set_blocking(fd, True)
            threading.Thread(target=job, args=(os.dup(fd),), daemon=True).start()

    @property
    def congested(self) -> bool:
        return self._backlog > self.CONGESTED

    async def receive(self) -> dict[str, Any] | list[Any] | None:
        """The next valid message, or a batch, or None at the end. Anything else is answered here, with an error."""
        while True:
            await self._until(lambda: self.ended or self._line == b"" or (bool(self._line) and not self.congested))
            if self.ended or not (line := self._line):
                self.exhausted = True
                return None
            self._line = None
            self._line_taken.release()
            if (message := self._parse(line)) is not None:
                return message

    def send(self, message: object) -> None:
        if not self._reader_gone:
            self._unsent.put(line := to_json(message, fallback=str, inf_nan_mode="null") + b"\n")
            self._backlog += len(line)
            if self._backlog > self.MAX_BACKLOG:
                self._lose_output(f"the client has left over {self.MAX_BACKLOG:,} bytes unread")

    async def drain(self) -> None:
        await self._until(lambda: self.ended or not self.congested)

    def end(self) -> None:
        """Take no more messages. Sending still works."""
        self.ended = True
        self._news.set()

    def interrupt(self) -> None:
        self.interrupted = True
        self.end()

    async def flush(self) -> None:
        """A slow reader gets everything. Only after `interrupt` is there a time limit."""
        await self._until(lambda: self._reader_gone or not self._backlog or self.interrupted)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.SECONDS_TO_FLUSH):
                await self._until(lambda: self._reader_gone or not self._backlog)

    @staticmethod
    def error(id: object, code: int, message: str) -> dict[str, Any]:
        return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}

    @classmethod
    def refusal(cls, message: Any) -> dict[str, Any] | None:
        """The error for what is neither a request, a notification nor a response."""
        if not isinstance(message, dict):
            return cls.error(None, INVALID_REQUEST, "A message must be an object.")
        if isinstance(id := message.get("id"), bool | list | dict):
            return cls.error(None, INVALID_REQUEST, "An id must be a string, a number or null.")
        is_response = "method" not in message and ("result" in message or isinstance(message.get("error"), dict))
        if message.get("jsonrpc") != "2.0":
            problem = 'A message must have "jsonrpc": "2.0".'
        elif not (isinstance(message.get("method"), str) or (is_response and "id" in message)):
            problem = "A message must have a method, as a string, or an id with a result or an error."
        elif not isinstance(message.get("params"), dict | list | None):
            problem = "The params must be an object."
        else:
            return None
        return cls.error(None if is_response else id, INVALID_REQUEST, problem)

    def _parse(self, line: bytes) -> dict[str, Any] | list[Any] | None:
        if len(line) > self.MAX_LINE:
            self.send(self.error(None, INVALID_REQUEST, f"A line may have at most {self.MAX_LINE:,} bytes."))
            return None
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                return None
            message: dict[str, Any] | list[Any] = clean_json(json.loads(text, parse_constant=_no_constant))
        except (ValueError, RecursionError) as error:
            self.send(self.error(None, PARSE_ERROR, f"This line cannot be read as JSON: {error}."))
            return None
        if not (isinstance(message, list) and message) and (refusal := self.refusal(message)):
            self.send(refusal)
            return None
        return message

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._news.clear()
            await self._news.wait()

    def _arrived(self, line: bytes) -> None:
        self._line = line
        self._news.set()

    def _sent(self, size: int) -> None:
        self._backlog -= size
        self._news.set()

    def _lose_output(self, failure: str | None = None) -> None:
        """To close the pipe is one way for a client to leave, and no failure."""
        self._reader_gone, self.failure = True, self.failure or failure
        self.end()

    # Each of the rest runs in a thread of its own.

    def _tell(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def _read(self, fd: int) -> None:
        with contextlib.suppress(OSError), open(fd, "rb") as file:
            while line := file.readline(self.MAX_LINE + 1):
                rest = line
                while rest and not rest.endswith(b"\n"):  # what is over the limit is never held
                    rest = file.readline(2**20)
                self._tell(self._arrived, line)
                self._line_taken.acquire()
        self._tell(self._arrived, b"")

    def _write(self, fd: int) -> None:
        try:
            while True:
                lines = [self._unsent.get(), *(self._unsent.get() for _ in range(min(self._unsent.qsize(), 1000)))]
                rest = memoryview(b"".join(lines))
                while rest:
                    rest = rest[os.write(fd, rest) :]
                self._tell(self._sent, sum(map(len, lines)))
        except OSError as error:
            self._tell(self._lose_output, None if isinstance(error, ConnectionError) else error.strerror)

    def _watch(self, fd: int) -> None:
        """A reader may go while a tool works in silence, when no write would find that out."""
        (poll := select.poll()).register(fd, 0)
        if any(news & (select.POLLERR | select.POLLHUP) for _, news in poll.poll()):
            self._tell(self._lose_output)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")
