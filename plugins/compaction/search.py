"""The `search_history` tool."""

import itertools
import re
from collections.abc import Iterator

from hookhost import Context, Message, MessageEntry, transcript

from . import FILTERED_AT

MAX_MATCHES = 10
AROUND = 300


async def search_history(ctx: Context, text: str) -> str:
    """Find text in this session's earlier messages and tool output, including what was compacted away."""
    shown = set(map(id, ctx.messages))
    gone = (each for each in _latest_first(ctx) if id(each) not in shown)
    wanted = re.compile(re.escape(text), re.IGNORECASE)
    matches = filter(None, (_excerpt(each, wanted) for each in itertools.chain(gone, reversed(ctx.messages))))
    found = list(itertools.islice(matches, MAX_MATCHES + 1))
    found[MAX_MATCHES:] = ["There are more matches. Search for a longer text."] if found[MAX_MATCHES:] else []
    return "\n---\n".join(found) or "Nothing matches. The search is for exact text, in any letter case."


def _latest_first(ctx: Context) -> Iterator[Message]:
    """Back to the last handoff that had a filter, since the agent is not to see what came before."""
    for entry in itertools.takewhile(lambda each: each.id != ctx.state.get(FILTERED_AT), reversed(ctx.entries)):
        if isinstance(entry, MessageEntry):
            yield entry.message


def _excerpt(message: Message, wanted: re.Pattern[str]) -> str | None:
    said = transcript([message])
    if " of search_history] " in said or (match := wanted.search(said)) is None:
        return None
    return f"{message.role}: {said[max(match.start() - AROUND, 0) : match.end() + AROUND]}"
