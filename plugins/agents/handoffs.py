"""The tools that pass the conversation to another agent."""

import asyncio
import functools
import itertools
from typing import Any

from pydantic import BaseModel

from hookhost import (
    AgentEntry,
    ConfigError,
    Context,
    Entry,
    Handoff,
    MessageEntry,
    Tool,
    ToolError,
    UserMessage,
    tool_name,
)


class NoInput(BaseModel):
    pass


def transfer_tool(way: Handoff, ctx: Context) -> Tool:
    target, model = ctx.find_agent(way.name), way.input_type or NoInput
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ConfigError(f"The input_type of the handoff to {way.name} must be a pydantic model.")

    async def transfer(input: dict[str, Any], ctx: Context) -> str:
        given = model.model_validate(input) if way.input_type else None
        prepare = functools.partial(way.on_handoff, given, ctx) if way.on_handoff else None
        async with ctx.scratch.setdefault("handing off", asyncio.Lock()):  # of two in one reply, only one is prepared
            _refuse_cycle(ctx)
            await ctx.hand_off(target.name, input, prepare=prepare)
        return f"{target.name} now has the conversation."

    return Tool(
        name=tool_name(f"transfer_to_{target.name}"),
        description=f"Pass the conversation to {target.name}. {way.description or target.description}".strip(),
        input_schema=model.model_json_schema() if way.input_type else {"type": "object", "properties": {}},
        validate=lambda input: model.model_validate(input).model_dump(mode="json", by_alias=True),
        run=transfer,
        effect="read",
    )


def _refuse_cycle(ctx: Context) -> None:
    since_prompt = itertools.takewhile(lambda entry: not _is_prompt(entry), reversed(ctx.entries))
    earlier = [each.offered_by for each in since_prompt if isinstance(each, AgentEntry) and each.offered_by]
    if len(earlier) >= ctx.settings.max_handoffs:
        route = " > ".join([*reversed(earlier[:4]), ctx.agent.name])
        raise ToolError(f"Refused after {len(earlier)} handoffs with no answer ({route}). Answer the user yourself.")


def _is_prompt(entry: Entry) -> bool:
    return isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage) and entry.message.source is None
