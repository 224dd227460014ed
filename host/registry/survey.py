"""What a generation is made from on disk, read without running any of it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import ConfigError
from ..trust.project import GATED, USER_FILES, Project, Trust, open_project, read_user_folder
from .code import Package
from .dev import dev_parts, dev_plugins
from .generation import Generation


@dataclass(frozen=True)
class Survey:
    """Two that are equal would load the same. `files` are keyed by where they were found, and their name there."""

    files: Mapping[tuple[object, str], bytes]
    trust: Trust | None
    project: Project | None = field(compare=False)

    def lacks_part_of(self, earlier: Survey) -> bool:
        """Whether a file has gone or is empty, as it is for a moment in many a save."""
        return any(content and not self.files.get(key) for key, content in earlier.files.items())


def survey(generation: Generation, project_start: Path | None) -> Survey:
    home, exempt = generation.home, [part for path in generation.dev for part in dev_parts(path)]
    project = open_project(project_start, home, exempt) if project_start else None
    found: dict[object, Mapping[str, bytes]] = {}
    if project:
        found[project.root] = project.snapshot.files
    if home:
        found[home] = read_user_folder(home).files
    for plugin in generation.loaded:
        if isinstance(plugin.code, Package):
            found[plugin.location] = plugin.code.on_disk()
    for path in generation.dev:
        with contextlib.suppress(ConfigError):  # loading it says what is wrong
            found |= {plugin.location: plugin.code.stamp() for plugin in dev_plugins(path)}
    files = {(where, name): content for where, each in found.items() for name, content in each.items()}
    return Survey(files, project.trust if project else None, project)


def surveyed_paths(generation: Generation) -> list[Path]:
    """Where a change could make the next survey differ."""
    home = generation.home
    paths = [path for plugin in generation.loaded if (path := plugin.code.path)]
    paths += [part for path in generation.dev for part in (path, *dev_parts(path))]
    paths += [home / name for name in (*USER_FILES, "trust")] if home else []
    paths += [generation.project.root / name for name in GATED] if generation.project else []
    return paths
