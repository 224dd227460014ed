"""Removing memory, with all that was made from it."""

import contextlib
from collections.abc import Iterator, Sequence

from .database import Database, listed
from .store import Store


def forget_threads(store: Store, threads: Sequence[int], spaces: Sequence[int] = ()) -> set[str]:
    """These threads with their subagents' threads, and these spaces. Returns the sessions that they came from."""
    with _erasing(database := store.database):
        family = database.run(
            f"with recursive family (id) as (select id from memory_threads where id in {listed(threads)} or space in"
            f" {listed(spaces)} union select t.id from memory_threads t join family on t.parent = family.id)"
            " select id from family"
        )
        threads = [row[0] for row in family]
        sessions = _remove_messages(store, f"thread in {listed(threads)}", threads)
        database.run(f"delete from memory_threads where id in {listed(threads)}")
        database.run(f"delete from memory_spaces where id in {listed(spaces)}")
    return sessions


def forget_messages(store: Store, ids: Sequence[int]) -> set[str]:
    with _erasing(database := store.database):
        threads = [
            row[0] for row in database.run(f"select distinct thread from memory_messages where id in {listed(ids)}")
        ]
        return _remove_messages(store, f"id in {listed(ids)}", threads)


def forget_sessions(store: Store, sessions: Sequence[str]) -> None:
    """A thread that has nothing left goes too."""
    database = store.database
    rows = [
        row
        for each in sessions
        for row in database.run("select id, thread from memory_messages where session = ?", each)
    ]
    if not rows:
        return
    threads = list({row[1] for row in rows})
    with _erasing(database):
        _remove_messages(store, f"id in {listed(row[0] for row in rows)}", threads)
        database.run(
            f"delete from memory_threads where id in {listed(threads)}"
            " and not exists (select 1 from memory_messages where thread = memory_threads.id)"
        )


@contextlib.contextmanager
def _erasing(database: Database) -> Iterator[None]:
    with database.transaction():
        yield
        database.run("delete from memory_spaces where resource = '' and id not in (select space from memory_threads)")
    database.scrub()


def _remove_messages(store: Store, which: str, threads: Sequence[int]) -> set[str]:
    """Any observation from the first of them on may repeat them. The lines that remain are observed again."""
    database = store.database
    # Locked in the order in which a writer locks them, so that no line is added halfway.
    spaces = f"(select space from memory_threads where id in {listed(threads)})"
    database.run(f"update memory_spaces set size = size where id in {spaces}")
    database.run(f"update memory_threads set length = length where id in {listed(threads)}")
    for first in database.run(f"select thread, min(id) from memory_messages where {which} group by thread"):
        database.run("delete from memory_observations where thread = ? and upto >= ?", *first)
    sessions = {row[0] for row in database.run(f"select distinct session from memory_messages where {which}")}
    for space, count in database.run(
        f"select space, count(position) from memory_messages where {which} group by space"
    ):
        database.run("update memory_spaces set size = size - ? where id = ?", count, space)
        database.run(
            f"delete from memory_terms where space = ? and message in (select id from memory_messages where {which})",
            space,
        )
        if embedded := database.run(f"select id from memory_messages where {which} and space = ? and model > 0", space):
            store.sketches.remove(space, [id for (id,) in embedded])
    database.run(f"delete from memory_messages where {which}")
    return sessions
