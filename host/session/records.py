"""Reads a session file. Damage costs only the record that it is in, and is named in `damage`."""

import codecs
import contextlib
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json

from ..contracts.entries import Entry, SessionHeader
from .lazy import Node
from .parser import parser

BUFFER = 1 << 17
MAX_LINE_BYTES = 200_000_000
RECENT_BYTES = 1 << 20


def read_header(path: Path, file: BinaryIO, damage: list[str]) -> SessionHeader:
    """The header, or a stand-in for a damaged one. Either way the id is the file's name."""
    number, _, line = next(_lines(file), (1, 0, b""))
    try:
        fields = json.loads(line)
        known = {name: fields[name] for name in SessionHeader.model_fields if name in fields}
        return SessionHeader.model_validate(known | {"id": path.stem})
    except ValueError, TypeError, RecursionError:
        damage.append(f"{path}: line {number}, the header, is damaged.")
        return SessionHeader(id=path.stem, cwd="", time=os.fstat(file.fileno()).st_mtime)


def read_nodes(path: Path, file: BinaryIO, damage: list[str]) -> Iterator[Node]:
    """Of a long session's older entries, those that are seldom needed come as stubs."""
    parse = parser()
    compacted_to = _last(file, "context")
    old_to = max(compacted_to, file.seek(0, os.SEEK_END) - RECENT_BYTES)
    if old_to:
        from .old_lines import OldLines

        old = OldLines(file, parse, compacted_to)
    for position, (number, offset, line) in enumerate(_lines(file)):
        try:
            yield old.node(offset, line) if offset < old_to else parse(line)
        except ValueError:
            if position > 0:
                damage.append(f"{path}: line {number} is damaged and was skipped.")


def read_messages(file: BinaryIO) -> Iterator[Entry]:
    """For a listing, which should not pay for each session's prompt and tools. Other entries may slip through."""
    for _, _, line in _lines(file):
        if b'"message"' in line:
            with contextlib.suppress(ValueError):
                yield parser()(line)


def read_title(file: BinaryIO) -> str:
    """From the last `run` entry, which is usually the last line. The fields after its type make an object too."""
    file.seek(_last(file, "run", step=8192))
    with contextlib.suppress(ValueError):
        return str(from_json(b"{" + file.readline(MAX_LINE_BYTES)).get("title", ""))
    return ""


def _last(file: BinaryIO, kind: str, step: int = BUFFER) -> int:
    """About where the last entry of a kind is. In text, the quotes would be escaped. A wrong answer does no harm."""
    mark, end = f'"type":"{kind}"'.encode(), file.seek(0, os.SEEK_END)
    while end > 0:
        start = file.seek(max(end - step, 0))
        if (found := file.read(step + len(mark)).rfind(mark)) >= 0:
            return start + found
        end = start
    return 0


def _lines(file: BinaryIO) -> Iterator[tuple[int, int, bytes]]:
    """Each record, with its line number and its offset."""
    end = file.seek(0)
    for number, line in enumerate(iter(functools.partial(file.readline, MAX_LINE_BYTES), b""), start=1):
        end += len(line)
        if len(line) == MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                end += len(line := file.readline(BUFFER))
            line = b""  # which is damage to whoever parses it
        if not line.isspace():
            line = line.removeprefix(codecs.BOM_UTF8)
            yield number, end - len(line), line
