"""Waits for files to change."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

QUIET_MS = 20  # an editor's save can be several steps, and the state between them is no version to load
_NEVER_WATCHED = frozenset({"__pycache__", "node_modules", "site-packages", ".venv", ".git", "worktrees"})


def walk(path: Path | str, *, folders: bool = False) -> Iterator[str]:
    """The files, or else the folders, at and below a path. As text, since a `Path` costs more than reading the file."""
    if not folders and os.path.isfile(path):
        yield str(path)
    seen: set[tuple[int, int]] = set()
    for root, below, files in os.walk(path, followlinks=True):
        try:
            identity = (status := os.stat(root)).st_dev, status.st_ino
        except OSError:
            continue
        below[:] = [] if identity in seen else [name for name in below if name not in _NEVER_WATCHED]
        seen.add(identity)
        yield from [root] if folders else (f"{root}/{name}" for name in files if not name.startswith(".#"))


def times_of(path: Path) -> dict[str, tuple[int, int]]:
    times = {}
    for file in walk(path):
        with contextlib.suppress(OSError):
            times[file] = (status := os.stat(file)).st_ctime_ns, status.st_size
    return times


class Watcher:
    """Watches folders one by one, since a recursive watch cannot leave out the likes of node_modules."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._prefixes: tuple[str, ...] = ()
        self._above: set[str] = set()
        self._folders: set[str] = set()
        self._restart = asyncio.Event()

    def cover(self, paths: Collection[Path]) -> None:
        """From now on watch these, and what is below them. They need not exist yet."""
        real: dict[str, str] = {}
        linked = [file for path in paths for file in walk(path) if os.path.islink(file)]
        targets = {*map(str, paths), *(_real_path(str(path), real) for path in (*paths, *linked))}
        folders = {found for path in targets if (found := next(filter(os.path.isdir, _parents(path)), None))}
        folders.update(_real_path(folder, real) for path in targets for folder in walk(path, folders=True))
        above: set[str] = set()
        for path in targets:
            above.update(itertools.takewhile(lambda parent: parent not in above, _parents(path)))
        self._prefixes = tuple(f"{path}/".casefold() for path in (*targets, *(folders - above)))
        self._above = set(map(str.casefold, above))
        if folders != self._folders:
            self._folders = folders
            self._restart.set()

    async def run(self) -> None:
        import watchfiles

        relevant = watchfiles.DefaultFilter(ignore_dirs=["__pycache__"])
        while True:
            self._restart = asyncio.Event()
            asyncio.get_running_loop().call_soon(self._on_change)  # for whatever changed while nothing watched
            changes = watchfiles.awatch(
                *filter(os.path.isdir, self._folders),
                watch_filter=lambda change, path: self._covers(path.casefold()) and relevant(change, path),
                debounce=500,
                step=QUIET_MS,
                stop_event=self._restart,
                recursive=False,
                ignore_permission_denied=True,
            )
            # A folder went just now, or an event could not be read, as for a file whose name is not UTF-8.
            with contextlib.suppress(FileNotFoundError, ExceptionGroup):
                async for batch in changes:
                    self._on_change()
                    # A watch ends with its folder, even if another is made at once under the same name and inode.
                    if any(change.name != "modified" and path in self._folders for change, path in batch):
                        self._restart.set()
            await asyncio.sleep(0)

    def interrupt(self) -> None:
        """Call this before cancelling `run`, which would otherwise wait seconds for its thread."""
        self._restart.set()

    def _covers(self, path: str) -> bool:
        return f"{path}/".startswith(self._prefixes) or path in self._above


def _parents(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path


def _real_path(path: str, known: dict[str, str]) -> str:
    """Each folder is looked at once. Instruction files are watched at every level, so most paths share theirs."""
    for each in reversed(
        [*itertools.takewhile(lambda each: each not in known, itertools.chain([path], _parents(path)))]
    ):
        parent, name = os.path.split(each)
        plain = parent in known and name != ".." and not os.path.islink(each)
        known[each] = os.path.join(known[parent], name) if plain else os.path.realpath(each)
    return known[path]
