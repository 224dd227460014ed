"""From what a tool returned to a result that fits in the model's context."""

import asyncio
import contextlib
from pathlib import Path

from pydantic_core import to_json

from ...contracts.data import clean_json
from ...contracts.entries import SessionWriter
from ...contracts.images import MAX_IMAGES, Image
from ...contracts.messages import Text, ToolResult
from ...errors import ToolError
from ...session.tree import new_id

MAX_SAVED_CHARACTERS = 10_000_000
MAX_RESULT_CHARACTERS = 50_000_000  # handlers, such as a search for secrets, read all of it


def failure(message: str) -> ToolResult:
    return ToolResult(content=message, is_error=True)


async def as_result(value: object) -> ToolResult:
    """Text and images stay what they are, and anything else becomes JSON."""
    match value:
        case ToolResult():
            result = ToolResult(**{name: getattr(value, name) for name in ToolResult.model_fields})
        case None:
            result = ToolResult(content=())
        case str() | Text() | Image():
            result = ToolResult(content=value)
        case list() | tuple() if any(isinstance(item, Text | Image) for item in value):
            result = ToolResult(content=value)
        case _:
            _check_size(plain := clean_json(value))
            result = ToolResult(content=to_json(plain).decode())
    texts = [block.text for block in result.content if isinstance(block, Text)]
    _check_size([result.details, *texts])
    if images := len(result.content) - len(texts):
        if images > MAX_IMAGES:
            raise _too_large(f"{MAX_IMAGES} images")
        content = [
            await asyncio.to_thread(each.checked) if isinstance(each, Image) else each for each in result.content
        ]
        return result.model_copy(update={"content": tuple(content)})
    return result


def _check_size(plain: object) -> None:
    """Before its text is joined or encoded, which copies it."""
    if _characters(plain) > MAX_RESULT_CHARACTERS:
        raise _too_large(f"{MAX_RESULT_CHARACTERS:,} characters")


def _characters(plain: object) -> int:
    match plain:
        case str():
            return len(plain)
        case list():
            return sum(map(_characters, plain))
        case dict():
            return sum(map(len, plain)) + sum(map(_characters, plain.values()))
    return 1


def _too_large(limit: str) -> ToolError:
    return ToolError(f"The tool ran, but its result has over {limit}, and was not kept. Ask for less.")


def fitted(result: ToolResult, limit: int, writer: SessionWriter) -> ToolResult:
    """The result itself if its text is within the limit; else its start and end, with all of it in a file."""
    text = result.text
    if len(text) <= limit:
        return result
    path = _save(text, writer)
    kept = f"The whole output is in {path}" if path else "The rest was not kept"
    short = _shortened(text, limit, f"{kept}. ")
    images = (block for block in result.content if isinstance(block, Image))
    return result.model_copy(update={"content": (Text(text=short), *images), "full_output": path and str(path)})


def _shortened(text: str, limit: int, note: str = "") -> str:
    head, tail = limit * 2 // 5, limit * 3 // 5
    return (
        f"{text[:head]}\n[Output cut: {len(text) - head - tail:,} characters are left out here. {note}]\n{text[-tail:]}"
    )


def _save(text: str, writer: SessionWriter) -> Path | None:
    path = None
    try:
        if folder := writer.output_folder():
            path = folder / f"{new_id()}.txt"
            path.touch(0o600)
            path.write_bytes(
                (text if len(text) <= MAX_SAVED_CHARACTERS else _shortened(text, MAX_SAVED_CHARACTERS)).encode()
            )
    except OSError:
        if path:
            with contextlib.suppress(OSError):
                path.unlink()
        return None
    return path
