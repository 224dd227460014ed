"""Guardrails: checks on what goes into and comes out of an agent and its tools."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args

from ..concurrency import call_off_loop
from ..errors import ConfigError, choices
from .annotations import parameters_of
from .messages import ToolCall

if TYPE_CHECKING:
    from ..loop.context import Context
    from .agent import Agent

GuardrailStage = Literal["input", "output", "tool_input", "tool_output"]


@dataclass(frozen=True)
class Replace:
    """Use this in place of what was checked: text, or a call's input."""

    value: Any


@dataclass(frozen=True)
class Reject:
    """Refuse what was checked, and tell the model this."""

    message: str


@dataclass(frozen=True)
class Trip:
    """End the run as blocked."""

    reason: str


@dataclass(frozen=True)
class Guardrail:
    """A check, which passes by returning None.

    `check` is a function of the value, which may also take `ctx` and, at a tool's stages, `call`. With a `judge`,
    that agent gets the value as its prompt, and `check` gets the judge's output.

    An input guardrail runs beside the model's request. Set `before_request` for one that replaces the input or must
    keep it from the provider. `tools` limits a tool's stages to those tools.
    """

    stage: GuardrailStage
    check: Callable[..., Any]
    name: str = ""
    judge: Agent | None = None
    before_request: bool = False
    tools: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.stage not in (stages := get_args(GuardrailStage)):
            raise ConfigError(f"No stage of a guardrail is named {self.stage}.{choices(str(self.stage), stages)}")
        if not callable(self.check) or isinstance(self.tools, str):
            raise ConfigError("A guardrail takes a function as its check, an agent as judge=, and a list as tools=.")
        own_name = self.judge.name if self.judge else getattr(self.check, "__name__", "guardrail")
        object.__setattr__(self, "name", self.name or own_name)

    async def apply(self, value: Any, ctx: Context, call: ToolCall | None = None) -> object:
        """What `check` says of a value."""
        wanted = parameters_of(self.check)
        extras = {name: extra for name, extra in (("ctx", ctx), ("call", call)) if name in wanted}
        return await call_off_loop(functools.partial(self.check, value, **extras))


class Redaction(Protocol):
    """Removes secrets from text, or from each text in JSON. The `guardrails` plugin provides it."""

    def __call__(self, value: Any, ctx: Context, /) -> Any: ...


def guardrail(stage: GuardrailStage, **options: Any) -> Callable[[Callable[..., Any]], Guardrail]:
    """Make a `Guardrail` of a function."""
    if callable(stage):
        raise ConfigError('Name the stage, as in @guardrail("input").')
    return lambda check: Guardrail(stage, check, **options)
