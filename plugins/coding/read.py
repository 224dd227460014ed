"""The `read` tool."""

import asyncio
import codecs
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from hookhost import Context, Image, Text, ToolError, ToolResult, Workspace

from .files import read_whole, reported
from .seen import HEAD, checksum

MAX_LINES = 2000
MAX_BYTES = 45_000
MAX_LINE_BYTES = 4000
CHUNK = HEAD
IMAGE_SIGNATURES = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


async def read(
    ctx: Context,
    file_path: str,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = MAX_LINES,
) -> ToolResult:
    """Read a text file or an image. For a part, give offset (the first line, from 1) and limit (how many lines)."""
    path, workspace = ctx.path(file_path), ctx.service(Workspace)
    with reported(path):
        head = await workspace.read(path, 0, CHUNK)
        if head.startswith(IMAGE_SIGNATURES) or (head.startswith(b"RIFF") and head[8:12] == b"WEBP"):
            return await _read_image(ctx, path)
        if b"\0" in head[:8192]:
            raise ToolError(f"{path} is a binary file, or text that is not UTF-8. Use bash to inspect it.")
        first = max(offset, 1)
        async with contextlib.aclosing(_lines(workspace, path, head)) as batches:
            lines, more = await _select(batches, first, min(limit, MAX_LINES))
    text, last = b"\n".join(lines).decode(errors="replace"), first + len(lines) - 1
    if more:
        text += f"\n[Lines {first} to {last}. The file goes on: read it with offset={last + 1}.]"
    details = {"path": str(path), "first_line": first, "last_line": last, "more": more, "checksum": checksum(head)}
    return ToolResult(content=text if lines else "(The file is empty.)", details=details)


async def _read_image(ctx: Context, path: Path) -> ToolResult:
    try:
        image = await asyncio.to_thread(Image.from_bytes, content := await read_whole(ctx, path))
    except ValueError as error:
        raise ToolError(f"{path} is {error}.") from error
    details = {"path": str(path), "checksum": checksum(content)}
    return ToolResult(content=(Text(text=f"The image {path}:"), image), details=details)


async def _lines(workspace: Workspace, path: Path, head: bytes) -> AsyncGenerator[list[bytes]]:
    """The file's lines, a chunk's worth at a time. Memory stays bounded, however large the file or a line of it is."""
    chunk, position = head, len(head)
    *lines, partial = head.removeprefix(codecs.BOM_UTF8).split(b"\n")
    while len(chunk) == CHUNK:
        yield lines
        await asyncio.sleep(0)  # a search for a far line must not hold up an abort
        chunk = await workspace.read(path, position, CHUNK)
        position += len(chunk)
        *lines, partial = (partial[: MAX_LINE_BYTES + 1] + chunk).split(b"\n")
    yield [*lines, partial] if partial else lines


async def _select(batches: AsyncIterator[list[bytes]], first: int, limit: int) -> tuple[list[bytes], bool]:
    """The wanted lines that fit, and whether the file goes on after them."""
    chosen: list[bytes] = []
    seen = size = 0
    async for batch in batches:
        for line in batch[max(first - 1 - seen, 0) :]:
            if len(line) > MAX_LINE_BYTES:
                line = line[:MAX_LINE_BYTES] + b" [The line is cut here. Use bash to see the rest.]"
            size += len(line) + 1
            if len(chosen) == limit or size > MAX_BYTES:
                return chosen, True
            chosen.append(line.removesuffix(b"\r"))
        seen += len(batch)
    if not chosen and first > 1:
        raise ToolError(f"There is no line {first}: the file has {seen} lines.")
    return chosen, False
