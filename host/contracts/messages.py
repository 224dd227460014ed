"""Messages in the host's own form, which belongs to no vendor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field
from pydantic_core import core_schema

from .data import CleanText, JsonObject, JsonValue, Stored, UnlessJson, unchecked
from .images import Image
from .tools import ToolSpec

StopReason = Literal["end", "tool_use", "length", "refusal", "pause"]


class Text(Stored):
    type: Literal["text"] = "text"
    text: CleanText


class Thinking(Stored):
    """A model's reasoning. Only the model that wrote it sees it again, from `raw`, the provider's own form."""

    type: Literal["thinking"] = "thinking"
    text: CleanText = ""
    raw: JsonObject | None = None


class Opaque(Stored):
    """A block that only its provider understands. It is replayed to the model that wrote it."""

    type: Literal["opaque"] = "opaque"
    raw: JsonObject


class ToolCall(Stored):
    """A model's request to run a tool. With `error` set it never runs, and that text is its result."""

    type: Literal["tool_call"] = "tool_call"
    id: CleanText = ""
    name: CleanText
    input: JsonObject = Field(default_factory=dict)
    error: CleanText | None = None


def _as_blocks(content: Any) -> Any:
    blocks = content if isinstance(content, list | tuple) else (content,)
    return tuple([Text(text=block) if isinstance(block, str) else block for block in blocks])


if TYPE_CHECKING:

    class Blocks[B]:
        """Tells type checkers that a field takes text, a block or a list of either, and holds a tuple of blocks."""

        def __get__(self, instance: object, owner: object) -> tuple[B, ...]: ...
        def __set__(self, instance: object, value: str | B | Sequence[str | B]) -> None: ...

    Content = Blocks[Text | Image]
    ReplyContent = Blocks[Text | Thinking | ToolCall | Opaque]
else:
    _LENIENT = UnlessJson(core_schema.no_info_before_validator_function, _as_blocks)
    Content, ReplyContent = (
        Annotated[tuple[Annotated[kinds, Field(discriminator="type")], ...], _LENIENT]
        for kinds in (Text | Image, Text | Thinking | ToolCall | Opaque)
    )


class Usage(Stored):
    """The four token counts are disjoint: `input_tokens` leaves out what the cache read or wrote."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    web_searches: int = 0

    @property
    def context_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total_tokens(self) -> int:
        return self.context_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return unchecked(Usage, **{field: count + getattr(other, field) for field, count in vars(self).items()})


class _WithContent(Stored):
    @property
    def text(self) -> str:
        """The text blocks, joined."""
        return "\n".join([block.text for block in vars(self)["content"] if isinstance(block, Text)])


class UserMessage(_WithContent):
    """What a person wrote or, when `source` names a plugin or the host, what that added.

    A `pinned` message outlasts every compaction. `added_tools` are tools that the model has from here on.
    """

    role: Literal["user"] = "user"
    content: Content
    source: str | None = None
    pinned: bool = False
    added_tools: tuple[ToolSpec, ...] = ()


class AssistantMessage(_WithContent):
    """One complete reply. `usage` and `cost` (in US dollars) are None when they are not known.

    `sources` maps the URL of each page that it cites, if there are any, to its title.
    """

    role: Literal["assistant"] = "assistant"
    content: ReplyContent
    model: str = ""
    stop_reason: StopReason = "end"
    stop_detail: CleanText | None = None
    usage: Usage | None = None
    cost: float | None = None
    sources: JsonObject | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]


class ToolResult(_WithContent):
    """What a call gave: `content` for the model, `details` for a screen, and the file that holds all of a long one.

    `loads` names the deferred tools that the call found.
    """

    content: Content
    details: JsonValue = None
    full_output: str | None = None
    is_error: bool = False
    loads: tuple[str, ...] = ()


class ToolMessage(ToolResult):
    """A result in the conversation, tied to its call."""

    role: Literal["tool"] = "tool"
    call_id: str
    tool: str


Message = Annotated[UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]
