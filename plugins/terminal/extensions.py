"""What other plugins add to the screen. A part that fails is named once, and left out until the next reload."""

from collections.abc import Callable, Mapping
from typing import Any

from hookhost import (
    Command,
    Context,
    CustomEntry,
    EntryRenderer,
    StatusItem,
    ToolRenderer,
    ToolResult,
    View,
    describe,
)

FORMATS = ("text", "markdown", "code", "diff")


class Extensions:
    def __init__(self, ctx: Context, warn: Callable[[str], object]) -> None:
        self._ctx, self._warn = ctx, warn
        self._failed: set[str] = set()

    def reloaded(self) -> None:
        self._failed.clear()

    def commands(self) -> Mapping[str, Command]:
        return self._attempt("The list of commands", lambda: self._ctx.commands) or {}

    def tool_view(self, tool: str, input: dict[str, Any], result: ToolResult | None) -> View | None:
        if (part := self._ctx.services(ToolRenderer).get(tool)) is None:
            return None
        return self._attempt(f"{part.plugin}'s renderer of {tool}", lambda: _checked(part.render(dict(input), result)))

    def entry_view(self, entry: CustomEntry) -> View | None:
        if (part := self._ctx.services(EntryRenderer).get(f"{entry.plugin}:{entry.kind}")) is None:
            return None
        return self._attempt(f"{part.plugin}'s renderer of {entry.kind}", lambda: _checked(part.render(entry)))

    def status_texts(self) -> list[str]:
        texts = [self._status_text(name, part) for name, part in self._ctx.services(StatusItem).items()]
        return [text for text in texts if text]

    def _status_text(self, name: str, part: StatusItem) -> str | None:
        ctx = self._ctx.as_plugin(part.plugin)
        return self._attempt(f"{part.plugin}'s status item {name}", lambda: str(part.text(ctx) or ""))

    def _attempt[T](self, what: str, function: Callable[[], T]) -> T | None:
        try:
            return None if what in self._failed else function()
        except (Exception, SystemExit) as error:
            self._failed.add(what)
            self._warn(f"{what} failed, and is off until the next reload: {describe(error)}")
            return None


def _checked(view: object) -> View | None:
    if view is None or (isinstance(view, View) and view.format in FORMATS and all(type(each) is str for each in view)):
        return view
    raise TypeError(f"it returned {view!r:.80}, not a View of texts, in one of the formats {', '.join(FORMATS)}.")
