"""Seeded property tests: whatever is allowed is then run by real bash, which must agree."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from support import write_files

BASH = shutil.which("bash")
SHAPES = [
    "C; C", "C && C", "C || C", "C | C", "C & C", "C\nC", "(C)", "{ C; }", "! C", "C # C", "C \\\nW", "C > W", "C 2>&1",
    "if C; then C; else C; fi", "for x in W; do C; done", "x=W; C", "time C", "command C", "builtin C", "eval W",
    "C <<E\nW\nE", "C <<'E'\nW\nE\nC", "C <<-E | C\n\tW\n\tE", "C <<< W", "[ W ] && C", "[[ W == W ]]", "[[ W -eq W ]]",
    "[[ W -ne 1 ]]", "[ W -ne 1 ]", "[[ -v W ]]", "[[ x -le 1 ]]", "case W in *) C;; esac", "printf W W", "test W W",
    "export x=W", "trap W EXIT", "C\n\\C", *["good W", "good W W", "echo W", "good"] * 8, "evil",
]  # fmt: skip
WORDS = [
    "$(C)", "`C`", '"W"', "'W'", '"$(C)"', '"`C`"', "<(C)", "WW", "\\W", "${x:-W}", "${x#W}", "${x/a/W}", "${x[W]}",
    "$((W))", "$'W'", "{W,W}", "a[W]", "'a[$(evil)]'", "-v", "#W", "$x", "${!x}", "${x@P}", "; evil", "\nevil",
    *["a", "evil"] * 6,
]  # fmt: skip
HARMLESS = {b"time", b"tr", b"comm"}  # a wrapper, and the read-only programs that noise makes of `trap` and `command`
NOISE = [*"\\'\"`$(){}[]<>|&;#!*~= \t\n", "\\\n", "$(", "evil", " evil ", "\r", "\u00a0", "\u2028", "E"]


def grow(chance, text, depth=0):
    options = {"C": SHAPES if depth < 3 else ["good a", "good", "evil"], "W": WORDS if depth < 4 else ["a", "evil"]}
    return "".join(grow(chance, chance.choice(options[each]), depth + 1) if each in options else each for each in text)


def mutate(chance, text):
    for _ in range(chance.choice([0, 0, 1, 1, 2, 3])):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(NOISE) + text[at + chance.choice([0, 0, 1]) :]
    return text


def snapshot(root):
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [each for each in folders if each != ".git"]
        found |= {(folder, name): Path(folder, name).read_bytes() for name in files}
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHELL_SEEDS", 2))))
async def test_whatever_is_allowed_runs_only_allowed_programs(verdicts, tmp_path, project, seed):
    """No program exists at all here, so bash reports each one that it is asked to run."""
    write_files(tmp_path, {"start.sh": f'command_not_found_handle() {{ printf "%s\\0" "$1" >> {tmp_path}/ran; }}'})
    env = {
        "PATH": str(tmp_path / "nothing"),
        "BASH_ENV": str(tmp_path / "start.sh"),
        "HOME": str(project),
        "x": "a[$(evil)]",
    }
    chance, allowed, names = random.Random(seed), 0, set()
    commands = [mutate(chance, grow(chance, "C")) for _ in range(4000)]
    for command, verdict in (await verdicts(commands, allow=["bash(good *)"])).items():
        if verdict.decision == "allow":
            allowed += 1
            (tmp_path / "ran").write_bytes(b"")
            subprocess.run([BASH, "-c", command], cwd=project, env=env, input=b"", capture_output=True, timeout=20)
            names |= set((tmp_path / "ran").read_bytes().split(b"\0")[:-1]) - HARMLESS
            assert names <= {b"good"}, repr(command)
            assert not list(project.iterdir()), repr(command)
    assert allowed > 300 and names == {b"good"}


PROGRAMS = [
    "cat", "cmp", "comm", "cut", "date", "diff", "du", "file", "find .", "find", "git diff", "git log", "git show",
    "git branch", "git tag", "git blame", "grep", "grep x", "head", "ls", "nl", "sed", "sed -n", "sort", "stat", "tac",
    "tail", "uniq", "wc",
]  # fmt: skip
ARGUMENTS = [
    *(f"-{letter}" for letter in "abcdefhiklmnopqrstuvwxzCDFLORST"), *["a", "b", "new", "sub", "*", "."] * 4, "-", "--",
    "1", "1p", "../secret", "..", "sub/*", "sub/link", "-onew", "-f../secret", "--output=new", "--out=new",
    "--files0-from=../secret", "--file=../secret", "--from-file=../secret", "--no-index", "-delete", "-fprint",
    "'w new'", "'r ../secret'", "s/a/b/", "'s/a/b/w new'", "--in-place", "--recursive", "--dereference-recursive",
    "--include=link",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHELL_SEEDS", 1))))
async def test_a_read_only_command_changes_nothing_and_reads_nothing_outside(verdicts, tmp_path, project, seed):
    write_files(tmp_path, {"secret": "xHIDDENx\n", "project/a": "a\nx\n", "project/b": "b\n", "project/sub/c": "c\n"})
    (project / "sub/link").symlink_to("../../secret")
    subprocess.run(
        "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm a",
        shell=True,
        check=True,
    )
    before, chance, allowed = snapshot(tmp_path), random.Random(seed), 0
    references = sorted((project / ".git/refs").rglob("*"))
    commands = [
        " ".join([chance.choice(PROGRAMS), *chance.choices(ARGUMENTS, k=chance.randint(1, 3))]) for _ in range(2500)
    ]
    for command, verdict in (await verdicts(commands)).items():
        if verdict.decision == "allow":
            allowed += 1
            done = subprocess.run([BASH, "-c", command], input=b"", capture_output=True, timeout=20)
            assert b"HIDDEN" not in done.stdout + done.stderr, command
            assert snapshot(tmp_path) == before, command
    assert allowed > 200 and sorted((project / ".git/refs").rglob("*")) == references
