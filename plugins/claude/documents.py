"""A JSON file that can say on which line a value is."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hookhost import ConfigError, decode_text, place

MAX_BYTES = 5_000_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],\n]|[^\s"{}\[\],:]+')
Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    path: Path
    values: dict[str, Any]
    lines: dict[Keys, int]

    def place(self, *keys: str | int) -> str:
        """Of the value under these keys, or else of the nearest one above it."""
        found = (self.lines[keys[:depth]] for depth in range(len(keys), 0, -1) if keys[:depth] in self.lines)
        return f"{self._shown}:{next(found, 1)}"

    @functools.cached_property
    def _shown(self) -> str:
        return place(self.path)

    def table(self, *keys: str) -> dict[str, Any]:
        """Empty if it is absent. Raises `ConfigError` if it is something else."""
        value = self.values
        for depth, key in enumerate(keys, 1):
            if not isinstance(value := value.get(key) or {}, dict):
                raise ConfigError(f"{self.place(*keys[:depth])}: {'.'.join(keys[:depth])} must be an object.")
        return value


def parse(content: bytes, path: Path) -> Document:
    text = decode_text(content, path)
    try:
        values = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise ConfigError(f"{place(path, error.lineno)}: this is not valid JSON: {error.msg}.") from None
    except RecursionError, ValueError:
        raise ConfigError(f"{place(path, 1)}: it is nested too deeply, or holds too long a number.") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{place(path, 1)}: it must hold one JSON object.")
    return Document(path, values, _lines(text))


def read_bytes(path: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise ConfigError(f"{place(path, 1)}: it must be a file of at most {MAX_BYTES:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not path.is_symlink():
            return None
        raise ConfigError(f"{place(path, 1)}: {error.strerror}.") from None


def _lines(text: str) -> dict[Keys, int]:
    """The text is valid JSON. In `keys`, None stands for an object that is waiting for its next key."""
    lines: dict[Keys, int] = {}
    keys: list[Any] = []
    line = 1
    for token in _TOKEN.findall(text):
        if token == "\n":
            line += 1
        elif token in ("}", "]"):
            keys.pop()
        elif token == ",":
            keys[-1] = keys[-1] + 1 if isinstance(keys[-1], int) else None
        elif keys and keys[-1] is None:
            keys[-1] = json.loads(token)
        else:
            lines[tuple(keys)] = line
            keys += [None] if token == "{" else [0] if token == "[" else []
    return lines
