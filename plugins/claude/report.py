"""What `hookhost doctor` says: for each file what loaded, what is ignored, and why."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from hookhost import Confinement, Context, Finding, place

from .declared import Hook
from .files import ClaudeFile
from .gathering import Setup
from .instructions import Instructions
from .places import PROJECT_SETTINGS, saved_updates, user_folder
from .updates import saved

MANAGED = Path("/etc/claude-code/managed-settings.json")


def findings(ctx: Context) -> Iterator[Finding]:
    setup = Setup.of(ctx)
    yield from (_of_file(file, setup) for file in setup.all_files)
    if setup.own_hooks:
        yield Finding("ok", f"The setting claude.hooks: {_counted({'hook': len(setup.own_hooks)})}.")
    for plugin in setup.plugins.values():
        counts = {"hook": _valid(plugin.hooks), "MCP server": len(plugin.servers)}
        shelved = {
            kind: sum(
                name.casefold().endswith("/skill.md" if kind == "skill" else ".md")
                for shelf in plugin.shelves(f"{kind}s", "skill.md" if kind == "skill" else None)
                for name in shelf.folder.files
            )
            for kind in ("skill", "command", "agent")
        }
        yield Finding("ok", f"The plugin {plugin.name}, in {place(plugin.root)}: {_counted(shelved | counts)}.")
    yield from (Finding("fault", error, "Runs stop here, since it may hold a guard.") for error in setup.errors)
    yield from setup.findings
    if setup.hooks_are_off:
        yield Finding("note", "disableAllHooks is set, so only the hooks of config.toml run.")
    if setup.hooks and any(each.in_force(ctx) for each in ctx.services(Confinement).values()):
        yield Finding("note", "Hooks run outside the sandbox, as you.")
    if ctx.home and (count := len(saved(ctx))):
        yield Finding("ok", f"{place(saved_updates(ctx.home))}: {_counted({'update': count})} that hooks saved.")
    yield from _unread(ctx)
    yield from Instructions(ctx).findings()


def _of_file(file: ClaudeFile, setup: Setup) -> Finding:
    permissions = file.tables["permissions"]
    counts = {f"{name} rule": len(permissions.get(name, ())) for name in ("allow", "ask", "deny")}
    if file not in setup.files:
        return Finding("note", f"{place(file.path)}: {_counted(counts)}. The rest waits for `hookhost trust`.")
    counts["folder"], counts["variable"] = len(permissions["additional_directories"]), len(file.tables["host"]["env"])
    mode = f", and the mode {permissions['mode']}" if "mode" in permissions else ""
    return Finding(
        "ok", f"{place(file.path)}: {_counted(counts | {'hook': _valid(setup.hooks_by_file[file.path])})}{mode}."
    )


def _unread(ctx: Context) -> Iterator[Finding]:
    if MANAGED.exists():
        yield Finding("note", f"{MANAGED} is not read: it is an administrator's policy for Claude Code.")
    if ctx.project and ctx.cwd != ctx.project.root and ctx.cwd / ".claude" != user_folder():
        for path in filter(Path.exists, (ctx.cwd / name for name in PROJECT_SETTINGS)):
            yield Finding(
                "fault",
                f"{place(path)} is not read: the project's root is {ctx.project.root}.",
                "To make this folder a project, add .hookhost/config.toml to it.",
            )


def _valid(hooks: list[Hook]) -> int:
    return sum(not each.fault for each in hooks)


def _counted(counts: Mapping[str, int]) -> str:
    return (
        ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items() if count) or "nothing to load"
    )
