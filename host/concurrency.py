"""Calling other people's code, which may be sync or async, and may block or never return."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any


async def resolved[T](value: T | Awaitable[T]) -> T:
    """The value, awaited if it needs to be."""
    return await value if inspect.isawaitable(value) else value


async def in_thread(function: Callable[[], Any]) -> Any:
    """Run blocking code in a daemon thread. Unlike a pool's worker, one that hangs does not keep the process alive."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(value: Any, error: BaseException | None) -> None:
        if not outcome.cancelled():
            outcome.set_result((value, error))

    def work() -> None:
        value = error = None
        try:
            value = function()
        except BaseException as raised:
            error = raised
        with contextlib.suppress(RuntimeError):  # the loop closed while this thread was abandoned
            loop.call_soon_threadsafe(deliver, value, error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    value, error = await outcome
    if error is not None:
        raise error
    return value


def is_own_failure(error: BaseException) -> bool:
    """Whether the code that raised this failed, rather than being stopped from outside."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    return isinstance(error, Exception | SystemExit)


async def call_off_loop(function: Callable[[], Any]) -> Any:
    """Await an async function. Run a sync one in a thread."""
    return await resolved(function() if inspect.iscoroutinefunction(function) else await in_thread(function))
