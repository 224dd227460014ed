"""Attributes in OpenTelemetry's GenAI conventions. What those have no name for starts with `hookhost.`."""

from collections.abc import Iterable
from typing import Any

from hookhost import AssistantMessage, Message, Text, ToolCall, ToolMessage, Usage

PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "foundry": "azure.ai.inference",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
FINISH_REASONS = {"end": "stop", "tool_use": "tool_call", "refusal": "content_filter"}


def of_model(name: str) -> dict[str, Any]:
    prefix, _, model = name.partition("/")
    provider = PROVIDERS.get(prefix, prefix) if model else "custom"
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model or name}


def of_spending(usage: Usage | None, cost: float | None) -> dict[str, Any]:
    """The conventions count cached tokens as input too."""
    if usage is None:
        return {"hookhost.cost": cost}
    return {
        "gen_ai.usage.input_tokens": usage.context_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "hookhost.cost": cost,
    }


def finish_reason(stop_reason: str) -> str:
    return FINISH_REASONS.get(stop_reason, stop_reason)


def as_input(messages: Iterable[Message]) -> list[dict[str, Any]]:
    return [{"role": each.role, "parts": _parts(each)} for each in messages]


def as_output(reply: AssistantMessage) -> list[dict[str, Any]]:
    return [{"role": reply.role, "parts": _parts(reply), "finish_reason": finish_reason(reply.stop_reason)}]


def _parts(message: Message) -> list[dict[str, Any]]:
    """A call's input is left out, because its guardrails have yet to see it. It is on the tool's span."""
    if isinstance(message, ToolMessage):
        return [{"type": "tool_call_response", "id": message.call_id, "response": message.text}]
    return [
        {"type": "text", "content": block.text}
        if isinstance(block, Text)
        else {"type": "tool_call", "id": block.id, "name": block.name}
        for block in message.content
        if isinstance(block, Text | ToolCall)
    ]
