"""Making a context smaller."""

import io
from collections.abc import Awaitable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pydantic_core import to_json

from .messages import Message

if TYPE_CHECKING:
    from ..loop.context import Context

TOKENS_FOR_AN_IMAGE = 1600


class OldMessages(NamedTuple):
    """The part of a context that may be replaced. It holds whole turns, and nothing that is pinned.

    `instructions` say what a summary should attend to. `window` is the model's, in tokens, if it is known.
    """

    messages: Sequence[Message]
    instructions: str
    window: int | None


class CompactionStrategy(Protocol):
    def __call__(self, old: OldMessages, ctx: Context, /) -> Sequence[Message] | Awaitable[Sequence[Message]]:
        """What takes the place of the old messages."""


def estimate_tokens(content: str | Iterable[Message]) -> int:
    """A rough count that needs no tokenizer."""
    if isinstance(content, str):
        return len(content) // 4 if content.isascii() else len(content.encode()) // 3
    total = 0
    for message in content:
        for block in message.content:  # by `type`, as isinstance is slow on models
            if block.type == "text" or block.type == "thinking":
                total += estimate_tokens(block.text)
            elif block.type == "tool_call":
                total += estimate_tokens(f"{block.name}{block.input}")
            else:
                total += TOKENS_FOR_AN_IMAGE if block.type == "image" else estimate_tokens(str(block.raw))
    return total


def transcript(messages: Iterable[Message]) -> str:
    """The messages as text, for a model that is to summarise them."""
    lines = io.StringIO()  # a list of thousands would leave more memory in use
    for message in messages:
        speaker = f"result of {message.tool}" if message.role == "tool" else message.role
        if message.role == "user" and message.source:
            if message.source == "host":  # such as a change of mode, which a summary would turn into a lasting rule
                continue
            speaker = f"note from {message.source}"
        for block in message.content:
            if block.type == "tool_call":
                lines.write(f"[call of {block.name}] {to_json(block.input).decode()}\n")
            elif block.type == "text" or block.type == "image":
                lines.write(f"[{speaker}] {block.text if block.type == 'text' else '(an image)'}\n")
    return lines.getvalue().removesuffix("\n")
