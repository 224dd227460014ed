"""TOML, in bounded time and memory. A project's config.toml is read before anyone has trusted it."""

import re
from typing import Any

from .data import MAX_JSON_DEPTH, clean_json

MAX_CHARACTERS = 2_000_000
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, with the reason."""
    import tomllib

    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it has over {MAX_CHARACTERS:,} characters")
    too_deep = ValueError(f"it is nested more than {MAX_JSON_DEPTH} levels deep")
    for line in text.split("\n"):  # tomllib's memory grows with the square of a dotted key's length
        if line.count(".") >= MAX_JSON_DEPTH and re.search(rf"(?:\.\s*+{_KEY_PART}\s*+){{{MAX_JSON_DEPTH}}}", line):
            raise too_deep
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    try:
        clean_json(values)
    except ValueError:
        raise too_deep from None
    return values
