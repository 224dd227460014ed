"""A provider: `--model ollama-native/NAME` uses Ollama's own chat API, where a request can set the context's size."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from hookhost import (
    AssistantMessage,
    Emit,
    Image,
    Message,
    ModelError,
    ModelRequest,
    Registry,
    StopReason,
    ToolCall,
    ToolMessage,
    Usage,
    hookimpl,
)
from hookhost.events import ProviderRequest, TextDelta


class Settings(BaseModel):
    url: str = "http://127.0.0.1:11434"
    window: int = 32_768


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.provider("ollama-native", lambda name, ctx: Ollama(name, ctx.settings.url, ctx.settings.window))


@dataclass
class Ollama:
    name: str
    url: str
    window: int  # compaction reads this

    def price(self, usage: Usage) -> float:
        return 0

    async def respond(self, request: ModelRequest, emit: Emit) -> AssistantMessage:
        import httpx2  # late, so that the plugin costs nothing at the start

        sent = await emit(ProviderRequest(model=self.name, headers={}, payload=self.encode(request)))
        text, calls = "", []
        try:
            async with (
                httpx2.AsyncClient(base_url=self.url, headers=sent.headers, timeout=600) as client,
                client.stream("POST", "/api/chat", content=sent.body) as response,
            ):
                if response.is_error:
                    problem = (await response.aread()).decode(errors="replace")[:300]
                    raise ModelError("server" if response.is_server_error else "rejected", problem)
                async for line in response.aiter_lines():
                    if "error" in (chunk := json.loads(line)):
                        raise ModelError("server", chunk["error"])
                    if piece := chunk["message"].get("content"):
                        text += piece
                        await emit(TextDelta(text=piece))
                    calls += [each["function"] for each in chunk["message"].get("tool_calls", ())]
                    if chunk["done"]:
                        return reply(text, calls, chunk)
        except httpx2.TransportError as error:
            raise ModelError("connection", f"{self.url}: {error!r}") from error
        raise ModelError("incomplete", "The reply broke off.")  # the host retries all three of these kinds

    def encode(self, request: ModelRequest) -> bytes:
        tools = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in request.tools]
        body = {
            "model": self.name.partition("/")[2],
            "messages": [{"role": "system", "content": request.system}, *map(encoded, request.messages)],
            "tools": [{"type": "function", "function": each} for each in tools],
            "options": {"num_ctx": self.window},
        }
        return json.dumps(body).encode()


def encoded(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.text}
    if images := [block.data for block in message.content if isinstance(block, Image)]:
        wire["images"] = images
    if isinstance(message, AssistantMessage):
        wire["tool_calls"] = [{"function": {"name": each.name, "arguments": each.input}} for each in message.tool_calls]
    if isinstance(message, ToolMessage):
        wire["tool_name"] = message.tool
    return wire


def reply(text: str, calls: list[dict[str, Any]], last: dict[str, Any]) -> AssistantMessage:
    blocks: list[str | ToolCall] = [text] if text else []
    blocks += [ToolCall(name=each["name"], input=each["arguments"]) for each in calls]
    reason: StopReason = "length" if last.get("done_reason") == "length" else "tool_use" if calls else "end"
    usage = Usage(input_tokens=last.get("prompt_eval_count", 0), output_tokens=last.get("eval_count", 0))
    return AssistantMessage(content=blocks, stop_reason=reason, usage=usage)
