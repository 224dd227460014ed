"""Whether the model has seen a file as it is now.

Each file tool puts a checksum in its result's details, so the conversation is the record: it follows resumes, forks
and compactions, and adds nothing to the prompt.
"""

import zlib

from hookhost import Context

HEAD = 1 << 18  # the bytes that count; several times what one `read` shows


def checksum(content: bytes) -> int:
    return zlib.crc32(content[:HEAD])


def must_read_first(ctx: Context, head: bytes) -> bool:
    """Not a plugin that calls the tool, nor an agent that has no way to read."""
    messages, wanted = ctx.messages, checksum(head)
    for message in reversed(messages):
        if message.role == "tool" and isinstance(seen := message.details, dict) and seen.get("checksum") == wanted:
            if "checksum_before" not in seen:
                return False
            wanted = seen["checksum_before"]  # an edit shows the model nothing new
    reply = next((each for each in reversed(messages) if each.role == "assistant"), None)
    return reply is not None and "read" in ctx.tools and any(call.id == ctx.call_id for call in reply.tool_calls)
