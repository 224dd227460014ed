"""A session's entries as a tree, and the names that lead into it."""

import functools
import os
import re
import time
from collections.abc import Sequence

from ..contracts.entries import Entry, LabelEntry, MessageEntry
from ..contracts.messages import AssistantMessage, ToolMessage
from ..errors import ConfigError, did_you_mean
from .lazy import Entries

MIN_PREFIX = 4


def new_id() -> str:
    return os.urandom(6).hex()


class SessionTree:
    """`entries` are in the order they were written. The current branch ends at `leaf`: by default, the last of them."""

    def __init__(self, entries: Sequence[Entry], leaf: str | None = None) -> None:
        self._nodes = Entries.copy_of(entries).nodes
        self.entries: Sequence[Entry] = Entries(self._nodes)
        self.leaf = leaf or (self._nodes[-1].id if entries else None)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        """Where each entry is in `entries`. Of a line that was repeated, the first counts."""
        positions: dict[str, int] = {}
        for position, entry in enumerate(self._nodes):
            positions.setdefault(entry.id, position)
        return positions

    def _parent_of(self, position: int) -> int:
        """An entry whose parent was damaged hangs from the record before it, so the damage costs that one alone."""
        if (parent := self._nodes[position].parent_id) is None:
            return -1
        if parent == self._nodes[position - 1].id:  # as most are, so a session without branches needs no index
            return position - 1
        return min(self.positions.get(parent, position), position - 1)

    def path(self, id: str | None = None) -> Sequence[Entry]:
        """From the root to an entry. By default, the current branch."""
        id, path = id or self.leaf, []
        position = len(self._nodes) - 1 if id is None or id == self._nodes[-1].id else self.positions[id]
        while position >= 0:
            path.append(self._nodes[position])
            position = self._parent_of(position)
        return Entries(path[::-1])

    @functools.cached_property
    def children(self) -> dict[str | None, list[Entry]]:
        """By their parent's id, the oldest first. Roots are under None."""
        found: dict[str | None, list[Entry]] = {}
        for position in self.positions.values():
            parent = self._parent_of(position)
            found.setdefault(self._nodes[parent].id if parent >= 0 else None, []).append(self.entries[position])
        return found

    @functools.cached_property
    def labels(self) -> dict[str, str]:
        """Each label's entry. A label holds for the whole session, on whichever branch it was given."""
        latest = {each.name: each.target for each in self._nodes if isinstance(each, LabelEntry)}
        return {name: target for name, target in latest.items() if target and target in self.positions}

    def find(self, name: str) -> Entry:
        """The entry with this id, this label, or the only id that starts so."""
        if (id := name if name in self.positions else self.labels.get(name)) is not None:
            return self.entries[self.positions[id]]
        matches = [id for id in self.positions if id.startswith(name.lower())] if len(name) >= MIN_PREFIX else []
        if len(matches) > 1:
            raise ConfigError(f"{len(matches)} entries have an id that starts with {name}. Give more of it.")
        if not matches:
            hint = did_you_mean(name[:100], self.labels) or " `hookhost sessions tree` shows them."
            raise ConfigError(f"The session has no entry or label {name[:100]!r}.{hint}")
        return self.find(matches[0])

    def destination(self, name: str) -> Entry:
        """Where a move to an entry arrives: in a turn, at its end, so that no call loses its result or runs twice."""
        entry, unanswered = self.find(name), 0
        path = self.path(entry.id)
        turn = next((at for at in reversed(range(len(path))) if _is_reply(path[at])), len(path))
        for each in path[turn:]:
            unanswered = _unanswered_after(each, unanswered)
        while unanswered and (children := self.children.get(entry.id)):
            entry = children[-1]
            unanswered = _unanswered_after(entry, unanswered)
        return entry

    def label(self, name: str, entry: str | None) -> LabelEntry:
        """The entry to append so that `name` leads to `entry`. None removes the label."""
        if entry is None and name not in self.labels:
            raise ConfigError(f"The session has no label {name[:100]!r}.{did_you_mean(name[:100], self.labels)}")
        if not re.fullmatch(r"(?![\d_])\w[\w./-]{0,63}", name) or name in self.positions:
            raise ConfigError(
                f"{name[:100]!r} cannot be a label: start with a letter, and use up to 64 letters, digits and . _ / -"
            )
        target = None if entry is None else self.find(entry).id
        return LabelEntry(id=new_id(), parent_id=self.leaf, time=time.time(), name=name, target=target)


def _is_reply(entry: Entry) -> bool:
    return isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage)


def _unanswered_after(entry: Entry, before: int) -> int:
    match entry:
        case MessageEntry(message=AssistantMessage() as reply):
            return len(reply.tool_calls)
        case MessageEntry(message=ToolMessage()):
            return max(before - 1, 0)
        case _:
            return before
