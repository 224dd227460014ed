"""An open store, for async code, with the work that goes on beside the runs: writing, indexing and observing."""

import asyncio
import contextlib
import functools
import importlib.util
import time
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hookhost import ConfigError, Context, RunFailedError, Spent, describe

from . import recall
from .database import Database, Vector
from .embedders import INSTALL, Embedder, Pay, chosen, unpaid
from .settings import Settings
from .store import Line, Place, Store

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


def archive_of(ctx: Context) -> Archive:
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
        self._unwritten: deque[Callable[[Store], None]] = deque()
        self.owing: set[int] = set()  # the spaces that are known to have unreported spending
        self._embedders: dict[Hashable, Embedder] = {}
        self._resting: dict[Embedder, float] = {}
        self._late: set[Embedder] = set()
        self._said: set[str] = set()
        self._changed: set[int] = set()
        self._jobs: dict[tuple[str, int], asyncio.Task[None]] = {}

    async def use[T](self, work: Callable[[Store], T]) -> T:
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
        self._write_soon(lambda store: store.add(place, lines))

    def add_unreported(self, space: int, spent: Spent) -> None:
        if spent != Spent():
            self.owing.add(space)
            with contextlib.suppress(RuntimeError):  # the host has closed
                self._write_soon(lambda store: store.add_unreported(space, spent))

    def begin(self, key: tuple[str, int], job: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        """Start a job, unless it is under way."""
        if key not in self._jobs or self._jobs[key].done():
            task = self._jobs[key] = asyncio.create_task(job())
            task.add_done_callback(lambda _: self._jobs.get(key) is task and self._jobs.pop(key))
        return self._jobs[key]

    def embedder(self, settings: Settings) -> Embedder | None:
        if (choice := chosen(settings.embedder)) is None:
            if settings.embedder is None:
                self._say_once(f"Memory is recalled by keywords alone. {INSTALL}")
            return None
        known_by = choice if isinstance(choice, Hashable) else id(choice)  # such as a dataclass that can be called
        if (key := (known_by, settings.embedder_url, settings.embedder_price)) not in self._embedders:
            self._embedders[key] = Embedder(settings, self._ctx.env, self._ctx.notify)
        return self._embedders[key]

    def index_soon(self, space: int, embedder: Embedder | None, pay: Pay) -> None:
        async def keep_up(embedder: Embedder) -> None:
            try:
                while space in self._changed:
                    self._changed.discard(space)
                    await self.index(space, embedder, pay)
            except Exception as error:
                self._rest(embedder, error)

        if embedder and self._is_ready(embedder):
            self._changed.add(space)
            self.begin(("index", space), functools.partial(keep_up, embedder))

    async def index(self, space: int, embedder: Embedder, pay: Pay = unpaid) -> int:
        """Embed what has no vector by this model. The database knows what that is, so it can stop at any moment."""
        (model, _), done = await self.embed([], embedder, pay), 0
        while batch := await self.use(lambda store: store.without_vectors(space, model, BATCH)):
            made_by, vectors = await self.embed([text for _, text in batch], embedder, pay)
            if made_by != model:  # to start again would never end with a model whose vectors are random
                raise RunFailedError(f"{embedder.name} gave two different vectors for one text.")
            by_id = {id: vector for (id, _), vector in zip(batch, vectors, strict=True)}
            await self.use(functools.partial(Store.add_vectors, space=space, model=model, vectors=by_id))
            done += len(batch)
        return done

    async def embed(self, texts: Sequence[str], embedder: Embedder, pay: Pay = unpaid) -> tuple[int, list[Vector]]:
        """The store's number for the model, and the vectors."""

        def pay_or_explain(spent: Spent) -> None:
            if spent.cost is None:
                self._say_once(f"The cost of {embedder.name} is unknown, and so is a run's. Set memory.embedder_price.")
            pay(spent)

        made = await embedder.embed(texts, pay_or_explain)
        return await self.use(lambda store: store.model(embedder.name, made.probe)), made.of_texts

    async def search(
        self,
        space: int,
        text: str,
        embedder: Embedder | None,
        count: int,
        skip: Callable[[Line], bool] = lambda _: False,
        pay: Pay = unpaid,
    ) -> list[recall.Candidate]:
        query = await self.use(lambda store: recall.understand(store.database, space, text))
        if not query.size:
            return []
        embedded = await self._embed_query(query.topic, embedder, pay) if embedder else None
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

    async def _embed_query(self, text: str, embedder: Embedder, pay: Pay) -> recall.Embedded | None:
        if not self._is_ready(embedder) or (embedder in self._late and not embedder.is_loaded):  # as in a download
            return None
        try:
            async with asyncio.timeout(LOADING_SECONDS):
                await embedder.warm_up()
            async with asyncio.timeout(QUERY_SECONDS):
                model, (vector,) = await self.embed([text], embedder, pay)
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

    def _write_soon(self, write: Callable[[Store], None]) -> None:
        """Returns at once. What cannot be written is tried again with the next write, and at the end."""
        self._unwritten.append(write)
        self._thread.submit(self._write)

    def _write(self) -> None:
        try:
            while self._unwritten:
                self._unwritten[0](self._opened())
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
