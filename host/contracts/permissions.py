"""Permission modes: what happens to a call that no rule settles."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from ..events.replies import Ruling
    from ..loop.context import Context
    from ..registry.settings import Placed


class OpenCall(NamedTuple):
    """A call that no rule settles, and that does more than read inside the working folders.

    `reason` says what it would do. `only_edits` is true if all of that is changing files inside those folders.
    """

    tool: str
    input: dict[str, Any]
    reason: str
    only_edits: bool


class PermissionMode(NamedTuple):
    """`decide` gives the verdict on an open call. It is not asked about what a deny or ask rule covers.

    `changes_nothing` refuses edits, and asks before other changes, even where a rule allows them. `never_asks` turns
    every question into a refusal. `skips_caution` lets files such as `.git/config` and `.bashrc` be written unasked.
    `instructions` go into the prompt, and `description` into lists of modes.
    """

    decide: Callable[[OpenCall, Context], Ruling | Awaitable[Ruling]]
    instructions: str | None = None
    changes_nothing: bool = False
    never_asks: bool = False
    skips_caution: bool = False
    description: str = ""


class Confinement(Protocol):
    """Provided by a plugin that puts a boundary around the `Workspace`, so that calls inside it need no approval."""

    def in_force(self, ctx: Context) -> bool: ...


class ApprovedCall(NamedTuple):
    """Counts as an allow rule for one call, with exactly this input. `by` completes the words "Allowed by"."""

    call_id: str
    input: dict[str, Any]
    by: str


class ExtraRules(NamedTuple):
    """Rules that hold for now, beside those of the settings. `readable` are folders whose files need no approval.

    A sandbox shows those folders too, if their paths hold no link. What the rules allow never beats a deny or ask rule,
    a protected file, or a mode that changes nothing. `working` are more working folders. `withdrawn` are allow rules
    and additional directories of the settings that no longer count.
    """

    allow: tuple[Placed, ...] = ()
    deny: tuple[Placed, ...] = ()
    readable: tuple[Path, ...] = ()
    calls: tuple[ApprovedCall, ...] = ()
    ask: tuple[Placed, ...] = ()
    working: tuple[Placed, ...] = ()
    withdrawn: tuple[Placed, ...] = ()


class RuleSource(Protocol):
    """Provided by a plugin that has rules of its own, such as a skill's. It is asked for every call, so it is quick."""

    def __call__(self, ctx: Context, /) -> ExtraRules | None: ...


class RuleChecker(Protocol):
    """Provided by the plugin that applies rules. It says what is wrong with one, if anything is."""

    def __call__(self, rule: str, /, *, restricts: bool) -> str | None: ...


class RuleMatcher(Protocol):
    """Provided by the same plugin. It says whether a valid rule covers any part of a call, or might."""

    def __call__(self, rule: str, tool: str, input: dict[str, Any], ctx: Context, /) -> bool: ...


class FileScreen(Protocol):
    """Provided by a plugin that keeps files from the model, for the tools that go through folders."""

    def hides(self, tool: str, folder: Path, ctx: Context) -> Callable[[str], bool]:
        """A test of whether this tool must leave out a path, which is given relative to the folder."""
