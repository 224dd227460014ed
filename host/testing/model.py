"""A model that follows a script."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from ..concurrency import resolved
from ..contracts.messages import AssistantMessage, Text, Thinking, ToolCall, Usage
from ..contracts.model import Emit, ModelRequest, Price
from ..errors import ModelError
from ..events import TextDelta, ThinkingDelta, ToolCallDelta

type Block = str | Text | Thinking | ToolCall
type FixedReply = Block | Sequence[Block] | AssistantMessage | Exception
type ScriptedReply = FixedReply | Callable[[ModelRequest], FixedReply | Awaitable[FixedReply]]


def call(tool: str, /, **input: Any) -> ToolCall:
    """A tool call for a script, as in `call("read", file_path="a.txt")`."""
    return ToolCall(name=tool, input=input)


class FakeModel:
    """Gives the next reply of its script for each request, and records the requests in `calls`.

    A reply is text, a `call(...)`, a list of these, an `AssistantMessage`, an exception to raise, or a function
    from the request to any of those. The script may be endless. Each reply reports `usage`, and costs nothing
    unless `price` says otherwise; `price=None` makes the price unknown.
    """

    def __init__(
        self,
        replies: Iterable[ScriptedReply],
        *,
        name: str = "fake",
        usage: Usage | None = None,
        price: Price | None = lambda usage: 0.0,
        window: int | None = None,
    ) -> None:
        self.name = name
        self.price = price
        self.window = window
        self.calls: list[ModelRequest] = []
        self._usage = usage or Usage(input_tokens=10, output_tokens=5)
        self._replies = iter([replies] if isinstance(replies, str) else replies)

    async def respond(self, request: ModelRequest, emit: Emit) -> AssistantMessage:
        self.calls.append(request)
        scripted = next(
            self._replies, ModelError("rejected", f"the script has no reply for request {len(self.calls)}.")
        )
        reply = await resolved(scripted(request)) if callable(scripted) else scripted
        if isinstance(reply, Exception):
            raise reply
        if not isinstance(reply, AssistantMessage):
            draft = AssistantMessage.model_validate({"content": reply, "usage": self._usage})
            reply = draft.model_copy(update={"stop_reason": "tool_use"}) if draft.tool_calls else draft
        for block in reply.content:
            match block:
                case Text(text=text):
                    for word in re.findall(r"\s*\S+|\s+", text):
                        await emit(TextDelta(text=word))
                case Thinking(text=text):
                    await emit(ThinkingDelta(text=text))
                case ToolCall():
                    await emit(ToolCallDelta(call_id=block.id, tool=block.name, text=json.dumps(block.input)))
        return reply
