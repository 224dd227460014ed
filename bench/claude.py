"""What the claude plugin adds to a start and to a turn, in CPU time. Run it with the Python that has hookhost."""

import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from steady import wait_for_full_speed

from hookhost import Agent, Host
from hookhost.testing import FakeModel, call

RUNS, TURNS = 41, 30
RULES = {"permissions": {"allow": [f"Bash(tool{number} *)" for number in range(50)]}}
CASES = {  # name: .claude/settings.json
    "plugin disabled": None,
    "no `.claude/`": None,
    "50 rules": RULES,
    "50 rules, and `true` as a hook on each call": RULES
    | {"hooks": {"PreToolUse": [{"hooks": [{"command": "true"}]}]}},
}


def cpu_ms():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (time.process_time() + children.ru_utime + children.ru_stime) * 1000


async def measure(disabled):
    """In a process of its own: from before plugins are imported to the first request, and then each turn."""
    marks = [cpu_ms()]

    def reply(request):
        marks.append(cpu_ms())
        return call("read", file_path="a.txt", limit=len(marks)) if len(marks) < TURNS + 3 else "Done."

    async with Host(home=Path.home() / ".hookhost", project=".", disable=["claude"] * disabled) as host:
        await host.run(Agent(model=FakeModel([reply] * (TURNS + 2)), tools=["*"], preset="coding"), "Go.")
    print(json.dumps([marks[1] - marks[0], (marks[-1] - marks[2]) / TURNS]))


def prepare(root, settings, disabled):
    (project := root / "project").mkdir(parents=True)
    (project / "a.txt").write_text("Some text.")
    env = {"PATH": os.defpath, "HOME": str(root)}
    if settings:
        (project / ".claude").mkdir()
        (project / ".claude/settings.json").write_text(json.dumps(settings))
    trust = [Path(sys.executable).with_name("hookhost"), "trust", "--yes"]
    subprocess.run(trust, cwd=project, env=env, check=True, capture_output=True)
    command = [sys.executable, Path(__file__).resolve(), str(int(disabled))]

    def run():
        wait_for_full_speed()
        return json.loads(subprocess.check_output(command, cwd=project, env=env))

    return run


def main():
    with tempfile.TemporaryDirectory() as root:
        cases = [prepare(Path(root, str(index)), each, index == 0) for index, each in enumerate(CASES.values())]
        rounds = [[case() for case in cases] for _ in range(RUNS)]
    print("| CPU ms added | to the first request | to a turn |\n|---|---|---|")
    for index, name in list(enumerate(CASES))[1:]:
        # Each run is compared with its neighbour that has the plugin disabled, since a machine's speed drifts.
        start, turn = (median(each[index][part] - each[0][part] for each in rounds) for part in (0, 1))
        print(f"| {name} | {start:.1f} | {turn:.2f} |")


if __name__ == "__main__":
    asyncio.run(measure(sys.argv[1] == "1")) if sys.argv[1:] else main()
