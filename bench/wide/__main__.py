"""Time each feature through each interface that offers it, at a usual size and at ten times that.

    python bench/wide [WORDS] [--through INTERFACE] [--jobs 2]

WORDS keeps the cases whose name holds them. A cell has the two CPU times in ms, each less that of an empty run through
the same interface. Subcommands are in the column `run`, and `run, chat` is on Chat Completions.
It exits with status 1 if a cell grows more than 15 times. Linux only, with git, ripgrep and bubblewrap.
"""

import argparse
import functools
import itertools
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "bench"), str(ROOT / "tests")]

from cases import CASES  # noqa: E402
from interfaces import INTERFACES, Job, Place  # noqa: E402
from steady import wait_for_full_speed  # noqa: E402

MOST_GROWTH = 15
NOISE = 0.05  # seconds. Two runs differ by about this much, so a smaller time counts as this one.
TRIES = 3


def timed(place, interface, prepare):
    """The CPU time, and whether it is a subcommand's."""
    place.clear()
    job = prepare()
    wait_for_full_speed()
    return place.cpu_seconds(interface, job), interface == "run" and bool(job.command)


@functools.cache
def empty(place, interface, subcommand):
    job = Job([], command=["sessions"]) if subcommand else Job()
    return min(timed(place, interface, lambda: job)[0] for _ in range(TRIES))


def added(place, case, interface, size):
    seconds, subcommand = timed(place, interface, lambda: case.prepare(place, size))
    return max(seconds - empty(place, interface, subcommand), 0)


def grows_too_fast(usual, large):
    return large > MOST_GROWTH * max(usual, NOISE)


def cell(place, case, interface):
    """One run of each size, but a flag needs the medians of three."""
    tries = []
    while len(tries) < TRIES:
        tries.append([added(place, case, interface, size) for size in (case.usual, case.usual * 10)])
        usual, large = map(median, zip(*tries, strict=True))
        if not grows_too_fast(usual, large):
            return f"{usual * 1000:,.0f} → {large * 1000:,.0f}"
        empty.cache_clear()  # it may have been timed at a busier moment, which makes the usual size look free
    return f"**{usual * 1000:,.0f} → {large * 1000:,.0f}**"


@functools.cache
def own_place(scratch):
    return Place(Path(tempfile.mkdtemp(dir=scratch)).resolve())


def rows(scratch, columns, numbers):
    """In a worker, whose children's CPU time is then one case's alone."""
    lines = []
    for case in (CASES[number] for number in numbers):
        cells = [cell(own_place(scratch), case, each) if each in case.interfaces else "" for each in columns]
        lines.append(f"| {case.usual:,} {case.name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="?", default="")
    parser.add_argument("--through", choices=INTERFACES)
    parser.add_argument("--jobs", type=int, default=2, help="how many cases run at once")
    args = parser.parse_args()
    columns = [args.through] if args.through else list(INTERFACES)
    chosen = [at for at, each in enumerate(CASES) if args.words in each.name and {*columns} & {*each.interfaces}]
    if not chosen:
        parser.error("no case matches. These are the cases:\n" + "\n".join(each.name for each in CASES))
    flagged = 0
    forking = multiprocessing.get_context("fork")  # the other ways do not import a folder's __main__
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(args.jobs, forking) as workers:
        # Cases that share their input go to one worker, and the largest groups start first.
        groups = [tuple(each) for _, each in itertools.groupby(chosen, lambda at: CASES[at].name.partition(":")[0])]
        jobs = {each: workers.submit(rows, scratch, columns, each) for each in sorted(groups, key=len, reverse=True)}
        print(f"| CPU ms at this size → at ten times it | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        for group in groups:
            print(lines := jobs[group].result(), flush=True)
            flagged += lines.count("| **")
    if flagged:
        print(f"\nCells in bold grow more than {MOST_GROWTH} times: {flagged}.")
    return bool(flagged)


if __name__ == "__main__":
    sys.exit(main())
