"""The errors that the host raises, and the helpers that word them."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError

if TYPE_CHECKING:
    from .loop.result import Result

ModelErrorKind = Literal[
    "rate_limit",
    "server",
    "connection",
    "incomplete",
    "overflow",
    "stale_thinking",
    "images",
    "not_found",
    "authentication",
    "rejected",
]


class HookhostError(Exception):
    """A failure with a message meant for a person. When it ends a run, `result` is the run so far."""

    result: Result | None = None


class ConfigError(HookhostError):
    """Wrong usage or configuration: a setting, a name, a plugin that does not load, a project that changed."""


class RunFailedError(HookhostError):
    """The run could not go on, for instance because the provider kept failing."""


class RunBlockedError(HookhostError):
    """A handler refused the run or its prompt."""


class GuardrailTrippedError(RunBlockedError):
    """A guardrail ended the run."""

    def __init__(self, guardrail: str, stage: str, reason: str) -> None:
        super().__init__(f"The {stage.replace('_', ' ')} guardrail {guardrail} tripped: {reason}")
        self.guardrail, self.stage, self.reason = guardrail, stage, reason


class LimitReachedError(HookhostError):
    """The run used up a budget."""


class ToolError(HookhostError):
    """Raise this in a tool to give the model exactly this message as the call's error."""


class ModelError(HookhostError):
    """A model request that failed. The kind decides whether the host retries, repairs the context or gives up."""

    def __init__(self, kind: ModelErrorKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        return self.kind in ("rate_limit", "server", "connection", "incomplete")


def nearest(word: str, names: Iterable[str]) -> str | None:
    import difflib

    wanted, by_folded = word.casefold(), {name.casefold(): name for name in sorted(names)}

    def likeness(name: str) -> float:
        """People get the start of a name right more often than its end."""
        same_start = sum(name.startswith(wanted[: end + 1]) for end in range(len(wanted))) / max(len(wanted), 1)
        return difflib.SequenceMatcher(None, name, wanted).ratio() + same_start / 2

    close = difflib.get_close_matches(wanted, by_folded, n=5)
    return by_folded[max(close, key=likeness)] if close else None


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest name. Empty if none is near."""
    name = nearest(word, names)
    return f" Did you mean {name}?" if name else ""


def choices(word: str, names: Collection[str]) -> str:
    """Like `did_you_mean`, but lists the names when none is near."""
    return did_you_mean(word, names) or (f" Choose from: {', '.join(names)}." if 0 < len(names) <= 20 else "")


def describe(error: BaseException) -> str:
    """An exception on one line."""
    match error:
        case HookhostError():
            return str(error)
        case ValidationError():
            problems = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:10]]
            return "; ".join(f"{field}: {problem}" if field else problem for field, problem in problems)
        case _:
            return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")


def one_line(text: str, width: int) -> str:
    """The start of a text, on one line of at most this width."""
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def place(file: str | Path, line: int | None = None) -> str:
    """`file:line`, with the file relative to the current folder when it is inside it."""
    path, here = Path(file), Path.cwd()
    shown = path.relative_to(here) if path.is_relative_to(here) and path != here else path
    return f"{shown}:{line}" if line else str(shown)


def raised_at(error: BaseException, within: str | Path) -> str:
    """The place of the innermost frame, in the given file or folder, that an exception passed through."""
    found, trace = place(within), error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if Path(file).is_relative_to(within):
            found = place(file, trace.tb_lineno)
        trace = trace.tb_next
    return found


def diff(before: str, after: str) -> list[str]:
    """The lines of a unified difference, with no header."""
    import difflib

    old, new = (text.split("\n") if text else [] for text in (before, after))
    if not any(lines and lines[-1] for lines in (old, new)):  # a last line's end begins no further line
        old, new = old[:-1], new[:-1]
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]
