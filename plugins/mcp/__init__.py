"""The Model Context Protocol, as a client and as a server.

declared.py finds the servers, and entry.py reads each one's description. pool.py gives each run its connections and
tools. A connection.py starts, follows and restarts one server, through client.py, which is where the `mcp` package is
first imported. serve.py, offering.py and calls.py are the other direction.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field

from hookhost import Command, Context, Data, Finding, Joined, Late, Registry, Tightens, Tool, hookimpl
from hookhost.events import HostShutdown, HostStart, PluginsReloaded, RunEnd

from .declared import SERVED_CALL, Declared, given_servers, served_call, warn_once

HOOKHOST_API = 1


class Settings(Data):
    servers: dict[str, Any] = Field(default_factory=dict, repr=False)
    disable: Annotated[tuple[str, ...], Tightens] = ()
    pass_env: Annotated[tuple[str, ...], Joined] = ()
    start_wait: float = Field(5, ge=0)
    start_timeout: float = Field(30, gt=0)
    call_timeout: float = Field(600, gt=0)
    defer_above: int = Field(4000, ge=0)


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.tool_source(_tools)
    registry.command_source(_prompts)
    registry.check(_check)
    registry.command("mcp", Late(__name__, "commands.show_or_restart"))
    registry.cli_command("mcp list", Late(__name__, "commands.list_servers"))
    registry.cli_command("mcp login", Late(__name__, "commands.login"))
    registry.cli_command("mcp logout", Late(__name__, "commands.logout"))
    registry.front_end("mcp serve", Late(__name__, "commands.serve"))


async def _tools(ctx: Context) -> Iterable[Tool]:
    for problem in Declared.of(ctx).problems:
        warn_once(ctx, problem)
    # `hookhost doctor` chooses tools too, in a host that never starts, and must not reach any server.
    if not ctx.lasting.get("started") or not (_any_server(ctx) or "use" in ctx.scratch):
        return ()
    from .pool import Pool

    return await Pool.of(ctx).tools_for(ctx)


def _prompts(ctx: Context) -> Mapping[str, Command]:
    if call := served_call(ctx):
        return {SERVED_CALL: call.command}
    if not _any_server(ctx) and "pool" not in ctx.lasting:
        return {}
    from .prompts import Prompts

    return Prompts(ctx)


def _any_server(ctx: Context) -> bool:
    return bool(Declared.of(ctx).servers or given_servers(ctx))


def _check(ctx: Context) -> list[Finding]:
    from .commands import findings

    return list(findings(ctx))


@HostStart.on
def allow_connections(ctx: Context) -> None:
    ctx.lasting["started"] = True


@PluginsReloaded.on
def follow_files(ctx: Context) -> None:
    if pool := ctx.lasting.get("pool"):
        pool.keep_declared(ctx)


@RunEnd.on
def release_servers(ctx: Context) -> None:
    if use := ctx.scratch.pop("use", None):
        use.release()


@HostShutdown.on
async def close_servers(ctx: Context) -> None:
    ctx.lasting["started"] = False
    if pool := ctx.lasting.pop("pool", None):
        await pool.close()
