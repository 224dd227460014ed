"""One loaded copy of a plugin. While the plugin does not change, each new generation takes it over."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from ..errors import ConfigError
from .registrations import Registration, Registrations


@dataclass(eq=False, repr=False)
class Instance:
    """`listed_in` holds the registrations of each open generation that has this copy."""

    handlers: list[Callable[..., Any]] = field(default_factory=list)
    registered: dict[tuple[str, str], Registration] = field(default_factory=dict)
    listed_in: list[Registrations] = field(default_factory=list)
    settings: BaseModel | None = None
    scratch: dict[str, Any] = field(default_factory=dict)
    tasks: list[asyncio.Task[None]] = field(default_factory=list)

    def of_kind(self, kind: str) -> list[Registration]:
        return [each for each in self.registered.values() if each.kind == kind]

    def join(self, registrations: Registrations) -> None:
        self.listed_in.append(registrations)
        for each in self.registered.values():
            registrations.add(each)

    def add(self, registration: Registration) -> None:
        key = registration.kind, registration.name
        if key in self.registered and not registration.replaces:
            raise ConfigError(f"The {registration.kind} {registration.name} is registered twice.")
        self.registered[key] = registration
        for registrations in self.listed_in:
            registrations.add(registration)

    def remove(self, kind: str, name: str) -> None:
        if registration := self.registered.pop((kind, name), None):
            for registrations in self.listed_in:
                registrations.remove(kind, name, registration.plugin)
