"""A session's tree in reading order, and as text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from hookhost import (
    AssistantMessage,
    ContextEntry,
    Entry,
    MessageEntry,
    SessionTree,
    ToolCall,
    UserMessage,
    call_subject,
    one_line,
)

WIDTH = 80
MAX_INDENT = 12


@dataclass
class Row:
    """`depth` is 0 on the current branch. `opens` marks the first row of another."""

    entry: Entry
    depth: int
    opens: bool
    labels: list[str] = field(default_factory=list)


def rows(tree: SessionTree, shown: Callable[[Entry], bool]) -> list[Row]:
    """A branch that was left comes where it parted. A label on an entry that is not shown goes to the row above."""
    current = {entry.id for entry in tree.path()}
    labels: dict[str, list[str]] = {}
    for name, id in tree.labels.items():
        labels.setdefault(id, []).append(name)

    def below(id: str | None, depth: int, opens: bool, above: Row | None) -> list[tuple[Entry, int, bool, Row | None]]:
        children = tree.children.get(id, [])
        on = [each for each in children if each.id in current] if depth == 0 else children[-1:]
        aside = [(each, depth + 1, True, above) for each in reversed(children) if not (on and each is on[0])]
        return [*((each, depth, opens, above) for each in on), *aside]

    found: list[Row] = []
    stack = below(None, 0, False, None)
    while stack:
        entry, depth, opens, above = stack.pop()
        if shown(entry):
            found.append(above := Row(entry, depth, opens))
        if above:
            above.labels += labels.get(entry.id, ())
        stack += below(entry.id, depth, opens and not shown(entry), above)
    return found


def outline(tree: SessionTree) -> str:
    return "\n".join(_lines(rows(tree, lambda entry: _gist(entry) is not None))) or "The session has no messages yet."


def call_gist(call: ToolCall) -> str:
    return one_line(call_subject(call.input), WIDTH)


def _lines(found: list[Row]) -> Iterator[str]:
    here = next((row for row in reversed(found) if row.depth == 0), None)
    for row in found:
        depth = min(row.depth, MAX_INDENT)
        indent = "│ " * (depth - 1) + "├ " if row.opens else "│ " * depth
        marks = "".join(f"  [{name}]" for name in row.labels) + "  ← now" * (row is here)
        yield f"{row.entry.id}  {indent}{one_line(_gist(row.entry) or '', WIDTH)}{marks}"


def _gist(entry: Entry) -> str | None:
    match entry:
        case MessageEntry(message=UserMessage(source=None) as prompt):
            return f"you: {prompt.text or '(an image)'}"
        case MessageEntry(message=UserMessage(source="history")):
            return "(a summary of the branch left behind)"
        case MessageEntry(message=AssistantMessage() as reply):
            calls = "; ".join(f"{call.name} {call_gist(call)}".strip() for call in reply.tool_calls)
            return f"agent: {one_line(reply.text, WIDTH // 2)} > {calls}" if calls else f"agent: {reply.text}"
        case ContextEntry():
            return f"({entry.plugin} changed the context)"
        case _:
            return None
