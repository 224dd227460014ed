"""Puts a new generation in the place of the one in use, and closes each old one when its last turn has ended."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from ...events import Notification, PluginsReloaded
from ...registry.generation import Generation
from ..scope import Scope
from .lifetime import retire, start_plugins

_part_of: contextvars.ContextVar[asyncio.Event | None] = contextvars.ContextVar("part_of", default=None)


class Succession:
    """Its work is never cancelled, since that would leave a plugin half started or half closed."""

    def __init__(self, pinned: Callable[[], Iterable[Generation]]) -> None:
        self._pinned = pinned
        self._retired: list[Generation] = []
        self._started: asyncio.Event | None = None
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    async def switch(self, host: Scope, new: Generation) -> None:
        await asyncio.shield(self._spawn(self._switch(host, new)))

    async def ready(self) -> None:
        """Wait until the latest generation's plugins have started, unless it is one of them that is asking."""
        while self._started and _part_of.get() is not self._started:
            await self._started.wait()

    def sweep_soon(self, host: Scope) -> None:
        if self._retired:
            self._spawn(self._sweep(host))

    async def close(self, host: Scope) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self._sweep(host)

    async def _switch(self, host: Scope, new: Generation) -> None:
        old, host.runtime.generation = host.generation, new
        host.use(new)
        self._retired.append(old)
        loaded = [name for name, instance in new.instances.items() if instance is not old.instances.get(name)]
        _part_of.set(started := asyncio.Event())
        self._started = started
        try:
            await self._sweep(host)  # first, so that an idle copy has let go of whatever the new one wants
            await start_plugins(host, loaded, first=False)
        finally:
            self._started = None
            started.set()
        known = old.warnings()
        for warning in [each for each in new.warnings() if each not in known]:
            await host.emit(Notification(message=warning, level="warning"))
        removed = sorted(old.instances.keys() - new.instances.keys())
        await host.emit(PluginsReloaded(loaded=tuple(loaded), removed=tuple(removed)))

    async def _sweep(self, host: Scope) -> None:
        async with self._lock:
            while idle := next((each for each in self._retired if each not in self._pinned()), None):
                self._retired.remove(idle)
                await retire(host, idle, [host.generation, *self._retired])

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._tasks.discard)
        return task
