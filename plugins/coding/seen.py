"""Whether a file has changed since the model saw it.

Each file tool puts a checksum in its result's details, so the conversation is the record: it follows resumes, forks
and compactions, and adds nothing to the prompt.
"""

import zlib
from pathlib import Path

from hookhost import Context, Workspace

HEAD = 1 << 18  # the bytes that count; several times what one `read` shows


def checksum(content: bytes) -> int:
    return zlib.crc32(content[:HEAD])


async def changed_since_seen(ctx: Context, path: Path) -> bool:
    """Then a write would undo somebody's edit. A file that the model never saw is for the permission rules to judge."""
    name, details = str(path), (each.details for each in reversed(ctx.messages) if each.role == "tool")
    sightings = [each for each in details if isinstance(each, dict) and each.get("path") == name and "checksum" in each]
    if not (sightings and _can_read_it(ctx)):
        return False
    wanted: int | None = checksum(await ctx.service(Workspace).read(path, 0, HEAD))
    for seen in sightings:
        if seen["checksum"] != wanted:
            return True
        if (wanted := seen.get("checksum_before")) is None:  # an edit shows the model nothing new, so look further
            break
    return False


def _can_read_it(ctx: Context) -> bool:
    """Not a plugin that calls the tool, nor an agent that has no way to read."""
    reply = next(each for each in reversed(ctx.messages) if each.role == "assistant")
    return "read" in ctx.tools and any(call.id == ctx.call_id for call in reply.tool_calls)
