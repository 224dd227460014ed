"""Paths, URLs, ids and hashes that a summary dropped. A model cannot guess these, so code carries them over."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hookhost import Message, estimate_tokens, transcript

LEAD = "Named in the earlier messages:"
# Code and dates that look like the names of files and like hashes. In doubt, a word stays.
_LOOKALIKE = r"(?<![\w~./@#-])(?:[\w.]++\(\)|(?:(?:self|this)\.(?!py|js|ts)[\w.]++|\d{4}-\d\d-\d\d)(?![\w/@-]|\.\w))"
_WORD = re.compile(_LOOKALIKE + r"|(https?://[^\s\"'<>\\)\]]{1,300}|[\w~./@#-]{4,200})")
_IDENTIFIER = re.compile(
    r"""https?://.+
    | [\w~.@-]*/[\w./@-]*[\w][\w./@-]*   # a path
    | (?u:[\w~./@-]*[\w-]{2})\.[a-z][a-z0-9]{0,4}  # a file's name, in any script
    | (?=.*\d)[0-9a-f-]{7,}              # a hash or a UUID
    | [A-Z]{2,}-\d+ | \#\d+              # a ticket
    | [a-z]+_(?=\w*\d)\w{6,}             # an id with a prefix
    """,
    re.VERBOSE | re.ASCII,
)


def carried_over(old: Sequence[Message], new: Sequence[Message], budget: int) -> str | None:
    """Within the budget, what the user and the agent named comes before what tools printed, and the latest first."""
    stay = set(map(id, new))
    gone = sorted((each for each in reversed(old) if id(each) not in stay), key=lambda each: each.role == "tool")
    missing = []
    for name in _identifiers(gone, seen=set(_words(new))):
        budget -= estimate_tokens(name) + 1
        if budget < 0:
            break
        missing.append(name)
    return f"{LEAD} {' '.join(missing)}" if missing else None


def _identifiers(messages: Iterable[Message], seen: set[str]) -> Iterator[str]:
    """One message at a time, as the budget is usually spent long before the last."""
    for message in messages:
        for word in _words([message]):
            if word not in seen and _IDENTIFIER.fullmatch(word):
                seen.add(word)
                yield word


def _words(messages: Sequence[Message]) -> list[str]:
    lines = dict.fromkeys(transcript(messages).replace("\\n", " ").split("\n"))
    return [word.rstrip(".,;:") for word in _WORD.findall("\n".join(lines)) if word]
