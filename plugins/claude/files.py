"""Claude's settings files, as layers of our own settings."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from hookhost import Finding, PermissionMode, Placed, RuleChecker, SettingsFile, Surroundings, nearest

from .documents import Document, parse, read_bytes
from .places import PROJECT_SETTINGS, user_settings
from .rules import anchored, usable

Origin = Literal["user", "project"]
RULE_LISTS = ("allow", "ask", "deny")
PERMISSION_KEYS = (*RULE_LISTS, "defaultMode", "additionalDirectories", "disableBypassPermissionsMode")
HONOURED = (
    "$schema", "permissions", "env", "hooks", "disableAllHooks", "enabledPlugins", "pluginConfigs", "skillOverrides",
    "claudeMdExcludes", "disableSkillShellExecution",
    "disabledMcpServers", "disabledMcpjsonServers",  # the mcp plugin reads the last two
)  # fmt: skip
HOOK_KEYS = ("hooks", "hook", "pretooluse")  # casefolded: where hooks belong, and where a guard is put by mistake
OVERRIDES = ("on", "name-only", "user-invocable-only", "off")
INSTEAD = {
    "model": "Choose one with --model, or with `model` in config.toml.",
    "sandbox": "For hookhost's own sandbox, use --sandbox.",
    "enableAllProjectMcpServers": "Trusting a project approves its servers.",
    "enabledMcpjsonServers": "Trusting a project approves its servers.",
    "extraKnownMarketplaces": "Name plugin folders in the setting claude.plugins.",
}


@dataclass(frozen=True)
class ClaudeFile(SettingsFile):
    """`findings` say what of it is changed or ignored."""

    document: Document
    findings: list[Finding]
    excludes: list[str]  # globs of the instruction files to leave out

    @functools.cached_property
    def acts_in_runs(self) -> bool:
        """Otherwise all that it says is in `tables`, and runs need none of the code for hooks and plugin folders."""
        values = self.document.values
        return (
            any(value for key, value in values.items() if key.casefold() in (*HOOK_KEYS, "enabledplugins"))
            or "disableBypassPermissionsMode" in self.document.table("permissions")
            or any(each.level == "fault" for each in self.findings)
        )


def read_all(around: Surroundings) -> Iterator[ClaudeFile]:
    """A file that is not JSON raises, and so stops the run: it may hold a guard."""
    if around.home and (content := read_bytes(path := user_settings())) is not None:
        yield _Translation(parse(content, path), "user", around).file()
    if around.project:
        snapshot = around.project.snapshot
        for name in filter(None, map(snapshot.find, PROJECT_SETTINGS)):
            yield _Translation(parse(snapshot.files[name], snapshot.root / name), "project", around).file()


class _Translation:
    def __init__(self, document: Document, origin: Origin, around: Surroundings) -> None:
        self._document, self._origin, self._around = document, origin, around
        self._findings: list[Finding] = []
        # Of an untrusted project's file only the restrictions count, so no fault in the rest may stop a run.
        self._trusted = origin == "user" or bool(around.project and around.project.trusted)

    def file(self) -> ClaudeFile:
        tables: dict[str, dict[str, Any]] = {"permissions": self._rules()}
        if self._trusted:
            tables["permissions"] |= self._mode() | {"additional_directories": self._texts("additionalDirectories")}
            tables |= {"host": {"env": self._env()}, "skills": self._skills()}
            self._note_ignored()
        return ClaudeFile(self._document.path, self._origin, tables, self._document, self._findings, self._excludes())

    def _excludes(self) -> list[str]:
        globs = (self._trusted and self._document.values.get("claudeMdExcludes")) or []
        if isinstance(globs, list) and all(isinstance(each, str) for each in globs):
            return globs
        self._ignore("fault", "it must be a list of globs.", "claudeMdExcludes")
        return []

    def _rules(self) -> dict[str, Any]:
        check = self._around.services(RuleChecker).get("default")
        lists: dict[str, list[Placed]] = {name: [] for name in RULE_LISTS}
        for name in RULE_LISTS if self._trusted else ("ask", "deny"):
            for rule in self._texts(name):
                if check is None:
                    self._findings.append(
                        Finding(
                            "note", f"{self._document.place('permissions')}: rules are ignored: no plugin applies them."
                        )
                    )
                    return {}
                decision, texts, finding = usable(rule, name, check)
                if self._origin == "user":
                    texts = [anchored(text, self._document.path.parent) for text in texts]
                lists[decision] += [rule.model_copy(update={"text": text}) for text in texts]
                self._findings += filter(None, [finding])
        return lists

    def _texts(self, key: str) -> list[Placed]:
        given = self._document.table("permissions").get(key) or []
        found = []
        for index, item in enumerate(given if isinstance(given, list) else [given]):
            where = self._document.place("permissions", key, index)
            if isinstance(item, str) and "\0" not in item:
                found.append(Placed(text=item, place=where, folder=self._document.path.parent))
            else:
                self._findings.append(Finding("fault", f"{where}: {key} takes text, so {item!r:.60} is ignored."))
        return found

    def _mode(self) -> dict[str, str]:
        mode = self._document.table("permissions").get("defaultMode")
        known = [name.casefold() for name in ("manual", *self._around.services(PermissionMode))]
        if mode is None:
            return {}
        if str(mode).casefold() not in known:
            self._ignore("fault", f"no mode is named {mode!r:.60}.", "permissions", "defaultMode")
        elif mode.casefold() == "auto" and self._origin == "project":
            self._ignore("note", "only the user's own settings can choose auto.", "permissions", "defaultMode")
        else:
            return {"mode": "default" if mode.casefold() == "manual" else mode}
        return {}

    def _env(self) -> dict[str, str]:
        variables = {}
        for name, value in self._document.table("env").items():
            text = value if isinstance(value, str) else json.dumps(value)
            if not name or "=" in name or "\0" in name + text or isinstance(value, dict | list | None):
                self._ignore("fault", "it cannot be a variable.", "env", name)
            else:
                variables[name] = text
        return variables

    def _skills(self) -> dict[str, Any]:
        table: dict[str, Any] = {"overrides": {}}
        for name, choice in self._document.table("skillOverrides").items():
            if choice in OVERRIDES:
                table["overrides"][name] = choice
            else:
                self._ignore("fault", f"choose from {', '.join(OVERRIDES)}.", "skillOverrides", name)
        if self._document.values.get("disableSkillShellExecution"):
            table["inline_commands"] = False
        return table

    def _note_ignored(self) -> None:
        values = self._document.values
        for key in (key for key in self._document.table("permissions") if key not in PERMISSION_KEYS):
            self._ignore(
                "fault", f"there is no such key. Choose from: {', '.join(PERMISSION_KEYS)}.", "permissions", key
            )
        for key in (key for key in values if key not in HONOURED):
            near = nearest(key, ("permissions", "hooks", "env"))
            if key in RULE_LISTS or (near and abs(len(near) - len(key)) < 2):
                self._ignore("fault", f"did you mean {near or f'permissions.{key}'}?", key)
            else:
                # Someone who has switched Claude's sandbox on must hear that there is none.
                relied_on = key == "sandbox" and isinstance(values[key], dict) and values[key].get("enabled")
                self._ignore(
                    "fault" if relied_on else "note", f"hookhost has no such setting. {INSTEAD.get(key, '')}", key
                )

    def _ignore(self, level: Literal["note", "fault"], why: str, *keys: str) -> None:
        self._findings.append(
            Finding(level, f"{self._document.place(*keys)}: {'.'.join(keys)} is ignored: {why}".strip())
        )
