"""Hybrid search. Words and vectors each propose messages, and these and their neighbours are scored in context.

An answer often shares no word with the query: the words are in the question before it. So a message is credited with
what stands around it, and a neighbour is returned only if it earns its place.
"""

import heapq
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .database import Database, Vector, listed
from .store import LINE, Line, Store
from .terms import ASKS, ENDS_ASKING, HAS_NAME, TELLS_TIME, TRAITS, asks_when, dates_in, words_of

MAX_QUERY = 2000
MAX_WORDS = 24
MAX_POSTINGS = 12_000
COUNTED = 5000
RARE = 200
SKETCHES = 400
PROPOSED = 60
REACH = 2
SPEAKERS_SHARE = 0.1
USUAL_TERMS = 50
MIN_COSINE = 0.2


class Evidence(NamedTuple):
    """What speaks for a message. Meaning is a cosine, and words are the share of the query's that are found."""

    meaning: float
    meaning_before: float
    meaning_two_before: float
    meaning_after: float
    meaning_of_the_question: float
    words: float
    words_with_the_one_before: float
    words_before: float
    words_around: float
    speaker: float
    month: float
    day: float
    ends_asking: float
    tells_a_time: float
    tells_the_time_asked_for: float
    has_a_name: float


# Fitted on the first five conversations of LoCoMo, by `bench/locomo.py --tuning`.
WEIGHTS = Evidence(
    meaning=4.9,
    meaning_before=1.3,
    meaning_two_before=1.9,
    meaning_after=1.2,
    meaning_of_the_question=2.1,
    words=0.6,
    words_with_the_one_before=1.9,
    words_before=-0.7,
    words_around=3.5,
    speaker=2.4,
    month=3.4,
    day=2.5,
    ends_asking=-0.7,
    tells_a_time=0.5,
    tells_the_time_asked_for=1.7,
    has_a_name=0.6,
)


class Query(NamedTuple):
    """`topic` is the text without speakers' names, which would make all that they said seem relevant.

    `counts` says how many of the space's `size` messages have each term.
    """

    space: int
    size: int
    topic: str
    counts: dict[str, int]
    speaker: str
    month: str
    day: str
    asks_when: bool

    def rarity(self, count: int) -> float:
        return math.log(1 + (max(self.size - count, 0) + 0.5) / (count + 0.5))


class Embedded(NamedTuple):
    model: int
    vector: Vector


class Candidate(NamedTuple):
    """Of its `length` terms, `terms` are those that ranking asks about."""

    line: Line
    thread: int
    position: int
    terms: set[str]
    length: int


def understand(database: Database, space: int, text: str) -> Query:
    size = sum(row[0] for row in database.run("select size from memory_spaces where id = ?", space))
    if len(text) > MAX_QUERY:  # what is asked stands before or after what is pasted
        text = f"{text[: MAX_QUERY // 2]} {text[-MAX_QUERY // 2 :]}"
    names = [f"@{name.lower()}" for name in set(re.findall(r"[^\W\d_]{2,30}", text))]
    named = _counts(database, space, names, COUNTED)
    speakers = [term for term, count in named.items() if _estimate(count, size) >= max(3, size * SPEAKERS_SHARE)]
    topic = text
    for speaker in speakers:
        topic = re.sub(rf"\b{re.escape(speaker[1:])}(['\u2019]s)?\b ?", "", topic, flags=re.IGNORECASE)
    if not (words := words_of(topic)):
        topic, words = text, words_of(text)
    month, day = dates_in(text)
    rarest = _rarest(database, space, size, [*words, *filter(None, [month, day])])
    return Query(space, size, topic, rarest, speakers[0] if len(speakers) == 1 else "", month, day, asks_when(text))


def search(
    store: Store, query: Query, embedded: Embedded | None, count: int, skip: Callable[[Line], bool]
) -> list[Candidate]:
    """The best first."""
    weighed = weigh(store, query, embedded, max(PROPOSED, count))
    scored = [(math.sumprod(WEIGHTS, evidence), each.line.id, each) for each, evidence in weighed]
    found: dict[str, Candidate] = {}
    for _, _, each in sorted(scored, reverse=True):
        if len(found) < count and not skip(each.line):
            found.setdefault(each.line.text, each)
    return list(found.values())


