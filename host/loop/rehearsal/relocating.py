"""Rewrites the folders that text mentions, so that what two checkouts say can be compared."""

import re
from collections.abc import Mapping
from typing import Any


def relocated(value: Any, folders: Mapping[str, str]) -> Any:
    """Text or JSON with each folder replaced. Only whole names match: /app is not in /apple, nor in src/app."""
    match value:
        case dict():
            return {key: relocated(each, folders) for key, each in value.items()}
        case list():
            return [relocated(each, folders) for each in value]
        case str() if longest_first := sorted(folders.keys() - {"/"}, key=len, reverse=True):
            pattern = rf"(?<![\w.-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-]|\.\w)"
            return re.sub(pattern, lambda found: folders[found[0]], value)
        case _:
            return value
