"""What the codecs share."""

import hashlib
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from pydantic_core import to_json

from hookhost import AssistantMessage, ModelRequest, ToolCall
from hookhost.events import TextDelta, ThinkingDelta, ToolCallDelta

Json = dict[str, Any]
Delta = TextDelta | ThinkingDelta | ToolCallDelta
DONE: Json = {"type": "done"}  # stands for Chat Completions' last event, which is not JSON
NO_TEXT = "(empty)"
_SAFE = re.compile(r"[a-zA-Z0-9_-]+")


class Decoder(Protocol):
    ended: bool
    """Whether the stream's end marker has come."""

    def feed(self, event: Json) -> Sequence[Delta] | None:
        """Take one event of the stream. None means that it was no progress, only a sign of life."""

    def finish(self) -> AssistantMessage:
        """The reply, if the provider marked it complete."""


class Codec(Protocol):
    def encode(self, request: ModelRequest) -> tuple[bytes, dict[str, str]]:
        """The body, and the headers that it needs."""

    def decoder(self) -> Decoder: ...


class Body:
    """A conversation's requests, each written over the last. `count` messages are settled, and never encoded again.

    BytesIO hands out its bytes without a copy, and copies them only if they are still in use when it next changes.
    """

    def __init__(self, key: str = "messages") -> None:
        self.count, self._opening = 0, f',"{key}":['.encode()
        self._buffer, self._head, self._end = io.BytesIO(), b"", 0

    def write(self, fields: Json, count: int, settled: Iterable[Json], latest: Iterable[Json] = ()) -> bytes:
        """`settled` are the messages from `self.count` up to `count`. `latest` follow them in this request alone."""
        if (head := to_json(fields)[:-1] + self._opening) != self._head:
            self._buffer = io.BytesIO(head + memoryview(self._buffer.getvalue())[len(self._head) : self._end])
            self._head, self._end = head, self._end + len(head) - len(self._head)
        self._buffer.seek(self._end)
        self._append(settled)
        self.count, self._end = count, self._buffer.tell()
        self._append(latest)
        self._buffer.write(b"]}")
        self._buffer.truncate()
        return self._buffer.getvalue()

    def _append(self, messages: Iterable[Json]) -> None:
        for message in messages:
            self._buffer.writelines((b"," * (self._buffer.tell() > len(self._head)), to_json(message)))


def safe_name(text: str, limit: int = 64) -> str:
    """A call id or a tool's name, in a form that every provider takes. Other models make up all sorts."""
    if len(text) <= limit and _SAFE.fullmatch(text):
        return text
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', text)[: limit - 13]}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def tool_call(id: str, name: str, arguments: str) -> ToolCall:
    """Arguments that do not parse are not kept, so that every later request holds valid JSON."""
    try:
        parsed = json.loads(arguments.strip() or "{}", strict=False)
        if isinstance(parsed, dict):
            return ToolCall(id=id, name=name, input=parsed)
        problem = "they are not an object"
    except json.JSONDecodeError as error:
        problem = str(error)
    except (ValueError, RecursionError):
        problem = "they are too large or nested too deeply"
    return ToolCall(id=id, name=name, error=f"Not run: the arguments are not valid JSON for a call: {problem}.")
