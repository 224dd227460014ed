"""Clients that a host's runs share, so that they reuse connections."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any


class Clients:
    def __init__(self) -> None:
        self._open: dict[str, Any] = {}
        self._closing = AsyncExitStack()

    def get[T](self, key: str, make: Callable[[], T], close: Callable[[T], Awaitable[object]]) -> T:
        if key not in self._open:
            self._open[key] = make()
            self._closing.push_async_callback(close, self._open[key])
        client: T = self._open[key]
        return client

    async def close(self) -> None:
        await self._closing.aclose()
