"""The names and values by which rules speak of a call."""

import functools
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from hookhost import Tool


class Names(NamedTuple):
    """A tool's `own` names, and those with the general ones that what it declares puts it under."""

    own: tuple[str, ...]
    families: tuple[str, ...]
    shell: tuple[str, ...]
    web: tuple[str, ...]
    files: tuple[str, ...]


def plain_name(tool: str) -> str:
    """`WebFetch` and `web_fetch` are one tool, and `Task` is the old name of `Agent`."""
    name = tool.casefold()
    return name if name.startswith("mcp__") else {"task": "agent"}.get(name, name.replace("_", ""))


def claude_spelling(name: str) -> str:
    """Of an MCP tool, or of a pattern for some. It is among the tool's aliases, if it is not its name."""
    return re.sub(r"[^A-Za-z0-9_*-]", "_", name)


def names_of(tool: Tool, *aliases: str) -> Names:
    return _names((tool.name, *aliases), tool.effect, bool(tool.commands), bool(tool.urls), bool(tool.paths))


@functools.lru_cache(maxsize=1024)
def _names(spellings: tuple[str, ...], effect: str, commands: bool, urls: bool, paths: bool) -> Names:
    own = tuple(map(plain_name, spellings))
    files = {"read": ("read",), "write": ("edit",)}.get(effect, ())
    general = (*(["bash"] if commands else []), *(["webfetch"] if urls else []), *(files if paths else ()))
    return Names(own, (*own, *general), ("bash", *own), ("webfetch", *own), (*files, *own))


def host_of(url: str) -> str | None:
    """None where clients could disagree about it."""
    try:
        host = urlsplit(url).hostname
    except ValueError:
        return None
    return host if host and host.isascii() and "%" not in host and not set(url) & set("\\ \t\r\n") else None


def main_input(tool: Tool, input: dict[str, Any]) -> str:
    """For a tool that declares no kind of input, as in `Agent(Explore)` and `Skill(ship *)`."""
    if "skill" in input:
        return f"{input['skill']} {input.get('args') or ''}".strip()
    name = "subagent_type" if "subagent_type" in input else next(iter(tool.input_schema.get("properties", ())), "")
    return str(input.get(name, ""))
