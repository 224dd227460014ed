"""`hookhost lock`, and the check behind `--locked`. docs/replay.md describes the file."""

import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ..contracts.home import expand_home
from ..contracts.manual import manual_folder
from ..contracts.toml import parse_toml
from ..errors import ConfigError, diff, place
from ..loop.host import Host
from ..loop.rehearsal.relocating import relocated
from ..registry.discovery import Plugin
from ..registry.settings import HostSettings, Settings, file_layer, pair_layers
from ..session.memory import MemoryStore
from ..trust.folder import MAX_FILE_BYTES, decode_text
from ..trust.project import read_user_folder
from .looking import ask_host
from .options import Disable, Set, Tools, coding_agent, flag_layers, user_folder
from .screen import say, show

FILE = "hookhost.lock"
FORMAT_VERSION = 1
TELLING = ("from", "text", "description")  # what is shown of a plugin, section or tool that comes or goes whole
HEADER = "# Written by `hookhost lock`. With --locked, hookhost refuses to run unless all of this still holds.\n"


def lock(
    check: Annotated[bool, typer.Option("--check", help="Write nothing, and exit 2 on any drift.")] = False,
    tools: Tools = None,
    disable: Disable = None,
    assignments: Set = None,
) -> None:
    """Record the plugins, the prompt and the tools in hookhost.lock, for --locked to check."""
    show(ask_host(_check if check else _write, flag_layers(assignments, disable, tools=tools)))


async def _check(host: Host) -> str:
    await check_lock(host)
    return f"{FILE} holds."


async def _write(host: Host) -> str:
    import tomli_w

    if (project := host.generation.project) and not project.trusted and project.snapshot.files:
        raise ConfigError("The lock would leave out this project's own files. Run `hookhost trust` first.")
    state = await _shared(host, await _current(host))
    for name in _own_extensions(host):
        say(f"warning: the lock will not hold for those who lack your extension {name}. To omit it: --disable {name}")
    for name in (
        Settings([file_layer(read_user_folder(user_folder()), trusted=True)]).table("host", HostSettings).disable
    ):
        say(f"warning: your own config.toml disables {name}, so the lock holds only for those who do the same.")
    (path := _root(host) / FILE).write_text(HEADER + tomli_w.dumps(state, multiline_strings=True), "utf-8")
    return f"Locked {len(state['plugins'])} plugins and {len(state['tools'])} tools in {place(path)}."


async def check_lock(host: Host) -> None:
    locked, current = _read(_root(host) / FILE), await _current(host)
    if not (drift := _drift(locked, current) and _drift(locked, await _shared(host, current))):
        return
    lines = [f"This is not what {FILE} records. If that is meant, run `hookhost lock`."]
    for key, (then, now) in drift.items():
        entry, _, field = key.rpartition(".")
        if then is not None and now is not None:
            lines += [f"changed: {key}", *(f"  {line}" for line in diff(then, now))]
        elif (heading := f"{'added' if then is None else 'removed'}: {entry or key}") not in lines:
            lines.append(heading)
        if (then is None or now is None) and field in TELLING:
            lines += [f"  {line}" for line in diff(then or "", now or "")[1:]]
    for name in _own_extensions(host):
        if drift.get(f"plugins.{name}.from") == (None, "user"):
            lines.append(f"{name} is your own extension. To run without it: --disable {name}")
    raise ConfigError("\n".join(lines))


async def _shared(host: Host, current: dict[str, Any]) -> dict[str, Any]:
    """The prompt and tools that these plugins give someone with no settings, skills or instructions of their own.

    The plugins stay as they are. Code can undo anything that the lock records, so the user's own counts too.
    """
    generation = host.generation
    plain = Host(
        project=generation.project,
        dev=list(_own_extensions(host).values()),
        settings=[*generation.overrides, *pair_layers({"disable": generation.host_settings.disable}, "settings")],
        store=MemoryStore(),
        watch=False,
        listener=lambda event: None,
    )
    try:
        async with plain:
            shared = await _current(plain) | {"plugins": current["plugins"]}
    except ConfigError as error:
        say(f"warning: your own files count against the lock, since the project does not load without them: {error}")
        return current
    if own := {key.rpartition(".")[0]: None for key in _drift(shared, current)}:
        say(f"Your own files also shape {', '.join(own)}. That is no part of the lock.")
    return shared


def _own_extensions(host: Host) -> dict[str, Path]:
    found = {each.name: Path(each.location) for each in host.generation.loaded if each.origin == "user"}
    return {name: path.parent if path.name == "__init__.py" else path for name, path in found.items()}


def _drift(locked: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, tuple[str | None, str | None]]:
    then, now = _flat(locked), _flat(current)
    return {key: (then.get(key), now.get(key)) for key in {**then, **now} if then.get(key) != now.get(key)}


def _root(host: Host) -> Path:
    return project.root if (project := host.generation.project) else Path.cwd()


async def _current(host: Host) -> dict[str, Any]:
    root, generation = _root(host), host.generation
    request = await host.context_for("host").preview(coding_agent(), cwd=root, opening=False)
    places = {manual_folder(): "<manual>", root: "<project>", user_folder(): "<user folder>", expand_home("~"): "~"}
    places |= {each.value: f"<{name}>" for name, each in generation.registrations.active("resources").items()}

    portable = functools.partial(relocated, folders={str(path): name for path, name in places.items()})
    return {
        "version": FORMAT_VERSION,
        "plugins": {plugin.name: _identity(plugin) for plugin in generation.loaded if plugin.origin != "code"},
        "prompt": {each.name: {"plugin": each.plugin, "text": portable(each.text)} for each in request.sections},
        "tools": {
            each.name: {
                "plugin": request.owners[each.name],
                "description": portable(each.description),
                "input": portable(json.dumps(each.input_schema, indent=1, ensure_ascii=False)),
            }
            for each in request.tools
        },
    }


def _identity(plugin: Plugin) -> dict[str, str]:
    digest = hashlib.sha256()
    for name, content in sorted(plugin.code.sources().items()):
        plain = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")  # as any checkout has it
        digest.update(name.encode() + b"\0" + hashlib.sha256(plain).digest())
    return {"from": plugin.code.release or plugin.origin, "sha256": digest.hexdigest()}


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ConfigError(f"There is no {place(path)}. Run `hookhost lock` to write it.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{place(path)} is over {MAX_FILE_BYTES:,} bytes. Run `hookhost lock` to write it again.")
    try:
        locked = parse_toml(decode_text(path.read_bytes(), path))
    except ValueError as error:
        raise ConfigError(f"{place(path)} is damaged: {error}. Run `hookhost lock` to write it again.") from None
    if not isinstance(version := locked.get("version"), int):
        raise ConfigError(f"{place(path)} is damaged: it has no version number. Run `hookhost lock` to write it again.")
    if version != FORMAT_VERSION:
        raise ConfigError(f"{place(path)} has format version {version}, and this hookhost reads {FORMAT_VERSION}.")
    return locked


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": str(value)}
    return flat
