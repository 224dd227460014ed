"""The entries of a session's log, and the store that keeps them. docs/sessions.md describes the format."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Protocol

from pydantic import Field

from .data import CleanText, Data, JsonObject, JsonValue, Stored
from .messages import Message, ToolResult, Usage
from .tools import Effect, ToolSpec

TITLE = "host.title"  # in place of a plugin's name, for the state that holds a session's title
FORMAT_VERSION = 1

Status = Literal["done", "failed", "invalid", "blocked", "limit", "waiting", "aborted", "unfinished"]
Remember = Literal["once", "session", "always"]
Decision = Literal["allow", "ask", "defer", "deny"]


class Section(Data):
    """A named part of the system prompt, and the plugin that it came from."""

    name: str
    text: CleanText
    plugin: str


class Verdict(Stored):
    """One handler's word on one call. `rules` are permission rules that would let the call run."""

    decision: Decision
    reason: CleanText
    plugin: str
    handler: str
    rules: tuple[CleanText, ...] = ()
    remember: Remember | None = None

    def __str__(self) -> str:
        return f"{self.plugin}.{self.handler}: {self.decision}. {self.reason}"

    @property
    def flags(self) -> str:
        """The rules, as they are typed on a command line."""
        return " ".join(f"--allow {shlex.quote(rule)}" for rule in self.rules)


class HeldCall(Data):
    """A call that was denied or deferred, and the flags that would have let it run, if there are any."""

    call_id: str
    tool: str
    input: JsonObject
    plugin: str
    reason: CleanText
    flags: CleanText


class SessionHeader(Data):
    """A session's first record. `started_by` is the session whose run started this one's, perhaps in a call."""

    type: Literal["session"] = "session"
    version: int = FORMAT_VERSION
    id: str
    cwd: CleanText
    time: float
    forked_from: str | None = None
    started_by: str | None = None
    started_by_call: str | None = None


class BaseEntry(Stored):
    """A node of the session's tree. The session fills in these three fields."""

    id: str
    parent_id: str | None
    time: float


class MessageEntry(BaseEntry):
    type: Literal["message"] = "message"
    message: Message


class PromptEntry(BaseEntry):
    """The whole system prompt, the tool set and the working folder, from here on.

    Other tools start a new prefix, unless `appended_for` names the model that is told of them in a message.
    """

    type: Literal["prompt"] = "prompt"
    sections: tuple[Section, ...]
    tools: tuple[ToolSpec, ...]
    cwd: CleanText
    appended_for: str | None = None


class ContextEntry(BaseEntry):
    """The messages that the model sees from here on. A string stands for the earlier message with that id."""

    type: Literal["context"] = "context"
    plugin: str
    messages: tuple[str | Message, ...]


class CallEntry(BaseEntry):
    """What was decided about a call. The last `answers` of its verdicts answer a request for approval.

    `input` is present if the call waits, if a handler rewrote it, or if `caller`, a plugin, made it. The result of a
    plugin's call is no message, so it comes in a second entry, whose state is "finished".
    """

    type: Literal["call"] = "call"
    call_id: str
    tool: str
    state: Literal["waiting", "denied", "started", "finished"]
    effect: Effect = "execute"
    verdicts: tuple[Verdict, ...] = ()
    answers: int = 0
    input: JsonObject | None = None
    rewritten_by: tuple[str, ...] = ()
    caller: str | None = None
    result: ToolResult | None = None


class StateEntry(BaseEntry):
    """A plugin's `ctx.state`, from here on."""

    type: Literal["state"] = "state"
    plugin: str
    data: JsonObject


class CustomEntry(BaseEntry):
    """A plugin's own record. The model never sees it."""

    type: Literal["custom"] = "custom"
    plugin: str
    kind: CleanText
    data: JsonValue = None


class LabelEntry(BaseEntry):
    """A name for the entry `target`, on any branch. With no target, the name is withdrawn."""

    type: Literal["label"] = "label"
    name: str
    target: str | None


class AgentEntry(BaseEntry):
    """The agent that holds the conversation from here on or, if `offered_by` another, will once the turn is over.

    `given` is the agent that the caller passed, and `first` the one that the conversation began with.
    """

    type: Literal["agent"] = "agent"
    agent: str
    first: str
    given: str
    offered_by: str | None = None


class RunEntry(BaseEntry):
    """How a run ended, and the plugin that ended it. A waiting run's own settings are kept for its resume.

    `model` is the run's own, which the session goes on with, even if its last request went to another.
    `policy` holds the tools and permissions that flags or code gave it, for a replay. `usage` and `known_cost` are the
    whole session's so far, with children and summaries. The session's `title` is repeated here, for lists to find.
    """

    type: Literal["run"] = "run"
    model: str | None = None
    agent: str
    status: Status
    reason: CleanText = ""
    plugin: str | None = None
    settings: JsonObject | None = None
    policy: JsonObject = Field(default_factory=dict)
    usage: Usage = Field(default_factory=Usage)
    known_cost: float = 0
    all_priced: bool = True
    title: CleanText = ""


Entry = Annotated[
    MessageEntry
    | PromptEntry
    | ContextEntry
    | CallEntry
    | StateEntry
    | CustomEntry
    | LabelEntry
    | AgentEntry
    | RunEntry,
    Field(discriminator="type"),
]


@dataclass(frozen=True)
class StoredSession:
    """A session's entries in the order they were written, and a sentence for each record that could not be read."""

    header: SessionHeader
    entries: Sequence[Entry]
    damage: Sequence[str] = ()


@dataclass(frozen=True)
class SessionSummary:
    header: SessionHeader
    updated: float
    first_prompt: str
    title: str = ""

    @property
    def name(self) -> str:
        return self.title or self.first_prompt


class SessionWriter(Protocol):
    """The one writer of a session."""

    def output_folder(self) -> Path | None:
        """A private folder for output that is too long for the model, made on demand. None keeps no such files."""

    async def append(self, entry: Entry) -> None:
        """Once this returns, the entry outlives the process."""

    async def close(self) -> None: ...


class SessionStore(Protocol):
    """Where sessions are kept. An unknown id, or one that already has a writer, is a `ConfigError`."""

    async def create(self, header: SessionHeader) -> SessionWriter: ...

    async def open(self, id: str) -> tuple[StoredSession, SessionWriter]: ...

    async def read(self, id: str) -> StoredSession: ...

    async def summaries(
        self, cwd: Path | None = None, limit: int | None = None, *, unprompted: bool = False
    ) -> Sequence[SessionSummary]:
        """Sessions from one folder or all, the latest written first. `unprompted` adds those no person prompted."""

    async def delete(self, ids: Sequence[str]) -> Sequence[str]:
        """Remove these sessions, and their output files but for those that a fork still names. Returns the ids removed.

        A session that has a writer is left alone.
        """
