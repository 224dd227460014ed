"""A run's records in a JSON Lines file, with one writer. The system releases the lock however the process ends."""

import asyncio
import codecs
import fcntl
import json
import os
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter
from pydantic_core import to_json

from hookhost import ConfigError

from .records import FORMAT_VERSION, Began, Header, Outcome, Progress, Record, Standing

RECORD: TypeAdapter[Record] = TypeAdapter(Record)


class Journal:
    """Use it with `with`. A record outlives the process once `save` returns."""

    def __init__(self, path: Path, *, sync: bool) -> None:
        self._sync = sync
        self._file = path.open("r+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.progress, end = _read(path, self._file)
            self._file.truncate(end)
            self._end = end
            if os.pread(self._file.fileno(), 1, end - 1) != b"\n":
                self._append(b"\n")
        except BaseException as error:
            self._file.close()
            if isinstance(error, BlockingIOError):
                raise ConfigError(f"Run {path.stem} is being run by another process. Nothing was changed.") from None
            raise

    async def save(self, record: Record) -> None:
        self._append(to_json(record) + b"\n")
        self.progress.apply(record)
        if self._sync or not isinstance(record, Outcome):
            await asyncio.to_thread(os.fsync, self._file.fileno())

    def _append(self, content: bytes) -> None:
        """All or nothing: on a full disk, half a record would become damage once another followed it."""
        descriptor, written = self._file.fileno(), 0
        try:
            while written < len(content):
                written += os.pwrite(descriptor, content[written:], self._end + written)
        except OSError:
            os.ftruncate(descriptor, self._end)
            raise
        self._end += written

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()


def create(path: Path, header: Header, input: Any) -> None:
    """The file appears whole, or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.touch(0o600)
    with draft.open("wb") as file:
        file.write(b"%s\n%s\n" % (header.model_dump_json().encode(), to_json(Began(input=input))))
        file.flush()
        os.fsync(file.fileno())
    draft.rename(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def standing_of(path: Path) -> Standing:
    with path.open("rb") as file:
        progress, _ = _read(path, file)
        try:
            if progress.settled is None:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return progress.standing("running")
        return progress.standing("interrupted")


def _read(path: Path, file: BinaryIO) -> tuple[Progress, int]:
    """Also returns where the whole records end. Only the last may be torn: to skip another would repeat its step."""
    progress, end = None, 0
    for number, line in enumerate(file, start=1):
        try:
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                if progress:
                    progress.apply(RECORD.validate_json(text))
                else:
                    progress = Progress(_header(path, json.loads(text)))
        except ValueError, KeyError, TypeError, RecursionError:
            if line.endswith(b"\n"):
                raise ConfigError(f"{path}: line {number} is damaged, so it is not known which steps ran.") from None
            break
        end += len(line)
    if progress is None:
        raise ConfigError(f"{path} is damaged: it has no header.")
    return progress, end


def _header(path: Path, fields: dict[str, Any]) -> Header:
    if fields["version"] > FORMAT_VERSION:
        raise ConfigError(f"{path} has format version {fields['version']}, from a newer hookhost. Upgrade to open it.")
    return Header.model_validate(fields)
