"""Hot reload: notice a change, pass it through the trust gate, and build a generation beside the one in use.

succession.py puts that in place, and catching_up.py moves each run to it.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import ConfigError, describe
from ...events import ConfigChange, Notification, TrustRequest
from ...registry.code import make_importable
from ...registry.generation import Generation, Sources, installed
from ...registry.survey import Survey, survey, surveyed_paths
from ...registry.watching import Watcher, times_of
from ...trust.project import Project
from ...trust.review import review
from ..scope import Scope
from .lifetime import close_generation
from .succession import Succession

GRACE = 1.0  # seconds that a file may be missing or empty before that counts, since it may be a guard in mid-save
NOT_TRUSTED = "The project's hookhost files changed, and the change is not loaded until the user runs `hookhost trust`."


class Reloader:
    scope: Scope

    def __init__(self, sources: Sources, start: Path | None, pinned: Callable[[], Iterable[Generation]]) -> None:
        self._sources, self._start = sources, start
        self._succession = Succession(pinned)
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._watcher: Watcher | None = None
        self._changed = asyncio.Event()
        self._watched: dict[Path, object] = {}  # the paths that plugins added, and how they last were
        self._seen: Survey | None = None
        self._tried: Survey | None = None  # so that a broken save is loaded once, however often something else stirs
        self._failure: str | None = None
        self._refused: object = None

    @property
    def problem(self) -> str | None:
        """Why what is on disk is not what is running."""
        return self._failure or (NOT_TRUSTED if self._refused else None)

    @property
    def watching(self) -> bool:
        return self._watcher is not None

    def start_watching(self) -> None:
        self._watcher = Watcher(self._changed.set)
        self._cover()
        with contextlib.suppress(ConfigError, OSError):  # the first look reports it
            self._seen = survey(self.scope.generation, self._start)
        self._spawn(self._reported(self._watcher.run))
        self._spawn(self._follow_changes())

    def watch(self, path: Path) -> None:
        if self._watcher and path not in self._watched:
            self._watched[path] = times_of(path)
            self.scope.outlet.loop.call_soon_threadsafe(self._changed.set)

    async def reload(self) -> None:
        await self._apart(self._reload(forced=True))

    async def look(self) -> None:
        """Do now what the watcher would do in a moment."""
        await self._apart(self._reported(lambda: self._reload(forced=False)))

    async def ready(self) -> None:
        await self._succession.ready()

    def sweep_soon(self) -> None:
        self._succession.sweep_soon(self.scope)

    async def close(self) -> None:
        if self._watcher:
            self._watcher.interrupt()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await self._succession.close(self.scope)

    async def _follow_changes(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            await self._reported(lambda: self._reload(forced=False))

    async def _reload(self, *, forced: bool) -> None:
        async with self._lock:
            try:
                await self._replace_generation(forced=forced)
            except (ConfigError, OSError) as error:
                earlier, self._failure = self._failure, f"Not reloaded, so the earlier version stays: {describe(error)}"
                if forced or self._failure != earlier:
                    raise ConfigError(self._failure) from error
            finally:
                self._cover()

    async def _replace_generation(self, *, forced: bool) -> None:
        earlier, self._tried = self._tried, None
        found = self._tried = self._seen = await self._survey(0 if forced else GRACE)
        wanted = self._plugins_paths_changed() or forced
        if found == earlier and not wanted:
            return
        if forced:
            make_importable(points := installed(), self._sources.entry_points)
            self._sources, self._refused = replace(self._sources, entry_points=points), None
        old = self.scope.generation
        project = await self._approved(found.project, old.project) if found.project and old.project else None
        new = await self._build(project, old)
        self._failure = None
        if wanted or _differ(old, new):
            await self._succession.switch(self.scope, new)
        else:
            new.close([old])

    async def _survey(self, patience: float) -> Survey:
        """If a file is missing, wait until it is back and all is quiet, as at the end of a `git checkout`."""
        give_up, found = time.monotonic() + patience, survey(self.scope.generation, self._start)
        before = found
        while self._seen and (found.lacks_part_of(self._seen) or found != before) and time.monotonic() < give_up:
            await asyncio.sleep(0.05)
            before, found = found, survey(self.scope.generation, self._start)
        return found

    def _plugins_paths_changed(self) -> bool:
        now = {path: times_of(path) for path in list(self._watched)}
        changed = any(self._watched[path] != times for path, times in now.items())
        self._watched |= now
        return changed

    async def _approved(self, fresh: Project, current: Project) -> Project:
        """The project as it is now if the trust gate passes it, and otherwise as it was."""
        if fresh.trusted or (fresh.trust == "untrusted" and fresh.snapshot == current.snapshot):
            self._refused = None
            return fresh
        if fresh.snapshot != self._refused:
            asked = await self.scope.dispatch(TrustRequest(root=str(fresh.root), review=review(fresh, current)))
            if fresh.approvals and asked.verdict and asked.verdict.decision == "allow":
                fresh.approvals.grant(fresh.snapshot)
                self._refused = None
                return replace(fresh, trust="trusted")
            self._refused = fresh.snapshot
            await self.scope.emit(Notification(message=NOT_TRUSTED, level="warning"))
        return current

    async def _build(self, project: Project | None, old: Generation) -> Generation:
        """A generation that has passed its checks. One that fails them leaves nothing behind."""
        new = Generation(replace(self._sources, project=project), old)
        try:
            new.check(at_start=False)
            await self._check_settings(old, new)
        except BaseException:
            for code in {each.code for each in new.plugins} - {each.code for each in old.plugins}:
                code.undo()
            await close_generation(self.scope.emit, new, [old])
            raise
        return new

    async def _check_settings(self, old: Generation, new: Generation) -> None:
        before, after = ({name: table.model_dump() for name, table in each.defaults.items()} for each in (old, new))
        if tables := tuple(name for name in after if before.get(name, after[name]) != after[name]):
            verdict = (await Scope(self.scope.runtime, {}, new).dispatch(ConfigChange(tables=tables))).verdict
            if verdict and verdict.decision == "deny":
                raise ConfigError(verdict.reason)

    def _cover(self) -> None:
        if self._watcher:
            generation = self.scope.generation
            for each in generation.registrations.active("resources").values():
                self._watched.setdefault(each.value, times_of(each.value))
            with contextlib.suppress(FileNotFoundError):  # its going is itself a change, which leads here again
                paths = [*self._watched, *surveyed_paths(generation)]
                self._watcher.cover([path for path in paths if path != generation.home])

    async def _reported(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await job()
        except (ConfigError, OSError) as error:
            await self.scope.emit(Notification(message=describe(error), level="warning"))

    async def _apart(self, job: Coroutine[Any, Any, None]) -> None:
        """In a task of its own, since the caller may be aborted, or be a task that the reload ends."""
        try:
            await asyncio.shield(task := self._spawn(job))
        except asyncio.CancelledError:
            if task.cancelled() and (caller := asyncio.current_task()) and not caller.cancelling():
                raise ConfigError("The host closed during the reload.") from None
            raise

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._tasks.discard)
        return task


def _differ(old: Generation, new: Generation) -> bool:
    before, after = (
        (
            each.instances,
            each.folders,
            each.settings_files,
            each.project and (each.project.snapshot, each.project.trust),
        )
        for each in (old, new)
    )
    return before != after
