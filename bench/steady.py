"""A virtual core loses nearly half of its speed while a neighbour uses the same hardware, for seconds at a time.

That is more than most differences that we measure, so a sample starts only when a fixed loop runs at full speed.
Harnesses are not compared this way, since it would favour the one with the shorter run.
"""

import functools
import time
import timeit

SLOWEST = 1.2  # times the loop's best
PATIENCE = 20  # seconds


def _loop_times():
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        yield timeit.timeit(lambda: sum(each * each for each in range(200_000)), number=1)


@functools.cache
def _best():
    return min(_loop_times())


def wait_for_full_speed():
    limit = _best() * SLOWEST
    any(seconds < limit for seconds in _loop_times())
