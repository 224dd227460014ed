"""Ways to tell a model which skills there are."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..loop.context import Context


class SkillIndex(NamedTuple):
    """Both functions get the descriptions of the skills that the model may load, by name, in a stable order.

    `describe` gives the text of the `skills` prompt section. With `search`, which gives the names that best fit a
    query, the model also has the tool `skill_search`.
    """

    describe: Callable[[Mapping[str, str], Context], str | Awaitable[str]]
    search: Callable[[str, Mapping[str, str], Context], Sequence[str] | Awaitable[Sequence[str]]] | None = None
