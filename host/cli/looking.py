"""The host of this folder, for the commands that ask it something and start no run."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from ..loop.host import Host
from ..registry.settings import Layer
from .options import user_folder
from .report import Report


def ask_host[T](question: Callable[[Host], Awaitable[T]], layers: Sequence[Layer], dev: Sequence[Path] = ()) -> T:
    """What a plugin prints meanwhile goes to standard error."""

    async def ask() -> T:
        home, listener = user_folder(), Report(quiet=True).event
        async with Host(
            home=home,
            store=home / "sessions",
            project=Path.cwd(),
            settings=layers,
            dev=dev,
            watch=False,
            listener=listener,
        ) as host:
            return await question(host)

    with contextlib.redirect_stdout(sys.stderr):
        return asyncio.run(ask())
