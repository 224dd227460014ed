"""Time grep, glob and ls on a repository of 100,000 files: python bench/tools.py

A time is the best of five, from the model's call to its next request, with a deny rule in force and a warm disk cache.
"""

import asyncio
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from steady import wait_for_full_speed

from hookhost import Agent, Host, ToolMessage
from hookhost.testing import FakeModel, call

FILES = 100_000
RUNS = 5
CALLS = {
    "grep, a word in one file": ("grep", {"pattern": "total_77777", "output_mode": "content"}),
    "grep, a word on every line": ("grep", {"pattern": "total", "output_mode": "content"}),
    "glob, one file": ("glob", {"pattern": "**/file77777.*"}),
    "glob, every file": ("glob", {"pattern": "**/*"}),
    "ls, 1,000 folders": ("ls", {"path": "src"}),
}


def fill(root):
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / ".gitignore").write_text("*.log\nbuild/\n")
    for number in range(FILES):
        path = root / f"src/area{number // 100}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"total_{number} = compute(items, {number})\n" * 30)


async def best_time(host, root, tool, input):
    wait_for_full_speed()
    times = []

    def reply(request):
        times.append(time.perf_counter())
        return call(tool, **input) if len(times) <= RUNS else "Done."

    agent = Agent(model=FakeModel([reply] * (RUNS + 1)), tools=[tool])
    result = await host.run(agent, "Go.", cwd=root, deny=["Read(.env)"])
    for message in result.messages:
        assert not isinstance(message, ToolMessage) or message.details["numFiles"], message.text
    return min(end - start for start, end in pairwise(times))


def ripgrep_alone(root):
    wait_for_full_speed()
    start = time.perf_counter()
    subprocess.run(["rg", "total_77777", root], check=True, capture_output=True)
    return time.perf_counter() - start


async def main():
    with tempfile.TemporaryDirectory() as folder:
        fill(root := Path(folder))
        floor = min(ripgrep_alone(root) for _ in range(RUNS))
        print(f"| | ms |\n|---|---|\n| `rg` alone, a word in one file | {floor * 1000:.0f} |")
        async with Host(plugins=["coding", "permissions", "tools"]) as host:
            for name, (tool, input) in CALLS.items():
                print(f"| {name} | {await best_time(host, root, tool, input) * 1000:.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
