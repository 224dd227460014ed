"""`hookhost doctor`"""

import asyncio
import contextlib
import importlib.metadata
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..contracts.findings import Finding
from ..errors import ConfigError, describe
from ..registry.generation import Generation
from .options import Dev, Disable, ModelName, Set, coding_agent, user_folder
from .screen import show
from .survey import sources_here

SECRET_NAME = r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|HEADERS"
SHORTEST_SECRET = 8


def doctor(model: ModelName = None, dev: Dev = None, disable: Disable = None, assignments: Set = None) -> int:
    """Find faults in the set-up, and say how to fix them. It makes no network request."""
    from ..loop.rehearsal.checks import run_checks

    found = [("hookhost", _describe_installation()), ("user folder", _check_user_folder(user_folder()))]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            sources = sources_here([*(assignments or ()), *([f"host.model={model}"] if model else [])], disable, dev)
            generation = Generation(sources)
            found += _check_loading(generation)
            found += asyncio.run(run_checks(sources, generation, coding_agent()))
    except (ConfigError, OSError) as error:
        found.append(
            ("settings", Finding("fault", describe(error), "The other checks can run once this is put right."))
        )

    width, said = max(len(topic) for topic, _ in found), set[Finding]()
    for topic, finding in found:
        if finding not in said:  # one cause can trip several checks
            said.add(finding)
            lines = "\n".join(filter(None, [str(finding.text), finding.fix])).replace("\n", "\n" + " " * (width + 9))
            show(_without_secrets(f"{finding.level:<5}  {topic:<{width}}  {lines}"))
    faults = sum(finding.level == "fault" for finding in said)
    show(f"\n{faults or 'No'} fault{'s' * (faults != 1)}.")
    return 1 if faults else 0


def _describe_installation() -> Finding:
    version, python = importlib.metadata.version("hookhost"), sys.version.split()[0]
    return Finding("ok", f"Version {version}, on Python {python} at {sys.executable}.")


def _check_user_folder(home: Path) -> Finding:
    for folder in (home, home / "sessions", home / "trust"):
        existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        try:
            tempfile.TemporaryFile(dir=existing).close()
        except OSError as error:
            fix = "Make it a folder that you can write in, or set HOOKHOST_HOME to another."
            return Finding("fault", f"Nothing can be saved in {existing}: {error.strerror}.", fix)
    return Finding("ok", f"{home} can be written.")


def _check_loading(generation: Generation) -> Iterator[tuple[str, Finding]]:
    if (project := generation.project) and project.trusted:
        yield "project", Finding("ok", f"{project.root} is trusted.")
    yield "plugins", Finding("ok", f"Loaded: {', '.join(each.name for each in generation.loaded) or 'none'}.")
    if disabled := [each.name for each in generation.plugins if each.standing == "disabled"]:
        yield "plugins", Finding("note", f"Disabled: {', '.join(disabled)}.")
    yield from (("loading", Finding("note", warning)) for warning in generation.warnings())
    yield from (("loading", Finding("fault", str(fault))) for fault in generation.faults())


def _without_secrets(text: str) -> str:
    """People paste this report into bug reports, and a plugin's message may quote anything."""
    for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
        if len(value.strip()) >= SHORTEST_SECRET and re.search(SECRET_NAME, name, re.IGNORECASE):
            text = text.replace(value.strip(), f"${name}")
    return re.sub(r"(?<=://)[^/\s]+@", "***@", text)
