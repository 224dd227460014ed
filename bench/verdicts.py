"""Time the permission plugin's verdict on a call, with 1,000 rules: python bench/verdicts.py

The time is between a gate just before the plugin's and one just after it, and is the median of 2,000.
"""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from steady import wait_for_full_speed

from hookhost import Agent, Host
from hookhost.events import PreToolUse
from hookhost.testing import FakeModel, call

PROGRAMS = ("git", "npm", "docker", "kubectl", "make")
CALLS = {
    "an allowed command": ("bash", {"command": "npm task1 --watch"}),
    "a denied command": ("bash", {"command": "git deny0 --force"}),
    "a command that no rule matches": ("bash", {"command": "cargo build --release"}),
    "a read-only command": ("bash", {"command": "grep -n total src/area1/main.py"}),
    "three commands and a redirection": ("bash", {"command": "npm task1 -q && make task4 | tail -5 > src/area1/log"}),
    "a command with quotes": ("bash", {"command": 'git task0 -m "Fix the total"'}),
    "a read": ("read", {"file_path": "src/area1/main.py"}),
    "an allowed edit": ("write", {"file_path": "src/area1/main.py", "content": ""}),
}


def rules(count):
    """Six in ten are about commands, and the rest about paths and hosts."""
    share = count // 10

    def commands(word, number):
        return [f"bash({PROGRAMS[n % 5]} {word}{n} *)" for n in range(number)]

    return {
        "allow": commands("task", 4 * share)
        + [f"edit(src/area{n}/**)" for n in range(share)]
        + [f"WebFetch(domain:host{n}.test)" for n in range(share)],
        "ask": commands("ask", share),
        "deny": commands("deny", share)
        + [f"read(secrets{n}/**)" for n in range(share)]
        + [f"read(*.key{n})" for n in range(share)],
    }


class Clock:
    def __init__(self):
        self.times = []

    @PreToolUse.on(priority=1)
    async def start(self):
        self.started = time.perf_counter()

    @PreToolUse.on(priority=-1)
    async def stop(self):
        self.times.append(time.perf_counter() - self.started)


async def measure(count):
    clock, medians = Clock(), {}
    async with Host(plugins=["coding", "permissions", clock], settings={"permissions": rules(count)}) as host:
        for name, (tool, input) in CALLS.items():

            async def repeat(ctx, tool=tool, input=input):
                event = PreToolUse(call_id="1", tool=tool, input=input, effect=ctx.tool(tool).effect, owner="coding")
                clock.times.clear()
                for _ in range(2000):
                    await ctx.emit(event)
                return median(clock.times)

            wait_for_full_speed()
            agent = Agent(model=FakeModel([call("repeat")]), tools=[repeat], stop_at=["repeat"])
            medians[name] = (await host.run(agent, "Go.")).output
    return medians


async def main():
    counts = (0, 1000, 10_000)
    results = [await measure(count) for count in counts]
    print(f"| ms for a verdict | {' | '.join(f'{count:,} rules' for count in counts)} |\n{'|---' * (len(counts) + 1)}|")
    for name in CALLS:
        print(f"| {name} | {' | '.join(f'{each[name] * 1e3:.3f}' for each in results)} |")


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("src/area1").mkdir(parents=True)
    Path("src/area1/main.py").touch()
    asyncio.run(main())
