"""The standard streams."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from ..contracts.printable import printable


def encoded(text: str, stream: TextIO) -> bytes:
    """What the stream's encoding lacks is escaped, as Python does on standard error."""
    return printable(text).encode(stream.encoding or "utf-8", "backslashreplace")


def show(text: str) -> None:
    """On standard output."""
    print(encoded(text, sys.stdout).decode(sys.stdout.encoding or "utf-8"))


def say(text: str) -> None:
    """On standard error."""
    with contextlib.suppress(OSError):  # the terminal has gone, and the session must still be left in order
        sys.stderr.write(f"{printable(text)}\n")
        sys.stderr.flush()


@contextlib.contextmanager
def private_stdout() -> Iterator[TextIO]:
    """Standard output, for the caller alone. What a plugin or its child writes there goes to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as real:
        os.dup2(2, 1)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield real
        finally:
            os.dup2(real.fileno(), 1)


@contextlib.contextmanager
def private_stdin() -> Iterator[BinaryIO]:
    """Standard input, for the caller alone. A plugin or its child that reads there finds it empty."""
    with open(os.devnull, "rb") as nothing, os.fdopen(os.dup(0), "rb") as real:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
        try:
            yield real
        finally:
            os.dup2(real.fileno(), 0)
