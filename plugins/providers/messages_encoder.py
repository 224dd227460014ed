"""A conversation in Anthropic's Messages format, one exchange at a time: a reply, and all up to the next one."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from hookhost import (
    AssistantMessage,
    Image,
    Message,
    Text,
    ToolMessage,
    ToolSpec,
)

from .body import Body
from .citations import CITATIONS, text_blocks
from .hosted import HOSTED_TOOLS, unanswered
from .wire import NO_TEXT, Json, safe_name


def definition(tool: ToolSpec) -> Json:
    if tool.hosted:
        return HOSTED_TOOLS[tool.name]
    return {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}


@dataclass(eq=False, repr=False)
class Conversation:
    """It lives in the request's cache. The exchanges that are over are encoded once."""

    model: str
    takes_added_tools: Literal["any", "found"] | None
    body: Body = field(default_factory=Body)
    added: dict[str, ToolSpec] = field(default_factory=dict)

    def new_in(self, messages: Sequence[Message]) -> tuple[int, Iterator[Json], list[Json]]:
        """Where the latest exchange starts, those before it that `body` lacks, and the latest itself."""
        starts = [self.body.count]
        for at, message in enumerate(messages[starts[0] :], starts[0]):
            if message.role == "user":
                self.added |= {tool.name: tool for tool in message.added_tools}
            elif message.role == "assistant" and at > starts[0]:
                starts.append(at)
        over = (each for start, end in itertools.pairwise(starts) for each in self._exchange(messages[start:end]))
        return starts[-1], over, self._exchange(messages[starts[-1] :])

    def _exchange(self, messages: Sequence[Message]) -> list[Json]:
        prompts = [each for each in messages if each.role == "user"]
        added = {tool.name: tool for each in prompts for tool in each.added_tools} if prompts else {}
        reply = messages[0] if messages else None
        encoded = self._reply(reply, interrupted=bool(prompts)) if reply and reply.role == "assistant" else []
        referenced = added if self.takes_added_tools == "found" else ()
        if results := [_result(each, referenced) for each in messages if each.role == "tool"]:
            encoded.append({"role": "user", "content": results})
        for each in prompts:
            encoded.append({"role": "user", "content": _content(each.content)})
        if added and self.takes_added_tools == "any":
            tools = [{"type": "tool_definition", "definition": definition(each)} for each in added.values()]
            encoded.append({"role": "system", "content": [{"type": "tool_addition", "tool": each} for each in tools]})
        return encoded

    def _reply(self, reply: AssistantMessage, *, interrupted: bool) -> list[Json]:
        """No user's text may follow a hosted call that has no result yet, so then the call goes."""
        blocks: list[Json] = []
        dropped = unanswered(reply.content) if interrupted else ()
        cited: Json | None = None
        for block in reply.content:  # by `type`, as isinstance is slow on models
            if block.type == "text":
                blocks += text_blocks(block.text, cited)
                cited = None
            elif block.type == "tool_call":
                id, name = safe_name(block.id), safe_name(block.name)
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": block.input})
            elif block.raw is None or reply.model != self.model or block in dropped:
                continue
            elif block.raw.get("type") == CITATIONS:
                cited = block.raw
            else:
                blocks.append(block.raw)
        for each in blocks:
            if each["type"] not in ("thinking", "redacted_thinking"):
                return [{"role": "assistant", "content": blocks}]
        return []  # it only thought


def _content(content: Sequence[Text | Image]) -> list[Json]:
    blocks: list[Json] = [
        {"type": "text", "text": block.text}
        if block.type == "text"
        else {"type": "image", "source": {"type": "base64", "media_type": block.media_type, "data": block.data}}
        for block in content
        if block.type == "image" or block.text.lstrip()
    ]
    return blocks or [{"type": "text", "text": NO_TEXT}]


def _result(result: ToolMessage, referenced: Collection[str]) -> Json:
    references = [{"type": "tool_reference", "tool_name": name} for name in result.loads if name in referenced]
    content = references or _content(result.content)
    block = {"type": "tool_result", "tool_use_id": safe_name(result.call_id), "content": content}
    return block | {"is_error": True} if result.is_error else block
