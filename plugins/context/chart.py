"""The next request, by section, tool and plugin."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from hookhost import (
    Agent,
    Context,
    Message,
    Option,
    Preview,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
    estimate_tokens,
)

BAR = 20  # so that a row of usual names fits 60 columns
MAX_NAME = 28
Rows = Counter[tuple[str, str]]


async def context(
    ctx: Context,
    latest: Annotated[bool, Option("--continue", "-c", help="Of this folder's latest session.")] = False,
    resume: Annotated[str | None, Option("--resume", "-r", metavar="ID", help="Of this session.")] = None,
    model: Annotated[str | None, Option("--model", "-m", metavar="PROVIDER/NAME", help="The model.")] = None,
    mode: Annotated[str | None, Option("--mode", metavar="NAME", help="The permission mode.")] = None,
    tools: Annotated[list[str] | None, Option("--tool", metavar="NAME", help="Switch on a tool.")] = None,
    full: Annotated[bool, Option("--full", help="Show all of the text too.")] = False,
) -> str:
    """Show what the next request holds, and whose tokens they are."""
    session = await ctx.latest_session() if latest else resume
    agent = Agent(
        name="hookhost", preset="coding", tools=["*", *(name for each in tools or () for name in each.split(","))]
    )
    return describe(await ctx.preview(agent, session=session, model=model, mode=mode), full=full)


async def on_command(arguments: str, ctx: Context) -> None:
    """Show what the next request holds. `/context full` shows all of its text."""
    ctx.notify(describe(await ctx.preview(), full=arguments == "full"))


def describe(request: Preview, *, full: bool) -> str:
    groups: dict[str, Rows] = {"Prompt sections": Counter(), "Tools": Counter(), "Messages": Counter()}
    for section in request.sections:
        groups["Prompt sections"][section.name, section.plugin] += estimate_tokens(section.text)
    for tool in request.tools:
        groups["Tools"][tool.name, request.owners.get(tool.name, "")] += estimate_tokens(_definition(tool))
    for message in request.messages:
        groups["Messages"][_kind(message, request)] += estimate_tokens([message])
    by_plugin: Rows = Counter()
    for (_, plugin), tokens in (row for rows in groups.values() for row in rows.items()):
        by_plugin[plugin or "(the conversation)", ""] += tokens
    groups["By plugin"] = Counter(dict(by_plugin.most_common()))

    total, largest = by_plugin.total(), max(by_plugin.values(), default=0)
    width = min(max((len(name) for rows in groups.values() for name, _ in rows), default=0), MAX_NAME)
    lines = list(_whole_text(request)) if full else []
    for title, rows in groups.items():
        lines += [title, *(_row(*key, tokens, largest, width) for key, tokens in rows.items()), ""] if rows else []
    share = (
        f", {total / request.window:.1%} of the {request.window:,} that {request.model} takes" if request.window else ""
    )
    return "\n".join([*lines, f"About {total:,} tokens{share}."])


def _row(name: str, plugin: str, tokens: int, largest: int, width: int) -> str:
    whole, eighths = divmod(max(BAR * 8 * tokens // max(largest, 1), 1), 8)
    bar = ("█" * whole + " ▏▎▍▌▋▊▉"[eighths]).rstrip()
    return f"  {name[-width:]:<{width}} {plugin:<11} {tokens:>{len(f'{largest:,}')},} {bar}"


def _kind(message: Message, request: Preview) -> tuple[str, str]:
    match message:
        case ToolMessage():
            return f"results of {message.tool}", request.owners.get(message.tool, "")
        case UserMessage(source=str(source)):
            return "pinned text" if message.pinned else "added text", source
        case _:
            return "prompts" if message.role == "user" else "replies", ""


def _definition(tool: ToolSpec) -> str:
    return (
        f"{tool.name}: {tool.description}\n{json.dumps(tool.input_schema, separators=(',', ':'), ensure_ascii=False)}"
    )


def _whole_text(request: Preview) -> Iterator[str]:
    for section in request.sections:
        yield f"--- section {section.name} ({section.plugin})\n{section.text}\n"
    for tool in request.tools:
        yield f"--- tool ({request.owners.get(tool.name, 'withdrawn')})\n{_definition(tool)}\n"
    for message in request.messages:
        yield f"--- {message.role}"
        for block in message.content:
            match block:
                case Text(text=text) | Thinking(text=text):
                    yield text
                case ToolCall():
                    yield f"{block.name} {json.dumps(block.input, ensure_ascii=False)}"
                case _:
                    yield f"({block.type})"
        yield ""
