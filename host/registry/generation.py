"""One consistent set of loaded plugins, with their settings, registrations and handlers."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..contracts.entries import SessionStore
from ..errors import ConfigError, choices, did_you_mean
from ..trust.folder import Folder
from ..trust.project import Project, read_user_folder
from .api import Registry
from .contributed import SettingsFile, Surroundings, layers_of
from .dev import dev_plugins
from .discovery import Origin, Plugin, choose, extension_plugins, starting_plugins
from .hooks import Hooks
from .instance import Instance
from .loading import failure_noted, interrupted_after, load_plugin
from .registrations import Registrations
from .settings import HostSettings, Layer, SettingError, Settings, canonical, file_layer

LOAD_TIME_SETTINGS = frozenset(
    {"disable", "require", "prefer", "handler_deadline", "load_deadline", "max_runs", "store"}
)


def installed() -> Sequence[EntryPoint]:
    return tuple(entry_points(group="hookhost"))


@dataclass(frozen=True, eq=False, repr=False)
class Sources:
    """Where a generation comes from. With `plugins` None, every installed plugin is one."""

    plugins: Sequence[object] | None = None
    extra_plugins: Sequence[object] = ()
    home: Path | None = None
    project: Project | None = None
    overrides: Sequence[Layer] = ()
    dev: Sequence[Path] = ()
    entry_points: Sequence[EntryPoint] = field(default_factory=installed)


class Generation:
    """Loading notes each plugin's failure and goes on, so that all can be listed. `check` is what stops a run.

    A plugin whose code and settings are as they were in `previous` is taken over, and not loaded again.
    """

    def __init__(self, sources: Sources, previous: Generation | None = None) -> None:
        self.home, self.project, self.dev = sources.home, sources.project, sources.dev
        found = starting_plugins(sources.entry_points, sources.plugins, sources.extra_plugins)
        self.folders: list[Folder] = []
        layers: list[Layer] = []
        if self.home:
            found += self._read(read_user_folder(self.home), "user", layers, trusted=True)
        if self.project:
            found += self._read(
                self.project.snapshot.under(".hookhost"), "project", layers, trusted=self.project.trusted
            )
        in_development = [plugin for path in self.dev for plugin in dev_plugins(path)]
        places = {plugin.location for plugin in in_development}
        found = [each for each in found if each.origin not in ("user", "project") or each.location not in places]

        self.overrides = sources.overrides
        self.settings = Settings([*layers, *sources.overrides])
        self.host_settings = self.settings.table("host", HostSettings)
        self.plugins = choose([*found, *in_development], self.host_settings.disable)
        self.registrations = Registrations(self.host_settings.prefer)
        self.instances: dict[str, Instance] = {}
        hooks = self._load(previous)
        self.settings_files = self._read_settings_files()
        self._add_layers(layers)
        self.events = list(hooks.events.values())
        self.chains = hooks.chains(self.host_settings.handler_deadline)

    @functools.cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {name: self.settings.table(name, model) for name, model in self._models().items()}

    @property
    def loaded(self) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.standing == "loaded"]

    def chosen_store(self) -> SessionStore | None:
        """The one that `host.store` names."""
        if not (name := self.host_settings.store):
            return None
        stores = self.registrations.active("session store")
        if name not in stores:
            self.check()
            raise ConfigError(f"host.store: no plugin has a session store named {name}.{choices(name, stores)}")
        store: SessionStore = stores[name].value(self.home)
        return store

    def check(self, *, at_start: bool = True) -> None:
        """Raise if a run must not start. Whatever is missing may have been a guard."""
        for fault in self.faults(at_start=at_start):
            raise fault

    def faults(self, *, at_start: bool = True) -> Iterator[ConfigError]:
        if self.project and self.project.trust == "changed":
            yield ConfigError(
                f"The hookhost files of {self.project.root} changed since you trusted them. "
                "Run `hookhost trust` to see what changed."
            )
        elif self.project and self.project.shadows and not self.project.trusted:
            yield ConfigError(
                f"{self.project.root / '.hookhost'} would take the place of {self.project.shadows}, guards and all. "
                "Run `hookhost trust` to accept that."
            )
        for plugin in self.plugins:
            if isinstance(plugin.error, SettingError):
                yield plugin.error
            elif plugin.standing == "broken":
                advice = f"To run without the plugin {plugin.name}: --disable" if at_start else "The plugin is"
                yield ConfigError(f"{plugin.note} ({advice} {plugin.name})")
        yield from self.registrations.clashes()
        for check in (self._check_required, self._check_tables):
            try:
                check()
            except ConfigError as error:
                yield error

    def warnings(self) -> list[str]:
        names = [plugin.name for plugin in self.plugins]
        warnings = [
            f"{name} is disabled, but no such plugin is installed.{did_you_mean(name, names)}"
            for name in dict.fromkeys(self.host_settings.disable)
            if canonical(name) not in map(canonical, names)
        ]
        warnings += [
            f"The {plugin.origin} plugin {plugin.name} is replaced {plugin.note}."
            for plugin in self.plugins
            if plugin.standing == "replaced" and plugin.note.casefold().endswith(".py")
        ]
        tools = self.registrations.tool_names()
        folded = set(map(str.casefold, tools))
        warnings += [
            f"{handler.name} handles the tool {name}, which no plugin has.{hint}"
            for chain in self.chains.values()
            for handler in chain
            for name in sorted((handler.tools or frozenset()) - folded)
            if (hint := did_you_mean(name, tools))
        ]
        if project := self.project:
            warnings += [f"{path} links out of the project, so it was skipped." for path in project.snapshot.outside]
            if project.trust == "untrusted" and (paths := list(project.snapshot.files)):
                skipped = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
                remedy = (
                    "Run `hookhost trust`" if project.approvals else 'To find your approvals, give home="~/.hookhost"'
                )
                warnings.append(f"This project is not trusted, so hookhost skipped {skipped}. {remedy}.")
        return warnings

    def tables(self, overrides: Sequence[Layer]) -> Mapping[str, Any]:
        """The settings of the host and of each plugin, with a run's own on top."""
        models = self._models()
        Settings(overrides).check_tables(models)
        for layer in overrides:
            for key in layer.tables.get("host", {}).keys() & LOAD_TIME_SETTINGS:
                raise SettingError(f"host.{key} takes effect when plugins load. Give it to the Host, not to a run.")
        settings = Settings([*self.settings.layers, *overrides])
        changed = {table for layer in overrides for table in layer.tables}
        return {
            name: settings.table(name, model) if canonical(name) in changed else self.defaults[name]
            for name, model in models.items()
        }

    def close(self, still_open: Iterable[Generation] = ()) -> None:
        in_use = {plugin.code for generation in still_open for plugin in generation.plugins}
        for code in {plugin.code for plugin in self.plugins} - in_use:
            code.close()
        for instance in self.instances.values():
            instance.listed_in.remove(self.registrations)

    def _models(self) -> dict[str, type[BaseModel]]:
        return {"host": HostSettings} | {
            name: each.value for name, each in self.registrations.active("settings").items()
        }

    def _read(self, folder: Folder, origin: Origin, layers: list[Layer], *, trusted: bool) -> list[Plugin]:
        layers.append(file_layer(folder, trusted=trusted))
        plugins = extension_plugins(folder.under("extensions"), origin)
        if trusted:
            self.folders.append(folder)
        else:
            for plugin in plugins:
                plugin.standing, plugin.note = "untrusted", "Run `hookhost trust` to load it."
        return plugins

    def _load(self, previous: Generation | None) -> Hooks:
        hooks = Hooks()
        earlier = {(each.name, each.origin, each.location): each for each in previous.loaded} if previous else {}
        for plugin in self.loaded:
            with failure_noted(plugin):
                old, kept = earlier.get((plugin.name, plugin.origin, plugin.location)), None
                if previous and old and old.code.stamp() == plugin.code.stamp():
                    plugin.code, kept = old.code, self._if_settings_hold(plugin, previous.instances[plugin.name])
                instance = self.instances[plugin.name] = kept or Instance()
                instance.join(self.registrations)
                if not kept:
                    with interrupted_after(self.host_settings.load_deadline):
                        instance.handlers = load_plugin(plugin, Registry(plugin.name, instance, self.settings))
                for each in instance.of_kind("event"):
                    hooks.define(each.value)
        # Handlers come second, so that a plugin can handle an event that a later one defines.
        for plugin in self.loaded:
            with failure_noted(plugin):
                hooks.add(plugin, self.instances[plugin.name].handlers)
        return hooks

    def _read_settings_files(self) -> list[SettingsFile]:
        files: list[SettingsFile] = []
        sources = self.registrations.active("settings source")
        for plugin in (each for each in self.loaded if each.name in sources):
            with failure_noted(plugin):
                files += sources[plugin.name].value(Surroundings(self.home, self.project, self.registrations))
        return files

    def _add_layers(self, own: Sequence[Layer]) -> None:
        """`own` are the user's config.toml and the project's, where there are such folders."""
        if files := self.settings_files:
            known, trusted = self._models(), bool(self.project and self.project.trusted)
            user, project = (own[:1], own[1:]) if self.home else ((), own)
            user = [*layers_of(files, "user", known, trusted=True), *user]
            project = [*layers_of(files, "project", known, trusted=trusted), *project]
            self.settings = Settings([*user, *project, *self.overrides])

    def _if_settings_hold(self, plugin: Plugin, instance: Instance) -> Instance | None:
        old = instance.settings
        return (
            instance
            if old is None or self.settings.table(plugin.name, type(old)).model_dump() == old.model_dump()
            else None
        )

    def _check_tables(self) -> None:
        idle = [plugin.name for plugin in self.plugins if plugin.standing != "loaded"]
        self.settings.check_tables(self._models(), [*idle, *self.host_settings.disable])

    def _check_required(self) -> None:
        standings = {canonical(plugin.name): plugin.standing for plugin in (*self.plugins, *self.loaded)}
        for name in self.host_settings.require:
            standing = standings.get(canonical(name))
            if standing != "loaded":
                layer = next(
                    each for each in self.settings.layers if name in each.tables.get("host", {}).get("require", ())
                )
                hint = did_you_mean(name, (plugin.name for plugin in self.plugins)) if standing is None else ""
                hint = " Run `hookhost trust` to load it." if standing == "untrusted" else hint
                raise ConfigError(
                    f"{layer.locate(('host', 'require'))}: the plugin {name} is required, "
                    f"but it is {standing or 'not installed'}.{hint}"
                )
