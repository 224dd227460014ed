"""What the plugins that nobody switched on add to `hookhost run`, in CPU time. Run it with hookhost's Python."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import tree_usage
from mock_model import MockModel, make_files
from steady import wait_for_full_speed

from hookhost.registry.generation import installed

RUNS, TURNS = 101, 50
AT_WORK = {"coding", "compaction", "context", "guardrails", "limits", "permissions", "prompt", "providers"}
IDLE = sorted({point.name for point in installed()} - AT_WORK)
CASES = {"`claude` and `mcp`": ["claude", "mcp"], f"all {len(IDLE)} idle plugins": IDLE}


def measure(root, disabled):
    """CPU ms until the first request, and then for each turn."""
    wait_for_full_speed()
    marks = []

    def observe(record, request):
        if record["turn"] in (0, 1, TURNS):
            marks.append(tree_usage(process.pid)[0] * 1000)

    with MockModel(root / "project", lambda record: None, observe) as mock:
        env = mock.environment(root)
        command = [Path(sys.executable).with_name("hookhost"), "run", "--quiet", f"BENCH turns={TURNS}"]
        process = subprocess.Popen(
            [*command, *(f"--disable={name}" for name in disabled)],
            cwd=root / "project",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        assert process.wait() == 0
    return marks[0], (marks[2] - marks[1]) / (TURNS - 1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        make_files(Path(folder, "project"), TURNS)
        cases, chance = list(enumerate(([], *CASES.values()))), random.Random(0)
        rounds = [
            {index: measure(Path(folder), disabled) for index, disabled in chance.sample(cases, len(cases))}
            for _ in range(RUNS)
        ]
    print("| CPU ms | to the first request | for a turn |\n|---|---|---|")
    print("| the whole command | {:.0f} | {:.2f} |".format(*(median(each[0][at] for each in rounds) for at in (0, 1))))
    for index, name in enumerate(CASES, start=1):
        # Each run is compared with its neighbour, since a machine's speed drifts.
        start, turn = (median(each[0][at] - each[index][at] for each in rounds) for at in (0, 1))
        print(f"| of which {name} | {start:.1f} | {turn:.2f} |")


if __name__ == "__main__":
    main()
