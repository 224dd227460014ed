"""The host's connections, which runs share, and each run's choice among them."""

import asyncio
import weakref
from collections.abc import Hashable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import cast

from hookhost import ConfigError, Context, McpServer, Tool, did_you_mean

from .connection import Connection
from .declared import warn_once
from .entry import Entry
from .names import respelt, server_name
from .roster import Roster


class Pool:
    """A connection closes once no run uses it, unless it is declared, or was given to last."""

    def __init__(self) -> None:
        self.connections: dict[Hashable, Connection] = {}
        self._uses: weakref.WeakSet[Use] = weakref.WeakSet()  # a preview has no RunEnd, and just goes away
        self._declared: set[Hashable] = set()
        self._lasting: set[Hashable] = set()
        self._closing: set[asyncio.Task[None]] = set()

    @classmethod
    def of(cls, ctx: Context) -> Pool:
        if "pool" not in ctx.lasting:
            ctx.lasting["pool"] = cls()
        return cast(Pool, ctx.lasting["pool"])

    def connection(self, entry: Entry, ctx: Context) -> Connection:
        if entry.key not in self.connections:
            self.connections[entry.key] = Connection(entry, ctx.settings, ctx.home, self._changed)
        return self.connections[entry.key]

    def find(self, name: str, ctx: Context) -> Connection:
        return self.connection(Roster(ctx).find(name), ctx)

    async def tools_for(self, ctx: Context) -> list[Tool]:
        """Waits for servers that are starting, for a bounded time and once only."""
        if "use" not in ctx.cache:  # that is emptied by a reload and by a handoff
            earlier: Use | None = ctx.scratch.get("use")
            ctx.scratch["use"] = ctx.cache["use"] = self._choose(ctx)
            if earlier:
                earlier.release()
        use: Use = ctx.cache["use"]
        if not ctx.glancing:
            await asyncio.gather(*(each.settled() for each in use.connections))
        use.report()
        return use.tools()

    def keep_declared(self, ctx: Context) -> None:
        self._declared = Roster(ctx).declared
        self._sweep()

    def release(self, use: Use) -> None:
        self._uses.discard(use)
        self._sweep()

    async def close(self) -> None:
        closing = [each.close() for each in self.connections.values()]
        self.connections.clear()
        await asyncio.gather(*closing, *self._closing)

    def _choose(self, ctx: Context) -> Use:
        roster = Roster(ctx)
        self._lasting |= roster.lasting
        if not ctx.parent:
            self._declared = roster.declared
        use = Use(self, ctx)
        self._uses.add(use)
        for name, patterns in _wanted(ctx, roster).items():
            try:
                connection = self.connection(roster.find(name), ctx)
            except ConfigError as error:
                warn_once(ctx, str(error))
            else:
                use.connections[connection] = patterns
                connection.start_if_due()
        return use

    def _changed(self, connection: Connection) -> None:
        for use in [each for each in self._uses if connection in each.connections]:
            use.ctx.refresh_prompt()

    def _sweep(self) -> None:
        used = {connection for use in self._uses for connection in use.connections}
        for key in self.connections.keys() - self._declared - self._lasting:
            if self.connections[key] not in used:
                task = asyncio.create_task(self.connections.pop(key).close())
                self._closing.add(task)
                task.add_done_callback(self._closing.discard)


class Use:
    """One agent's connections in one run, each with patterns for the tools that it gets."""

    def __init__(self, pool: Pool, ctx: Context) -> None:
        self.ctx, self._pool = ctx, pool
        self.connections: dict[Connection, list[str]] = {}

    def release(self) -> None:
        self._pool.release(self)

    def report(self) -> None:
        for connection, patterns in self.connections.items():
            for warning in connection.warnings():
                warn_once(self.ctx, f"MCP server {connection.entry.name}: {warning}")
            names = [name for tool in connection.offer.tools for name in (tool.name, *tool.aliases)]
            for missing in (each for each in patterns if names and "*" not in each and each not in names):
                warn_once(self.ctx, f"No MCP server has a tool named {missing}.{did_you_mean(missing, names)}")

    def tools(self) -> list[Tool]:
        """Whole servers stay in the prompt, the smallest first, for as long as they fit."""
        ctx = self.ctx
        named = {each for each in ctx.agent.tools if isinstance(each, str)}  # these are never deferred
        taken = {*ctx.tool_names, *(each.name for each in ctx.agent.tools if isinstance(each, Tool))}
        groups = [
            {
                tool.name: (tool, connection.offer.tokens[tool.name])
                for tool in _matching(connection.offer.tools, patterns)
                if tool.name not in taken
            }
            for connection, patterns in self.connections.items()
        ]
        chosen, room = list[Tool](), ctx.settings.defer_above
        for group in sorted(groups, key=lambda group: sum(tokens for _, tokens in group.values())):
            room -= sum(tokens for _, tokens in group.values())
            chosen += [
                tool if room >= 0 or named & {tool.name, *tool.aliases} else replace(tool, deferred=True)
                for tool, _ in group.values()
            ]
        return chosen


def _matching(tools: list[Tool], patterns: list[str]) -> list[Tool]:
    """A tool's own name does not also bring one that has it as an alias."""
    others = set(patterns) - {tool.name for tool in tools}
    return [
        tool
        for tool in tools
        if tool.name in patterns
        or any(fnmatchcase(name, each) for name in (tool.name, *tool.aliases) for each in others)
    ]


def _wanted(ctx: Context, roster: Roster) -> dict[str, list[str]]:
    """Patterns of tools, by the name of their server."""
    agent, wanted = ctx.agent, dict[str, list[str]]()
    whole: Iterable[McpServer | str] = agent.mcp_servers
    if "*" in agent.tools:
        whole = [*whole, *roster.entries, *sorted(roster.broken)]
    elif agent is ctx.given_agent and not ctx.parent:
        whole = [*whole, *ctx.mcp_servers]
    for each in whole:
        wanted[server_name(each if isinstance(each, str) else each.name)] = ["*"]
    for given in (each for each in agent.tools if isinstance(each, str) and each.startswith("mcp__")):
        if given not in ctx.tool_names:
            pattern = respelt(given, (each.declared_name for each in roster.entries.values()))
            server, _, tool = pattern.removeprefix("mcp__").partition("__")
            for name in [each for each in roster.entries if fnmatchcase(each, server)] or [server]:
                wanted.setdefault(name, []).append(pattern if tool else "*")
    return wanted
