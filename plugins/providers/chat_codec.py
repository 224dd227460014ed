"""OpenAI's Chat Completions format, as its many servers speak it."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import to_json

from hookhost import (
    AssistantMessage,
    ConfigError,
    Effort,
    Image,
    Message,
    ModelError,
    ModelRequest,
    StopReason,
    Text,
    Thinking,
    ToolMessage,
    ToolSpec,
    Usage,
)
from hookhost.events import TextDelta, ThinkingDelta, ToolCallDelta

from .body import Body, Payload
from .catalogue import Facts
from .failures import classify
from .hosted import sources_of
from .settings import Settings
from .wire import DONE, NO_TEXT, Delta, Json, safe_name, tool_call

MAX_CALL_ID = 40
STOP_REASONS: dict[str, StopReason] = {"tool_calls": "tool_use", "length": "length", "content_filter": "refusal"}
GAVE_UP = re.compile(
    r"error|abort|insufficient_system_resource|network_error|MALFORMED_.*|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS|"
    r"MISSING_THOUGHT_SIGNATURE"
)
# Servers put reasoning, and signed forms of it that they want back, under these keys.
REASONING_TEXT = ("reasoning_content", "reasoning")
REASONING_LISTS = ("thinking_blocks", "reasoning_items", "reasoning_details")
DETAIL_TEXT: dict[str | None, str] = {"reasoning.text": "text", "reasoning.summary": "summary"}
CALL_SIGNATURES = ("extra_content", "provider_specific_fields")


class ChatCodec(NamedTuple):
    name: str
    facts: Facts
    settings: Settings

    def encode(self, request: ModelRequest) -> tuple[Payload, dict[str, str]]:
        body: Body = request.cache.setdefault(self.name, Body())
        body.begin(self._head, request.tools, request.effort)
        return body.write(len(request.messages), self._from(body.count, request)), {}

    def _head(self, specs: Sequence[ToolSpec], effort: Effort | None) -> Json:
        prefix, _, model = self.name.partition("/")
        fields: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        if self.settings.max_tokens:
            fields["max_completion_tokens" if prefix == "openai" else "max_tokens"] = self.settings.max_tokens
        if effort := self.facts.effort(effort):
            fields["reasoning_effort"] = effort
        for hosted in (each.name for each in specs if each.hosted):
            if hosted != "web_search":
                raise ConfigError(f"{self.name} has no hosted {hosted}. Switch that tool off, or use a Claude model.")
            fields["web_search_options"] = {}
        if tools := [each for each in specs if not each.hosted]:
            fields["tools"] = [
                {
                    "type": "function",
                    "function": {"name": each.name, "description": each.description, "parameters": each.input_schema},
                }
                for each in tools
            ]
        return fields

    def _from(self, start: int, request: ModelRequest) -> Iterator[Json]:
        if request.system and not start:
            yield {"role": "system", "content": request.system}
        for role, run in itertools.groupby(request.messages[start:], lambda each: each.role):
            for group in [list(run)] if role == "tool" else [[each] for each in run]:
                yield from self._encode_group(group)

    def decoder(self) -> ChatDecoder:
        return ChatDecoder()

    def _encode_group(self, group: list[Message]) -> list[Json]:
        match group[0]:
            case AssistantMessage() as reply:
                return [self._reply(reply)] if reply.text.strip() or reply.tool_calls else []
            case ToolMessage():
                return _results([each for each in group if isinstance(each, ToolMessage)])
            case prompt:
                return [_user_message(prompt.content)]

    def _reply(self, reply: AssistantMessage) -> Json:
        own = [block.raw for block in reply.content if isinstance(block, Thinking) and reply.model == self.name]
        reasoning = dict(own[0] or {}) if own else {}
        signatures = reasoning.pop("calls", {})
        calls = [
            {
                "id": safe_name(call.id, MAX_CALL_ID),
                "type": "function",
                "function": {"name": safe_name(call.name), "arguments": to_json(call.input).decode()},
                **signatures.get(str(position), {}),
            }
            for position, call in enumerate(reply.tool_calls)
        ]
        return {
            "role": "assistant",
            "content": reply.text or None,
            **reasoning,
            **({"tool_calls": calls} if calls else {}),
        }


def _user_message(content: Sequence[Text | Image]) -> Json:
    if all(isinstance(block, Text) for block in content):
        return {
            "role": "user",
            "content": "\n".join(each.text for each in content if isinstance(each, Text)) or NO_TEXT,
        }
    parts = [
        {"type": "text", "text": block.text or NO_TEXT}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": f"data:{block.media_type};base64,{block.data}"}}
        for block in content
    ]
    return {"role": "user", "content": parts}


def _results(results: Sequence[ToolMessage]) -> list[Json]:
    """The format has no error flag, and no images in a result: those follow in a message of their own."""
    messages: list[Json] = []
    images: list[Text | Image] = []
    for result in results:
        text = ("Error: " if result.is_error else "") + (result.text or NO_TEXT)
        messages.append({"role": "tool", "tool_call_id": safe_name(result.call_id, MAX_CALL_ID), "content": text})
        if pictures := [block for block in result.content if isinstance(block, Image)]:
            images += [Text(text=f"From the {result.tool} call {messages[-1]['tool_call_id']}:"), *pictures]
    return [*messages, _user_message(images)] if images else messages


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signature: Json = field(default_factory=dict)


class ChatDecoder:
    def __init__(self) -> None:
        self.ended = False
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._citations: list[Json] = []
        self._reasoning: dict[str, list[str]] = {}
        self._signed: dict[str, list[Json]] = {}
        self._calls: list[_Call] = []
        self._latest_call: dict[int | None, _Call] = {}  # by index
        self._usage: Json | None = None
        self._finish: str | None = None

    def feed(self, event: Json) -> Sequence[Delta] | None:
        self.ended = event is DONE
        if event.get("error"):
            raise classify(None, event)
        self._usage = event.get("usage") or self._usage
        if not event.get("choices"):
            return None
        choice = event["choices"][0]
        if finish := choice.get("finish_reason"):  # litellm calls a failure "stop", and may keep its real name aside
            native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
            self._finish = native if GAVE_UP.fullmatch(native or "") else finish
        deltas: list[Delta] = []
        for key, value in (choice.get("delta") or {}).items():
            if not value:
                continue
            if key == "content":
                self._text.append(value)
                deltas.append(TextDelta(text=value))
            elif key == "tool_calls":
                deltas += map(self._add_to_call, value)
            elif key in REASONING_TEXT and next(iter(self._reasoning), key) == key:  # some servers send both keys
                self._reasoning.setdefault(key, []).append(value)
                deltas.append(ThinkingDelta(text=value))
            elif key in REASONING_LISTS:
                self._signed.setdefault(key, []).extend(value)
            elif key == "refusal":
                self._refusal.append(value)
            elif key == "annotations":
                self._citations += [each.get("url_citation") or {} for each in value]
        return deltas or None

    def finish(self) -> AssistantMessage:
        if self._finish is None:
            raise ModelError("incomplete", "the stream ended before the reply was complete.")
        if GAVE_UP.fullmatch(self._finish):
            raise ModelError("server", f"the provider gave up on the reply ({self._finish}).")
        texts = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        raw: Json = texts | {key: _whole_details(_whole_blocks(pieces)) for key, pieces in self._signed.items()}
        if signatures := {str(position): call.signature for position, call in enumerate(self._calls) if call.signature}:
            raw["calls"] = signatures
        return AssistantMessage(
            content=(
                *([Thinking(text="".join(texts.values()), raw=raw)] if raw else []),
                *([Text(text="".join(self._text))] if self._text else []),
                *(tool_call(call.id, call.name, "".join(call.arguments)) for call in self._calls),
            ),
            stop_reason="refusal" if self._refusal else STOP_REASONS.get(self._finish, "end"),
            stop_detail="".join(self._refusal) or None,
            usage=_usage(self._usage) if self._usage else None,
            sources=sources_of(self._citations),
        )

    def _add_to_call(self, piece: Json) -> ToolCallDelta:
        """Some servers give every call the same index, or none, so a new id also starts a new call."""
        index, id, function = piece.get("index"), piece.get("id") or "", piece.get("function") or {}
        call = self._latest_call.get(index)
        if call is None or (id and id != call.id and function.get("name")):
            call = self._latest_call[index] = _Call(id)
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        call.name = call.name or function.get("name") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        call.signature |= {key: piece[key] for key in CALL_SIGNATURES if piece.get(key)}
        return ToolCallDelta(call_id=call.id, tool=call.name, text=call.arguments[-1])


def _whole_blocks(pieces: list[Json]) -> list[Json]:
    """Thinking comes in pieces, the last of which has the signature. Other items come whole."""
    blocks, text = [], ""
    for piece in pieces:
        if piece.get("type") != "thinking":
            blocks.append(piece)
        elif piece.get("signature"):
            last = piece.get("thinking") or ""
            blocks.append(piece | {"thinking": last if last.startswith(text) else text + last})
            text = ""
        else:
            text += piece.get("thinking") or ""
    return blocks


def _whole_details(pieces: list[Json]) -> list[Json]:
    """OpenRouter's text and summaries come in pieces too, and a signature holds only for the whole."""
    details: list[Json] = []
    for piece in pieces:
        key, last = DETAIL_TEXT.get(piece.get("type")), details[-1] if details else {}
        if key and not last.get("signature") and all(last.get(each) == piece.get(each) for each in ("type", "index")):
            text = (last.get(key) or "") + (piece.get(key) or "")
            last |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            details.append(dict(piece))
    return details


def _usage(counts: Json) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    read = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or 0
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens") or 0
    return Usage(
        input_tokens=max((counts.get("prompt_tokens") or 0) - read - written, 0),
        output_tokens=counts.get("completion_tokens") or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
