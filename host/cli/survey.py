"""Loads the plugins in order to look at them. None is started, and a broken one stops nothing."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ..contracts.home import expand_home
from ..registry.dev import dev_parts
from ..registry.generation import Generation, Sources
from ..registry.settings import environment_layers
from ..trust.project import open_project
from .options import flag_layers, user_folder
from .screen import say


def sources_here(
    assignments: Sequence[str] | None = None, disable: Sequence[str] | None = None, dev: Sequence[Path] | None = None
) -> Sources:
    """What a run in the current folder would load from."""
    home, paths = user_folder(), [expand_home(path).resolve() for path in dev or ()]
    project = open_project(Path.cwd(), home, [part for path in paths for part in dev_parts(path)])
    overrides = [*environment_layers(os.environ), *flag_layers(assignments, disable)]
    return Sources(home=home, project=project, overrides=overrides, dev=paths)


def survey(
    assignments: Sequence[str] | None = None, disable: Sequence[str] | None = None, dev: Sequence[Path] | None = None
) -> Generation:
    with contextlib.redirect_stdout(sys.stderr):
        return Generation(sources_here(assignments, disable, dev))


def warn_about(generation: Generation) -> None:
    for warning in generation.warnings():
        say(f"warning: {warning}")
    for fault in generation.faults():
        say(f"warning: a run would stop here: {fault}")
