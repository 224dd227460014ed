"""Writing to a pipe without stopping the event loop, on which every limit and time-out depends."""

import asyncio
import os
import select
import stat
from collections.abc import Callable

MAX_BACKLOG = 256_000_000


class Output:
    """What a pipe or a socket has no room for waits here. A file or a terminal is written at once.

    The descriptor stays blocking, since other processes may share it, so each write is one that is sure to fit.
    `on_lost` gets the reason why nothing more is written, which is None if the reader closed its end.
    """

    def __init__(self, fd: int, on_lost: Callable[[str | None], object]) -> None:
        self.backlog, self._fd, self._on_lost = bytearray(), fd, on_lost
        mode = os.fstat(fd).st_mode
        self.is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._most = select.PIPE_BUF if self.is_pipe else None
        self._room = select.poll()
        self._room.register(fd, select.POLLOUT)
        self._watched = self._lost = False
        self._progress = asyncio.Event()

    def send(self, data: bytes) -> None:
        if not self._lost:
            self.backlog += data
            self._write()
            if len(self.backlog) > MAX_BACKLOG:
                self.give_up(f"its reader has left over {MAX_BACKLOG:,} bytes unread")

    def send_soon(self, data: bytes) -> None:
        """For a burst of small pieces, which then share one write."""
        if len(self.backlog) + len(data) > select.PIPE_BUF or self._lost:
            self.send(data)
            return
        if not self.backlog:
            asyncio.get_running_loop().call_soon(self._write)
        self.backlog += data

    async def drain(self, patience: float | None = None) -> None:
        """Raises `TimeoutError` if the reader takes nothing for `patience` seconds."""
        while self.backlog:
            self._progress.clear()
            async with asyncio.timeout(patience):
                await self._progress.wait()

    def give_up(self, reason: str | None) -> None:
        self._lost = True
        self.backlog.clear()
        self._take_stock()
        self._on_lost(reason)

    def _write(self) -> None:
        backlog = self.backlog
        try:
            while backlog and (not self.is_pipe or self._room.poll(0)):
                del backlog[: os.write(self._fd, backlog[: self._most])]
        except BlockingIOError:  # another process has made it non-blocking
            pass
        except OSError as error:
            self.give_up(None if isinstance(error, ConnectionError) else error.strerror)
        self._take_stock()

    def _take_stock(self) -> None:
        self._progress.set()
        if self._watched != bool(self.backlog):
            self._watched = not self._watched
            if self._watched:
                asyncio.get_running_loop().add_writer(self._fd, self._write)
            else:
                asyncio.get_running_loop().remove_writer(self._fd)
