"""How agents work together: handoffs, delegation, and a judge of the work."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import ConfigError
from .messages import Message, ToolResult

if TYPE_CHECKING:
    from ..loop.context import Context
    from .agent import Agent


@dataclass(frozen=True)
class Handoff:
    """A way to pass the conversation to `agent`, which may be a name.

    `filter` returns what that agent is to see of the messages. `input_type` is a pydantic model that the model must
    fill in. `on_handoff(input, ctx)` is called first, and refuses by raising `ToolError`.
    """

    agent: Agent | str
    _: KW_ONLY
    description: str = ""
    input_type: Any = None
    filter: Callable[[list[Message]], Sequence[Message] | Awaitable[Sequence[Message]]] | None = None
    on_handoff: Callable[[Any, Context], object] | None = None

    @property
    def name(self) -> str:
        return self.agent if isinstance(self.agent, str) else self.agent.name


@dataclass(frozen=True, kw_only=True)
class Until:
    """Sends an answer back until `command` exits with 0 and `judge` finds the `criteria` met, for at most `rounds`.

    With criteria and no judge, a general one is used.
    """

    command: str | None = None
    criteria: str | None = None
    judge: Agent | None = None
    rounds: int = 5
    timeout: float = 1800

    def __post_init__(self) -> None:
        if not ((self.command or "").strip() or self.criteria or self.judge):
            raise ConfigError("Until needs a command, criteria or a judge.")
        if self.rounds < 1:
            raise ConfigError("Until needs at least 1 round.")


class Delegator(Protocol):
    """Runs an agent for a tool call. The `agents` plugin provides it. The result's details have the `session_id`."""

    async def __call__(self, agent: Agent, prompt: str, ctx: Context, /, *, background: bool = False) -> ToolResult: ...
