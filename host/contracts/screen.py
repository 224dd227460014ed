"""What plugins add to a screen. It is all plain data, so that a front end can draw it with any library."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from .entries import CustomEntry
from .messages import ToolResult

if TYPE_CHECKING:
    from ..loop.context import Context


class View(NamedTuple):
    """A card: a `title` and a `note` on one line, above a `body`. `language` is that of code, or its file's name."""

    title: str = ""
    body: str = ""
    format: Literal["text", "markdown", "code", "diff"] = "text"
    language: str = ""
    note: str = ""


class Submit(NamedTuple):
    """From a key binding: send this prompt or `/command`, and leave the editor as it is."""

    text: str


KeyFunction = Callable[[str, "Context"], str | Submit | Awaitable[str | Submit | None] | None]


class KeyBinding(NamedTuple):
    plugin: str
    press: KeyFunction
    description: str


class ToolRenderer(NamedTuple):
    plugin: str
    render: Callable[[dict[str, Any], ToolResult | None], View | None]


class EntryRenderer(NamedTuple):
    plugin: str
    render: Callable[[CustomEntry], View | None]


class StatusItem(NamedTuple):
    plugin: str
    text: Callable[[Context], str | None]


class Theme(NamedTuple):
    """`styles` maps roles to styles such as "bold #ff8700". The rest comes from `base`. `code` is a Pygments style."""

    styles: Mapping[str, str]
    base: str = "plain"
    code: str = ""
