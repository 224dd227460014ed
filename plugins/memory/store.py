"""Threads, messages, working memory and observations. Every method blocks."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from hookhost import ConfigError, Spent, Usage

from .database import Database, Vector, listed
from .owner import Owner
from .terms import terms_of

if TYPE_CHECKING:
    from .sketches import Sketches

Scope = Literal["resource", "thread"]
SAME_MODEL = 0.1  # the distance between two vectors for one text. Another machine or request rounds differently


class Place(NamedTuple):
    """An owner's rows. Ids are never used twice, so what is written to a forgotten place is dropped."""

    space: int
    thread: int


class Line(NamedTuple):
    """A message, or with the role "activity" what a tool did. `turn` is the entry of the reply that it goes with.

    `tokens` is what it took up in the context, which is more than `text` if that was cut.
    """

    role: str
    text: str
    time: float
    session: str = ""
    turn: str = ""
    tokens: int = 0
    id: int = 0


class Observation(NamedTuple):
    """It covers its thread from the one before it up to the line `upto`, which ends `turn`."""

    upto: int
    turn: str
    reflected: int
    text: str


LINE = ", ".join(Line._fields)


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._run = database.run

    @functools.cached_property
    def sketches(self) -> Sketches:
        from .sketches import Sketches  # and numpy, which recall by keywords does without

        return Sketches(self.database)

    def claim(self, owner: Owner) -> Place:
        """A thread belongs to the first that uses it."""
        parent = self.claim(owner.parent).thread if owner.parent else None
        key = (owner.resource, owner.agent, owner.private_to)
        find = (
            "select space, t.id, resource, agent, private_to"
            " from memory_threads t join memory_spaces s on s.id = space where name = ?"
        )
        if not (found := self._run(find, owner.thread)):
            with self.database.transaction():
                self._run(
                    "insert into memory_spaces (resource, agent, private_to) values (?, ?, ?) on conflict do nothing",
                    *key,
                )
                self._run(
                    "insert into memory_threads (name, parent, space) select ?, ?, id from memory_spaces"
                    " where resource = ? and agent = ? and private_to = ? on conflict do nothing",
                    *(owner.thread, parent, *key),
                )
                found = self._run(find, owner.thread)
        if found[0][2:] != key:
            raise ConfigError(f"The thread {owner.thread} {_whose(owner, *found[0][2:4])}.")
        return Place(*found[0][:2])

    def add(self, place: Place, lines: Sequence[Line]) -> None:
        """They can be found by their words at once. Their vectors come later."""
        said = [line for line in lines if line.role != "activity"]
        all_terms = iter(terms_of([line.text for line in said], [line.time for line in said]))
        with self.database.transaction():
            self._run("update memory_spaces set size = size + ? where id = ?", len(said), place.space)
            grown = self._run(
                "update memory_threads set length = length + ? where id = ? returning length", len(said), place.thread
            )
            if not grown:
                self._run("update memory_spaces set size = size - ? where id = ?", len(said), place.space)
                return
            positions, postings = iter(range(grown[0][0] - len(said), grown[0][0])), []
            for line in lines:
                position, model, terms = (
                    (None, None, []) if line.role == "activity" else (next(positions), 0, next(all_terms))
                )
                ((id,),) = self._run(
                    "insert into memory_messages (space, thread, position, model, terms, role, text, time, session,"
                    " turn, tokens) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) returning id",
                    *(*place, position, model, " ".join(terms), *line[:-1]),
                )
                postings += [(place.space, term, id) for term in terms if term[0] != "?"]
            self.database.insert("memory_terms", postings)

    def latest(self, thread: int, count: int) -> list[Line]:
        said = f"select {LINE} from memory_messages where thread = ? and position >= 0 order by position desc limit ?"
        return [Line(*row) for row in reversed(self._run(said, thread, count))]

    def model(self, name: str, probe: Vector) -> int:
        """What a model's vectors are stored under. A name may come to mean another model, which the probe shows."""
        import numpy as np

        def find() -> int | None:
            for id, stored in self._run("select id, probe from memory_models where name = ? order by id", name):
                known = np.frombuffer(stored, "<f4")
                if len(known) == len(probe) and np.linalg.norm(known - probe) < SAME_MODEL:
                    return int(id)
            return None

        if id := find():
            return id
        insert = "insert into memory_models (name, probe) values (?, ?) returning id"
        with self.database.transaction():
            self._run("update memory_format set version = version")  # so that two processes do not both add it
            return find() or int(self._run(insert, name, probe.astype("<f4").tobytes())[0][0])

    def without_vectors(self, space: int, model: int, count: int) -> list[tuple[int, str]]:
        """Those that are new, and then those that another model embedded."""
        stale = "select id, text from memory_messages where space = ? and model {} ? order by model limit ?"
        return self._run(stale.format("<"), space, model, count) or self._run(stale.format(">"), space, model, count)

    def add_vectors(self, space: int, model: int, vectors: dict[int, Vector]) -> None:
        """Those of messages that were forgotten, or embedded by another process in the meantime, are dropped."""
        claim = f"update memory_messages set model = ? where id in {listed(vectors)} and model <> ? returning id"
        with self.database.transaction():
            self._run("update memory_spaces set size = size where id = ?", space)
            if not (new := {id: vectors[id] for (id,) in sorted(self._run(claim, model, model))}):
                return
            if old := self._run(f"delete from memory_vectors where message in {listed(new)} returning message"):
                self.sketches.remove(space, [id for (id,) in old])
            self.database.insert("memory_vectors", [(id, model, self.database.encode(new[id])) for id in new])
            self.sketches.add(space, model, new)

    def working(self, place: Place, scope: Scope) -> str | None:
        table, id = _holder(place, scope)
        return next((row[0] for row in self._run(f"select working from {table} where id = ?", id)), None)

    def change_working(self, place: Place, scope: Scope, change: Callable[[str | None], str]) -> str:
        """The first statement locks the row, so that of two changes at once neither is lost."""
        table, id = _holder(place, scope)
        with self.database.transaction():
            if not (old := self._run(f"update {table} set working = working where id = ? returning working", id)):
                raise ConfigError("This memory was forgotten during the run.")
            self._run(f"update {table} set working = ? where id = ?", new := change(old[0][0]), id)
        return new

    def observations(self, thread: int) -> list[Observation]:
        rows = self._run(
            "select upto, turn, reflected, text from memory_observations where thread = ? order by upto", thread
        )
        return [Observation(*row) for row in rows]

    def progress(self, thread: int) -> tuple[int, int]:
        """The last line that has been observed, and the tokens after it."""
        ((upto,),) = self._run("select coalesce(max(upto), 0) from memory_observations where thread = ?", thread)
        ((tokens,),) = self._run(
            "select coalesce(sum(tokens), 0) from memory_messages where thread = ? and id > ?", thread, upto
        )
        return upto, tokens

    def lines_after(self, thread: int, id: int, count: int) -> list[Line]:
        rows = self._run(
            f"select {LINE} from memory_messages where thread = ? and id > ? order by id limit ?", thread, id, count
        )
        return [Line(*row) for row in rows]

    def add_observation(self, thread: int, after: int, lines: Sequence[Line], text: str) -> None:
        """It is dropped if, in the meantime, another process observed these lines or one of them was forgotten."""
        with self.database.transaction():
            self._lock(thread)
            if self.progress(thread)[0] == after and self.lines_after(thread, after, len(lines)) == list(lines):
                self._insert(thread, Observation(lines[-1].id, lines[-1].turn, 0, text))

    def add_reflection(self, thread: int, observations: Sequence[Observation], text: str) -> None:
        """It takes the place of these observations, if they are still there."""
        with self.database.transaction():
            self._lock(thread)
            if self.observations(thread)[: len(observations)] == list(observations):
                self._run(
                    "delete from memory_observations where thread = ? and upto <= ?", thread, observations[-1].upto
                )
                self._insert(thread, observations[-1]._replace(reflected=1, text=text))

    def add_unreported(self, space: int, spent: Spent) -> None:
        record = json.dumps([spent.usage.model_dump(), spent.known_cost, spent.all_priced])
        with self.database.transaction():
            self._run("insert into memory_unreported select id, ? from memory_spaces where id = ?", record, space)

    def has_unreported(self, space: int) -> bool:
        return bool(self._run("select 1 from memory_unreported where space = ? limit 1", space))

    def take_unreported(self, space: int) -> Spent:
        with self.database.transaction():
            return _total(self._run("delete from memory_unreported where space = ? returning spent", space))

    def all_unreported(self) -> Spent:
        return _total(self._run("select spent from memory_unreported"))

    def _lock(self, thread: int) -> None:
        self._run("update memory_threads set length = length where id = ?", thread)

    def _insert(self, thread: int, observation: Observation) -> None:
        insert = "insert into memory_observations (thread, upto, turn, reflected, text) values (?, ?, ?, ?, ?)"
        self._run(insert, thread, *observation)


def _total(rows: Sequence[tuple[str]]) -> Spent:
    total = Spent()
    for usage, known_cost, all_priced in (json.loads(record) for (record,) in rows):
        total.include(Spent(usage=Usage(**usage), known_cost=known_cost, all_priced=all_priced))
    return total


def _whose(claimant: Owner, resource: str, agent: str) -> str:
    if resource == claimant.resource:
        return f"belongs to {f'the subagent {agent}' if agent else 'the main agent'}"
    if not resource:
        return "began with no resource"
    return "belongs to another resource" if claimant.resource else "belongs to a resource, and this run names none"


def _holder(place: Place, scope: Scope) -> tuple[str, int]:
    return ("memory_threads", place.thread) if scope == "thread" else ("memory_spaces", place.space)
