"""Prompts of the form `/name arguments`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from .messages import UserMessage

if TYPE_CHECKING:
    from ..loop.context import Context

CommandFunction = Callable[[str, "Context"], str | UserMessage | Awaitable[str | UserMessage | None] | None]


class Command(NamedTuple):
    """`run(arguments, ctx)` returns a prompt for the model, or None if there is nothing to ask it.

    `source` is where its file is from, such as "user" or "project".
    """

    run: CommandFunction
    description: str = ""
    argument_hint: str = ""
    source: str = ""


type CommandSource = Callable[[Context], Mapping[str, Command]]
"""Commands that depend on the run, such as those read from files. It is asked only when a prompt starts with /.

A source that cannot list all of its commands yet may answer for more of them, with `__missing__`.
"""
