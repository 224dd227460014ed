"""Memory in PostgreSQL, with pgvector, for several machines."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from hookhost import ConfigError

from .database import Vector, listed, prepare

# Without the timeouts, a server that has vanished would hold up a turn for a quarter of an hour.
DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
TYPES = {"key": "bigint generated always as identity primary key", "vector": "halfvec", "blob": "bytea", "compact": ""}


class Postgres:
    failure: type[Exception] = psycopg.Error

    def __init__(self, url: str) -> None:
        self._in_transaction = False
        self._parameters: dict[str, Any] = DEFAULTS | _parsed(url) | {"client_encoding": "UTF8"}
        try:
            self._connection = self._connect()
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise
        except (psycopg.Error, UnicodeError) as error:  # psycopg lets the second through, for a malformed host
            raise ConfigError(f"memory.store: cannot use PostgreSQL: {str(error).splitlines()[0]}") from None

    def _connect(self) -> psycopg.Connection[Any]:
        # The best plan depends on how large a space is, so no statement is prepared.
        return psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)

    def _prepare(self) -> None:
        with self.transaction():
            self.run("select pg_advisory_xact_lock(hashtext('hookhost memory'))")
            is_new = not self.run(
                "select 1 from pg_tables where tablename = 'memory_format' and schemaname = current_schema"
            )
            if is_new:
                self.run("create extension if not exists vector")
            prepare(self, "The database", is_new=is_new, **TYPES)

    def run(self, sql: str, *values: object) -> list[Any]:
        """Outside a transaction there are only reads, so one that finds the connection dropped is tried again."""
        try:
            cursor = self._connection.execute(sql.replace("?", "%s"), values, binary=True)
        except psycopg.OperationalError:
            if self._in_transaction or not self._connection.closed:
                raise
            self._connection = self._connect()
            cursor = self._connection.execute(sql.replace("?", "%s"), values, binary=True)
        return cursor.fetchall() if cursor.description else []

    def stream(self, sql: str, *values: object) -> contextlib.closing[Any]:
        """psycopg's generator holds the connection's lock until it is closed."""
        rows: Any = self._connection.cursor().stream(sql.replace("?", "%s"), values, binary=True)
        return contextlib.closing(rows)

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        with self._connection.cursor().copy(f"copy {table} from stdin") as copy:
            for row in rows:
                copy.write_row(row)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("select 1")  # connects again if need be
        self._in_transaction = True
        try:
            with self._connection.transaction():
                yield
        finally:
            self._in_transaction = False

    def encode(self, vector: Vector) -> str:
        return str(vector.tolist())

    def similarities(self, messages: Sequence[int], model: int, query: Vector) -> dict[int, float]:
        cosines = f"select message, -(vector <#> ?::halfvec) from memory_vectors where message in {listed(messages)}"
        return dict(self.run(f"{cosines} and model = ?", self.encode(query), model))

    def scrub(self) -> None:
        """The server's own vacuum reclaims the rows."""

    def close(self) -> None:
        self._connection.close()


def _parsed(url: str) -> dict[str, Any]:
    """libpq's errors quote the URL, and take part of a password with a bare @ or / for the host or the database."""
    if re.fullmatch(r"\w+://([^@/]*@)?[^@]*", url := url.strip()):
        with contextlib.suppress(psycopg.Error):
            return conninfo_to_dict(url)
    raise ConfigError(
        "memory.store is not a valid PostgreSQL URL. In a password, write @ as %40, / as %2F and % as %25."
    )
