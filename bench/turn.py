"""Where the time from a reply to the next request goes, in a session of 200 turns. Run it with hookhost's Python."""

import bisect
import itertools
import tempfile
from collections import Counter
from pathlib import Path

from mock_model import make_files
from sampling import print_profile, sampled

RUNS, TURNS = 8, 200
SENDING = "libcurl, asyncio and the kernel: moving the bytes"
# By the innermost frame that is in one of these.
PLACES = {
    "/hookhost_plugins/providers/keys": "the tool: reading the file",
    "/hookhost_plugins/coding/": "the tool: reading the file",
    "/hookhost_plugins/providers/": "decoding the reply, and encoding the request",
    "/hookhost_plugins/permissions/": "the permission verdict",
    "/hookhost_plugins/": "other plugins' handlers, such as redaction",
    "/hookhost/session/": "writing three entries to the session's log",
    "/hookhost/cli/report": "printing the progress",
    "/hookhost/loop/": "the loop: making events, and dispatching them",
}


def cause(stack):
    return next((name for file, _ in stack for part, name in PLACES.items() if part in file), SENDING)


def turn(folder):
    """The mean ms of each cause."""
    records, samples = sampled(folder, 0.00025, "--max-turns", "1000", f"BENCH turns={TURNS}")
    times, ends = Counter(), [taken for _, taken, _ in samples]
    for reply, request in itertools.pairwise(records):
        start, end = reply["ended"], request["arrived"]
        for since, taken, stack in samples[bisect.bisect(ends, start) : bisect.bisect(ends, end) + 1]:
            times[cause(stack)] += (min(taken, end) - max(since, start)) * 1000 / TURNS
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_files(Path(folder), TURNS)
        print_profile("In a turn", [turn(folder) for _ in range(RUNS)], digits=2)
