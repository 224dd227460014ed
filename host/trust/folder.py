"""A snapshot of the files that the host may load from a folder, read once."""

import bisect
import errno
import functools
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from ..errors import ConfigError, place

MAX_FILES = 20_000
MAX_FILE_BYTES = 5_000_000
MAX_TOTAL_BYTES = 200_000_000
_FIRST_READ = 65_536

_SETTINGS = frozenset(
    {"config.toml", "system.md", "append_system.md", "claude.md", "settings.json", "settings.local.json", ".mcp.json"}
)
_SCRIPTS = (".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".ps1")
_MARKDOWN_FOLDERS = frozenset({"skills", "commands", "agents", "rules"})
_PLUGIN_FOLDERS = (".claude/plugins/", ".hookhost/plugins/")
_NEVER_LOADED = frozenset({"__pycache__", "node_modules", ".venv", ".git", ".claude/worktrees"})


class OnDemand[T](Mapping[str, bytes]):
    """Files whose content is fetched from its place only when it is asked for."""

    def __init__(self, places: Mapping[str, T], fetch: Callable[[T], bytes]) -> None:
        self._places, self._fetch = places, fetch

    def __getitem__(self, path: str) -> bytes:
        return self._fetch(self._places[path])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


@dataclass(frozen=True)
class Folder:
    """File contents by relative path. `outside` lists symlinks that were not followed, as they lead out of `root`.

    `unreadable` says why a skill, command, agent or rule was left out. `real` is where each linked file really is.
    """

    root: Path
    files: Mapping[str, bytes]
    outside: Sequence[str] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict)
    real: Mapping[str, str] = field(default_factory=dict)

    def find(self, name: str) -> str | None:
        """The path of the file with this name, in any letter case."""
        found = self._between(name.casefold(), f"{name.casefold()}\0")
        if len(found) > 1:
            raise ConfigError(f"{place(self.root)} holds both {' and '.join(found)}. Keep one.")
        return found[0] if found else None

    def text(self, name: str) -> str | None:
        """The text of the file with this name, or None if there is none."""
        path = self.find(name)
        return None if path is None else decode_text(self.files[path], self.root / path)

    def under(self, name: str) -> Folder:
        """The part of the snapshot inside one subfolder."""
        prefix, size = f"{name}/", len(name) + 1

        def inside[T](values: Mapping[str, T]) -> dict[str, T]:
            return {path[size:]: value for path, value in values.items() if path[:size].casefold() == prefix}

        paths = self._between(prefix, f"{name}0")  # 0 is the character after /
        files = OnDemand(inside({path: path for path in paths}), self.files.__getitem__)
        root = self.root / (min(paths)[:size] if paths else name)
        return Folder(root, files, (), inside(self.unreadable), inside(self.real))

    def _between(self, first: str, end: str) -> list[str]:
        """The paths from `first` up to `end`, whatever their letter case."""
        start, stop = (bisect.bisect_left(self._in_order, each, key=str.casefold) for each in (first, end))
        return self._in_order[start:stop]

    @functools.cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.files, key=str.casefold)


def decode_text(content: bytes, path: str | Path) -> str:
    """A UTF-8 file's text, with no byte-order mark and with LF line ends."""
    try:
        text = content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{place(path, line)}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n") if "\r" in text else text


def read_folder(
    root: Path, names: Sequence[str], *, confined: bool, stop_at: str | None = None, markdown: bool = False
) -> Folder:
    """Read what can be loaded from the named files and subfolders. If `confined`, follow no symlink out of `root`.

    Of a subfolder that holds the file `stop_at`, only that is read. Give all names in lower case. With
    `markdown`, those files count wherever they are, as they do under skills/.
    """
    return Reader(root, names, confined, stop_at).read(markdown=markdown)


