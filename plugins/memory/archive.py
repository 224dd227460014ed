"""An open store, for async code, with the work that goes on beside the runs: writing, indexing and observing."""

import asyncio
import functools
import importlib.util
import time
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from hookhost import ConfigError, Context, RunFailedError, describe

from . import recall
from .database import Database, Vector
from .embedders import INSTALL, Choice, Embedder, chosen
from .store import Line, Place, Store

T = TypeVar("T")
BATCH = 16
QUERY_SECONDS = 5
REST_SECONDS = 60
CLOSING_SECONDS = 2
LOADING_SECONDS = 30


def location(ctx: Context) -> Path | str | None:
    """A file, a PostgreSQL URL, or None for a host with no folder, which keeps nothing on disk."""
    given: str | None = ctx.settings.store
    if given and "://" in given:
        if not given.startswith(("postgresql://", "postgres://")):
            raise ConfigError("memory.store takes a file's path or a URL that starts with postgresql://.")
        return given
    if not given:
        return ctx.home / "memory/memory.db" if ctx.home else None
    return ctx.path(given) if given.startswith("~/") else ((ctx.home or Path()) / given).absolute()


def archive_of(ctx: Context) -> "Archive":
    where, archives = location(ctx), ctx.lasting.setdefault("archives", {})
    if where not in archives:
        archives[where] = Archive(where, ctx.outside)
    archive: Archive = archives[where]
    return archive


