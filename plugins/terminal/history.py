"""What the user has sent from this folder, for Up and Ctrl-R. It is kept in the user's folder, for them alone."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit.history import History

from hookhost import Context, Redaction

VERSION = 1
READ_BYTES = 1_000_000
MAX_PROMPT = 100_000


class PromptHistory(History):
    """A file that cannot be read or written costs the history, and nothing else. With no `file`, nothing is kept."""

    def __init__(self, file: Path | None, ctx: Context) -> None:
        super().__init__()
        self._file, self._cwd, self._ctx = file, str(ctx.cwd), ctx

    def load_history_strings(self) -> Iterator[str]:
        for line in reversed(self._latest_lines()):
            with contextlib.suppress(ValueError, RecursionError):
                match json.loads(line):
                    case {"version": version, "cwd": self._cwd, "text": str(text)} if version == VERSION:
                        yield text

    def store_string(self, string: str) -> None:
        if self._file is None or len(string) > MAX_PROMPT:
            return
        if any(redact(string, self._ctx) != string for redact in self._ctx.services(Redaction).values()):
            return  # it holds a secret, so it is recalled only until the terminal closes
        record = json.dumps({"version": VERSION, "cwd": self._cwd, "text": string})
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.fdopen(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb", 0) as file:
                file.write(f"{record}\n".encode())

    def _latest_lines(self) -> list[bytes]:
        with contextlib.suppress(OSError):
            if self._file:
                with self._file.open("rb") as file:
                    file.seek(max(file.seek(0, os.SEEK_END) - READ_BYTES, 0))
                    return file.read().splitlines()
        return []
