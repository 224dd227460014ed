"""Sessions that last as long as the store does."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts.entries import Entry, MessageEntry, RunEntry, SessionHeader, SessionSummary, StoredSession
from ..contracts.messages import ToolMessage
from ..errors import ConfigError, did_you_mean
from .summary import summarise

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory


@dataclass(eq=False, repr=False)
class MemorySession:
    header: SessionHeader
    keeps_output: bool = True
    entries: list[Entry] = field(default_factory=list)
    has_writer: bool = True
    _folder: TemporaryDirectory[str] | None = None

    def output_folder(self) -> Path | None:
        import tempfile

        if not self.keeps_output:
            return None
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="hookhost-output-")
        return Path(self._folder.name)

    async def append(self, entry: Entry) -> None:
        self.entries.append(entry)

    async def close(self) -> None:
        self.has_writer = False

    def output_named(self) -> set[str | None]:
        messages = (each.message for each in self.entries if isinstance(each, MessageEntry))
        return {each.full_output for each in messages if isinstance(each, ToolMessage)}

    def discard_output(self, keep: Collection[str | None] = ()) -> bool:
        """Returns whether any file is left."""
        if self._folder:
            for file in (files := list(Path(self._folder.name).iterdir())):
                if str(file) not in keep and file.is_file():
                    file.unlink()
            if any(str(file) in keep for file in files):
                return True
            self._folder.cleanup()
            self._folder = None
        return False


class MemoryStore:
    """The library's default store. Long tool output goes to a temporary folder, unless `keeps_output` is off."""

    def __init__(self, *, keeps_output: bool = True) -> None:
        self._keeps_output = keeps_output
        self._sessions: dict[str, MemorySession] = {}
        self._lenders: list[MemorySession] = []  # deleted, but a fork names their output

    async def create(self, header: SessionHeader) -> MemorySession:
        if (known := self._sessions.get(header.id)) and known.entries:
            raise ConfigError(f"A session with the id {header.id} exists already.")
        self._sessions[header.id] = MemorySession(header, self._keeps_output)
        return self._sessions[header.id]

    async def open(self, id: str) -> tuple[StoredSession, MemorySession]:
        stored, session = await self.read(id), self._sessions[id]
        if session.has_writer:
            raise ConfigError(f"Session {id} is in use by another run. Wait for it, or fork the session.")
        session.has_writer = True
        return stored, session

    async def read(self, id: str) -> StoredSession:
        if id not in self._sessions:
            hint = did_you_mean(id, self._sessions) or " With no `store`, a Host forgets its sessions when it closes."
            raise ConfigError(f"No session has the id {id}.{hint}")
        return StoredSession(self._sessions[id].header, tuple(self._sessions[id].entries))

    async def summaries(
        self, cwd: Path | None = None, limit: int | None = None, *, unprompted: bool = False
    ) -> list[SessionSummary]:
        found = (
            summarise(session.header, session.entries, session.entries[-1].time, unprompted, _title(session.entries))
            for session in self._sessions.values()
            if session.entries and (cwd is None or session.header.cwd == str(cwd))
        )
        return sorted(filter(None, found), key=lambda summary: -summary.updated)[:limit]

    async def delete(self, ids: Sequence[str]) -> list[str]:
        idle = [id for id in ids if await self.read(id) and not self._sessions[id].has_writer]
        self._lenders += map(self._sessions.pop, idle)
        named = {file for each in self._sessions.values() if each.header.forked_from for file in each.output_named()}
        self._lenders = [each for each in self._lenders if each.discard_output(keep=named)]
        return idle

    def clear(self) -> None:
        """Forget every session, and delete their output files."""
        for session in (*self._sessions.values(), *self._lenders):
            session.discard_output()
        self._lenders.clear()
        self._sessions.clear()


def _title(entries: Sequence[Entry]) -> str:
    return next((each.title for each in reversed(entries) if isinstance(each, RunEntry)), "")
