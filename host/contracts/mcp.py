"""How callers and plugins name MCP servers. Connecting to them is the mcp plugin's work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import ConfigError

if TYPE_CHECKING:
    from ..loop.context import Context


@dataclass(frozen=True, eq=False)
class McpServer:
    """A server whose tools are named `mcp__NAME__TOOL`.

    `entry` is a mapping as in `.mcp.json`, a URL, or a server object of the `mcp` package, which runs in-process.
    `${NAME}` in a mapping stands for one of `variables` or else of the environment. With `variables` None, nothing is
    expanded. `origin` tells the user where the server is declared. A server that is given to an agent or a run stops
    when no run uses it, unless it is `lasting`.
    """

    name: str
    entry: Mapping[str, Any] | str | object = field(repr=False)
    variables: Mapping[str, str] | None = field(default=None, repr=False, kw_only=True)
    origin: str = field(default="code", kw_only=True)
    lasting: bool = field(default=False, kw_only=True)


class McpSource(Protocol):
    """A plugin's servers: `registry.provide(McpSource, function, name=registry.plugin)`.

    It is asked once for each run, and gets the `ctx` of the plugin that its name names. What it yields is started, so
    it must leave out whatever an untrusted project declares.
    """

    def __call__(self, ctx: Context, /) -> Iterable[McpServer]: ...


def check_servers(servers: Sequence[Any], *, names: bool = False) -> None:
    allowed = (McpServer, str) if names else McpServer
    if not isinstance(servers, list | tuple) or not all(isinstance(each, allowed) for each in servers):
        raise ConfigError('Give mcp_servers as a list, as in [McpServer("notes", {"command": "notes-server"})].')
