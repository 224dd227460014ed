"""The `paths` of front matter, which hold a text back until a tool has touched a file that matches."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .tools import Tool

if TYPE_CHECKING:
    from ..loop.context import Context

MAX_GLOBS = 1000


def touched_files(tool: Tool, input: Mapping[str, Any], ctx: "Context") -> list[Path]:
    """The paths inside the project that a call names, relative to its root."""
    given = [input[name] for name in tool.paths if input.get(name)]
    texts = [str(each) for value in given for each in (value if isinstance(value, list) else [value])]
    # As text, since this runs after every call and pathlib takes ten times as long.
    root = f"{ctx.project.root if ctx.project else ctx.cwd}".removesuffix("/") + "/"
    files = [f"{os.path.normpath(ctx.path(text))}/" for text in texts]
    return [Path(file.removeprefix(root)) for file in files if file.startswith(root)]


def any_matches(globs: Sequence[str], files: Sequence[Path]) -> bool:
    """The globs are as in .gitignore, with `{a,b}` too."""
    import bracex
    from pathspec import GitIgnoreSpec

    try:
        patterns = [each.removeprefix("./") for glob in globs for each in bracex.expand(glob, True, MAX_GLOBS)]
        return any(map(GitIgnoreSpec.from_lines(patterns).match_file, files))
    except (ValueError, bracex.ExpansionLimitException):  # better offered early than never
        return bool(files)
