"""Anthropic's Messages format."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from hookhost import (
    AssistantMessage,
    Effort,
    ModelError,
    ModelRequest,
    Opaque,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolSpec,
    Usage,
)
from hookhost.events import TextDelta, ThinkingDelta, ToolCallDelta

from .body import Payload
from .catalogue import Facts
from .citations import cited_text
from .failures import classify
from .hosted import sources_of, unanswered
from .messages_encoder import Conversation, definition
from .settings import Settings
from .wire import Delta, Json, tool_call

Block = Text | Thinking | ToolCall | Opaque

API_VERSION = "2026-10-21"
INLINE_TOOLS = "inline-tools-2026-09-15"
DEFAULT_MAX_TOKENS = 64_000
UNLISTED_MAX_TOKENS = 8192
MIN_BUDGET = 1024
BUDGETS: dict[Effort, int] = {"low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 32_000}
STOP_REASONS: dict[str, StopReason] = {
    "tool_use": "tool_use",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "pause",
    "refusal": "refusal",
}


class MessagesCodec(NamedTuple):
    name: str
    facts: Facts
    settings: Settings

    @property
    def takes_added_tools(self) -> Literal["any", "found"] | None:
        """Only Anthropic's own API takes a definition in a message. Any Claude takes one that a search refers to."""
        if not self.settings.append_tools or "claude" not in self.name or not self.facts.row:
            return None
        return "any" if self.name.startswith("anthropic/") and self.facts.system_role else "found"

    def encode(self, request: ModelRequest, *, warming: bool = False) -> tuple[Payload, dict[str, str]]:
        if (conversation := request.cache.get(key := (self.name, self.takes_added_tools))) is None:
            conversation = request.cache[key] = Conversation(*key)
        count, over, latest = conversation.new_in(request.messages)
        inline = conversation.takes_added_tools == "any"
        found = () if inline else tuple(conversation.added.values())
        conversation.body.begin(self._head, request.system, request.tools, found, request.effort, warming)
        if latest and latest[-1]["role"] != "assistant":
            latest[-1]["content"] = self._marked(latest[-1]["content"])
        headers = {"anthropic-beta": INLINE_TOOLS} if inline and conversation.added else {}
        return conversation.body.write(count, over, latest), headers

    def can_warm(self, request: ModelRequest) -> bool:
        return self.settings.cache != "off" and not (self.facts.thinking == "budget" and request.effort)

    def decoder(self) -> MessagesDecoder:
        return MessagesDecoder()

    def _head(
        self, system: str, tools: Sequence[ToolSpec], found: Sequence[ToolSpec], effort: Effort | None, warming: bool
    ) -> Json:
        fields = {"model": self.name.partition("/")[2], "stream": True, **self._effort_fields(effort)}
        if warming:
            fields |= {"stream": False, "max_tokens": 0}
        # One cache mark ends what sessions share, and another ends the conversation so far.
        if definitions := list(map(definition, tools)):
            deferred = [definition(each) | {"defer_loading": True} for each in found]
            fields["tools"] = [*(definitions if system else self._marked(definitions)), *deferred]
        if system:
            fields["system"] = self._marked([{"type": "text", "text": system}])
        return fields

    def _marked(self, blocks: list[Json]) -> list[Json]:
        if self.settings.cache == "off":
            return blocks
        mark = {"type": "ephemeral", "ttl": "1h"} if self.settings.cache == "1h" else {"type": "ephemeral"}
        return [*blocks[:-1], blocks[-1] | {"cache_control": mark}]

    def _effort_fields(self, effort: Effort | None) -> Json:
        most = self.settings.max_tokens or min(self.facts.max_output or UNLISTED_MAX_TOKENS, DEFAULT_MAX_TOKENS)
        fields: Json = {"max_tokens": most}
        if self.facts.thinking == "adaptive":
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self.facts.thinking == "budget":
            if effort and (budget := min(BUDGETS[effort], most // 2)) >= MIN_BUDGET:
                fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif effort := self.facts.effort(effort):
            fields["output_config"] = {"effort": effort}
        return fields


class MessagesDecoder:
    def __init__(self) -> None:
        self._blocks: dict[int, tuple[Json, list[str]]] = {}
        self._usage: Json = {}
        self._stop: Json = {}
        self.ended = False

    def feed(self, event: Json) -> Sequence[Delta] | None:
        match event["type"]:
            case "content_block_delta":
                return self._add(*self._blocks[event["index"]], event["delta"])
            case "content_block_start":
                self._blocks[event["index"]] = (event["content_block"], [])
            case "message_start":
                self._usage = event["message"].get("usage") or {}
            case "message_delta":  # its counts are totals, not increments
                self._stop = event["delta"]
                self._usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            case "message_stop":
                self.ended = True
            case "error":
                raise classify(None, event)
            case "ping":
                return None
        return ()

    def finish(self) -> AssistantMessage:
        reason = self._stop.get("stop_reason")
        if not self.ended or reason is None:
            raise ModelError("incomplete", "the stream ended before the reply was complete.")
        if reason in ("schema_enforcement_failed", "server_timeout"):
            raise ModelError("incomplete", f"the provider gave up on the reply ({reason}).")
        details = self._stop.get("stop_details") or {}
        content = _content([(start, "".join(pieces)) for start, pieces in self._blocks.values()])
        return AssistantMessage(
            content=content,
            stop_reason="pause" if reason == "tool_use" and unanswered(content) else STOP_REASONS.get(reason, "end"),
            stop_detail=": ".join(filter(None, [details.get("category"), details.get("explanation")])) or None,
            usage=usage_of(self._usage) if self._usage else None,
            sources=sources_of(each for start, _ in self._blocks.values() for each in _citations(start)),
        )

    def _add(self, block: Json, pieces: list[str], delta: Json) -> Sequence[Delta]:
        match delta["type"]:
            case "text_delta":
                pieces.append(delta["text"])
                return (TextDelta(text=delta["text"]),)
            case "thinking_delta":
                pieces.append(delta["thinking"])
                return (ThinkingDelta(text=delta["thinking"]),)
            case "input_json_delta":
                pieces.append(delta["partial_json"])
                return (ToolCallDelta(call_id=block["id"], tool=block["name"], text=delta["partial_json"]),)
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "citations_delta":
                block["citations"] = _citations(block)
                block["citations"].append(delta["citation"])
        return ()


def usage_of(counts: Json) -> Usage:
    return Usage(
        input_tokens=counts.get("input_tokens") or 0,
        output_tokens=counts.get("output_tokens") or 0,
        cache_read_tokens=counts.get("cache_read_input_tokens") or 0,
        cache_write_tokens=counts.get("cache_creation_input_tokens") or 0,
        web_searches=(counts.get("server_tool_use") or {}).get("web_search_requests") or 0,
    )


def _citations(start: Json) -> list[Json]:
    return found if isinstance(found := start.get("citations"), list) else []


def _content(streamed: list[tuple[Json, str]]) -> tuple[Block, ...]:
    blocks: list[Block] = []
    for is_text, run in itertools.groupby(streamed, lambda each: each[0]["type"] == "text"):
        if is_text:
            blocks += cited_text([(start.get("text", "") + text, _citations(start)) for start, text in run])
        else:
            blocks += itertools.starmap(_block, run)
    return tuple(blocks)


def _block(start: Json, streamed: str) -> Block:
    match start["type"]:
        case "thinking":
            text = start.get("thinking", "") + streamed
            return Thinking(text=text, raw=start | {"thinking": text} if start.get("signature") else None)
        case "redacted_thinking":
            return Thinking(raw=start)
        case "tool_use" if not streamed:
            return ToolCall(id=start["id"], name=start["name"], input=start.get("input") or {})
        case "tool_use":
            return tool_call(start["id"], start["name"], streamed)
        case _:
            return Opaque(raw=start | {"input": tool_call("", "", streamed).input} if streamed else start)
