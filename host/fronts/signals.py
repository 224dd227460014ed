"""Stopping in order on Ctrl-C, SIGTERM and SIGHUP."""

import asyncio
import os
import signal
from collections.abc import Callable

INTERRUPTED = 130


def stop_on_signals(stop: Callable[[], object]) -> None:
    """A second signal exits at once, for when a plugin blocks the event loop. The session survives that too."""
    loop = asyncio.get_running_loop()
    # One that is ignored, as under nohup, stays so.
    numbers = [
        each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]

    def on_signal(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: os._exit(INTERRUPTED))
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    for number in numbers:
        signal.signal(number, on_signal)
