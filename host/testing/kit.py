"""The test kit: temporary folders, and an `AsyncKit` that sync tests can drive."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Concatenate, Self, Unpack

from ..errors import ConfigError
from ..events import Event
from ..loop.host import Host
from .async_kit import AsyncKit, KitOptions
from .model import FakeModel


def _blocking[**P, T](
    method: Callable[Concatenate[AsyncKit, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Kit, P], T]:
    @functools.wraps(method)
    def blocking(self: Kit, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop().run(method(self._current, *args, **kwargs))

    return blocking


class Kit:
    """A project and a user's folder under `root`. Relative paths of plugins and sessions start at `sources`.

    In a sync test, `load` plugins and call the rest. In an async one, use `async with kit.open(...)`.
    """

    def __init__(self, root: Path, *, sources: Path | None = None) -> None:
        self.project = root.resolve() / "project"
        self.home = root.resolve() / "user/.hookhost"
        for folder in (self.project, self.home.parent):
            folder.mkdir(parents=True, exist_ok=True)
        self._sources = sources or Path.cwd()
        # With a factory, the runner leaves the thread's current event loop alone.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._latest: AsyncKit | None = None
        self._loaded: AsyncKit | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.unload()
        finally:
            self._runner.close()

    def open(self, *plugins: object, **options: Unpack[KitOptions]) -> AsyncKit:
        """The same kit for an async test, on that test's event loop."""
        self._latest = AsyncKit(*plugins, project=self.project, home=self.home, sources=self._sources, **options)
        return self._latest

    def load(self, *plugins: object, **options: Unpack[KitOptions]) -> None:
        """Start a host with exactly these plugins, in place of any earlier one."""
        runner = self._loop()
        self.unload()
        self._loaded = runner.run(self.open(*plugins, **options).__aenter__())

    def unload(self) -> None:
        """Close the host, as the end of the test would."""
        loaded, self._loaded = self._loaded, None
        if loaded:
            self._loop().run(loaded.__aexit__(None))

    def write(self, path: str | Path, content: str | bytes) -> Path:
        """Write a file, with its folders. A relative path is in the project."""
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    run = _blocking(AsyncKit.run)
    call = _blocking(AsyncKit.call)
    fire = _blocking(AsyncKit.fire)
    reload = _blocking(AsyncKit.reload)
    replay = _blocking(AsyncKit.replay)
    wait_for = _blocking(AsyncKit.wait_for)

    def seen[E: Event[Any]](self, kind: type[E]) -> list[E]:
        """The events of this kind so far."""
        return self._current.seen(kind)

    @property
    def events(self) -> list[Event[Any]]:
        return self._current.events

    @property
    def model(self) -> FakeModel:
        """The latest script's model. Its `calls` are the requests that it got."""
        return self._current.model

    @property
    def session(self) -> str | None:
        return self._current.session

    @property
    def host(self) -> Host:
        return self._current.host

    @property
    def _current(self) -> AsyncKit:
        if self._latest is None:
            raise ConfigError("The kit has no host yet. Call kit.load(...) with the plugins to test.")
        return self._latest

    def _loop(self) -> asyncio.Runner:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self._runner
        raise ConfigError("In an async test, write `async with kit.open(...) as live:` and await the calls of `live`.")
