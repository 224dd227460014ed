"""What a message is indexed under, and what a query asks for.

Besides word stems, a message has terms that start with a sign: `@` for its speaker, `#` for its date, and `?` for
traits that only ranking reads.
"""

import re
import time
from collections.abc import Sequence

from hookhost import stems

MAX_CHARACTERS = 20_000
ASKS, ENDS_ASKING, TELLS_TIME, HAS_NAME = "?asks", "?ends", "?time", "?name"
MONTHS = "january february march april may june july august september october november december"
_COMMON_WORDS = """a an the and or but if of to in on at by for with from as is are was were be been being do does did
done has have had having i me my we our you your he him his she her it its they them their this that these those what
which who whom whose when where why how not no so than too very can could will would should may might about into s t m
re ve ll d there any some kind type 的 了 是 在 我 你 他 她 它 们 吗 呢 吧 啊 和 也 都 就 这 那 有 什 么 什么"""
COMMON = frozenset(stems([_COMMON_WORDS])[0])

_SPEAKER = re.compile(r"([^\W\d_]{2,30})(?:: |\uff1a)")
TRAITS = {
    ASKS: re.compile("[?\uff1f]"),
    ENDS_ASKING: re.compile("[?\uff1f]\\s*$", re.MULTILINE),
    TELLS_TIME: re.compile(
        r"\b(\w{2,6}day|tomorrow|tonight|ago|last|next|recently|week|weekend|month|years?|\d{4})\b", re.I
    ),
    HAS_NAME: re.compile(r"[a-z] [\"']?[A-Z][a-z]"),
}
_MONTH = MONTHS.title().replace(" ", "|")
_DATES = (
    re.compile(r"\b(?P<year>\d{4})-(?P<month>\d\d)(?:-(?P<day>\d\d))?\b"),
    re.compile(r"(?:(?P<year>\d{4})年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?"),
    re.compile(rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>(?a:{_MONTH}))\b(?:,? ?(?P<year>\d{{4}}))?", re.I),
    # Not as the first word, nor in small letters, where it is more often "may" or "march".
    re.compile(rf"(?<=[\w,][ -])(?P<month>{_MONTH})\b(?: (?P<day>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(?P<year>\d{{4}}))?"),
)


def terms_of(texts: Sequence[str], times: Sequence[float]) -> list[list[str]]:
    texts = [text[:MAX_CHARACTERS] for text in texts]
    found = []
    for text, moment, words in zip(texts, times, stems(texts), strict=True):
        year, month, day = time.localtime(moment)[:3]
        terms = [*(set(words) - COMMON), f"#{year}-{month}", f"#{year}-{month}-{day}", f"#-{month}", f"#-{month}-{day}"]
        if speaker := _SPEAKER.match(text):  # as messages from a group's chat or a transcript begin
            terms.append(f"@{speaker[1].lower()}")
        found.append(terms + [trait for trait, pattern in TRAITS.items() if pattern.search(text)])
    return found


def words_of(query: str) -> list[str]:
    return sorted(set(stems([query])[0]) - COMMON)


def dates_in(query: str) -> tuple[str, str]:
    """The terms of the month and of the day that a query names. Either may be empty."""
    for pattern in _DATES:
        if found := pattern.search(query):
            month = (
                int(found["month"]) if found["month"].isdigit() else MONTHS.split().index(found["month"].casefold()) + 1
            )
            term = f"#{found['year'] or ''}-{month}"
            return term, f"{term}-{int(found['day'])}" if found["day"] else ""
    return "", ""


def asks_when(query: str) -> bool:
    return bool(re.match(r"\W*(when|how long|(what|which) (day|date|month|year))\b", query, re.I))
