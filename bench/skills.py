"""What 2,000 skills add to a repeated start, up to the first request. Run it with the Python that has hookhost."""

import resource
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from mock_model import MockModel
from steady import wait_for_full_speed

COMMAND = Path(sysconfig.get_path("scripts"), "hookhost")
RUNS = 15
BODY = "".join(f"{step}. Check the input → write the result, and say what changed.\n" for step in range(100))
WHAT = "Use when the task is about subject {0}, such as reading, checking or converting its files. " * 3
# The ways in which real files write a description.
STYLES = ("{}", '"{}"', ">\n  {}", "Use when: {}")
CASES = {  # name: (how many, where, the files beside each)
    "no skills": (0, "project/.claude", ()),
    "20 in the project": (20, "project/.claude", ()),
    "2,000 of the user's": (2000, "user/.claude", ()),
    "2,000 in the project": (2000, "project/.claude", ()),
    "2,000 in the project, each with a script and a page": (2000, "project/.claude", ("scripts/run.py", "more.md")),
}


def prepare(root, count, where, beside, mock):
    (root / "project/.claude").mkdir(parents=True)
    for number in range(count):
        description = STYLES[number % len(STYLES)].format(WHAT.format(number))
        skill = f"---\nname: skill-{number}\ndescription: {description}\nlicense: MIT\n---\n\n{BODY}"
        for name, text in {"SKILL.md": skill, **dict.fromkeys(beside, BODY)}.items():
            path = root / where / f"skills/skill-{number}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    env = mock.environment(root / "user")

    def hookhost(*arguments):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
        subprocess.run([COMMAND, *arguments], cwd=root / "project", env=env, **options)

    hookhost("trust", "--yes")
    return hookhost


def cpu_ms():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def main():
    with tempfile.TemporaryDirectory() as folder:
        records = []
        mock = MockModel(Path(folder), lambda record: None, lambda record, request: records.append(record))
        cases = {name: prepare(Path(folder, str(at)), *case, mock) for at, (name, case) in enumerate(CASES.items())}
        time.sleep(2)  # files that have only just changed are read at every start
        times, work, sizes = {name: [] for name in cases}, {name: [] for name in cases}, {}
        for _ in range(RUNS):  # in turn, so that a busy moment falls on all alike
            for name, hookhost in cases.items():
                wait_for_full_speed()
                before, started = cpu_ms(), time.monotonic()
                hookhost("run", "BENCH turns=0")
                times[name].append((records[-1]["arrived"] - started) * 1000)
                work[name].append(cpu_ms() - before)
                sizes[name] = records[-1]["system_bytes"] + records[-1]["tools_bytes"]
    print("| | first request, ms | added, ms | added to the whole run, CPU ms | prompt and tools, bytes |")
    print("|---|---|---|---|---|")
    for name in cases:
        added, added_cpu = (min(each[name]) - min(each["no skills"]) for each in (times, work))
        print(f"| {name} | {min(times[name]):.0f} | {added:.0f} | {added_cpu:.0f} | {sizes[name]:,} |")


if __name__ == "__main__":
    main()
