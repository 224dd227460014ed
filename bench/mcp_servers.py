"""What the mcp plugin costs, with no server and with one. Run it with the Python that has hookhost.

It exits with status 1 if a goal is missed.
"""

import asyncio
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from steady import wait_for_full_speed

from hookhost import Agent, Host, estimate_tokens
from hookhost.testing import FakeModel, call

STARTS, CALLS = 30, 200
entry = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/mcp_server.py"))["entry"]
CASES = {  # name: (settings, how many starts)
    "plugin disabled": ({"disable": ["mcp"]}, STARTS),
    "no server": ({}, STARTS),
    "a server with 1 tool": ({"mcp.servers": {"archive": entry(many=1)}}, 5),
    "a server with 500 tools": ({"mcp.servers": {"archive": entry(many=500, page=100)}}, 5),
}


async def start(settings):
    """In a process of its own: from making the host to the first request."""
    gc.disable()  # as good as what the command does, and a collection would drown the difference
    model = FakeModel([lambda request: marks.append(time.process_time()) or "Done."])
    marks = [time.process_time()]
    async with Host(home=".hookhost", project="project", settings=settings) as host:
        await host.run(Agent(model=model, preset="coding", tools=["*"]), "Go.")
    (request,) = model.calls
    tokens = estimate_tokens(request.system + "".join(tool.model_dump_json() for tool in request.tools))
    print(json.dumps([(marks[1] - marks[0]) * 1000, tokens]))


async def call_ms():
    async with Host(plugins=["mcp"], settings=CASES["a server with 1 tool"][0]) as host:
        times = []
        for calls in (0, *[CALLS] * 3):
            wait_for_full_speed()
            started = time.process_time()
            await host.run(
                Agent(model=FakeModel([*[call("mcp__archive__tool_0")] * calls, "Done."]), tools=["*"]), "Go."
            )
            times.append((time.process_time() - started) * 1000 / CALLS)
    return min(times[1:])


def main():
    measured = {name: [] for name in CASES}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "project").mkdir()
        options = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": folder}}
        for number in range(STARTS):  # in turn, so that a busy moment falls on all alike
            for name in (name for name, (_, starts) in CASES.items() if number < starts):
                wait_for_full_speed()
                output = subprocess.check_output([sys.executable, Path(__file__).resolve(), name], **options)
                measured[name].append(json.loads(output))
    (floor, usual), added = min(measured["plugin disabled"]), {}
    print("| | added before the first request, CPU ms | added to the prompt, tokens |\n|---|---|---|")
    for name in list(CASES)[1:]:
        ms, tokens = min(measured[name])
        added[name] = ms - floor, tokens - usual
        print(f"| {name} | {ms - floor:.1f} | {tokens - usual} |")
    print(f"\nA turn with a call takes {asyncio.run(call_ms()):.1f} ms of CPU.")
    return added["no server"][0] >= 5 or not 0 < added["a server with 500 tools"][1] < 300


if __name__ == "__main__":
    sys.exit(asyncio.run(start(CASES[sys.argv[1]][0])) if sys.argv[1:] else main())
