"""The `paths` of front matter, which hold a text back until a tool has touched a file that matches."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..events import PostToolUse
    from ..loop.context import Context

MAX_GLOBS = 1000


def touched_files(call: PostToolUse, ctx: Context) -> list[str]:
    """The paths inside the project that a call names, relative to its root.

    They are text, since this runs after every call and pathlib takes ten times as long.
    """
    tool, project, cwd = ctx.tool(call.tool), ctx.project, str(ctx.cwd)
    root, files = str(project.root) if project else cwd, []
    for name in tool.paths if tool else ():
        given = call.input.get(name) or []
        for text in map(str, given if isinstance(given, list) else [given]):
            if file := _inside(root, cwd, str(ctx.path(text)) if text.startswith("~") else text):
                files.append(file)
    return files


@functools.lru_cache  # several plugins ask about each call
def _inside(root: str, cwd: str, path: str) -> str | None:
    top, whole = root.removesuffix("/") + "/", os.path.normpath(os.path.join(cwd, path)) + "/"  # noqa: PTH118
    return (whole[len(top) : -1] or ".") if whole.startswith(top) else None


def any_matches(globs: Sequence[str], files: Sequence[str | Path]) -> bool:
    """The globs are as in .gitignore, with `{a,b}` too."""
    matches = _matcher(tuple(globs))
    return any(map(matches, files)) if matches else bool(files)  # better offered early than never


@functools.lru_cache(maxsize=MAX_GLOBS)
def _matcher(globs: tuple[str, ...]) -> Callable[[str | Path], bool] | None:
    import bracex
    from pathspec import GitIgnoreSpec

    try:
        patterns = [each.removeprefix("./") for glob in globs for each in bracex.expand(glob, True, MAX_GLOBS)]
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError, bracex.ExpansionLimitException:
        return None
