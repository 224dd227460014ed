"""The hooks and plugin folders that are in force."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hookhost import ConfigError, Context, Finding, FrontMatter, McpServer, Placed, Shelf, place
from hookhost.events import SkillLoaded

from .declared import TOOL_EVENTS, Declared, Hook, own_hooks
from .documents import Document
from .fetching import Source
from .files import HOOK_KEYS, ClaudeFile
from .folders import Files, PluginFolder
from .places import SKILL_HOOKS, user_folder


class Setup:
    """`errors` stop a run, because what could not be loaded may be a guard."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.all_files = [each for each in ctx.settings_files if isinstance(each, ClaudeFile)]
        self.files = [each for each in self.all_files if each.origin == "user" or _is_trusted(ctx)]
        self.findings: list[Finding] = [finding for each in self.all_files for finding in each.findings]
        self.errors: list[str] = []
        self.plugins: dict[str, PluginFolder] = {}
        self.hooks_by_file: dict[Path, list[Hook]] = {}
        switches = [each.document.values.get("disableAllHooks") for each in self.files]
        self.hooks_are_off = next((each for each in reversed(switches) if each is not None), False) is True
        self.forbids_bypass = next(filter(None, map(_forbids_bypass, self.files)), None)

        for file in self.files:
            self.hooks_by_file[file.path] = self._take(_hooks_of(file.document, ctx))
        self.own_hooks = self._take(own_hooks(ctx.settings.hooks, ctx))
        for spec in ctx.settings.plugins:
            with self._errors_noted():
                self._add_named(spec)
        with self._errors_noted():
            self._add_enabled()
        theirs = [*self.hooks_by_file.values(), *(each.hooks for each in self.plugins.values())]
        self.hooks = [*(hook for hooks in theirs for hook in hooks if not self.hooks_are_off), *self.own_hooks]

    @classmethod
    def of(cls, ctx: Context) -> Setup:
        setup: Setup = ctx.shared_cache.get("setup") or ctx.shared_cache.setdefault("setup", cls(ctx))
        return setup

    def _take(self, declared: Declared) -> list[Hook]:
        self.findings += declared.findings
        return declared.hooks

    @contextlib.contextmanager
    def _errors_noted(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.errors.append(str(error))
        except (OSError, ValueError) as error:
            self.errors.append(f"A Claude plugin folder cannot be read: {error}.")

    def _add_named(self, spec: Placed) -> None:
        source, project = Source.of(spec, self._ctx), self._ctx.project
        if not source.folder.is_dir():
            why = "is not fetched yet. Run `hookhost claude fetch`" if source.url else "is not a folder"
            raise ConfigError(f"{spec.place}: {source.shown} {why}.")
        self._add(source.folder, Files(project.snapshot if project and source.gated else None), source.name)

    def _add_enabled(self) -> None:
        """Those that Claude Code has installed, and that its settings switch on."""
        choices = {key: (on, file) for file in self.files for key, on in file.document.table("enabledPlugins").items()}
        wanted = {key: file for key, (on, file) in choices.items() if on and key.partition("@")[0] not in self.plugins}
        record = (
            Files().document(user_folder() / "plugins/installed_plugins.json") if wanted and self._ctx.home else None
        )
        for key, file in wanted.items():
            if folder := _installed(record.table("plugins").get(key) if record else None, self._ctx):
                self._add(folder, Files(), key.partition("@")[0])
            else:
                problem = f"{file.document.place('enabledPlugins', key)}: the plugin {key} is not installed."
                self.findings.append(
                    Finding("fault", problem, "Name its folder or its URL in the setting claude.plugins.")
                )

    def _add(self, root: Path, files: Files, name: str | None) -> None:
        plugin = PluginFolder(root, files, name, self._options(), self._ctx)
        if (first := self.plugins.setdefault(plugin.name, plugin)) is plugin:
            self.findings += plugin.findings
        elif first.root != plugin.root:
            self.findings.append(
                Finding("fault", f"{place(plugin.root)} is skipped: {place(first.root)} is also named {plugin.name}.")
            )

    def _options(self) -> dict[str, dict[str, Any]]:
        """By the plugin's name."""
        options: dict[str, dict[str, Any]] = {}
        for document in (each.document for each in self.files):
            for key in document.table("pluginConfigs"):
                options.setdefault(key.partition("@")[0], {}).update(document.table("pluginConfigs", key, "options"))
        return options


def hooks_in_force(ctx: Context) -> list[Hook]:
    """Those of the files, of the skills that this session has used, and of the agent and those above it."""
    setup, hooks = Setup.of(ctx), []
    if setup.hooks_are_off:
        return setup.hooks
    for path, skill in ctx.root.state.get(SKILL_HOOKS, {}).items():
        if skill["source"] != "project" or _is_trusted(ctx):
            plugin = setup.plugins.get(skill["source"].removeprefix("plugin "))
            hooks += _of_front_matter(skill["fields"], place(path), plugin.variables if plugin else {}, ctx)
    own = _of_front_matter(ctx.agent.front_matter, f"the agent {ctx.agent.name}", {}, ctx)
    hooks += [
        dataclasses.replace(each, event="SubagentStop") if each.event == "Stop" and ctx.parent else each for each in own
    ]
    above = ctx
    while above.parent:
        above = above.parent
        theirs = _of_front_matter(above.agent.front_matter, f"the agent {above.agent.name}", {}, ctx)
        hooks += [each for each in theirs if each.event in TOOL_EVENTS]
    return [*setup.hooks, *hooks]


def adopt(event: SkillLoaded, ctx: Context) -> None:
    """A skill's hooks hold from its first use to the end of the session."""
    fields = {key: value for key, value in event.fields.items() if key.casefold() == "hooks"}
    ctx.root.state.setdefault(SKILL_HOOKS, {})[event.path] = {"source": event.source, "fields": fields}


def shelves(ctx: Context, kind: str, stop_at: str | None) -> list[Shelf]:
    return [shelf for plugin in Setup.of(ctx).plugins.values() for shelf in plugin.shelves(kind, stop_at)]


def servers(ctx: Context) -> list[McpServer]:
    found = [server for plugin in Setup.of(ctx).plugins.values() for server in plugin.servers]
    for server in found:
        make_data_folder(server.variables or {})
    return found


def make_data_folder(variables: Mapping[str, str]) -> None:
    if folder := variables.get("CLAUDE_PLUGIN_DATA"):
        Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)


