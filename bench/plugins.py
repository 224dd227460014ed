"""Hot reload's delay and leaks, and what 100 installed plugins add to the start. Run it with hookhost's Python.

It exits with status 1 if a goal is missed.
"""

import asyncio
import gc
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from mock_model import MockModel
from sample_plugin import SMALL, TOOL
from steady import wait_for_full_speed

from hookhost import Agent, Host
from hookhost.events import PluginsReloaded
from hookhost.testing import FakeModel, call

RELOADS, WARM_UP, PLUGINS, STARTS = 500, 20, 100, 21
BUSY = """
    registry.settings(Settings)
    registry.task(tick)
    registry.on_close(open(__file__).close)

import asyncio
from hookhost import Data

class Settings(Data):
    level: int = {number}

async def tick(ctx):
    while True:
        await asyncio.sleep(0.1)
"""


async def reloading(root):
    """One plugin with a gate, a tool, settings, a task and an open file, beside all the bundled ones."""
    file, reloaded = root / "busy.py", asyncio.Queue()
    file.write_text((SMALL + TOOL + BUSY).format(number=0, tool="version"))

    def listen(event):
        if isinstance(event, PluginsReloaded):
            reloaded.put_nowait(time.perf_counter())

    async with Host(home=root / "home", dev=[file], listener=listen) as host:

        async def save(number):
            saved = time.perf_counter()
            file.write_text((SMALL + TOOL + BUSY).format(number=number, tool="version"))
            live = await asyncio.wait_for(reloaded.get(), 10)
            agent = Agent(model=FakeModel([call("version", words=[]), "Done."]), tools=["version"])
            result = await host.run(agent, "Go.", messages=[])
            assert result.steps[0].results[0].text == str(number), "the old version answered"
            return (live - saved) * 1000

        delays = [await save(number) for number in range(1, WARM_UP + 1)]
        before = await resources()
        delays += [await save(WARM_UP + number) for number in range(1, RELOADS + 1)]
        after = await resources()
    delays.sort()
    return [
        ("save to live, median ms", median(delays), 100),
        ("save to live, 99th percentile ms", delays[len(delays) * 99 // 100], 100),
        *((f"{name} gained in {RELOADS} reloads", after[name] - before[name], 5 * (name == "MB")) for name in after),
    ]


async def resources():
    await asyncio.sleep(0.5)  # for the watcher's own work to end
    gc.collect()
    process = psutil.Process()
    counts = {"tasks": len(asyncio.all_tasks()), "threads": process.num_threads(), "descriptors": process.num_fds()}
    return counts | {"MB": process.memory_info().rss / 1e6}


def environment(root, count, source):
    """A real site-packages with the plugins, which also sees this one."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    (site,) = root.glob("lib/*/site-packages")
    (site / "bench.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    for number in range(count):
        name = f"small{number}"
        files = {
            f"{name}/__init__.py": source.format(number=number, tool=f"tool{number}"),
            f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{name}-1.0.dist-info/entry_points.txt": f"[hookhost]\n{name} = {name}\n",
        }
        for path, text in files.items():
            (site / path).parent.mkdir(exist_ok=True)
            (site / path).write_text(text)
    (root / "project").mkdir()
    return root


def starting(root):
    records = []
    mock = MockModel(root, lambda record: None, lambda record, request: records.append(record))
    cases = {"none": (0, ""), "a gate and a command": (PLUGINS, SMALL), "those and a tool": (PLUGINS, SMALL + TOOL)}
    folders = {name: environment(root / f"env{at}", *case) for at, (name, case) in enumerate(cases.items())}
    env = mock.environment(root / "user")
    times = {name: [] for name in cases}
    for _ in range(STARTS):  # in turn, so that a busy moment falls on all alike
        for name, folder in folders.items():
            command = [folder / "bin/python", Path(sysconfig.get_path("scripts"), "hookhost"), "run", "BENCH turns=0"]
            wait_for_full_speed()
            started = time.monotonic()
            options = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
            subprocess.run(command, cwd=folder / "project", env=env, **options)
            times[name].append((records[-1]["arrived"] - started) * 1000)
    base = min(times.pop("none"))
    return [(f"ms added by {PLUGINS} plugins, each with {name}", min(each) - base, 60) for name, each in times.items()]


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        rows = [*starting(root), *asyncio.run(reloading(root))]
    print("| | measured | goal |\n|---|---|---|")
    for name, value, goal in rows:
        print(f"| {name} | {round(value, 1):g} | {goal}{', **missed**' * (value > goal)} |")
    return any(value > goal for _, value, goal in rows)


if __name__ == "__main__":
    sys.exit(main())
