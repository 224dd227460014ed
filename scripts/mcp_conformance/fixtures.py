"""The tools that the conformance suite asks a server for, as far as a hookhost tool can be one of them."""

import asyncio
import io

from PIL import Image as Pillow

from hookhost import Context, Image, Registry, Text, Tool, ToolError, hookimpl

RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}, "email": {"type": "string"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
HEADER_SCHEMA = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


def picture() -> Image:
    Pillow.new("RGB", (1, 1), "red").save(buffer := io.BytesIO(), "PNG")
    return Image.from_bytes(buffer.getvalue())


@hookimpl
def register(registry: Registry) -> None:
    @registry.tool
    def test_simple_text() -> str:
        """Returns text."""
        return "This is a simple text response for testing."

    @registry.tool
    def test_image_content() -> Image:
        """Returns an image."""
        return picture()

    @registry.tool
    def test_multiple_content_types() -> list[Text | Image]:
        """Returns text and an image."""
        return [Text(text="Multiple content types test:"), picture()]

    @registry.tool
    def test_error_handling() -> None:
        """Fails."""
        raise ToolError("This tool intentionally returns an error for testing")

    @registry.tool
    async def test_tool_with_progress(ctx: Context) -> str:
        """Reports progress."""
        for step in ("0%", "50%", "100%"):
            ctx.progress(step)
            await asyncio.sleep(0.05)
        return "Done."

    @registry.tool
    async def test_elicitation(ctx: Context, message: str) -> str:
        """Asks the user."""
        return f"User response: {await ctx.ask(message)}"

    async def ask_once(ctx: Context) -> str:
        """Asks the user."""
        return f"state-ok: {await ctx.ask('What is your name?')}"

    for name in ("elicitation", "request_state", "tampered_state"):
        registry.tool(ask_once, name=f"test_input_required_result_{name}")
    registry.tool(ask_once, name="test_streaming_elicitation")
    registry.tool(test_simple_text, name="test_logging_tool")

    @registry.tool
    async def test_input_required_result_multi_round(ctx: Context) -> str:
        """Asks the user twice."""
        return f"{await ctx.ask('What is your name?')} likes {await ctx.ask('What is your favourite colour?')}."

    async def echo(input: dict[str, object], ctx: Context) -> str:
        return str(input)

    for name, schema in {"json_schema_2020_12_tool": RICH_SCHEMA, "test_region_header": HEADER_SCHEMA}.items():
        registry.tool(Tool(name=name, description="Returns its input.", input_schema=schema, run=echo))
