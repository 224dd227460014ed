"""Runs programs so that each call returns, and nothing that one starts outlives the host."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from . import reaper

READ_SIZE = 1 << 16
MAX_DRAIN_READS = 32

# Its input is a pipe from the host, on which each line lists the live process groups. The pipe closes however the
# host ends, even by kill -9.
WATCHER = 'while read -r line; do groups=$line; done; exec "$@" $groups'


class Processes:
    """A call returns when its program exits. What that left in the background goes on until `close`."""

    def __init__(self) -> None:
        self._tag = f"{reaper.TAG}{os.urandom(8).hex()}"
        self._commands = 0
        self._groups: set[int] = set()
        self._pipes: set[int] = set()
        self._watcher: subprocess.Popen[bytes] | None = None
        self._pruning: asyncio.TimerHandle | None = None

    async def run(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        output: Callable[[bytes], None],
        *,
        errors: Callable[[bytes], None] | None = None,
        input: IO[bytes] | None = None,
    ) -> int:
        """The exit status. With no `errors`, those go to `output`. Cancelling kills all that the program started."""
        self._watcher = self._watcher or self._start_watcher()
        self._commands += 1
        number = str(self._commands)
        with self._pipe_to(output) as out, self._pipe_to(errors) if errors else contextlib.nullcontext(out) as err:
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=cwd,
                env={**env, self._tag: number},
                stdin=input or subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            self._groups.add(process.pid)
            self._tell_watcher()
            try:
                status = await process.wait()
            except asyncio.CancelledError:
                reaper.kill(self._tag, [process.pid], number)
                await process.wait()
                raise
            finally:
                self._prune()
            return status if status >= 0 else 128 - status

    @contextlib.contextmanager
    def _pipe_to(self, output: Callable[[bytes], None]) -> Iterator[int]:
        """Our own pipe, because asyncio would wait for background jobs to close theirs."""
        loop = asyncio.get_running_loop()
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._pipes.add(reading)
        loop.add_reader(reading, self._read, reading, output)
        try:
            yield writing
        finally:
            os.close(writing)
            for _ in range(MAX_DRAIN_READS):
                if reading not in self._pipes or not self._read(reading, output):  # `close` may have come first
                    break
            if reading in self._pipes:  # a background job still writes here, and closing the pipe would kill it
                loop.add_reader(reading, self._read, reading, lambda data: None)

    async def close(self) -> None:
        if watcher := self._watcher:
            self._prune()
            if self._pruning:
                self._pruning.cancel()
            reaper.kill(self._tag, self._groups)
            watcher.kill()
            watcher.communicate()
            self._watcher = None
        for pipe in list(self._pipes):
            self._close_pipe(pipe)

    def _start_watcher(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            ["/bin/sh", "-c", WATCHER, "hookhost-watcher", sys.executable, "-P", reaper.__file__, self._tag],
            cwd="/",
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _tell_watcher(self) -> None:
        if self._watcher and self._watcher.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._watcher.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())

    def _prune(self) -> None:
        """Forget groups as soon as they are empty, before the system can give their numbers to strangers."""
        self._groups = set(filter(_is_alive, self._groups))
        self._tell_watcher()
        if self._pruning:
            self._pruning.cancel()
        self._pruning = asyncio.get_running_loop().call_later(1, self._prune) if self._groups else None

    def _read(self, pipe: int, output: Callable[[bytes], None]) -> bool:
        try:
            data = os.read(pipe, READ_SIZE)
        except BlockingIOError:
            return False
        if data:
            output(data)
        else:
            self._close_pipe(pipe)
        return bool(data)

    def _close_pipe(self, pipe: int) -> None:
        asyncio.get_running_loop().remove_reader(pipe)
        self._pipes.remove(pipe)
        os.close(pipe)


def _is_alive(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True
