"""How a tool call is named in one row of a screen or a listing."""

from collections.abc import Mapping
from pathlib import Path

_TELLING = ("command", "pattern", "file_path", "url", "query", "description", "path", "name", "prompt")


def call_subject(input: Mapping[str, object], cwd: Path | None = None) -> str:
    """The input that says most about a call. A path below `cwd` is given from there."""
    texts = {name: value for name, value in input.items() if isinstance(value, str) and value}
    if (name := next((each for each in (*_TELLING, *texts) if each in texts), None)) is None:
        return next((str(value) for value in input.values() if isinstance(value, int | float)), "")
    return texts[name].removeprefix(f"{cwd}/") if cwd and name.endswith("path") else texts[name]
