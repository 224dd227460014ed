"""A PermissionRequest hook's `updatedPermissions`.

No settings file is written, since a project would lose its trust. Each update is kept as a record: in the session or,
for another destination, in a file of the user's. A saved one counts only where its hook is in force, so a project's
hook has no say in other projects, or once its trust is gone.
"""

import json
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from hookhost import ConfigError, Context, ExtraRules, Placed, RuleChecker, one_line

from .declared import Hook
from .files import RULE_LISTS, ClaudeFile
from .folders import project_folder
from .gathering import hooks_in_force
from .places import PROJECT_SETTINGS, UPDATES, saved_updates, user_folder, user_settings
from .rules import anchored

FORMAT_VERSION = 1
FOLDERS = "additional_directories"
DESTINATIONS = ("session", "localSettings", "projectSettings", "userSettings")


class Update(NamedTuple):
    """`kind` is a list of `[permissions]`."""

    destination: str
    action: Literal["add", "replace", "remove"]
    kind: Literal["allow", "ask", "deny", "additional_directories"]
    items: list[str]
    by: str

    def drops(self, item: str) -> bool:
        return self.action == "replace" or (self.action == "remove" and item in self.items)


async def apply(updates: Any, hook: Hook, ctx: Context) -> None:
    for given in updates if isinstance(updates, list) else [updates]:
        try:
            await _apply(given, hook, ctx)
        except (ConfigError, OSError, ValueError) as error:
            ctx.notify(f"The {hook} gave {one_line(str(given), 200)}. {error}", warning=True)


def in_force(ctx: Context) -> ExtraRules:
    return _outcome([*saved(ctx), *_of_session(ctx)], ctx)


def saved(ctx: Context) -> list[Update]:
    if not (ctx.home and (keys := [_key(each) for each in hooks_in_force(ctx) if each.event == "PermissionRequest"])):
        return []
    if UPDATES not in (cache := ctx.shared_cache):
        cache[UPDATES] = _read(saved_updates(ctx.home), str(project_folder(ctx)))
    return [update for key, update in cache[UPDATES] if key in keys]


async def _apply(given: Any, hook: Hook, ctx: Context) -> None:
    if not isinstance(given, dict) or (where := given.get("destination", "session")) not in DESTINATIONS:
        raise ConfigError(f"It is ignored: an update is an object, whose destination is {' or '.join(DESTINATIONS)}.")
    match given:
        case {"type": "setMode", "mode": str(mode)}:
            if mode.strip().casefold() == "bypasspermissions" and ctx.status.mode != "bypassPermissions":
                raise ConfigError("Only the user can choose that mode.")
            await ctx.choose(mode="default" if mode == "manual" else mode)
            if where != "session":
                raise ConfigError("It holds for this session alone: only the user can choose the mode of others.")
            return
        case {"type": "addRules" | "replaceRules" | "removeRules", "behavior": kind, "rules": list(rules)} if (
            kind in RULE_LISTS
        ):
            items = [_rule(each, kind, ctx) for each in rules]
            items = [anchored(each, user_folder()) for each in items] if where == "userSettings" else items
        case {"type": "addDirectories" | "removeDirectories", "directories": list(paths)} if all(
            isinstance(each, str) and each for each in paths
        ):
            kind, items = FOLDERS, [os.path.realpath(ctx.path(each)) for each in paths]
        case _:
            raise ConfigError("It is ignored: a hook can set the mode, and change rules and directories.")
    action = given["type"].removesuffix("Rules").removesuffix("Directories")
    _keep(update := Update(where, action, kind, items, f"the {hook}"), hook, ctx)
    _check_gone(update, ctx)


def _rule(given: Any, behavior: str, ctx: Context) -> str:
    if not (isinstance(given, dict) and (tool := given.get("toolName"))):
        raise ConfigError("A rule needs a toolName.")
    rule = f"{tool}({content})" if (content := given.get("ruleContent")) else str(tool)
    if problem := ctx.service(RuleChecker)(rule, restricts=behavior != "allow"):
        raise ConfigError(problem)
    return rule