class Reader:
    """It may go over thousands of skills, so it works on strings and makes few system calls.

    What it read depends on nothing but `top()`, the files and folders in `looked_at`, and where the `links` lead.
    """

    def __init__(self, root: Path, names: Sequence[str], confined: bool, stop_at: str | None = None) -> None:
        self.root, self.names, self.confined, self.stop_at = root, tuple(names), confined, stop_at
        self._entries = self._bytes = 0
        self.files: dict[str, bytes] = {}
        self.outside: list[str] = []
        self.unreadable: dict[str, str] = {}
        self.real: dict[str, str] = {}
        self.looked_at: list[str] = []
        self.links: dict[str, str] = {}

    def top(self) -> list[os.DirEntry[str]]:
        try:
            return [each for each in os.scandir(self.root) if each.name.casefold() in self.names]
        except FileNotFoundError, NotADirectoryError:  # `is_dir` would also say no to one that is out of reach
            return []

    def read(self, *, markdown: bool = False) -> Folder:
        try:
            self._walk(self.top(), "", (os.path.realpath(self.root),), linked=False, markdown=markdown)
        except OSError as error:
            raise ConfigError(f"{place(error.filename or self.root)}: {error.strerror}.") from error
        return Folder(self.root, self.files, self.outside, self.unreadable, self.real)

    def _walk(
        self, entries: list[os.DirEntry[str]], prefix: str, above: tuple[str, ...], *, linked: bool, markdown: bool
    ) -> None:
        """`above` holds the real paths of this folder and its parents. `markdown` is true in skills/ and the like."""
        self._entries += len(entries)
        entries.sort(key=attrgetter("name"))
        for entry in entries:
            path, name, is_link = prefix + entry.name, entry.name.casefold(), entry.is_symlink()
            if self._entries > 10 * MAX_FILES or len(self.files) > MAX_FILES or self._bytes > MAX_TOTAL_BYTES:
                raise self._too_much(path)
            if entry.name in _NEVER_LOADED or path in _NEVER_LOADED:
                continue
            real = os.path.realpath(entry) if is_link else f"{above[-1]}/{entry.name}"
            if is_link:
                self.links[path] = real
                if self.confined and not Path(real).is_relative_to(self.root):
                    self.outside.append(path)
                    continue
                self.looked_at.append(path)
            try:
                if is_link and not Path(real).exists():
                    _check_dangling(path, name, markdown)
                elif not entry.is_dir():
                    self._read(entry, path, name, markdown)
                    if (linked or is_link) and path in self.files:
                        self.real[path] = real
                elif real not in above:
                    below = markdown or name in _MARKDOWN_FOLDERS
                    self._walk(
                        self._list(entry, path), f"{path}/", (*above, real), linked=linked or is_link, markdown=below
                    )
            except OSError as error:
                # Anything else may be a guard, or code that one imports.
                if not markdown or path.casefold().removeprefix(".hookhost/").startswith("extensions/"):
                    raise ConfigError(f"{place(self.root / path)}: {error.strerror}.") from error
                self.unreadable[path] = f"{error.strerror}."

    def _list(self, folder: os.DirEntry[str], path: str) -> list[os.DirEntry[str]]:
        self.looked_at.append(path)
        entries = list(os.scandir(folder.path))
        if self.stop_at and "/" in path:
            return [entry for entry in entries if entry.name.casefold() == self.stop_at] or entries
        return entries

    def _read(self, entry: os.DirEntry[str], path: str, name: str, markdown: bool) -> None:
        by_name = _counts_by_name(path, name, markdown)
        if not (entry.is_file() and (by_name or "." not in name)):
            return
        self.looked_at.append(path)
        if not (by_name or entry.stat().st_mode & stat.S_IXUSR):
            return
        # A skill's program is never loaded, only hashed, and leaving it out would let it change unseen.
        limit = MAX_TOTAL_BYTES if markdown and not name.endswith(".md") else MAX_FILE_BYTES
        descriptor = os.open(entry.path, os.O_RDONLY)
        try:
            content = os.read(descriptor, _FIRST_READ)
            while len(content) <= limit and (more := os.read(descriptor, max(len(content), _FIRST_READ))):
                content += more
        finally:
            os.close(descriptor)
        if len(content) > MAX_TOTAL_BYTES:
            raise self._too_much(path)
        if len(content) > limit:
            raise OSError(errno.EFBIG, f"It is over {MAX_FILE_BYTES:,} bytes. Move it elsewhere")
        self.files[path] = content
        self._bytes += len(content)

    def _too_much(self, path: str) -> ConfigError:
        return ConfigError(f"{place(self.root / path.partition('/')[0])} holds too much for hookhost to check.")


def _counts_by_name(path: str, name: str, markdown: bool) -> bool:
    """Code, settings, instructions and themes count. Logs and data that hooks write beside them do not."""
    if name.endswith(".toml") and path.casefold().split("/")[-2:-1] == ["themes"]:
        return True
    if name.endswith((".md", ".json", ".cmd")) and path.casefold().startswith(_PLUGIN_FOLDERS):
        return True  # a plugin's manifest can name any of these
    return (
        (markdown and name.endswith(".md")) or name.endswith(_SCRIPTS) or (name in _SETTINGS and path.count("/") <= 1)
    )


def _check_dangling(path: str, name: str, markdown: bool) -> None:
    is_skill = path.casefold().split("/")[-2:-1] == ["skills"]
    if (is_skill or _counts_by_name(path, name, markdown)) and not name.startswith(".#"):  # .#NAME is an editor's lock
        raise OSError(errno.ENOENT, "It is a link to nothing")
