"""Tools that the provider runs itself, in the middle of a reply."""

from collections.abc import Iterable, Sequence
from typing import Any

from hookhost import Context, Opaque, Tool, ToolError

HOSTED_TOOLS: dict[str, dict[str, Any]] = {
    "web_search": {"type": "web_search_20260318", "name": "web_search", "allowed_callers": ["direct"]},
    "code_execution": {"type": "code_execution_20250825", "name": "code_execution"},
}


def hosted_tool(name: str) -> Tool:
    async def run(input: dict[str, Any], ctx: Context) -> None:
        raise ToolError(f"Only the model's provider can run {name}.")

    description = f"The provider's own {name.replace('_', ' ')}."
    return Tool(name=name, description=description, input_schema={"type": "object"}, run=run, hosted=True)


def sources_of(citations: Iterable[dict[str, Any]]) -> dict[str, str] | None:
    return {each["url"]: each.get("title") or "" for each in citations if each.get("url")} or None


def unanswered(content: Sequence[object]) -> list[Opaque]:
    """A reply's hosted calls that have no result in it."""
    blocks = [block for block in content if isinstance(block, Opaque)]
    answered = {block.raw.get("tool_use_id") for block in blocks}
    return [each for each in blocks if each.raw.get("type") == "server_tool_use" and each.raw.get("id") not in answered]
