"""The params and results of every message. Their docstrings go into the schema."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from hookhost import Data, Entry, HeldCall, Image, Usage
from hookhost.events import PermissionRequest, UserQuestion

VERSION = 1

Asked = Literal["approval", "question", "trust"]
Name = Annotated[str, Field(max_length=500)]  # a wrong one is compared with every known name, and quoted


class Nothing(Data):
    pass


class Hello(Data):
    """`answers` are the requests that the client will answer. `interactive` says that a person is there."""

    answers: tuple[Asked, ...] = ()
    interactive: bool = False


class Welcome(Data):
    protocol: int
    max_line_bytes: int


class Opening(Data):
    """With `session_id`, a stored session, which goes on in its own folder. Otherwise a new one, in `cwd`."""

    session_id: Name | None = None
    cwd: str | None = None
    agent: Name | None = None


class InSession(Data):
    session_id: Name


class Prompt(Data):
    """With no text and no image, the run goes on where the session stopped. `commands` lets `/name` be a command.

    A stored session is opened if need be. With no `session_id`, a new one is.
    """

    session_id: Name | None = None
    text: str | None = None
    images: tuple[Image, ...] = ()
    commands: bool = True


class Queued(InSession):
    text: str


class Choice(InSession):
    """What is left out stays as it is."""

    model: Name | None = None
    effort: Name | None = None
    mode: Name | None = None


class Compacting(InSession):
    focus: str = ""


class Forking(InSession):
    """`entry` is an id or a label. By default the copy holds all of the current branch."""

    entry: Name | None = None


class Listing(Data):
    """By default, the sessions of every folder."""

    cwd: str | None = None
    limit: int = Field(100, gt=0, le=100_000)


class Outcome(Data):
    """How a run ended. `usage` and `cost` are this run's. `queued` holds the messages that were never sent."""

    session_id: str
    status: Literal["done", "failed", "invalid", "blocked", "limit", "waiting", "aborted", "unfinished"]
    reason: str
    output: Any
    turns: int
    usage: Usage
    cost: float | None
    queued: tuple[str, ...]
    denied: tuple[HeldCall, ...]
    waiting: tuple[HeldCall, ...]


class Aborted(Data):
    was_running: bool
    queued: tuple[str, ...]


class Entries(Data):
    entries: tuple[Entry, ...]


class CommandInfo(Data):
    name: str
    description: str
    argument_hint: str


class Commands(Data):
    commands: tuple[CommandInfo, ...]


class SessionInfo(Data):
    session_id: str
    cwd: str
    updated: float
    first_prompt: str
    title: str
    running: bool


class Sessions(Data):
    sessions: tuple[SessionInfo, ...]


class ApprovalRequest(InSession):
    request: PermissionRequest


class Approval(Data):
    """`remember` keeps the request's rules. The model gets the `reason` for a refusal."""

    model_config = ConfigDict(strict=True)

    allow: bool
    remember: Literal["once", "session", "always"] = "once"
    reason: str = "The user refused it."


class QuestionRequest(Data):
    """`session_id` is null for a question from outside any run."""

    session_id: str | None
    question: UserQuestion


class Reply(Data):
    """Null means that there is no answer."""

    text: str | None


class Trust(Data):
    model_config = ConfigDict(strict=True)

    trust: bool


class Withdrawn(Data):
    """The request with this id needs no answer any more."""

    id: str
