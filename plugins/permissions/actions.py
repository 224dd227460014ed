"""What a call would do, worked out from what its tool declares."""

import functools
import os
import stat
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hookhost import Context, Tool

from .limits import MAX_PATH_PARTS, Uncheckable
from .names import Names, names_of

Kind = Literal["read", "edit"]


class Access(NamedTuple):
    """A file that is read or changed. `paths` are where it seems to be and, if that differs, where its links lead.

    There are none if the shell decides as it runs. `deep` covers all that is below it too.
    """

    kind: Kind
    written: str
    paths: tuple[str, ...] = ()
    deep: bool = False
    removes: bool = False
    selective: bool = False

    @classmethod
    def of(cls, kind: Kind, written: str, path: str, deep: bool | None, removes: bool = False) -> Access:
        """With `deep` None, it is deep if it is a folder."""
        if "\0" in path or path.count("/") > MAX_PATH_PARTS:
            raise Uncheckable("a path that no file can have")
        seeming = os.path.normpath(path)
        if ".." not in path and (mode := _mode_without_links(seeming)) is not None:
            return cls(kind, written, (seeming,), stat.S_ISDIR(mode) if deep is None else deep, removes)
        paths = tuple(dict.fromkeys((seeming, os.path.realpath(path))))
        return cls(kind, written, paths, os.path.isdir(paths[-1]) if deep is None else deep, removes)


class Run(NamedTuple):
    """One simple command, as it was typed. `text` is its words without wrappers, for a rule with a wildcard to match.

    It is None if only a rule that spells out `source` may allow it. If it is `plain`, `text` says all about it.
    """

    source: str
    text: str | None
    plain: bool
    only: Literal["reads", "edits"] | None
    accesses: Sequence[Access]


@dataclass(slots=True, eq=False, repr=False)
class ShellActions:
    """`suspects` are all the commands that it may run, and `open_ended` the starts of those whose end is not known.

    `texts` are those and the commands as they were typed, once each: all that a deny or ask rule is tried on.
    `accesses` are all the files that it may touch. `doubt` quotes syntax that was not understood, and `hidden` what
    may run commands that cannot be seen.
    """

    source: str
    doubt: str | None = None
    hidden: str | None = None
    runs: list[Run] = field(default_factory=list)
    redirects: list[Access] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    texts: Collection[str] = ()
    accesses: list[Access] = field(default_factory=list)
    open_ended: list[str] = field(default_factory=list)


class Actions(NamedTuple):
    """`names` include the tool's aliases. `accesses` are the `files` that its inputs name, and those of its scripts.

    `opaque` says that the call does something that its declared inputs do not tell, and `excess` what it has that
    is past the limits, so that the rest is incomplete.
    """

    tool: Tool
    names: Names
    input: dict[str, Any]
    files: list[Access]
    scripts: list[ShellActions]
    urls: list[str]
    accesses: list[Access]
    opaque: bool
    excess: str | None


def actions_of(tool: Tool, input: dict[str, Any], ctx: Context) -> Actions:
    reads = tool.effect == "read"
    files, scripts, urls, excess = [], [], _values(input, tool.urls) if tool.urls else [], None
    try:
        for text in _values(input, tool.paths) or (["."] if reads else []) if tool.paths else ():
            path = str(ctx.path(text)) if text.startswith("~") else located(text, str(ctx.cwd))
            deep = False if reads and tool.screens_files else None
            files.append(Access.of("read" if reads else "edit", text, path, deep))
        for command in _values(input, tool.commands) if tool.commands else ():
            scripts.append(ShellActions(command.strip(" \t\n")))
            _shell_reader()(scripts[-1], command, ctx)
    except Uncheckable as error:
        excess = str(error)
    accesses = files
    for script in scripts:
        accesses = accesses + script.accesses
    opaque = not (reads or files or scripts or urls)
    return Actions(tool, names_of(tool, *tool.aliases), input, files, scripts, urls, accesses, opaque, excess)


def located(text: str, folder: str) -> str:
    """`..` is left in, because a folder before it may be a link."""
    return text if text.startswith("/") else f"{folder.rstrip('/')}/{text}"


def _mode_without_links(path: str) -> int | None:
    """The file's mode, 0 if there is no file, or None if the path leads through a link. `realpath` is slower."""
    start, mode = "", 0
    try:
        for name in path[1:].split("/"):
            if stat.S_ISLNK(mode := os.lstat(start := f"{start}/{name}").st_mode) or not name:
                return None
    except OSError:
        return 0
    return mode


@functools.cache
def _shell_reader() -> Callable[[ShellActions, str, Context], None]:
    """It is imported for the first command."""
    from .commands import read_command

    return read_command


def _values(input: dict[str, Any], names: Sequence[str]) -> list[str]:
    values: list[str] = []
    for name in names:
        if (value := input.get(name)) is not None:
            values += map(str, value) if isinstance(value, list) else [str(value)]
    return values
