"""What a front end, such as a terminal or a protocol server, is given."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

from ..contracts.agent import Agent
from ..events import TrustRequest, UserQuestion
from ..loop.context import Context
from ..loop.host import Host
from ..loop.options import RunOptions
from ..loop.outlet import Listener


@dataclass
class Launch:
    """The open host, and what the command line asked for. A front end sets the last four fields as it starts.

    `options` are those of the first run. `stdout` is the real standard output, to which nothing else can write.
    `host_for(folder)` opens another project's host with the same flags. `listener` gets the events of all of them.
    `answer` is for questions that no plugin answers. With `trust` None, no change to the project is trusted.
    Every turn waits for `drain`. Nothing else can read `stdin`, except with the front end "terminal".
    """

    host: Host
    host_for: Callable[[Path], AbstractAsyncContextManager[Host]]
    agent: Agent
    prompt: str | None
    options: RunOptions
    stdin: BinaryIO
    stdout: TextIO
    listener: Listener
    answer: Callable[[UserQuestion, Context], Awaitable[str | None]] | None = None
    trust: Callable[[TrustRequest], Awaitable[bool]] | None = None
    drain: Callable[[], Awaitable[None]] | None = None
