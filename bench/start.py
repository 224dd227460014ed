"""Where the time to the first request goes, by sampling the real command. Run it with hookhost's Python."""

import marshal
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from mock_model import MockModel
from steady import wait_for_full_speed

RUNS = 25
# It imports only what is built into the interpreter, or would take that import's cost from the command.
SAMPLED = """
import _signal, marshal, sys, time
samples = [(time.monotonic(), [])]
def sample(_, frame):
    stack = []
    while frame:
        stack.append((frame.f_code.co_filename, frame.f_code.co_name))
        frame = frame.f_back
    samples.append((time.monotonic(), stack))
_signal.signal(_signal.SIGALRM, sample)
_signal.setitimer(_signal.ITIMER_REAL, 0.001, 0.001)
sys.argv[1:] = "run", "Hi."
try:
    from hookhost.cli import main
    main()
finally:
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    with open("samples", "wb") as file:
        marshal.dump(samples, file)
"""
INTERPRETER, IMPORTS, READING = "starting Python", "importing libraries", "finding and reading our own modules"
OWN, OTHER = "running our own code", "other calls of libraries"
# By the file that our code called.
CALLS = {
    "pydantic": "pydantic: defining events, entries and settings, and building validators",
    "importlib/metadata": "finding the installed plugins",
    "typer": "typer: parsing the command line",
    "dataclasses": "defining dataclasses, named tuples and protocols",
    "typing": "defining dataclasses, named tuples and protocols",
    "<frozen importlib": READING,
}


def cause(stack):
    """The stack has the innermost frame first. What counts is the call that left our code."""
    called = next((stack[:at] for at, (file, _) in enumerate(stack) if "/hookhost" in file), None)
    if called is None:
        return READING if stack else INTERPRETER
    if not called:
        return OWN
    if any(name == "<module>" for _, name in called):
        return IMPORTS
    if any(file.startswith("<frozen importlib") for file, _ in called) and called[-1][1] == "load":
        return READING
    return next((name for part, name in CALLS.items() if part in called[-1][0]), OTHER)


def start(folder):
    wait_for_full_speed()
    """The ms of each cause, up to the request."""
    records = []
    with MockModel(folder, records.append) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        env = {"PATH": os.defpath, "HOME": folder, "ANTHROPIC_BASE_URL": mock.url, "ANTHROPIC_API_KEY": "dummy"}
        last = time.monotonic()
        subprocess.run([sys.executable, "-c", SAMPLED], cwd=folder, env=env, input=b"", capture_output=True, check=True)
        mock.shutdown()
    times = Counter()
    for taken, stack in marshal.loads(Path(folder, "samples").read_bytes()):
        if taken < records[0]["arrived"]:
            times[cause(stack)] += (taken - last) * 1000
            last = taken
    return times


def main():
    with tempfile.TemporaryDirectory() as folder:
        quickest = sorted((start(folder) for _ in range(RUNS)), key=Counter.total)[: RUNS // 2]
    times = sum(quickest, Counter())
    print("| Before the first request | ms |\n|---|---|")
    for name, spent in [*times.most_common(), ("in all, with the sampler's own cost", times.total())]:
        print(f"| {name} | {spent / len(quickest):.0f} |")


if __name__ == "__main__":
    main()
