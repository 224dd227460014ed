"""What the cases work on. Code is the standard library's and prose is the manual's, so nobody tuned to either."""

import functools
import itertools
import json
import os
import subprocess
import sysconfig
from pathlib import Path

from support import write_files

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
MANUAL = Path(__file__).resolve().parents[2] / "docs"


@functools.cache
def _text_of(folder, pattern):
    return "".join(path.read_text(errors="replace") for path in sorted(folder.glob(pattern)))


def _piece(text, size, start):
    start %= len(text)
    return (text * (1 + (start + size) // len(text)))[start : start + size]


def code(size, start=0):
    return _piece(_text_of(STANDARD_LIBRARY, "*.py"), size, start)


def prose(size, start=0):
    return _piece(_text_of(MANUAL, "*.md"), size, start)


def minified(size):
    return "".join(code(2 * size).split())[:size]


def modules(project, count):
    """Files of 2 KB, and their names."""
    files = {f"src/module_{number}.py": code(2000, number * 2000) for number in range(count)}
    write_files(project, files)
    return list(files)


@functools.cache
def repository(scratch, count):
    """Tracked files of 200 bytes, 20 to a folder. It is made once, so no case may change it.

    They are hard links to 1,000 files, which are much quicker to make and to remove.
    """
    names = [path.stem for path in sorted(STANDARD_LIBRARY.glob("[a-z]*.py"))]
    root = scratch / f"repository_{count}"
    write_files(scratch, {f"contents_{count}/{number}": code(200, number * 200) for number in range(1000)})
    for first in range(0, count, 20):
        (folder := root / f"packages/part_{first // 2000}/{names[first // 20 % len(names)]}_{first}").mkdir(
            parents=True
        )
        for number in range(first, first + 20):
            (folder / f"{names[number % len(names)]}.py").hardlink_to(scratch / f"contents_{count}/{number % 1000}")
    (root / ".gitignore").write_text("*.log\nbuild/\n")
    for arguments in (["init", "-q"], ["add", "-A"]):
        subprocess.run(["git", *arguments], cwd=root, check=True)
    return root


class Sample:
    """A real session of one prompt, from which longer ones and many are made."""

    def __init__(self, path):
        self.folder, self.id = path.parent, path.stem
        self.header, *entries = map(json.loads, path.read_text().splitlines())
        self.opening = [each for each in entries if each["type"] not in ("message", "call", "run")]
        self.exchange = [each for each in entries if each not in self.opening]
        self._serial = itertools.count()

    def write(self, prompts, *, retried=False, age=0):
        """With `retried`, each prompt has two answers, and the session goes on from each of them in turn."""
        id, lines = os.urandom(6).hex(), []

        def hang(entries, parent):
            call = f"toolu_stored_{next(self._serial)}"
            for entry in entries:
                entry = entry | {"id": os.urandom(6).hex(), "parent_id": parent}
                lines.append(json.dumps(entry, separators=(",", ":")).replace("toolu_sample", call))
                parent = entry["id"]
            return parent

        leaf = hang(self.opening, None)
        for number in range(prompts):
            ends = [hang(self.exchange, leaf) for _ in range(1 + retried)]
            leaf = ends[number % len(ends)]
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{id}.jsonl"
        path.write_text("\n".join([json.dumps(self.header | {"id": id}), *lines, ""]))
        os.utime(path, (path.stat().st_mtime - age,) * 2)
        return id
