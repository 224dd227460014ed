"""Finding the few texts, of up to some thousands, that best fit a query."""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence

MAX_QUERY_WORDS = 100
NAME_WEIGHT = 3.0
_TOKENIZER = "tokenize='porter unicode61'"
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul


def rank(query: str, texts: Mapping[str, str], limit: int) -> list[str]:
    """The names of the best texts by BM25, the best first. A name's own words count too."""
    import sqlite3

    words = list(dict.fromkeys(re.findall(r"[^\W_]+", _spaced(query))))[:MAX_QUERY_WORDS]
    if not words:
        return []
    names = sorted(texts)
    with contextlib.closing(sqlite3.connect(":memory:")) as index:
        index.execute(f"create virtual table texts using fts5(name, text, {_TOKENIZER})")
        rows = ((row, _spaced(name), _spaced(texts[name])) for row, name in enumerate(names))
        index.executemany("insert into texts(rowid, name, text) values (?, ?, ?)", rows)
        found = index.execute(
            "select rowid from texts where texts match ? order by bm25(texts, ?, 1), rowid limit ?",
            (" OR ".join(f'"{word}"' for word in words), NAME_WEIGHT, limit),
        )
        return [names[row] for (row,) in found]


def stems(texts: Sequence[str]) -> list[list[str]]:
    """Each text's words as `rank` compares them, in no order, for a plugin that keeps an index of its own."""
    import sqlite3

    found: list[list[str]] = [[] for _ in texts]
    with contextlib.closing(sqlite3.connect(":memory:")) as index:
        index.execute(f"create virtual table texts using fts5(text, content='', {_TOKENIZER})")
        index.execute("create virtual table words using fts5vocab(texts, instance)")
        index.executemany("insert into texts(rowid, text) values (?, ?)", enumerate(map(_spaced, texts)))
        for row, word in index.execute("select doc, term from words where length(term) < 100"):
            found[row].append(word)
    return found


def _spaced(text: str) -> str:
    """A word in camel case also counts as its parts, and a script without spaces as its characters and their pairs."""
    text = re.sub(r"\b[A-Za-z][a-z]*[A-Z][a-z]\w*", lambda word: f"{word[0]} {re.sub('(?=[A-Z])', ' ', word[0])}", text)
    if text.isascii():
        return text
    return re.sub(
        f"[{_UNSPACED}]+", lambda run: f" {' '.join([*run[0], *map(''.join, itertools.pairwise(run[0]))])} ", text
    )
