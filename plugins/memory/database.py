"""The tables, and what differs between SQLite and PostgreSQL. All other SQL is written once, for both."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from hookhost import ConfigError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type Vector = NDArray[np.float32]
FORMAT_VERSION = 1

# A space is all that one search may find. Every index starts with it, so no resource's words weigh on another's.
# `position` counts what was said in a thread, and is null for tools' activity. `model` made the message's vector,
# and is 0 until it has one. sketches.py explains the blocks. What is unreported was spent after a run had its result.
TABLES = """
create table memory_format (version integer not null);
create table memory_models (id {key}, name text not null, probe {blob} not null);
create table memory_spaces (
    id {key}, resource text not null, agent text not null, private_to text not null, working text,
    size integer not null default 0, unique (resource, agent, private_to));
create table memory_threads (
    id {key}, name text not null unique, space bigint not null references memory_spaces on delete cascade,
    parent bigint references memory_threads on delete cascade, working text, length integer not null default 0);
create index memory_threads_space on memory_threads (space);
create index memory_threads_parent on memory_threads (parent);
create table memory_messages (
    id {key}, thread bigint not null references memory_threads on delete cascade, space bigint not null,
    position integer, model bigint, role text not null, time double precision not null, session text not null,
    turn text not null, tokens integer not null, terms text not null, text text not null);
create index memory_messages_thread on memory_messages (thread, id, tokens);
create index memory_messages_position on memory_messages (thread, position);
create index memory_messages_model on memory_messages (space, model);
create index memory_messages_session on memory_messages (session);
create table memory_terms (
    space bigint not null, term text not null, message bigint not null, primary key (space, term, message)) {compact};
create table memory_vectors (
    message bigint primary key references memory_messages on delete cascade, model bigint not null,
    vector {vector} not null);
create table memory_sketches (
    id {key}, space bigint not null references memory_spaces on delete cascade, model bigint not null,
    size integer not null, low bigint not null, high bigint not null, block {blob} not null);
create index memory_sketches_space on memory_sketches (space, model, size);
create table memory_observations (
    id {key}, thread bigint not null references memory_threads on delete cascade, upto bigint not null,
    turn text not null, reflected integer not null, text text not null);
create index memory_observations_thread on memory_observations (thread, upto);
create table memory_unreported (space bigint not null references memory_spaces on delete cascade, spent text not null);
create index memory_unreported_space on memory_unreported (space)
"""


class Database(Protocol):
    """One connection, used by one thread. Parameters are written `?`."""

    failure: type[Exception]  # what the driver raises

    def run(self, sql: str, *values: object) -> list[Any]: ...

    def stream(self, sql: str, *values: object) -> AbstractContextManager[Iterable[Any]]:
        """The rows one by one. Run nothing else inside the block."""

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None: ...

    def transaction(self) -> AbstractContextManager[object]: ...

    def encode(self, vector: Vector) -> object:
        """The vector as its column takes it. That keeps 16 bits of each number, which is ample for ranking."""

    def similarities(self, messages: Sequence[int], model: int, query: Vector) -> dict[int, float]:
        """The cosine for each of these messages that has a vector by this model."""

    def scrub(self) -> None:
        """Leave no trace of deleted rows."""

    def close(self) -> None: ...


def prepare(database: Database, name: str, *, is_new: bool, **types: str) -> None:
    """Call it in a transaction that keeps other processes from doing the same."""
    if is_new:
        for statement in TABLES.format(**types).split(";"):
            database.run(statement)
        database.run("insert into memory_format values (?)", FORMAT_VERSION)
    elif (version := database.run("select version from memory_format")[0][0]) != FORMAT_VERSION:
        raise ConfigError(f"{name} holds memory in format {version}, and this hookhost reads {FORMAT_VERSION}.")


def listed(ids: Iterable[int]) -> str:
    """For `in`. Numbers are safe to write out, and there may be more of them than a statement takes parameters."""
    return f"({','.join(str(int(each)) for each in ids) or 'null'})"
