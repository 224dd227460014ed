"""OpenAI's Responses format. The server keeps nothing, so reasoning goes back to it in encrypted form."""

from collections.abc import Iterator, Sequence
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
    Opaque,
    StopReason,
    Text,
    Thinking,
    ToolCall,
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
from .wire import NO_TEXT, Delta, Json, safe_name, tool_call

STOP_REASONS: dict[str | None, StopReason] = {"max_output_tokens": "length", "content_filter": "refusal"}


class ResponsesCodec(NamedTuple):
    name: str
    facts: Facts
    settings: Settings

    def encode(self, request: ModelRequest) -> tuple[Payload, dict[str, str]]:
        body: Body = request.cache.setdefault((self.name, "input"), Body("input"))
        body.begin(self._head, request.system, request.tools, request.effort)
        items = (item for message in request.messages[body.count :] for item in self._items(message))
        return body.write(len(request.messages), items), {}

    def _head(self, system: str, tools: Sequence[ToolSpec], effort: Effort | None) -> Json:
        model = self.name.partition("/")[2]
        fields: Json = {"model": model, "stream": True, "store": False, "include": ["reasoning.encrypted_content"]}
        if self.settings.max_tokens:
            fields["max_output_tokens"] = self.settings.max_tokens
        if effort := self.facts.effort(effort):
            fields["reasoning"] = {"effort": effort, "summary": "auto"}
        if tools:
            fields["tools"] = list(map(self._definition, tools))
        if system:
            fields["instructions"] = system
        return fields

    def decoder(self) -> ResponsesDecoder:
        return ResponsesDecoder()

    def _definition(self, tool: ToolSpec) -> Json:
        if not tool.hosted:  # a strict tool would have to be given every optional argument
            function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            return {"type": "function", **function, "strict": False}
        if tool.name != "web_search":
            raise ConfigError(f"{self.name} has no hosted {tool.name}. Switch that tool off, or use a Claude model.")
        return {"type": "web_search"}

    def _items(self, message: Message) -> list[Json]:
        match message:
            case AssistantMessage():
                items = list(self._reply(message))
                while items and items[-1].get("type") == "reasoning":  # it is refused with nothing after it
                    items.pop()
                return items
            case ToolMessage():
                failed = [Text(text="Error:")] if message.is_error else []
                output = _content([*failed, *message.content])
                return [{"type": "function_call_output", "call_id": safe_name(message.call_id), "output": output}]
            case _:
                return [{"role": "user", "content": _content(message.content)}]

    def _reply(self, reply: AssistantMessage) -> Iterator[Json]:
        own, reasoned, phase = reply.model == self.name, False, {}
        for block in reply.content:
            match block:
                case Thinking(raw=dict(raw)) if own and raw.get("type") == "reasoning":
                    reasoned = True
                    yield raw
                case Opaque(raw={"phase": _} as raw) if own:
                    phase = raw
                case Opaque() if reasoned:  # a hosted call is refused without the reasoning that led to it
                    yield block.raw
                case Text() if block.text.strip():
                    yield {"role": "assistant", "content": block.text, **phase}
                case ToolCall():
                    call = {"call_id": safe_name(block.id), "name": safe_name(block.name)}
                    yield {"type": "function_call", **call, "arguments": to_json(block.input).decode()}


def _content(content: Sequence[Text | Image]) -> str | list[Json]:
    if all(isinstance(block, Text) for block in content):
        return "\n".join(block.text for block in content if isinstance(block, Text)) or NO_TEXT
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "input_image", "detail": "auto", "image_url": f"data:{block.media_type};base64,{block.data}"}
        for block in content
    ]


class ResponsesDecoder:
    """Deltas are only for showing. Each item comes whole when it is done."""

    def __init__(self) -> None:
        self.ended = False
        self._items: dict[int, Json] = {}
        self._response: Json = {}

    def feed(self, event: Json) -> Sequence[Delta] | None:
        match event.get("type", "error"):
            case "response.output_text.delta":
                return (TextDelta(text=event["delta"]),)
            case "response.reasoning_summary_text.delta":
                return (ThinkingDelta(text=event["delta"]),)
            case "response.reasoning_summary_part.added" if event["summary_index"]:
                return (ThinkingDelta(text="\n\n"),)
            case "response.function_call_arguments.delta":
                call = self._items[event["output_index"]]
                return (ToolCallDelta(call_id=call["call_id"], tool=call["name"], text=event["delta"]),)
            case "response.output_item.added":
                self._items[event["output_index"]] = event["item"] | {"status": "in_progress"}
            case "response.output_item.done":
                self._items[event["output_index"]] = event["item"]
            case "response.completed" | "response.incomplete":
                self._response, self.ended = event["response"], True
            case "response.failed":
                raise classify(None, event["response"].get("error") or "the response failed.")
            case "error":
                raise classify(None, event)
            case kind if not kind.startswith("response."):
                return None
        return ()

    def finish(self) -> AssistantMessage:
        if not self.ended:
            raise ModelError("incomplete", "the stream ended before the reply was complete.")
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        items = self._response.get("output") or list(self._items.values())
        whole = self._response["status"] == "completed" and all(each.get("status") != "in_progress" for each in items)
        if not whole and reason not in STOP_REASONS:
            raise ModelError("incomplete", f"the provider gave up on the reply ({reason or 'with no reason'}).")
        content = tuple(block for item in items for block in _blocks(item))
        parts = [part for item in items for part in item.get("content") or ()]
        refusal = "".join(part.get("refusal", "") for part in parts)
        usual: StopReason = "tool_use" if any(isinstance(block, ToolCall) for block in content) else "end"
        return AssistantMessage(
            content=content,
            stop_reason="refusal" if refusal else STOP_REASONS.get(reason, usual),
            stop_detail=refusal or None,
            usage=_usage(counts, items) if (counts := self._response.get("usage")) else None,
            sources=sources_of(each for part in parts for each in part.get("annotations") or ()),
        )


def _blocks(item: Json) -> list[Text | Thinking | ToolCall | Opaque]:
    match item["type"]:
        case "message":
            phase = [Opaque(raw={"phase": item["phase"]})] if item.get("phase") else []
            return [*phase, Text(text="".join(part.get("text", "") for part in item["content"]))]
        case "function_call":
            return [tool_call(item["call_id"], item["name"], item["arguments"])]
        case "reasoning":
            raw = {key: item.get(key) for key in ("type", "id", "summary", "encrypted_content")}
            text = "\n\n".join(part["text"] for part in item["summary"])
            return [Thinking(text=text, raw=raw if raw["encrypted_content"] else None)]
        case _:
            return [Opaque(raw=item)]


def _usage(counts: Json, items: list[Json]) -> Usage:
    details = counts.get("input_tokens_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(
        input_tokens=max(counts["input_tokens"] - read - written, 0),
        output_tokens=counts["output_tokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
        web_searches=sum((item.get("action") or {}).get("type") == "search" for item in items),
    )
