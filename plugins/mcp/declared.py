"""Finds the servers that files and other plugins declare. It runs at every start, so it only reads."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from hookhost import ConfigError, Context, McpServer, McpSource, decode_text, describe, place

# Claude Code keeps megabytes of history in this file, and an empty table of servers for each project.
_HAS_SERVERS = re.compile(rb'"mcpServers"\s*:\s*\{\s*"|Servers"\s*:\s*\[\s*"')
SERVED_CALL = "mcp-call"


class Declared:
    """`servers` are in rising order of precedence. `off` names those that are switched off, and by what."""

    def __init__(self, ctx: Context) -> None:
        self.problems: list[str] = []
        self.off: dict[str, str] = dict.fromkeys(ctx.settings.disable, "mcp.disable")
        self._ctx = ctx
        claude_file, claude = self._claude_file()
        local = _table(_table(claude, "projects"), str(ctx.project.root)) if ctx.project else {}
        self.servers = [
            *self._from_plugins(),
            *_servers(_table(claude, "mcpServers"), claude_file),
            *self._from_project(),
            *_servers(_table(local, "mcpServers"), claude_file),
            *_servers(ctx.settings.servers, "mcp.servers"),
        ]
        if self.servers:
            for origin, settings in [(claude_file, local), *self._claude_settings()]:
                for key in ("disabledMcpServers", "disabledMcpjsonServers"):
                    names = settings.get(key)
                    self.off |= {str(name): f"{key} in {origin}" for name in names} if isinstance(names, list) else {}

    @classmethod
    def of(cls, ctx: Context) -> Declared:
        if "declared" not in ctx.shared_cache:
            ctx.shared_cache["declared"] = cls(ctx)
        return cast(Declared, ctx.shared_cache["declared"])

    def _from_plugins(self) -> Iterator[McpServer]:
        for plugin, source in self._ctx.services(McpSource).items():
            try:
                yield from source(self._ctx.as_plugin(plugin))
            except Exception as error:
                self.problems.append(f"{plugin} could not name its MCP servers: {describe(error)}")

    def _from_project(self) -> Iterator[McpServer]:
        project = self._ctx.project
        if not (project and project.trusted and (name := project.snapshot.find(".mcp.json"))):
            return
        path = project.root / name
        content = self._parse(project.snapshot.files[name], path)
        servers = content.get("mcpServers", {key: each for key, each in content.items() if key != "$schema"})
        if isinstance(servers, dict):
            yield from _servers(servers, place(path))
        else:
            self.problems.append(f"{place(path)}: mcpServers must be an object, with an entry for each server.")

    def _claude_file(self) -> tuple[str, dict[str, Any]]:
        ctx = self._ctx
        path = ctx.path(ctx.env.get("CLAUDE_CONFIG_DIR") or "~") / ".claude.json"
        try:
            status = path.stat() if ctx.home else None
            stamp = status and (path, status.st_mtime_ns, status.st_size)
            if stamp and ctx.lasting.get("claude file", [None])[0] != stamp:
                content, before = path.read_bytes(), len(self.problems)
                parsed = self._parse(content, path) if _HAS_SERVERS.search(content) else {}
                if len(self.problems) > before:
                    return "", {}
                ctx.lasting["claude file"] = stamp, parsed
            return (place(path), ctx.lasting["claude file"][1]) if stamp else ("", {})
        except OSError as error:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                self.problems.append(f"{place(path)}: {error.strerror}. Its MCP servers are left out.")
            return "", {}

    def _claude_settings(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """They can only switch a server off, so an untrusted project's count too."""
        ctx = self._ctx
        own = ctx.path(ctx.env.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"
        if ctx.home and own.is_file():
            try:
                yield place(own), self._parse(own.read_bytes(), own)
            except OSError as error:
                self.problems.append(f"{place(own)}: {error.strerror}.")
        for name in (".claude/settings.json", ".claude/settings.local.json"):
            if ctx.project and (found := ctx.project.snapshot.find(name)):
                path = ctx.project.root / found
                yield place(path), self._parse(ctx.project.snapshot.files[found], path)

    def _parse(self, content: bytes, path: Path) -> dict[str, Any]:
        try:
            parsed = json.loads(decode_text(content, path).rstrip() or "{}")
            if isinstance(parsed, dict):
                return parsed
            problem = f"{place(path)}: this is not a JSON object."
        except json.JSONDecodeError as error:
            problem = f"{place(path, error.lineno)}: this is not valid JSON: {error.msg}."
        except ValueError, RecursionError:
            problem = f"{place(path)}: this JSON is too deep or too large."
        except ConfigError as error:
            problem = str(error)
        self.problems.append(f"{problem} What it says of MCP servers is left out.")
        return {}


def given_servers(ctx: Context) -> list[McpServer | str]:
    """Those of the host, of the run and of its agent, with the agent's tools that name one."""
    try:
        agent = ctx.agent
    except ConfigError:  # outside a run
        return [*ctx.mcp_servers]
    named = [each for each in agent.tools if isinstance(each, str) and each.startswith("mcp__")]
    return [*ctx.mcp_servers, *agent.mcp_servers, *named]


def served_call(ctx: Context) -> Any:
    """The client's `Call`, in a run that `hookhost mcp serve` started."""
    try:
        return ctx.context.get(SERVED_CALL) if isinstance(ctx.context, dict) else None
    except ConfigError:  # outside a run
        return None


def warn_once(ctx: Context, message: str) -> None:
    if not ctx.glancing and message not in (warned := ctx.lasting.setdefault("warned", set())):
        warned.add(message)
        ctx.notify(message, warning=True)


def _table(content: Mapping[str, Any], key: str) -> dict[str, Any]:
    return table if isinstance(table := content.get(key), dict) else {}


def _servers(entries: Mapping[str, Any], origin: str) -> Iterator[McpServer]:
    return (McpServer(name, entry, variables={}, origin=origin) for name, entry in entries.items())
