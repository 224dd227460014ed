"""Where the time to the first request goes, by sampling the real command. Run it with hookhost's Python."""

import tempfile
from collections import Counter

from sampling import print_profile, sampled

RUNS = 25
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
    """The ms of each cause, up to the request."""
    (request,), samples = sampled(folder, 0.001, "Hi.")
    times = Counter()
    for since, taken, stack in samples:
        if taken < request["arrived"]:
            times[cause(stack)] += (taken - since) * 1000
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_profile("Before the first request", [start(folder) for _ in range(RUNS)])
