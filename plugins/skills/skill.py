"""One skill or command file, and what its front matter asks for."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from hookhost import ConfigError, Folder, FrontMatter, any_matches, decode_text, read_front_matter

Kind = Literal["skill", "command"]
SHELLS = {"bash": "Bash", "powershell": "PowerShell"}  # each tool, and what hooks call it
MAX_DESCRIPTION = 1536
MAX_BYTES = 1_000_000
_UNTYPABLE = re.compile(r"[\s/]+")  # these would end the name in /NAME


class Source(NamedTuple):
    """A `skills/` or `commands/` folder. `label` is "user", "project" or "plugin NAME".

    `within` is the subfolder of the project that it is for, relative to the root.
    """

    label: str
    kind: Kind
    folder: Folder
    plugin: str | None = None
    plugin_root: Path | None = None
    within: Path | None = None

    @property
    def origin(self) -> str:
        """The label, without a plugin's name."""
        return "plugin" if self.plugin else self.label


class Skill:
    """There may be thousands, so this checks the file but keeps only its fields. Raises `ConfigError`."""

    def __init__(self, source: Source, file: str) -> None:
        self.source, self.file, self.kind = source, file, source.kind
        content = source.folder.files[file]
        if len(content) > MAX_BYTES:
            raise ConfigError(f"It is over {MAX_BYTES:,} bytes. Move the detail to files beside it.")
        header = self._read()
        if b"\0" in content:
            raise ConfigError("This is not UTF-8 text. Save the file as UTF-8.")
        if not (header.body or header.text("description")):
            raise ConfigError("It is empty.")
        self.for_model = not header.flag("disable-model-invocation", False)
        self.for_user = header.flag("user-invocable", True)
        self.paths = tuple(header.items("paths", spaces=False)) if self.kind == "skill" else ()
        self.name, *self.aliases = self._names(header)
        self.header, header.body = header, ""

    def _read(self) -> FrontMatter:
        return read_front_matter(decode_text(self.source.folder.files[self.file], self.file))

    def _names(self, header: FrontMatter) -> Iterable[str]:
        """The name that it is listed by, and then others that reach it if they are free."""
        if self.kind == "command":
            parts = self.file[: -len(".md")].split("/")
            names = [":".join(parts), parts[-1]]
        else:
            folder = self.file.split("/")[-2]
            given = header.word("name") or folder
            names = [folder] if given == folder else [given, folder] if self.source.plugin else [folder, given]
        if self.source.plugin:
            names = [*(f"{self.source.plugin}:{name}" for name in names), *names]
        return {_UNTYPABLE.sub("-", name): None for name in names}

    @functools.cached_property
    def body(self) -> str:
        return self._read().body

    @functools.cached_property
    def examples(self) -> list[tuple[int, int]]:
        """Where in the body they start and end."""
        from .template import find_examples

        return find_examples(self.body)

    @functools.cached_property
    def description(self) -> str:
        text = f"{self.header.text('description') or _first_line(self.body)} {self.header.text('when_to_use')}"
        return " ".join(text.split())[:MAX_DESCRIPTION]

    @property
    def path(self) -> Path:
        return self.source.folder.root / self.file

    @functools.cached_property
    def folder(self) -> Path:
        """With links followed, since a sandbox may hide the link itself."""
        return self.path.parent.resolve()

    @property
    def waits(self) -> str:
        """For which files, if it is not offered from the start."""
        within = self.source.within
        return ", ".join(self.paths) or (f"{within}/" if within else "")

    def is_for(self, touched: list[str]) -> bool:
        """A subfolder's `paths` start at that folder."""
        within = self.source.within or ""
        files = [each.relative_to(within) for each in map(Path, touched) if each.is_relative_to(within)]
        return any_matches(self.paths, files) if self.paths else bool(files)

    def qualify(self) -> None:
        """Take a name that says which subfolder it is from."""
        self.name, self.aliases = _UNTYPABLE.sub("-", f"{self.source.within}:{self.name}"), []

    @property
    def shell(self) -> str:
        return self.header.word("shell").casefold() or "bash"

    @property
    def forks(self) -> bool:
        return self.header.word("context").casefold() == "fork"


def _first_line(body: str) -> str:
    line = re.search(r"[^\s#].*", body)
    return line[0] if line else ""
