"""One open session: where its next entry hangs in the tree, and its projection."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from ..contracts.entries import Entry, MessageEntry, SessionHeader, SessionWriter, StoredSession
from ..contracts.messages import UserMessage
from .lazy import Entries
from .projection import Projection
from .restore import project
from .tree import SessionTree, new_id


class Session:
    """`entries` are those of every branch. Without them, the path is a copy: it is written with the first new entry.

    While `drafting`, nothing is written until an entry is worth a session, so a command alone leaves none behind.
    """

    def __init__(
        self,
        header: SessionHeader,
        writer: SessionWriter,
        path: Sequence[Entry] = (),
        entries: Sequence[Entry] | None = None,
        projection: Projection | None = None,
    ) -> None:
        self.header = header
        self.writer = writer
        self.changed = self.drafting = False
        self.is_new = entries is None and header.forked_from is None
        self._entries = Entries.copy_of(path if entries is None else entries)
        self._earlier_count = len(self._entries)
        self._unwritten = deque(path if entries is None else ())
        self._appending = asyncio.Lock()
        self.path = Entries.copy_of(path)
        self.projection = projection or project(self.path)

    @property
    def leaf(self) -> str | None:
        return nodes[-1].id if (nodes := self.path.nodes) else None

    def earlier(self) -> Iterator[Entry]:
        """The entries from before it was opened, the latest first."""
        return (self._entries[at] for at in reversed(range(self._earlier_count)))

    def tree(self) -> SessionTree:
        return SessionTree(self._entries, self.leaf)

    async def append(self, kind: type[Entry], /, **fields: Any) -> Entry:
        async with self._appending:
            entry = kind(id=new_id(), parent_id=self.leaf, time=time.time(), **fields)
            if self.drafting and self.is_new and _is_preparation(entry):
                self._unwritten.append(entry)
            else:
                while self._unwritten:
                    await self.writer.append(self._unwritten.popleft())
                await self.writer.append(entry)
                self.is_new = False
            self.changed = True
            self.follow(entry)
        return entry

    def draft(self) -> StoredSession:
        """What a session that was never written needs, to begin later. Its prompt is built anew then."""
        kept: list[Entry] = []
        for entry in self.path:
            if entry.type not in ("prompt", "run"):
                kept.append(entry.model_copy(update={"parent_id": kept[-1].id if kept else None}))
        return StoredSession(self.header, kept)

    def follow(self, entry: Entry) -> None:
        """Take an entry that is stored already as the next."""
        self._entries.append(entry)
        self.path.append(entry)
        self.projection.apply(entry)

    def move(self, path: Sequence[Entry]) -> None:
        """Go on from the end of another path. The next entry stores the move, by hanging there."""
        self.path = Entries.copy_of(path)
        self.projection = project(self.path)
        self.changed = True

    def matches(self, stored: StoredSession) -> bool:
        """Whether the store holds just this, and would go on from the same entry.

        A store that read the session anew gives other objects, and somebody may then have edited any of them.
        """
        mine, theirs = self._entries.nodes, Entries.copy_of(stored.entries).nodes
        return len(mine) == len(theirs) > 0 and mine[0] is theirs[0] and self.leaf == theirs[-1].id

    def continued(self, writer: SessionWriter) -> Session:
        """A copy for another run, which spares that run the work of building the tree and the projection."""
        return Session(self.header, writer, self.path, self._entries, self.projection.copy())

    def withdraw_prompts(self) -> list[str]:
        """Go back to before the prompts that have no reply yet, and return them. They stay in the log, on a branch."""
        withdrawn: dict[int, str] = {}
        for position in reversed(range(len(self.path))):
            match self.path[position]:
                case MessageEntry(message=UserMessage(source=None) as prompt):
                    withdrawn[position] = prompt.text
                case MessageEntry(message=message) if not isinstance(message, UserMessage):
                    break
        if withdrawn:
            self.move(self.path[: min(withdrawn)])
        return list(reversed(withdrawn.values()))


def _is_preparation(entry: Entry) -> bool:
    if isinstance(entry, MessageEntry):
        return isinstance(entry.message, UserMessage) and entry.message.pinned and entry.message.source is not None
    return entry.type in ("prompt", "state", "agent") or (entry.type == "run" and not entry.usage.total_tokens)
