"""Everything that plugins registered, with its owner, and who wins when two use one name."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..errors import ConfigError


class Registration(NamedTuple):
    kind: str
    name: str
    plugin: str
    value: Any
    replaces: bool = False


class Clash(ConfigError):
    def __init__(self, first: Registration, second: Registration) -> None:
        super().__init__(
            f"The plugins {first.plugin} and {second.plugin} both register the {first.kind} {first.name}. "
            f"Choose one, as in --set {shlex.quote(f'host.prefer.{first.kind}:{first.name}={second.plugin}')}"
        )
        self.plugins = first.plugin, second.plugin


class Registrations:
    """`version` counts changes, so that a run can tell cheaply whether its tools are still current."""

    def __init__(self, prefer: Mapping[str, str]) -> None:
        self.version = 0
        self._prefer = prefer
        self._claims: dict[str, dict[str, dict[str, Registration]]] = {}
        self._active: dict[str, tuple[int, dict[str, Registration]]] = {}

    def add(self, registration: Registration) -> None:
        claims = self._claims.setdefault(registration.kind, {}).setdefault(registration.name, {})
        claims[registration.plugin] = registration
        self.version += 1

    def remove(self, kind: str, name: str, plugin: str) -> None:
        self._claims.get(kind, {}).get(name, {}).pop(plugin, None)
        self.version += 1

    def all(self) -> list[Registration]:
        return [each for names in self._claims.values() for claims in names.values() for each in claims.values()]

    def names(self, kind: str) -> list[str]:
        return [name for name, claims in self._claims.get(kind, {}).items() if claims]

    def active(self, kind: str) -> dict[str, Registration]:
        """The registration in force for each name of one kind, by name."""
        if (known := self._active.get(kind)) is None or known[0] != self.version:
            version, names = self.version, self._claims.get(kind, {})
            winners = {name: self._winner(names[name]) for name in sorted(names) if names[name]}
            known = self._active[kind] = version, winners
        return known[1].copy()

    def tool(self, name: str) -> Registration | None:
        """A tool, whether it is switched on or not."""
        if claims := self._claims.get("tool", {}).get(name):
            return self._winner(claims)
        if claims := self._claims.get("optional tool", {}).get(name):
            winner = self._winner(claims)
            return Registration("tool", name, winner.plugin, winner.value())
        return None

    def tool_names(self) -> list[str]:
        return [*self.names("tool"), *self.names("optional tool")]

    def overriding(self, registration: Registration) -> str | None:
        """The plugin whose registration is in force in place of this one."""
        with contextlib.suppress(ConfigError):
            winner = self._winner(self._claims[registration.kind][registration.name])
            return None if winner is registration else winner.plugin
        return None

    def clashes(self) -> Iterator[Clash]:
        """One for each name that two plugins claim, with nothing to settle it."""
        for claims in (claims for names in self._claims.values() for claims in names.values() if len(claims) > 1):
            try:
                self._winner(claims)
            except Clash as clash:
                yield clash

    def _winner(self, claims: dict[str, Registration]) -> Registration:
        first, *others = [each for each in claims.values() if each.replaces] or claims.values()
        if (preferred := self._prefer.get(f"{first.kind}:{first.name}")) in claims:
            return claims[preferred]
        if others:
            raise Clash(first, others[0])
        return first
