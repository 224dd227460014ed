"""Runs the real command against the model server, and notes its stack at short intervals."""

import marshal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from mock_model import MockModel
from steady import wait_for_full_speed

# It imports only what is built into the interpreter, or would take that import's cost from the command.
SAMPLED = """
import _signal, marshal, sys, time
samples = [(time.monotonic(), [])]
def sample(_, frame):
    if frame.f_code is sample.__code__:  # the last sample is still being taken
        return
    stack = []
    while frame:
        stack.append((frame.f_code.co_filename, frame.f_code.co_name))
        frame = frame.f_back
    samples.append((time.monotonic(), stack))
_signal.signal(_signal.SIGALRM, sample)
interval = float(sys.argv.pop(1))
_signal.setitimer(_signal.ITIMER_REAL, interval, interval)
try:
    from hookhost.cli import main
    main()
finally:
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    with open("samples", "wb") as file:
        marshal.dump(samples, file)
"""


def sampled(folder, interval, *arguments):
    """The server's records, and for each interval its start, its end and the stack there, the innermost frame first."""
    records = []
    wait_for_full_speed()
    with MockModel(Path(folder), records.append) as mock:
        env = mock.environment(folder)
        command, started = [sys.executable, "-c", SAMPLED, str(interval), "run", *arguments], time.monotonic()
        subprocess.run(command, cwd=folder, env=env, input=b"", capture_output=True, check=True)
    ends, stacks = zip(*marshal.loads(Path(folder, "samples").read_bytes()), strict=True)
    return records, list(zip((started, *ends), ends, stacks, strict=False))


def print_profile(heading, runs, digits=0):
    """The means of the quicker half of the runs, each a Counter of ms by cause."""
    quickest = sorted(runs, key=Counter.total)[: len(runs) // 2]
    times = sum(quickest, Counter())
    print(f"| {heading} | ms |\n|---|---|")
    for name, spent in [*times.most_common(), ("in all, with the sampler's own cost", times.total())]:
        print(f"| {name} | {spent / len(quickest):.{digits}f} |")
