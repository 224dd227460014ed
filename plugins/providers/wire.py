"""What the codecs share."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, Protocol

from hookhost import AssistantMessage, ModelRequest, ToolCall
from hookhost.events import TextDelta, ThinkingDelta, ToolCallDelta

from .body import Payload

Json = dict[str, Any]
Delta = TextDelta | ThinkingDelta | ToolCallDelta
DONE: Json = {"type": "done"}  # stands for Chat Completions' last event, which is not JSON
NO_TEXT = "(empty)"
_LENIENT = json.JSONDecoder(strict=False)
_SAFE = re.compile(r"[a-zA-Z0-9_-]+")


class Decoder(Protocol):
    ended: bool
    """Whether the stream's end marker has come."""

    def feed(self, event: Json) -> Sequence[Delta] | None:
        """Take one event of the stream. None means that it was no progress, only a sign of life."""

    def finish(self) -> AssistantMessage:
        """The reply, if the provider marked it complete."""


class Codec(Protocol):
    def encode(self, request: ModelRequest) -> tuple[Payload, dict[str, str]]:
        """The body, and the headers that it needs."""

    def decoder(self) -> Decoder: ...


def safe_name(text: str, limit: int = 64) -> str:
    """A call id or a tool's name, in a form that every provider takes. Other models make up all sorts."""
    if len(text) <= limit and _SAFE.fullmatch(text):
        return text
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', text)[: limit - 13]}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def tool_call(id: str, name: str, arguments: str) -> ToolCall:
    """Arguments that do not parse are not kept, so that every later request holds valid JSON."""
    try:
        parsed = _LENIENT.decode(arguments.strip() or "{}")
        if isinstance(parsed, dict):
            return ToolCall(id=id, name=name, input=parsed)
        problem = "they are not an object"
    except json.JSONDecodeError as error:
        problem = str(error)
    except ValueError, RecursionError:
        problem = "they are too large or nested too deeply"
    return ToolCall(id=id, name=name, error=f"Not run: the arguments are not valid JSON for a call: {problem}.")
