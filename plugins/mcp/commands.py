"""`hookhost mcp list`, `login`, `logout` and `serve`, `/mcp`, and the findings for `hookhost doctor`."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from hookhost import Argument, ConfigError, Context, Finding, Launch, Option, ToolError, printable

from .declared import Declared

if TYPE_CHECKING:
    from .connection import Connection
    from .roster import Roster

Name = Annotated[str, Argument(help="The server's name.")]


async def list_servers(
    ctx: Context, tools: Annotated[bool, Option("--tools", help="Also list tools and prompts.")] = False
) -> str:
    """Start each MCP server, and show its state."""
    from .pool import Pool
    from .roster import Roster

    roster = Roster(ctx)
    connections = [Pool.of(ctx).connection(entry, ctx) for entry in roster.entries.values()]
    await asyncio.gather(*map(_tried, connections))
    return _table(roster, connections, ctx, names=tools)


async def show_or_restart(arguments: str, ctx: Context) -> None:
    """Show the MCP servers, or start one again: /mcp [restart NAME]"""
    from .pool import Pool
    from .roster import Roster

    pool = Pool.of(ctx)
    match arguments.split(maxsplit=1):
        case ["restart", name]:
            await pool.find(name, ctx).restart()
        case [_, *_]:
            raise ConfigError("Use /mcp, or /mcp restart NAME.")
    roster = Roster(ctx)
    ctx.notify(_table(roster, [pool.connection(entry, ctx) for entry in roster.entries.values()], ctx))


async def login(
    ctx: Context,
    name: Name,
    scope: Annotated[list[str] | None, Option("--scope", help="Also ask for this scope.")] = None,
) -> str:
    """Sign in to a remote MCP server, in a browser."""
    from .oauth import sign_in
    from .pool import Pool

    await sign_in(connection := Pool.of(ctx).find(name, ctx), scope or ())
    return f"Signed in to {connection.entry.name}."


async def logout(ctx: Context, name: Name) -> str:
    """Revoke and delete the tokens of a remote MCP server."""
    from .oauth import sign_out
    from .pool import Pool

    connection = Pool.of(ctx).find(name, ctx)
    return f"{'Signed out of' if await sign_out(connection) else 'You were not signed in to'} {connection.entry.name}."


async def serve(
    ctx: Context,
    launch: Launch,
    offer: Annotated[list[str] | None, Option("--offer", metavar="NAMES", help="Serve these tools and agents.")] = None,
    http: Annotated[
        int | None, Option("--http", metavar="PORT", min=0, max=65535, help="Listen on this port of 127.0.0.1.")
    ] = None,
    ask_client: Annotated[bool, Option("--ask-client", help="Let the client's user approve calls.")] = False,
) -> int:
    """Serve chosen tools and agents to an MCP client, behind the same gates."""
    if launch.prompt or any(map(launch.options.get, ("session", "images", "start_with"))):
        raise ConfigError(
            "`hookhost mcp serve` takes no prompt, image, session or --agent. Name what to serve with --offer."
        )
    if not (patterns := " ".join(offer or ()).replace(",", " ").split()):
        raise ConfigError("Name the tools and agents to serve, as in: hookhost mcp serve --offer read,grep")
    from .serve import serve

    return await serve(ctx, launch, patterns, http, ask_client)


def findings(ctx: Context) -> Iterator[Finding]:
    declared = Declared.of(ctx)
    yield from (Finding("fault", problem) for problem in declared.problems)
    if not declared.servers:
        return
    from .roster import Roster

    roster = Roster(ctx)
    for name, why in roster.left_out.items():
        yield Finding("fault" if name in roster.broken else "note", f"{name} is left out. {why}")
    yield from (Finding("note", note) for note in roster.notes)
    for name, entry in roster.entries.items():
        try:
            if entry.transport == "stdio":
                entry.program()
            yield Finding("ok", f"{entry.origin}: {name} ({entry.transport}). `hookhost mcp list` tries it.")
        except ConfigError as error:
            yield Finding("fault", f"{entry.origin}: {name}: {entry.secrets.from_error(str(error))}")
        notes = [*(f"{each} is not set." for each in entry.unset), *entry.ignored]
        yield from (Finding("note", f"{entry.origin}: {name}: {note}") for note in notes)


async def _tried(connection: Connection) -> None:
    with contextlib.suppress(ToolError):
        await connection.ready()


def _table(roster: Roster, connections: list[Connection], ctx: Context, *, names: bool = False) -> str:
    lines = []
    for connection in connections:
        entry, offer = connection.entry, connection.offer
        counts = (
            f", tools: {len(offer.tools)}, prompts: {len(offer.prompts)}" if connection.state == "connected" else ""
        )
        where = f"{entry.transport} {entry.target}".strip()
        lines.append(f"{entry.name}: {connection.state}{counts}  ({where}, from {entry.origin})")
        details = [*connection.warnings(), *([connection.problem] if connection.state == "stopped" else [])]
        if names:
            details += [*(tool.name for tool in offer.tools), *(f"/{name}" for name in offer.prompts)]
        lines += [f"    {detail}" for detail in details]
    for name, why in roster.left_out.items():
        lines += [f"{name}: {'invalid' if name in roster.broken else 'off'}", f"    {why}"]
    lines += Declared.of(ctx).problems
    if (project := ctx.project) and not project.trusted and project.snapshot.find(".mcp.json"):
        lines.append("The servers in .mcp.json are left out until you run `hookhost trust`.")
    return printable("\n".join(lines)) or "No MCP server is declared. Add one to .mcp.json or to config.toml."