class Archive:
    """One thread does all the database's work, in order, so a read sees every write that was handed over before it."""

    def __init__(self, where: Path | str | None, ctx: Context) -> None:
        self._where, self._ctx = where, ctx
        self._thread = ThreadPoolExecutor(1, "hookhost-memory")
        self._store: Store | None = None
        self._unwritten: deque[tuple[Place, Sequence[Line]]] = deque()
        self._embedders: dict[Hashable, Embedder] = {}
        self._resting: dict[Embedder, float] = {}
        self._late: set[Embedder] = set()
        self._said: set[str] = set()
        self._changed: set[int] = set()
        self._jobs: dict[tuple[str, int], asyncio.Task[None]] = {}

    async def use(self, work: Callable[[Store], T]) -> T:
        def attempt() -> T:
            store = self._opened()
            try:
                return work(store)
            except store.database.failure as error:
                raise RunFailedError(f"memory.store failed: {describe(error).splitlines()[0]}") from error
            except UnicodeEncodeError:
                raise ConfigError("A name or a query for memory is not valid UTF-8.") from None

        return await asyncio.wrap_future(self._thread.submit(attempt))

    def add(self, place: Place, lines: Sequence[Line]) -> None:
        """Returns at once. What cannot be written is tried again with the next lines, and at the end."""
        self._unwritten.append((place, lines))
        self._thread.submit(self._write)

    def begin(self, key: tuple[str, int], job: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        """Start a job, unless it is under way."""
        if key not in self._jobs or self._jobs[key].done():
            task = self._jobs[key] = asyncio.create_task(job())
            task.add_done_callback(lambda _: self._jobs.get(key) is task and self._jobs.pop(key))
        return self._jobs[key]

    def embedder(self, setting: Choice | None) -> Embedder | None:
        if (choice := chosen(setting)) is None:
            if setting is None:
                self._say_once(f"Memory is recalled by keywords alone. {INSTALL}")
            return None
        key = choice if isinstance(choice, Hashable) else id(choice)  # such as a dataclass that can be called
        if key not in self._embedders:
            self._embedders[key] = Embedder(choice, self._ctx.env, self._ctx.notify)
        return self._embedders[key]

    def index_soon(self, space: int, embedder: Embedder | None) -> None:
        async def keep_up(embedder: Embedder) -> None:
            try:
                while space in self._changed:
                    self._changed.discard(space)
                    await self.index(space, embedder)
            except Exception as error:
                self._rest(embedder, error)

        if embedder and self._is_ready(embedder):
            self._changed.add(space)
            self.begin(("index", space), functools.partial(keep_up, embedder))

    async def index(self, space: int, embedder: Embedder) -> int:
        """Embed what has no vector by this model. The database knows what that is, so it can stop at any moment."""
        (model, _), done = await self.embed([], embedder), 0
        while batch := await self.use(lambda store: store.without_vectors(space, model, BATCH)):
            made_by, vectors = await self.embed([text for _, text in batch], embedder)
            if made_by != model:  # to start again would never end with a model whose vectors are random
                raise RunFailedError(f"{embedder.name} gave two different vectors for one text.")
            by_id = {id: vector for (id, _), vector in zip(batch, vectors, strict=True)}
            await self.use(functools.partial(Store.add_vectors, space=space, model=model, vectors=by_id))
            done += len(batch)
        return done

    async def embed(self, texts: Sequence[str], embedder: Embedder) -> tuple[int, list[Vector]]:
        """The store's number for the model, and the vectors."""
        made = await embedder.embed(texts)
        return await self.use(lambda store: store.model(embedder.name, made.probe)), made.of_texts

    async def search(
        self,
        space: int,
        text: str,
        embedder: Embedder | None,
        count: int,
        skip: Callable[[Line], bool] = lambda _: False,
    ) -> list[recall.Candidate]:
        query = await self.use(lambda store: recall.understand(store.database, space, text))
        if not query.size:
            return []
        embedded = await self._embed_query(query.topic, embedder) if embedder and self._is_ready(embedder) else None
        return await self.use(lambda store: recall.search(store, query, embedded, count, skip))

    async def close(self) -> None:
        """Indexing gets a moment to finish. Otherwise a command that answers once would always be a run behind."""
        if indexing := [job for (kind, _), job in self._jobs.items() if kind == "index"]:
            loading = not all(each.is_loaded for each in self._embedders.values())
            await asyncio.wait(indexing, timeout=LOADING_SECONDS if loading else CLOSING_SECONDS)
        for job in (jobs := list(self._jobs.values())):
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
        await asyncio.wrap_future(self._thread.submit(self._finish))
        self._thread.shutdown()

    async def _embed_query(self, text: str, embedder: Embedder) -> recall.Embedded | None:
        if embedder in self._late and not embedder.is_loaded:  # such as during a download
            return None
        try:
            async with asyncio.timeout(QUERY_SECONDS):
                model, (vector,) = await self.embed([text], embedder)
            return recall.Embedded(model, vector)
        except TimeoutError:
            self._late.add(embedder)
            self._say_once(f"{embedder.name} is not ready. Until it is, memory is recalled by keywords alone.")
        except Exception as error:
            self._rest(embedder, error)
        return None

    def _is_ready(self, embedder: Embedder) -> bool:
        return time.monotonic() >= self._resting.get(embedder, 0)

    def _rest(self, embedder: Embedder, error: Exception) -> None:
        self._resting[embedder] = time.monotonic() + REST_SECONDS
        self._say_once(
            f"Embedding with {embedder.name} failed, so memory is recalled by keywords for now: {describe(error)}"
        )

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._ctx.notify(text, warning=True)

    def _opened(self) -> Store:
        self._store = self._store or Store(_connect(self._where))
        return self._store

    def _write(self) -> None:
        try:
            while self._unwritten:
                self._opened().add(*self._unwritten[0])
                self._unwritten.popleft()
        except Exception as error:
            self._ctx.notify(
                f"Memory could not be written, and is held for another try: {describe(error)}", warning=True
            )

    def _finish(self) -> None:
        self._write()
        if self._store:
            self._store.database.close()


def _connect(where: Path | str | None) -> Database:
    if not isinstance(where, str):
        from .sqlite import Sqlite

        return Sqlite(where)
    if not importlib.util.find_spec("psycopg"):
        raise ConfigError("memory.store: PostgreSQL needs psycopg. Install hookhost with its extra `postgres`.")
    from .postgres import Postgres

    return Postgres(where)
