"""What the loop needs from a model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from .messages import AssistantMessage, Message, Usage
from .tools import ToolSpec

if TYPE_CHECKING:
    from ..events import Event
    from ..loop.context import Context

Effort = Literal["low", "medium", "high", "xhigh", "max"]
Price = Callable[[Usage], float]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """Everything that a model is asked.

    `cache` is the model's own scratch space. While the same dictionary comes back, the system prompt and tools are
    unchanged and `messages` has only grown at the end, so a model can encode each message once. It may come back in a
    later run of the session, but not after a reload.
    """

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    effort: Effort | None = None
    cache: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)


class Emit(Protocol):
    """Announces an event, and returns it as the handlers left it."""

    async def __call__[E: Event[Any]](self, event: E, /) -> E: ...


class Model(Protocol):
    """Anything that can answer a request.

    docs/library.md lists what else a model may have, such as a `price` and a `window`.
    """

    @property
    def name(self) -> str: ...

    async def respond(self, request: ModelRequest, emit: Emit) -> AssistantMessage:
        """Emit deltas as they come and return the complete reply, or raise `ModelError`."""


Provider = Callable[[str, "Context"], Model | str | Awaitable[Model | str]]
"""Turns a model's full name into a model, or into another name to look up instead."""
