"""Many runs at once, and how soon a subagent starts, with the default plugins. Run it with hookhost's Python.

It exits with status 1 if a goal is missed.
"""

import asyncio
import contextlib
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from steady import wait_for_full_speed

from hookhost import Agent, Host
from hookhost.events import TextDelta
from hookhost.testing import FakeModel, call

TURNS, REPEATS, STARTS = 10, 5, 300
ids = itertools.count()


async def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


READER = Agent(name="bench", instructions="Be helpful.", model="anthropic/claude-sonnet-5-6", tools=[read_file])


@contextlib.contextmanager
def model_server(folder):
    """In a process of its own, so that its time and memory do not count."""
    command = [sys.executable, Path(__file__).with_name("mock_model.py"), folder, "--log", os.devnull]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().strip()
        finally:
            server.kill()


async def batch(host, count):
    """Runs as in run.py's `concurrent` scenario. Returns how many failed."""

    async def one():
        events = host.stream(READER, f"BENCH turns={TURNS} deltas=1 id=c{next(ids)}", max_turns=10_000)
        return "".join([event.text async for event in events if isinstance(event, TextDelta)])

    return sum(each != "word " for each in await asyncio.gather(*(one() for _ in range(count)), return_exceptions=True))


async def at_once():
    async with Host(settings={"max_retries": 0}) as host:  # a retry would hide a failure
        assert await batch(host, 1) == 0
        before = psutil.Process().memory_info().rss
        failed = await batch(host, 1000)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = []
    for _ in range(REPEATS):
        async with Host() as host:
            await batch(host, 1)
            wait_for_full_speed()
            started = time.process_time()
            assert await batch(host, 100) == 0
            seconds.append(time.process_time() - started)
    return [
        ("100 runs at once, CPU s", min(seconds), None),
        ("1,000 runs at once, failures", failed, 0),
        ("1,000 runs at once, peak MB for each", (peak - before) / 1000 / 1e6, 1),
    ]


async def subagent_start(tool, make_parent, **input):
    """From the moment that the parent's model has made the call until the child's model has its request."""
    times = []

    def stamped(reply):
        return lambda request: times.append(time.perf_counter()) or reply

    script = [stamped(call(tool, prompt="Go.", **input)), stamped("Found."), "Done."]
    parent = make_parent(FakeModel(itertools.cycle(script)))
    async with Host() as host:
        for _ in range(STARTS):
            wait_for_full_speed()
            assert (await host.run(parent, "Go.")).steps[0].results[0].text.startswith("Found.")
    return median(asked - called for called, asked in zip(times[::2], times[1::2], strict=True)) * 1000


async def subagents():
    child = Agent(name="child", tools=[read_file])
    as_tool = await subagent_start("child", lambda model: Agent(model=model, tools=[child.as_tool()]))
    coding = await subagent_start("agent", lambda model: Agent(model=model, preset="coding", tools=["*", "agent"]))
    return [("a subagent starts, `as_tool`, ms", as_tool, 2), ("a subagent starts, the coding agent's, ms", coding, 2)]


def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, most))  # each run has a connection
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), model_server(folder) as url:
        os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="bench")
        rows = [*asyncio.run(at_once()), *asyncio.run(subagents())]
    print("| | measured | goal |\n|---|---|---|")
    missed = [goal is not None and value > goal for _, value, goal in rows]
    for (name, value, goal), miss in zip(rows, missed, strict=True):
        print(f"| {name} | {value:.3g} | {'' if goal is None else goal}{', **missed**' * miss} |")
    return any(missed)


if __name__ == "__main__":
    sys.exit(main())
