"""An agent: instructions, a model and tools."""

import functools
import re
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, get_args

from pydantic import PydanticUserError, TypeAdapter

from ..errors import ConfigError, choices
from .guardrails import Guardrail
from .mcp import McpServer, check_servers
from .messages import ToolResult
from .model import Effort, Model
from .signature import TerseSchema
from .teams import Delegator, Handoff, Until
from .tools import Tool, tool

if TYPE_CHECKING:
    from ..loop.context import Context

type TextSource = str | Callable[[Context], str | Awaitable[str | None] | None]
"""Fixed text, or a function of `ctx` that computes it once for each run."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    """A description of an agent. It holds no state, so any number of runs can share one.

    `tools` takes functions, `Tool`s, and the names of tools that plugins registered; "*" stands for all of those.
    A successful call to a tool named in `stop_at` ends the run, with what the tool returned as its output.
    `preset` asks plugins for a ready-made prompt. docs/library.md and docs/agents.md describe the rest.
    """

    name: str = "agent"
    instructions: TextSource = ""
    model: str | Model | None = None
    tools: Sequence[Tool | Callable[..., Any] | str] = ()
    output_type: Any = None
    output_retries: int = 2
    effort: Effort | None = None
    stop_at: Sequence[str] = ()
    guardrails: Sequence[Guardrail] = ()
    preset: str | None = None
    description: str = ""
    disallowed_tools: Sequence[str] = ()
    skills: Sequence[str] = ()
    mcp_servers: Sequence[McpServer | str] = ()
    mode: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    handoffs: Sequence[Agent | Handoff | str] = field(default=(), repr=False)
    subagents: Sequence[Agent | str] | None = field(default=None, repr=False)
    background: bool = False
    worktree: bool = False
    until: Until | None = None
    front_matter: Mapping[str, str] = field(default_factory=dict, repr=False)  # of its file, as written

    def __post_init__(self) -> None:
        if self.effort is not None and self.effort not in get_args(Effort):
            raise ConfigError(f"No effort is named {self.effort}.{choices(str(self.effort), get_args(Effort))}")
        for name in ("tools", "stop_at", "disallowed_tools", "skills", "handoffs", "subagents"):
            if not isinstance(getattr(self, name) or (), list | tuple):
                raise ConfigError(f"Agent {self.name}: give `{name}` as a list.")
        check_servers(self.mcp_servers, names=True)
        if not isinstance(self.until, Until | None):
            raise ConfigError(f'Agent {self.name}: give `until` as in Until(command="pytest -q").')
        if not all(isinstance(each, Guardrail) for each in self.guardrails):
            raise ConfigError(f'Agent {self.name}: mark each guardrail with its stage, as in @guardrail("input").')
        tools = tuple(each if isinstance(each, Tool | str) else tool(each) for each in self.tools)
        object.__setattr__(self, "tools", tools)

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """A tool that runs this agent in a fresh context, and returns only its answer."""

        async def delegate(ctx: Any, prompt: str) -> ToolResult:
            delegator: Delegator = ctx.service(Delegator)
            return await delegator(self, prompt, ctx)

        about = description or self.description or f"Give a task to the agent {self.name}, which sees only the prompt."
        # It changes nothing itself, and each of the agent's calls passes the gates. So several can run side by side.
        return replace(tool(delegate, name=name or tool_name(self.name), description=about, effect="read"), agent=self)

    @property
    def ways_on(self) -> list[Handoff]:
        """`handoffs` is read each time, so that two agents can be made to lead to each other by appending."""
        return [each if isinstance(each, Handoff) else Handoff(each) for each in self.handoffs]

    @functools.cached_property
    def output_adapter(self) -> TypeAdapter[Any] | None:
        return None if self.output_type in (None, str) else TypeAdapter(self.output_type)

    @functools.cached_property
    def output_schema(self) -> dict[str, Any] | None:
        try:
            return self.output_adapter.json_schema(schema_generator=TerseSchema) if self.output_adapter else None
        except PydanticUserError as error:
            raise ConfigError(f"The output_type of agent {self.name}, {self.output_type}, has no JSON form.") from error


def tool_name(text: str) -> str:
    """Any text as a tool's name. Where more than spaces is lost, as in Chinese, a checksum keeps names apart."""
    name = re.sub(r"[^a-z0-9_-]+", "_", text.lower())
    return name if text.isascii() and len(name) <= 64 else f"{name[:55].rstrip('_')}_{zlib.crc32(text.encode()):08x}"
