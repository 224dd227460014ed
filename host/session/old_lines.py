"""The older lines of a long session. Most are only checked, at a seventh of the cost of making entries of them."""

import os
import sys
import weakref
from collections.abc import Callable
from typing import BinaryIO

import msgspec
from pydantic import ValidationError

from ..contracts.entries import CustomEntry, Entry
from .lazy import BULKY, Node, Stub

HEAD_BYTES = 128  # of a line, enough to hold its type


class _Message(msgspec.Struct):
    full_output: str | None = None


class _Outline(msgspec.Struct):
    id: str
    parent_id: str | None
    type: str
    message: _Message | None = None


_outline = msgspec.json.Decoder(_Outline).decode


class OldLines:
    """Keeps the file open for as long as a stub needs it. It is only appended to, so offsets hold."""

    def __init__(self, file: BinaryIO, parse: Callable[[bytes], Entry], compacted_to: int) -> None:
        self._fd, self._parse, self._compacted_to = os.dup(file.fileno()), parse, compacted_to
        self._last_id: str | None = None
        weakref.finalize(self, os.close, self._fd)

    def node(self, offset: int, line: bytes) -> Node:
        """A resume seldom needs what lies before the last compaction, or what was decided about a call."""
        is_needed = offset >= self._compacted_to and line.find(b'"type":"call"', 0, HEAD_BYTES) < 0
        node = (None if is_needed else self._stub(offset, line)) or self._parse(line)
        self._last_id = node.id
        return node

    def _stub(self, offset: int, line: bytes) -> Stub | None:
        try:
            found = _outline(line if line.isascii() else line.decode())  # it would not notice bytes that are not UTF-8
        except msgspec.DecodeError, RecursionError:  # pydantic has the last word on what is damage
            return None
        if found.type not in BULKY:
            return None
        output = found.message.full_output if found.message else None
        parent_id = self._last_id if found.parent_id == self._last_id else found.parent_id  # one string for both
        return Stub(found.id, parent_id, sys.intern(found.type), output, offset, len(line), self)

    def __call__(self, stub: Stub) -> Entry:
        try:
            return self._parse(os.pread(self._fd, stub.size, stub.offset))
        except ValidationError:  # sound JSON, but no entry. It has its place in the tree by now.
            return CustomEntry(id=stub.id, parent_id=stub.parent_id, time=0, plugin="host", kind="damaged")
