"""The `SessionStore`. Long tool output stays in files, since the model reads it with a tool."""

import contextlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from hookhost import (
    ConfigError,
    Entry,
    MessageEntry,
    RunEntry,
    SessionHeader,
    SessionSummary,
    StoredSession,
    did_you_mean,
)

from .database import Connection, Database, rows
from .writer import LOCK, PostgresWriter

ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)
FORMAT_VERSION = SessionHeader.model_fields["version"].default
KEPT_SESSIONS = 8
SUMMARIES = """
SELECT header, updated, entry, (
    SELECT run.entry FROM hookhost_entries AS run WHERE run.session = id AND strpos(run.entry, '"type":"run"') > 0
    ORDER BY run.position DESC LIMIT 1
) FROM hookhost_sessions
LEFT JOIN hookhost_entries ON session = id AND position = first_prompt AND strpos(header, '"started_by":null') > 0
WHERE length > 0 AND cwd = coalesce(%s, cwd) AND (%s OR entry IS NOT NULL) ORDER BY updated DESC LIMIT %s
"""
BORROWED_OUTPUT = r"""
SELECT DISTINCT found[1], found[2] FROM hookhost_sessions JOIN hookhost_entries ON session = id,
regexp_matches(entry, '/([\w-]+\.output)/([\w.-]*\w)', 'g') AS found WHERE is_fork
"""


@dataclass
class Reading:
    """What has been fetched of a session. Entries are only added, so the next prompt fetches only the new ones."""

    header: SessionHeader
    position: int = -1
    last_record: str = ""
    entries: list[Entry] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)

    async def holds(self, header: SessionHeader, connection: Connection) -> bool:
        """Not if the database has gone back, as after a restore, or a fail-over to a replica that was behind."""
        query = "SELECT 1 FROM hookhost_entries WHERE session = %s AND position = %s AND entry = %s"
        return header == self.header and bool(await rows(connection, query, header.id, self.position, self.last_record))

    async def brought_up_to_date(self, connection: Connection) -> StoredSession:
        query = "SELECT position, entry FROM hookhost_entries WHERE session = %s AND position > %s ORDER BY position"
        for position, record in await rows(connection, query, self.header.id, self.position):
            if position > self.position:  # another reader may have got here first
                self.position, self.last_record = position, record
                try:
                    self.entries.append(ENTRY.validate_json(record))
                except ValueError:
                    self.damage.append(f"Session {self.header.id}: entry {position} is damaged and was skipped.")
        return StoredSession(self.header, self.entries.copy(), self.damage.copy())


class PostgresStore:
    """It holds no connection but those of its writers. A unique start of an id also names a session."""

    def __init__(self, database: Database, root: Path | None) -> None:
        self._database, self.root = database, root
        self._readings: dict[str, Reading] = {}  # the latest used last

    async def create(self, header: SessionHeader) -> PostgresWriter:
        return PostgresWriter(self._database, header.id, self.root, header)

    async def open(self, id: str) -> tuple[StoredSession, PostgresWriter]:
        async with self._database.connected() as connection:
            writer = PostgresWriter(self._database, id := await _whole_id(connection, id), self.root)
            try:
                await writer.take_over()
                return await self._read(connection, id), writer
            except BaseException:
                await writer.close()
                raise

    async def read(self, id: str) -> StoredSession:
        async with self._database.connected() as connection:
            return await self._read(connection, await _whole_id(connection, id))

    async def summaries(
        self, cwd: Path | None = None, limit: int | None = None, *, unprompted: bool = False
    ) -> list[SessionSummary]:
        async with self._database.connected() as connection:
            found = await rows(connection, SUMMARIES, cwd and str(cwd), unprompted, limit)
        return [
            SessionSummary(_header(header), updated, _text(prompt), _title(run))
            for header, updated, prompt, run in found
        ]

    async def delete(self, ids: Sequence[str]) -> list[str]:
        query = f"DELETE FROM hookhost_sessions WHERE id = %s AND pg_try_advisory_xact_lock({LOCK}) RETURNING id"
        async with self._database.connected() as connection:
            whole = [await _whole_id(connection, id) for id in ids]
            deleted = [id for id in whole if await rows(connection, query, id, id)]
            self._readings = {id: reading for id, reading in self._readings.items() if id not in deleted}
            await self._sweep_output(connection, deleted)
        return deleted

    async def _read(self, connection: Connection, id: str) -> StoredSession:
        header, reading = await _stored_header(connection, id), self._readings.get(id)
        if not (reading and await reading.holds(header, connection)):
            reading = Reading(header)
        self._readings.pop(id, None)
        self._readings[id] = reading
        if len(self._readings) > KEPT_SESSIONS:
            del self._readings[next(iter(self._readings))]
        return await reading.brought_up_to_date(connection)

    async def _sweep_output(self, connection: Connection, deleted: Sequence[str]) -> None:
        """What a fork names stays until that has gone too. The mark tells such a folder from another database's."""
        if self.root is None:
            return
        orphans = [folder for id in deleted if (folder := self.root / f"{id}.output").is_dir()]
        for folder in orphans:
            (folder / self._database.mark).touch()
        orphans = [mark.parent for mark in self.root.glob(f"*.output/{self._database.mark}")]
        named = set(await rows(connection, BORROWED_OUTPUT)) if orphans else set()
        for folder in orphans:
            unnamed = [each for each in folder.iterdir() if (folder.name, each.name) not in named]
            if len(unnamed) == len(list(folder.iterdir())):
                shutil.rmtree(folder)
            for each in unnamed:
                if each.name != self._database.mark and each.is_file():
                    each.unlink()


async def _whole_id(connection: Connection, id: str) -> str:
    query = "SELECT id FROM hookhost_sessions WHERE starts_with(id, %s)"
    exact = id.isprintable() and await rows(connection, "SELECT id FROM hookhost_sessions WHERE id = %s", id)
    matches = exact or (await rows(connection, query, id) if id and id.isprintable() else [])
    if len(matches) > 1:
        raise ConfigError(f"{len(matches)} sessions have an id that starts with {id}. Give more of it.")
    if not matches:
        latest = await rows(connection, "SELECT id FROM hookhost_sessions ORDER BY updated DESC LIMIT 200")
        raise ConfigError(f"No session has the id {id}.{did_you_mean(id, (each for (each,) in latest))}")
    return str(matches[0][0])


async def _stored_header(connection: Connection, id: str) -> SessionHeader:
    if not (found := await rows(connection, "SELECT header FROM hookhost_sessions WHERE id = %s", id)):
        raise ConfigError(f"Session {id} has just been deleted.")
    if (header := _header(found[0][0])).version > FORMAT_VERSION:
        raise ConfigError(
            f"Session {id} has format version {header.version}, from a newer hookhost. Upgrade to open it."
        )
    return header


def _header(record: str) -> SessionHeader:
    fields = json.loads(record)
    return SessionHeader.model_validate({name: fields[name] for name in SessionHeader.model_fields if name in fields})


def _text(record: str | None) -> str:
    with contextlib.suppress(ValueError):
        return MessageEntry.model_validate_json(record or "").message.text
    return ""


def _title(record: str | None) -> str:
    with contextlib.suppress(ValueError):
        return RunEntry.model_validate_json(record or "").title
    return ""
