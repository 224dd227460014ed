#!/usr/bin/env python3
"""Set up this checkout in .venv, if that is not done yet, and run something in it.

python3 scripts/dev.py test [PYTEST ARGUMENTS]   the tests
python3 scripts/dev.py check                     ruff, mypy and import-linter
python3 scripts/dev.py ARGUMENTS                 hookhost, as in `demo` or `run "a prompt"`
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
CHECKS = ("ruff check", "ruff format --check", "mypy --strict", "lint-imports")


def run(*command, cwd=ROOT):
    if status := subprocess.call([str(part) for part in command], cwd=cwd):
        sys.exit(status)


def set_up(extras):
    """The stamp holds what was installed, so a change of dependencies or entry points installs again."""
    stamp, wanted = VENV / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv. This happens once, and takes a minute or two.", file=sys.stderr)
    if not (VENV / "bin/pip").exists():
        run(sys.executable, "-m", "venv", VENV)
    run(VENV / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}")
    stamp.write_bytes(wanted)


def main(arguments):
    if sys.version_info < (3, 14):  # noqa: UP036 (this script is what an older Python meets first)
        sys.exit(f"hookhost needs Python 3.14 or later, and this is {sys.version.split()[0]}.")
    if not arguments:
        sys.exit(__doc__)
    set_up("[dev]" if arguments[0] in ("test", "check") else "")
    if arguments[0] == "test":
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands compiles all the code anew
        run(VENV / "bin/pytest", "--numprocesses", "auto", "--maxprocesses", "4", *arguments[1:])
    elif arguments[0] == "check":
        for check in CHECKS:
            tool, *options = check.split()
            run(VENV / "bin" / tool, *options)
    else:
        os.execv(VENV / "bin/hookhost", ["hookhost", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
