"""Connections, the tables, and errors that never hold the password."""

import contextlib
import re
import zlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from hookhost import ConfigError, HookhostError, one_line

Connection = psycopg.AsyncConnection[tuple[Any, ...]]

SCHEMA_VERSION = 1
# Records are text, since jsonb cannot hold the character NUL. `writer` fences out all writers but the latest.
TABLES = f"""
SELECT pg_advisory_xact_lock(hashtextextended('hookhost tables', 0));
CREATE TABLE IF NOT EXISTS hookhost_sessions (
    id text PRIMARY KEY,
    header text NOT NULL,
    cwd text NOT NULL,
    is_fork boolean NOT NULL,
    updated double precision NOT NULL,
    length bigint NOT NULL DEFAULT 0,
    first_prompt bigint,
    writer bigint NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS hookhost_sessions_by_folder ON hookhost_sessions (cwd, updated);
CREATE TABLE IF NOT EXISTS hookhost_entries (
    session text REFERENCES hookhost_sessions ON DELETE CASCADE,
    position bigint,
    entry text NOT NULL,
    PRIMARY KEY (session, position)
);
CREATE TABLE IF NOT EXISTS hookhost_sessions_version AS SELECT {SCHEMA_VERSION} AS version;
"""
# A machine that vanishes closes no connection. With these, the server frees its lock within about half a minute.
KEEPALIVES = """
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
SET tcp_user_timeout = 30000; SET idle_session_timeout = 0
"""
DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30000, "application_name": "hookhost"}


class Database:
    def __init__(self, url: str) -> None:
        # libpq would read part of a password with a bare @ or / as the host or the database, and quote it in errors.
        try:
            parsed = (
                conninfo_to_dict(url) if re.fullmatch(r"postgres(ql)?://([^@/]*@)?[^@]*", url := url.strip()) else None
            )
        except psycopg.Error:
            parsed = None
        if parsed is None:
            raise ConfigError(
                "postgres.url is not of the form postgresql://USER:PASSWORD@HOST/DATABASE. "
                "In a password, write @ as %40, / as %2F and % as %25."
            )
        self._parameters: dict[str, Any] = DEFAULTS | parsed | {"client_encoding": "UTF8"}
        self._prepared = False
        place = [parsed.get(name) for name in ("host", "port", "dbname")]
        self.mark = f".deleted-from-{zlib.crc32(repr(place).encode()):08x}"

    async def connect(self) -> Connection:
        with self.explained():
            connection = await psycopg.AsyncConnection.connect(autocommit=True, **self._parameters)
            try:
                await connection.execute(KEEPALIVES)
                if not self._prepared:
                    await _prepare(connection)
            except BaseException:
                await connection.close()
                raise
        self._prepared = True
        return connection

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[Connection]:
        with self.explained():
            async with await self.connect() as connection:
                yield connection

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, UnicodeError) as error:  # psycopg lets the second through, for a malformed host
            password = self._parameters.get("password")
            text = str(error).replace(password, "***") if password else str(error)
            raise HookhostError(f"The sessions' database failed: {one_line(text, 300)}") from None


async def rows(connection: Connection, query: Any, *values: Any) -> list[tuple[Any, ...]]:
    return await (await connection.execute(query, values or None)).fetchall()


async def _prepare(connection: Connection) -> None:
    """Tables that exist need no right to create any."""
    if await rows(connection, "SELECT to_regclass('hookhost_sessions_version')") == [(None,)]:
        async with connection.transaction():
            await connection.execute(TABLES)
    [(version,)] = await rows(connection, "SELECT max(version) FROM hookhost_sessions_version")
    if version > SCHEMA_VERSION:
        raise HookhostError(f"The sessions' tables have version {version}, from a newer hookhost. Upgrade to use them.")
