"""The packages in hookhost's own environment, and the installer that changes them."""

import importlib
import importlib.metadata
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ...errors import HookhostError

PYTHON = (sys.executable, "-P")  # without -P, a project's own pip.py would run in place of pip


@dataclass(frozen=True)
class Distribution:
    """`source` is its direct_url.json, and empty for one from an index. `stamp` changes with each install."""

    name: str
    version: str
    plugins: tuple[str, ...]
    needs: frozenset[str]
    source: dict[str, Any]
    stamp: int

    @property
    def editable(self) -> bool:
        return bool(self.source.get("dir_info", {}).get("editable"))

    @property
    def path(self) -> Path | None:
        """The folder or archive on this machine that it was installed from."""
        url = urlsplit(self.source.get("url", ""))
        if url.scheme != "file" or "vcs_info" in self.source:
            return None
        return Path(unquote(url.path), self.source.get("subdirectory", "") if "dir_info" in self.source else "")

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def package_name(requirement: str) -> str:
    """The name that a requirement starts with, as package indexes compare it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def distributions() -> dict[str, Distribution]:
    importlib.invalidate_caches()
    found: dict[str, Distribution] = {}
    for each in importlib.metadata.distributions():
        if not (name := package_name(each.metadata["Name"] or "")) or name in found:
            continue
        # `each.files` would make a path of every file in the environment, which takes seconds.
        listed = re.search(r"^[^/\n]+/RECORD(?=,)", each.read_text("RECORD") or "", re.MULTILINE)
        record = Path(str(each.locate_file(listed[0]))) if listed else None
        found[name] = Distribution(
            name,
            each.version,
            tuple(point.name for point in each.entry_points.select(group="hookhost")),
            frozenset(map(package_name, each.requires or ())),
            json.loads(each.read_text("direct_url.json") or "{}"),
            record.stat().st_ctime_ns if record and record.exists() else 0,
        )
    return found


def run_installer(verb: str, arguments: Sequence[str]) -> None:
    """Its output goes to standard error, so that standard output holds only what became of the plugins."""
    if not importlib.util.find_spec("pip") and (uv := shutil.which("uv")):
        # --project keeps uv from obeying a uv.toml or pyproject.toml in the working folder.
        name, command = "uv", [uv, "--project", sys.prefix, "pip", verb, "--python", sys.executable]
    else:
        name, command = "pip", [*PYTHON, "-m", "pip", verb, *(["--yes"] if verb == "uninstall" else [])]
        if not importlib.util.find_spec("pip") and subprocess.call([*PYTHON, "-m", "ensurepip"], stdout=sys.stderr):
            raise HookhostError(f"{sys.prefix} has no pip, and uv is not on PATH. Install either.")
    if status := subprocess.call([*command, *arguments], stdout=sys.stderr):
        raise HookhostError(f"{name} could not {verb} that (status {status}). Its own message is above.")
