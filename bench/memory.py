"""Recall over 100,000 messages of one resource, and what memory adds to a turn.

    memory.py [--store FILE_OR_URL] [--messages N] [--model]

The messages are made up, with word frequencies as in a real language, and their vectors are sums of random vectors for
their words. A first recall is timed in a new process each time, once the store is open and numpy is imported.
With --model, the time that the default model takes to embed a query is shown too.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from steady import wait_for_full_speed

from hookhost import Agent, Host
from hookhost.testing import FakeModel
from hookhost_plugins.memory.archive import archive_of
from hookhost_plugins.memory.embedders import DEFAULT
from hookhost_plugins.memory.owner import Owner
from hookhost_plugins.memory.settings import Settings
from hookhost_plugins.memory.store import Line

RANDOM = np.random.default_rng(0)
WORDS = 30_000
# Zipf's law, less the 50 commonest words, which are not indexed.
CHANCES = np.cumsum(1 / np.arange(50, WORDS + 50))
MEANINGS = RANDOM.standard_normal((WORDS, 384), np.float32)
THREAD = 200
QUERIES = 100
PROCESSES = 9


def sentence(length):
    return " ".join(f"w{each}" for each in np.searchsorted(CHANCES, RANDOM.random(length) * CHANCES[-1]))


def embed(texts):
    return [
        MEANINGS[[int(word[1:]) for word in text.split() if word[1:].isdigit()] or [0]].sum(axis=0) for text in texts
    ]


def show(name, times):
    seconds, cpu = zip(*times, strict=True)
    figures = statistics.median(seconds), sorted(seconds)[len(seconds) * 95 // 100], statistics.median(cpu)
    print(f"| {name} |", *(f"{each * 1000:.1f} |" for each in figures), flush=True)


async def timed(calls):
    times = []
    for each in calls:
        start, cpu = time.perf_counter(), time.process_time()
        await each
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    return times


SETTINGS = Settings(embedder=embed)


async def fill(archive, count):
    for number in range(count // THREAD):
        place = await archive.use(lambda store, number=number: store.claim(Owner("bench", f"thread {number}")))
        if not await archive.use(lambda store, place=place: store.latest(place.thread, 1)):
            archive.add(place, [Line("user", sentence(20), time.time()) for _ in range(THREAD)])
    await archive.index(place.space, archive.embedder(SETTINGS))
    await archive.use(lambda store: store.database.run("vacuum analyze") if "Postgres" in str(store.database) else None)
    return place.space


def first_recall(store, space, query):
    async def recall():
        async with Host(plugins=["memory"], settings={"memory.store": store}) as host:
            archive = archive_of(host.context_for("memory"))
            await archive.use(lambda store: None)
            return await timed([archive.search(space, query, archive.embedder(SETTINGS), 10)])

    return asyncio.run(recall())[0]


async def turns(name, **settings):
    async with Host(plugins=["memory"], settings={f"memory.{key}": value for key, value in settings.items()}) as host:
        agent = Agent(model=FakeModel(itertools.repeat("Noted.")))
        wait_for_full_speed()
        show(name, await timed(host.run(agent, sentence(8)) for _ in range(QUERIES)))


async def slowly(texts):
    """Queries are embedded at once, and messages never."""
    if "Noted." in texts:
        await asyncio.Event().wait()
    return embed(texts)


async def main(args, folder):
    store = args.store or str(folder / "memory.db")
    async with Host(plugins=["memory"], settings={"memory.store": store}) as host:
        space = await fill(archive_of(host.context_for("memory")), args.messages)
    RANDOM.bit_generator.state = np.random.default_rng(1).bit_generator.state  # the same queries, filled or not
    print(f"| {args.messages:,} messages | median, ms | 95th percentile, ms | median CPU, ms |\n|---|---|---|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        firsts = []
        for _ in range(PROCESSES):
            wait_for_full_speed()
            firsts.append(pool.submit(first_recall, store, space, sentence(8)).result())
    show("Recall, the first in a process", firsts)
    async with Host(plugins=["memory"], settings={"memory.store": store}) as host:
        archive = archive_of(host.context_for("memory"))
        for words in (8, 200):
            searches = (archive.search(space, sentence(words), archive.embedder(SETTINGS), 10) for _ in range(QUERIES))
            wait_for_full_speed()
            show(f"Recall, {words} words", await timed(searches))
        if args.model:
            model = archive.embedder(Settings(embedder=DEFAULT))
            show("Loading the default model", await timed([model.embed([])]))
            show(
                "Embedding a query",
                await timed(model.embed(["Where did we go for dinner last May?"]) for _ in range(QUERIES)),
            )
    await turns("A run, memory off")
    await turns(
        "A run with history and recall, in a new resource", store=store, resource="new", thread="a", embedder=embed
    )
    await turns("The same, while indexing is stuck", store=store, resource="stuck", thread="b", embedder=slowly)
    if not args.store:
        print(f"The file has {sum(each.stat().st_size for each in folder.iterdir()) / 1e6:.0f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", help="a scratch database. It is filled once")
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--model", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args(), Path(folder)))
