"""Events of one model request."""

from typing import Annotated, Any

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from ..contracts.data import CleanText
from ..contracts.messages import AssistantMessage, StopReason, Usage
from ..contracts.model import Effort
from .base import Event
from .replies import Continue, Deny, EndRun, Rewrite

_AS_BYTES = GetPydanticSchema(
    lambda *_: core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(bytes))
)


class PreModelCall(Event[Deny | Rewrite | EndRun]):
    """Fires before each request, but not again for its retries. A rewrite holds for this request alone.

    `priced` says whether the model's price is known. `Deny` blocks the run.
    """

    rewritable = ("model", "effort")

    model: str
    effort: Effort | None
    priced: bool


class ModelSwitch(Event[None]):
    """Fires when a request goes to another model than the one that wrote the session's last reply."""

    previous: str
    model: str


class RequestStart(Event[None]):
    """Fires before each attempt at a request, but only while some plugin handles RequestEnd."""

    model: str
    effort: Effort | None


class RequestEnd(Event[None]):
    """Fires for its handlers as soon as an attempt is over, before any check of the reply. An abort skips it.

    `first_token` is the seconds until the first delta, even one that is held back. `error` is the kind of failure.
    """

    first_token: float | None
    error: str | None = None
    stop_reason: StopReason | None = None
    usage: Usage | None = None
    cost: float | None = None


class ProviderRequest(Event[Rewrite]):
    """Fires just before a provider sends a request. `body` is its JSON; `headers` leaves out the credentials.

    The provider gives the body as `payload`: bytes, or something with a length that `bytes()` reads when asked.
    """

    rewritable = ("headers",)
    bulky = frozenset({"payload"})

    model: str
    headers: dict[str, str]
    payload: Annotated[Any, _AS_BYTES]

    @property
    def body(self) -> bytes:
        return bytes(self.payload)


class TextDelta(Event[Rewrite]):
    """Fires for each piece of a reply's text. A rewrite changes what is shown; PostModelCall's, what is stored."""

    rewritable = ("text",)

    text: CleanText


class ThinkingDelta(Event[Rewrite]):
    """Fires for each piece of a reply's reasoning. A rewrite changes what is shown."""

    rewritable = ("text",)

    text: CleanText


class ToolCallDelta(Event[Rewrite]):
    """Fires for each piece of a call's JSON arguments. A rewrite changes what is shown."""

    rewritable = ("text",)

    call_id: CleanText
    tool: CleanText
    text: CleanText


class ModelRetry(Event[None]):
    """Fires before a failed request is sent again, in `delay` seconds. The failed attempt's deltas are void."""

    attempt: int
    max_retries: int
    delay: float
    error: CleanText


class PostModelCall(Event[Rewrite | Continue | EndRun]):
    """Fires when a reply is complete, before it is stored and before any of its calls runs.

    `Continue` keeps it from being the answer: the model gets the reason, and another turn.
    For observers and listeners, `shown` is the text that a plugin had displayed in place of the reply's.
    """

    rewritable = ("message",)

    message: AssistantMessage
    shown: CleanText | None = None
