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
from .terms import ASKS, ENDS_ASKING, HAS_NAME, TELLS_TIME, asks_when, dates_in, words_of

MAX_QUERY = 2000
MAX_WORDS = 24
MAX_POSTINGS = 12_000
COUNTED = 5000
SKETCHES = 400
PROPOSED = 60
REACH = 2
SPEAKERS_SHARE = 0.1
USUAL_TERMS = 50
MIN_COSINE = 0.2

# Fitted on the first five conversations of LoCoMo, by `bench/locomo.py --tuning`.
WEIGHTS = {
    "meaning": 4.9,
    "meaning before": 1.3,
    "meaning two before": 1.9,
    "meaning after": 1.2,
    "meaning of the question": 2.1,
    "words": 0.6,
    "words with the one before": 1.9,
    "words before": -0.7,
    "words around": 3.5,
    "speaker": 2.4,
    "month": 3.4,
    "day": 2.5,
    "ends asking": -0.7,
    "tells a time": 0.5,
    "tells the time asked for": 1.7,
    "has a name": 0.6,
}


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
    line: Line
    thread: int
    position: int
    terms: frozenset[str]


def understand(database: Database, space: int, text: str) -> Query:
    size = sum(row[0] for row in database.run("select size from memory_spaces where id = ?", space))
    if len(text) > MAX_QUERY:  # what is asked stands before or after what is pasted
        text = f"{text[: MAX_QUERY // 2]} {text[-MAX_QUERY // 2 :]}"
    named = _counts(database, space, size, [f"@{name.lower()}" for name in set(re.findall(r"[^\W\d_]{2,30}", text))])
    speakers = [term for term, count in named.items() if count >= max(3, size * SPEAKERS_SHARE)]
    topic = text
    for speaker in speakers:
        topic = re.sub(rf"\b{re.escape(speaker[1:])}(['\u2019]s)?\b ?", "", topic, flags=re.IGNORECASE)
    topic = topic if words_of(topic) else text
    month, day = dates_in(text)
    counts = _counts(database, space, size, [*words_of(topic), *filter(None, [month, day])])
    rarest = dict(sorted(counts.items(), key=lambda pair: (pair[1], pair[0]))[:MAX_WORDS])
    return Query(space, size, topic, rarest, speakers[0] if len(speakers) == 1 else "", month, day, asks_when(text))


def search(
    store: Store, query: Query, embedded: Embedded | None, count: int, skip: Callable[[Line], bool]
) -> list[Candidate]:
    """The best first."""
    scored = [
        (sum(WEIGHTS[name] * value for name, value in evidence.items()), each.line.id, each)
        for each, evidence in weigh(store, query, embedded, max(PROPOSED, count))
    ]
    found: dict[str, Candidate] = {}
    for _, _, each in sorted(scored, reverse=True):
        if len(found) < count and not skip(each.line):
            found.setdefault(each.line.text, each)
    return list(found.values())


def weigh(
    store: Store, query: Query, embedded: Embedded | None, proposed: int
) -> list[tuple[Candidate, dict[str, float]]]:
    """The messages that have anything to do with the query, each with the evidence for it."""
    database, cosines = store.database, dict[int, float]()
    if embedded:
        cosines = database.similarities(store.sketches.nearest(query.space, *embedded, SKETCHES), *embedded)
    ids = {*_by_words(database, query, proposed), *heapq.nlargest(proposed, cosines, key=cosines.__getitem__)}
    candidates = _with_neighbours(database, ids)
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
        damping = min(1, math.sqrt(USUAL_TERMS / len(each.terms))) / total  # a long text has any word by chance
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
        if evidence["words around"] or evidence["month"] or max(near.cosine for near in window) >= MIN_COSINE:
            weighed.append((each, evidence))
    return weighed


class _Seen(NamedTuple):
    cosine: float
    words: dict[str, float]
    asks: bool


def _evidence(query: Query, terms: frozenset[str], window: Sequence[_Seen]) -> dict[str, float]:
    two_before, before, own, after, two_after = window
    pair = before.words | own.words
    return {
        "meaning": own.cosine,
        "meaning before": before.cosine,
        "meaning two before": two_before.cosine,
        "meaning after": (after.cosine + two_after.cosine) / 2,
        "meaning of the question": before.cosine * before.asks,
        "words": sum(own.words.values()),
        "words with the one before": sum(pair.values()),
        "words before": sum(before.words.values()),
        "words around": sum((two_before.words | two_after.words | after.words | pair).values()),
        "speaker": query.speaker in terms,
        "month": query.month in terms,
        "day": query.day in terms,
        "ends asking": ENDS_ASKING in terms,
        "tells a time": TELLS_TIME in terms,
        "tells the time asked for": query.asks_when and TELLS_TIME in terms,
        "has a name": HAS_NAME in terms,
    }


def _counts(database: Database, space: int, size: int, terms: Sequence[str]) -> dict[str, int]:
    """Of those that occur. Past `COUNTED` a term is just common, and is taken to be in a good share of the messages."""
    one = (
        "select cast(? as text), count(*) from (select 1 from memory_terms where space = ? and term = ? limit ?) some_"
    )
    found: dict[str, int] = {}
    for start in range(0, len(terms), 100):
        batch = terms[start : start + 100]
        values = [value for term in batch for value in (term, space, term, COUNTED)]
        found |= dict(database.run(" union all ".join([one] * len(batch)), *values))
    return {term: max(count, size // 8) if count == COUNTED else count for term, count in found.items() if count}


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


def _with_neighbours(database: Database, ids: set[int]) -> list[Candidate]:
    rows = database.run(
        f"select thread, position, terms, {LINE} from memory_messages where id in ("
        "select near.id from memory_messages hit join memory_messages near on near.thread = hit.thread"
        f" and near.position between hit.position - {REACH} and hit.position + {REACH} where hit.id in {listed(ids)})"
    )
    return [Candidate(Line(*row[3:]), row[0], row[1], frozenset(row[2].split())) for row in rows]
