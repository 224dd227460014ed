"""Events of tool calls."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from ..contracts.data import CleanText, JsonObject, clean_json, unchecked
from ..contracts.entries import Remember, Verdict
from ..contracts.messages import ToolCall, ToolMessage, ToolResult
from ..contracts.tools import Effect
from .base import Event, R
from .replies import AddContext, Allow, Ask, Defer, Deny, EndRun, Rewrite


def _as_result(value: Any) -> Any:
    return ToolResult(content=value) if isinstance(value, str) else value


class CallEvent(Event[R]):
    """The base of events about one call."""

    call_id: str
    tool: str
    input: JsonObject

    def isolated(self) -> Self:
        return unchecked(type(self), **vars(self) | {"input": clean_json(self.input)})


class PreToolUse(CallEvent[Allow | Ask | Defer | Deny | Rewrite | AddContext | EndRun]):
    """Fires before a call runs, with its validated input.

    Rewriters run first, the input is validated again, and then every gate judges it. With no verdict the call runs.
    A denied call does not end the run: the model gets the reason as its result. `owner` is the plugin that
    registered the tool, or "agent" for the caller's own.
    """

    rewritable = ("input",)

    effect: Effect
    owner: str


class PermissionRequest(CallEvent[Allow | Defer | Deny | Rewrite]):
    """Fires when the strongest verdict on a call is `Ask`. With no handler's verdict, the run's caller is asked.

    `rules` would allow such calls from now on. It is empty if no rule can. `subagent` names a child that asks.
    A rewrite to another input withdraws the request and any approval. That input passes PreToolUse in turn, and
    gets a request of its own if it needs one. To change it once more denies the call.
    """

    rewritable = ("input",)
    waits_for_person = withdrawn_by_rewrite = True

    reason: str
    rules: tuple[str, ...]
    asked_by: tuple[str, ...]
    subagent: str | None = None


class PermissionGranted(CallEvent[None]):
    """Fires when a call that needed approval has got it. `remember` says for how long its rules should hold."""

    rules: tuple[str, ...]
    remember: Remember


class PermissionDenied(CallEvent[None]):
    """Fires when a call is refused, with the verdict that decided it."""

    verdict: Verdict


class ToolStart(CallEvent[None]):
    """Fires when a call has passed every gate and is about to run."""


class ToolProgress(Event[Rewrite]):
    """Fires when a running tool reports progress. The model does not see it."""

    rewritable = ("text",)

    call_id: str
    tool: str
    text: CleanText


class ResultEvent(CallEvent[Rewrite | AddContext | EndRun]):
    """The base of the two events that carry a call's result."""

    rewritable = ("result",)

    result: Annotated[ToolResult, BeforeValidator(_as_result)]
    seconds: float


class PostToolUse(ResultEvent):
    """Fires when a call has succeeded, before its result is cut to size or stored anywhere.

    `Rewrite(result=...)` takes a `ToolResult` or text. `AddContext` adds text after the turn's results.
    """


class PostToolUseFailure(ResultEvent):
    """Fires in place of PostToolUse, with the same replies, when a call was malformed or its tool failed."""


class PostToolBatch(Event[AddContext | EndRun]):
    """Fires when every call of a turn has its result. Calls and results are in the same order."""

    bulky = frozenset({"calls", "results"})

    calls: tuple[ToolCall, ...]
    results: tuple[ToolMessage, ...]


class SelectTools(Event[Rewrite]):
    """Fires before the prompt is built, with the names of the agent's tools. A rewrite changes which the model sees.

    It may add any registered tool. A call to a tool that the model was never shown still goes to the gates.
    """

    rewritable = ("tools",)

    tools: tuple[str, ...]


class ToolsChanged(Event[None]):
    """Fires when the model is about to see other tools than it saw last in this session."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[str, ...]
