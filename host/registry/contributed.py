"""Settings that a plugin reads from files of another format, and which then count like those of config.toml."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..errors import place
from ..trust.project import Project
from .registrations import Registrations
from .settings import Layer, canonical


@dataclass(frozen=True)
class SettingsFile:
    """One layer, just below the config.toml of the same origin. The trust gate applies to a project's.

    `tables` is laid out as config.toml is. An item of a list may be a `Placed`, to give its line.
    """

    path: Path
    origin: Literal["user", "project"]
    tables: Mapping[str, Mapping[str, Any]]


class Surroundings:
    """What a source of settings can see. Every plugin has loaded, but there is no `ctx` yet."""

    def __init__(self, home: Path | None, project: Project | None, registrations: Registrations) -> None:
        self.home, self.project, self._registrations = home, project, registrations

    def services[T](self, protocol: Callable[..., T]) -> dict[str, T]:
        return {name: each.value for name, each in self._registrations.active(protocol.__name__).items()}


SettingsSource = Callable[[Surroundings], Iterable[SettingsFile]]


def layers_of(files: Sequence[SettingsFile], origin: str, known: Collection[str], *, trusted: bool) -> list[Layer]:
    """A table that no loaded plugin reads is left out, since the file was not written for this set of plugins."""
    names = set(map(canonical, known))

    def layer(file: SettingsFile) -> Layer:
        tables = {canonical(name): dict(table) for name, table in file.tables.items() if canonical(name) in names}
        return Layer(tables, lambda _: place(file.path), trusted, file.path.parent)

    return [layer(file) for file in files if file.origin == origin]
