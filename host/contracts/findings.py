"""What a plugin tells `hookhost doctor`."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from ..loop.context import Context


class Finding(NamedTuple):
    """A fault stops runs, or loses something that the user set up. A note is only worth knowing."""

    level: Literal["ok", "note", "fault"]
    text: str
    fix: str = ""


type Check = Callable[[Context], Iterable[Finding] | Awaitable[Iterable[Finding]]]
"""Looks at the set-up, with no network request. A `ConfigError` that it raises is a fault."""