def _hooks_of(settings: Document, ctx: Context) -> Declared:
    declared = Declared(ctx).read(settings.values.get("hooks"), functools.partial(settings.place, "hooks"))
    for key, value in settings.values.items():
        if key != "hooks" and key.casefold() in HOOK_KEYS and value:
            declared.unreadable({key: value}, settings.place(key), f"it belongs under `hooks`, not `{key}`")
    return declared


def _of_front_matter(fields: Mapping[str, str], where: str, variables: Mapping[str, str], ctx: Context) -> list[Hook]:
    parsed: dict[object, list[Hook]] = ctx.shared_cache.setdefault("front matter", {})
    if (key := (where, *fields.items())) not in parsed:
        declared = Declared(ctx, variables).read_front_matter(FrontMatter(fields), where)
        parsed[key] = declared.hooks
        for finding in (each for each in declared.findings if each.level == "fault"):
            ctx.notify(finding.text, warning=True)
    return parsed[key]


def _is_trusted(ctx: Context) -> bool:
    return bool(ctx.project and ctx.project.trusted)


def _forbids_bypass(file: ClaudeFile) -> str | None:
    keys = ("permissions", "disableBypassPermissionsMode")
    return file.document.place(*keys) if file.document.table(keys[0]).get(keys[1]) in ("disable", True) else None


def _installed(installs: Any, ctx: Context) -> Path | None:
    """The copy for this project, or else any."""
    here = str(ctx.project.root) if ctx.project else None
    known = [each for each in (installs if isinstance(installs, list) else [installs]) if isinstance(each, dict)]
    known.sort(key=lambda each: each.get("projectPath") != here)
    folders = (Path(each["installPath"]) for each in known if isinstance(each.get("installPath"), str))
    return next((folder for folder in folders if folder.is_absolute() and folder.is_dir()), None)
