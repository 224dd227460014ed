"""What a caller can say about one run."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from ..contracts.images import Image
from ..contracts.mcp import McpServer, check_servers
from ..contracts.messages import Message
from ..contracts.model import Model
from ..errors import ConfigError, choices
from ..events import Event, PermissionRequest
from ..registry.settings import Layer

# Options that are short for a plugin's setting.
SHORTHANDS = {
    **{name: f"permissions.{name}" for name in ("mode", "allow", "ask", "deny")},
    **{name: f"limits.{name}" for name in ("max_turns", "max_cost")},
    **{name: f"memory.{name}" for name in ("thread", "resource")},
    "sandbox": "sandbox.enabled",
    "summarise": "history.summarise",
}
RECORDED = ("permissions.", "sandbox.", "host.tools")
# A deferred call is approved later, perhaps by a process without the first one's `--set`. These must not be lost.
GUARDS = ("permissions.deny", "permissions.ask", "sandbox.", "limits.", "guardrails.")
MAX_PROMPT_CHARACTERS = 20_000_000


class RunOptions(TypedDict, total=False):
    """docs/library.md describes each."""

    images: Sequence[Image | str | Path]
    model: str | Model | None
    session: str | None
    new_session: str | None
    work: Callable[[Any], Awaitable[object]] | None
    start_with: str | None
    fork: bool
    from_entry: str | None
    summarise: bool | None
    messages: Sequence[Message | Mapping[str, Any]] | None
    commands: bool
    interactive: bool
    choices_since: float
    listener: Callable[[Event[Any]], object]
    context: Any
    cwd: str | Path | None
    env: Mapping[str, str] | None
    settings: Mapping[str, Any]
    mcp_servers: Sequence[McpServer]
    can_use_tool: Callable[[PermissionRequest], object] | None
    mode: str | None
    allow: Sequence[str]
    ask: Sequence[str]
    deny: Sequence[str]
    sandbox: bool | None
    max_turns: int | None
    max_cost: float | None
    thread: str | None
    resource: str | None


def check_options(options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__optional_keys__:
        raise ConfigError(f"A run has no option {name}.{choices(name, sorted(RunOptions.__optional_keys__))}")
    check_servers(options.get("mcp_servers", ()))
    if options.get("session") and options.get("messages") is not None:
        raise ConfigError("Give a run either a session or messages, not both.")
    if (options.get("fork") or options.get("from_entry")) and not options.get("session"):
        raise ConfigError("To fork or go back, also give the session.")
    if (id := options.get("new_session")) and (options.get("session") or not re.fullmatch(r"[\w-]{1,100}", id)):
        raise ConfigError("Give new_session as up to 100 letters, digits, _ or -, and with no session.")
    if options.get("from_entry") == "":
        raise ConfigError("The entry to go back to is empty.")
    if options.get("summarise") and not options.get("from_entry"):
        raise ConfigError("To summarise the branch left behind, also give the entry to go back to.")
    if (cwd := options.get("cwd")) and not Path(cwd).is_dir():
        raise ConfigError(f"The working folder {cwd} does not exist.")


def check_length(text: str, what: str = "The prompt") -> None:
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise ConfigError(
            f"{what} is over {MAX_PROMPT_CHARACTERS:,} characters. Save it to a file, and name that instead."
        )


def own_settings(options: RunOptions) -> dict[str, Any]:
    given = {key: options.get(name) for name, key in SHORTHANDS.items()}
    return {
        **options.get("settings", {}),
        **{key: value for key, value in given.items() if value not in (None, (), [])},
    }


def joined(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Two sets of a run's settings as one. Lists add up."""
    listed = {key: [value] if isinstance(value, str) else value for key, value in earlier.items()}
    added = {
        key: [*listed[key], *value] for key, value in later.items() if key in listed and isinstance(value, list | tuple)
    }
    return {**earlier, **later, **added}


def policy_in(layers: Sequence[Layer], keys: tuple[str, ...] = RECORDED) -> dict[str, Any]:
    """Only these settings are recorded with every run, since another plugin's may hold a secret."""
    found: dict[str, Any] = {}
    for layer in layers:
        pairs = {f"{table}.{key}": value for table, values in layer.tables.items() for key, value in values.items()}
        found = joined(found, {key: value for key, value in pairs.items() if key.startswith(keys) and value != []})
    return found