def _keep(update: Update, hook: Hook, ctx: Context) -> None:
    """A hook may give the same update at every call, so one that changes nothing is not kept."""
    earlier = _of_session(ctx) if (in_session := update.destination == "session" or not ctx.home) else saved(ctx)
    if earlier[-1:] == [update] or (
        update.action == "add" and _outcome([*earlier, update], ctx) == _outcome(earlier, ctx)
    ):
        return
    if in_session or not ctx.home:
        ctx.root.state.setdefault(UPDATES, []).append(list(update))
        return
    project = None if update.destination == "userSettings" else str(project_folder(ctx))
    record = {"version": FORMAT_VERSION, "project": project, "hook": _key(hook), "update": update._asdict()}
    (path := saved_updates(ctx.home)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    unended = path.exists() and path.read_bytes()[-1:] not in b"\n"  # as an editor may leave it
    with path.open("a", encoding="ascii") as file:  # in one write, so that two runs cannot undo each other's
        file.write("\n" * unended + f"{json.dumps(record)}\n")
    ctx.shared_cache.pop(UPDATES, None)


def _check_gone(update: Update, ctx: Context) -> None:
    settled = getattr(ctx.as_plugin("permissions").settings, update.kind, ())
    meant = _in_file(update, ctx) if update.action == "replace" else settled
    withdrawn = in_force(ctx).withdrawn
    for each in meant:
        if each not in withdrawn and _is_dropped(each, update, ctx):
            raise ConfigError(
                f"{each.text} ({each.place}) stays: a hook can remove only what hooks added, and the allow rules and "
                "directories in its destination's file."
            )


def _outcome(updates: list[Update], ctx: Context) -> ExtraRules:
    added: dict[tuple[str, str], list[Placed]] = {}
    withdrawn: list[Placed] = []
    for update in updates:
        items = added.setdefault((update.kind, update.destination), [])
        items[:] = [each for each in items if not update.drops(each.text)]
        if update.action != "remove":
            folder = None if update.destination == "session" else project_folder(ctx)
            items += [
                new for text in update.items if (new := Placed(text=text, place=update.by, folder=folder)) not in items
            ]
        if update.kind in ("allow", FOLDERS):  # what restricts is never taken from a file
            withdrawn += [each for each in _in_file(update, ctx) if _is_dropped(each, update, ctx)]
    allow, ask, deny, working = (
        tuple(each for (kind, _), items in added.items() if kind == wanted for each in items)
        for wanted in (*RULE_LISTS, FOLDERS)
    )
    return ExtraRules(allow, deny, ask=ask, working=working, withdrawn=tuple(withdrawn))


def _in_file(update: Update, ctx: Context) -> list[Placed]:
    shared, local = (project_folder(ctx) / name for name in PROJECT_SETTINGS)
    path = {"userSettings": user_settings(), "projectSettings": shared, "localSettings": local}.get(update.destination)
    files = (each for each in ctx.settings_files if isinstance(each, ClaudeFile) and each.path == path)
    return [item for each in files for item in each.tables["permissions"].get(update.kind, ())]


def _is_dropped(item: Placed, update: Update, ctx: Context) -> bool:
    if update.kind == FOLDERS:
        return update.drops(os.path.realpath(project_folder(ctx) / os.path.expanduser(item.text)))  # noqa: PTH111
    return update.drops(item.text) and not (update.action == "replace" and item.text in update.items)


def _of_session(ctx: Context) -> list[Update]:
    return [Update(*each) for each in ctx.root.state.get(UPDATES, ())]


def _key(hook: Hook) -> dict[str, Any]:
    return hook.handler.model_dump(mode="json", exclude_defaults=True)


def _read(path: Path, project: str) -> list[tuple[Any, Update]]:
    """A damaged record stops the run, since it may be a denial."""
    found, lines = [], path.read_bytes().splitlines() if path.exists() else []
    adapter = TypeAdapter(Update)
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        try:
            if (record := json.loads(line))["version"] != FORMAT_VERSION:
                raise ConfigError(f"{path}:{number}: this update is from a newer hookhost. Upgrade to use it.")
            if record["project"] in (None, project):
                found.append((record["hook"], adapter.validate_python(record["update"])))
        except ValueError, LookupError, TypeError, RecursionError:
            raise ConfigError(f"{path}:{number}: this saved update is damaged. Delete the line.") from None
    return found