def weigh(store: Store, query: Query, embedded: Embedded | None, proposed: int) -> list[tuple[Candidate, Evidence]]:
    """The messages that have anything to do with the query, each with the evidence for it."""
    database, cosines = store.database, dict[int, float]()
    if embedded:
        cosines = database.similarities(store.sketches.nearest(query.space, *embedded, SKETCHES), *embedded)
    ids = {*_by_words(database, query, proposed), *heapq.nlargest(proposed, cosines, key=cosines.__getitem__)}
    candidates = _with_neighbours(database, ids, {*query.counts, query.speaker, query.month, query.day, *TRAITS})
    if embedded:
        cosines |= database.similarities(
            [each.line.id for each in candidates if each.line.id not in cosines], *embedded
        )

    weights = {term: query.rarity(count) for term, count in query.counts.items() if term[0] != "#"}
    total = max(sum(weights.values()), query.rarity(1))
    # A message with no vector yet is taken to be as close as the usual one that has a word in common.
    worded = [
        cosines[each.line.id] for each in candidates if each.line.id in cosines and not each.terms.isdisjoint(weights)
    ]
    usual = sum(worded) / len(worded) if worded else 0.0
    seen = {}
    for each in candidates:
        damping = min(1, math.sqrt(USUAL_TERMS / each.length)) / total  # a long text has any word by chance
        matched = {term: weights[term] * damping for term in each.terms.intersection(weights)}
        seen[each.thread, each.position] = _Seen(
            cosines.get(each.line.id, usual if matched else 0), matched, ASKS in each.terms
        )
    weighed = []
    for each in candidates:
        own = seen[each.thread, each.position]
        absent = _Seen(own.cosine / 2, {}, False)
        window = [seen.get((each.thread, each.position + step), absent) for step in range(-REACH, REACH + 1)]
        evidence = _evidence(query, each.terms, window)
        if evidence.words_around or evidence.month or max(near.cosine for near in window) >= MIN_COSINE:
            weighed.append((each, evidence))
    return weighed


class _Seen(NamedTuple):
    cosine: float
    words: dict[str, float]
    asks: bool


def _evidence(query: Query, terms: set[str], window: Sequence[_Seen]) -> Evidence:
    two_before, before, own, after, two_after = window
    pair = before.words | own.words
    return Evidence(
        meaning=own.cosine,
        meaning_before=before.cosine,
        meaning_two_before=two_before.cosine,
        meaning_after=(after.cosine + two_after.cosine) / 2,
        meaning_of_the_question=before.cosine * before.asks,
        words=sum(own.words.values()),
        words_with_the_one_before=sum(pair.values()),
        words_before=sum(before.words.values()),
        words_around=sum((two_before.words | two_after.words | after.words | pair).values()),
        speaker=query.speaker in terms,
        month=query.month in terms,
        day=query.day in terms,
        ends_asking=ENDS_ASKING in terms,
        tells_a_time=TELLS_TIME in terms,
        tells_the_time_asked_for=query.asks_when and TELLS_TIME in terms,
        has_a_name=HAS_NAME in terms,
    )


def _rarest(database: Database, space: int, size: int, terms: Sequence[str]) -> dict[str, int]:
    """A long query usually has enough rare words, and then its common ones need not be counted to the end."""
    counts = _counts(database, space, terms, RARE)
    if sum(count < RARE for count in counts.values()) < MAX_WORDS:
        counts |= _counts(database, space, [term for term in counts if counts[term] == RARE], COUNTED)
    rarest = sorted(counts, key=lambda term: (counts[term], term))[:MAX_WORDS]
    return {term: _estimate(counts[term], size) for term in rarest}


def _estimate(count: int, size: int) -> int:
    """Past `COUNTED` a term is just common, and is taken to be in a good share of the messages."""
    return max(count, size // 8) if count == COUNTED else count


def _counts(database: Database, space: int, terms: Sequence[str], most: int) -> dict[str, int]:
    """Of those that occur."""
    if not terms:
        return {}
    rows = database.run(
        f"with asked (word) as (values {', '.join(['(?)'] * len(terms))}) select word, (select count(*) from"
        " (select 1 from memory_terms where space = ? and term = word limit ?) postings) from asked",
        *(*terms, space, most),
    )
    return {term: count for term, count in rows if count}


def _by_words(database: Database, query: Query, count: int) -> list[int]:
    """The rarest terms are read in full. Of a common one, only the latest messages are."""
    parts, values, left = [], list[object](), MAX_POSTINGS
    for done, (term, found) in enumerate(query.counts.items()):
        share = min(found, left // (len(query.counts) - done))
        left -= share
        parts.append(
            "select * from (select message, cast(? as real) as weight from memory_terms where space = ? and term = ?"
            " order by message desc limit ?) postings"
        )
        values += [query.rarity(found), query.space, term, share]
    if not parts:
        return []
    hits = " union all ".join(parts)
    best = f"select message from ({hits}) hits group by message order by sum(weight) desc, message desc limit ?"
    return [row[0] for row in database.run(best, *values, count)]


def _with_neighbours(database: Database, ids: set[int], wanted: set[str]) -> list[Candidate]:
    rows = database.run(
        f"select thread, position, terms, {LINE} from memory_messages where id in ("
        "select near.id from memory_messages hit join memory_messages near on near.thread = hit.thread"
        f" and near.position between hit.position - {REACH} and hit.position + {REACH} where hit.id in {listed(ids)})"
    )
    return [
        Candidate(Line._make(line), thread, position, wanted.intersection(terms.split()), terms.count(" ") + 1)
        for thread, position, terms, *line in rows
    ]
