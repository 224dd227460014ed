"""How a run ends, and what it hands back."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ..contracts.agent import Agent
from ..contracts.entries import HeldCall, RunEntry, Status
from ..contracts.messages import AssistantMessage, Message, ToolMessage, Usage
from ..errors import ConfigError, HookhostError, LimitReachedError, RunBlockedError, RunFailedError, describe

ERRORS: dict[Status, type[HookhostError]] = {
    "failed": RunFailedError,
    "invalid": ConfigError,
    "blocked": RunBlockedError,
    "limit": LimitReachedError,
}


class Ending(NamedTuple):
    status: Status
    reason: str = ""
    plugin: str | None = None
    output: Any = None
    cause: BaseException | None = None

    @classmethod
    def of(cls, error: BaseException, plugin: str | None = None) -> Self:
        statuses = [status for status, kind in ERRORS.items() if isinstance(error, kind)]
        return cls(statuses[0] if statuses else "failed", describe(error), plugin, cause=error)


class Halt(BaseException):
    """Unwinds a run. Like a cancellation, it passes through a tool's or a model's `except Exception`."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@contextlib.contextmanager
def halts_as_errors() -> Iterator[None]:
    """For work on a session that is no run, and so has no ending."""
    try:
        yield
    except Halt as halt:
        raise ERRORS.get(halt.ending.status, ConfigError)(halt.ending.reason) from None


@dataclass
class Spent:
    """What a run, and all that it started, has used. `known_cost` leaves out replies whose price is unknown."""

    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    known_cost: float = 0.0
    all_priced: bool = True

    @property
    def cost(self) -> float | None:
        return self.known_cost if self.all_priced else None

    def add(self, reply: AssistantMessage) -> None:
        self.usage += reply.usage or Usage()
        self.known_cost += reply.cost or 0
        self.all_priced &= reply.cost is not None

    def include(self, other: Spent | RunEntry) -> None:
        """Add its tokens and cost."""
        self.usage += other.usage
        self.known_cost += other.known_cost
        self.all_priced &= other.all_priced


class Step(NamedTuple):
    """One turn: the model's reply, and its calls' results."""

    message: AssistantMessage
    results: Sequence[ToolMessage]


@dataclass(frozen=True)
class Result:
    """What a run came to.

    `messages` is the whole conversation as the model sees it, and `steps` are this run's turns. `usage` and `cost`
    include agents that it started. `cost` is in US dollars, or None if a price is unknown. `queued` holds steering
    and follow-up messages that were never sent. `denied` and `waiting` hold the calls that were refused and deferred.
    `agent` is the one that held the conversation at the end.
    """

    status: Status
    reason: str
    output: Any
    session_id: str
    usage: Usage
    cost: float | None
    messages: list[Message] = field(repr=False)
    steps: list[Step] = field(repr=False)
    queued: list[str]
    denied: list[HeldCall]
    waiting: list[HeldCall]
    agent: Agent = field(repr=False)

    @property
    def turns(self) -> int:
        return len(self.steps)

    @property
    def done(self) -> bool:
        return self.status == "done"
