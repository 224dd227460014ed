"""What a sandboxed call may see and change. Commands and file tools are both held to this one description."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hookhost import ConfigError, Context, RuleSource

TMP = Path("/tmp")
# What hookhost or git would run or obey outside the sandbox.
OWN_FILES = (".hookhost", ".claude", ".agents", ".mcp.json")
GIT_FILES = ("hooks", "config")
CREDENTIALS = (
    ".aws", ".azure", ".cache/huggingface/token", ".cargo/credentials.toml", ".claude", ".claude.json", ".codex",
    ".config/anthropic", ".config/gcloud", ".config/gh", ".config/git/credentials", ".config/op", ".docker",
    ".git-credentials", ".gnupg", ".hookhost", ".kube", ".local/share/keyrings", ".mozilla", ".config/chromium",
    ".config/google-chrome", ".netrc", ".npmrc", ".password-store", ".pgpass", ".pypirc", ".ssh", ".terraform.d",
    ".vault-token",
)  # fmt: skip
CREDENTIAL_VARIABLES = (
    "ANTHROPIC_CONFIG_DIR", "AWS_SHARED_CREDENTIALS_FILE", "GNUPGHOME", "GOOGLE_APPLICATION_CREDENTIALS",
    "HOOKHOST_HOME", "KUBECONFIG", "SSH_AUTH_SOCK",
)  # fmt: skip
# Daemons such as Docker's listen here, and a read-only mount does not stop a connection to a socket.
SOCKETS = ("/run", "/var/run")
MAX_POINTER = 4096


@dataclass(frozen=True)
class Boundary:
    """All paths are resolved. `shown` are read-only folders inside hidden ones, or inside /tmp.

    `read_only` includes hookhost's own environment and editable plugins, from which it goes on importing.
    """

    writable: tuple[Path, ...]
    read_only: tuple[Path, ...]
    hidden: tuple[Path, ...]
    shown: tuple[Path, ...]

    @classmethod
    def of(cls, ctx: Context) -> Boundary:
        home, settings = ctx.path("~").resolve(), ctx.settings
        project = ctx.project.root if ctx.project and ctx.cwd.is_relative_to(ctx.project.root) else ctx.cwd
        if home.is_relative_to(project) or TMP.is_relative_to(project):
            raise ConfigError(f"{project} is too much to leave writable. Run it in a project's own folder.")

        def configured(text: str) -> Path:
            return ctx.path(text) if text.startswith("~") else project / text

        # A child may work in another folder, where the same relative paths lead elsewhere. It can only narrow.
        outer = cls.of(parent) if (parent := ctx.parent) and parent.settings.enabled else None
        extra = _resolved([*map(configured, settings.writable)])
        writable = (project.resolve(), *(each for each in extra if not outer or outer.kind_of(each) == "writable"))
        repositories = [
            each for root in writable for each in (root, root / ".git") if each.name.endswith(".git") and each.is_dir()
        ]
        git = [repository / name for repository in repositories for name in GIT_FILES]
        git += [project / ".git"] if (project / ".git").is_file() else []
        hidden = [
            *(home / name for name in CREDENTIALS),
            *(ctx.path(value) for name in CREDENTIAL_VARIABLES if (value := ctx.env.get(name))),
            *map(configured, (*SOCKETS, *settings.hidden)),
            *([ctx.home] if ctx.home else []),
            *(outer.hidden if outer else ()),
        ]
        resolver = [Path("/etc/resolv.conf")] if settings.network else []
        in_project = [path for path in ctx.editable_code if any(map(path.resolve().is_relative_to, writable))]
        read_only = _resolved([*(project / name for name in OWN_FILES), *git, Path(sys.prefix), *in_project])
        read_only, hidden = tuple(map(_within_reach, read_only)), list(map(_within_reach, _resolved(hidden)))
        # A mount point cannot be renamed, so these keep each path from being moved away, or made to lead elsewhere.
        protected = [*read_only, *(path for path in hidden if path.exists())]
        above = {
            parent
            for path in (*protected, *writable)
            for parent in path.parents
            if any(map(parent.is_relative_to, writable))
        }
        pinned = [each for each in sorted(above) if not any(map(each.is_relative_to, protected))]
        opened = _opened(ctx, unless_in=(*writable, *_resolved([*map(configured, settings.hidden)])))
        in_tmp = [each for each in _around(writable[0], writable) if TMP in each.parents]
        behind = [each for each in in_tmp if not any(map(each.is_relative_to, (*writable, *hidden)))]
        shown = _resolved([*ctx.output_folders, *resolver, *opened, *behind])
        return cls((*writable, *pinned), read_only, tuple(hidden), shown)

    @functools.cached_property
    def mounts(self) -> list[tuple[Path, str]]:
        """Each path with how it is mounted, outer ones first, so that the innermost decides."""
        kinds = {"writable": self.writable, "read-only": (*self.shown, *self.read_only), "hidden": self.hidden}
        found = {TMP: "private", **{path: kind for kind, paths in kinds.items() for path in paths}}
        return sorted(found.items(), key=lambda mount: len(mount[0].parts))

    def kind_of(self, path: Path) -> str:
        return next((kind for root, kind in reversed(self.mounts) if path.is_relative_to(root)), "read-only")


def _opened(ctx: Context, unless_in: tuple[Path, ...]) -> list[Path]:
    """Folders that plugins point to, such as a loaded skill's. One with a link in its path may have been planted."""
    given = filter(None, (source(ctx) for source in ctx.services(RuleSource).values()))
    folders = (folder for rules in given for folder in rules.readable)
    return [each for each in folders if each == each.resolve() and not any(map(each.is_relative_to, unless_in))]


def _around(project: Path, writable: tuple[Path, ...]) -> Iterator[Path]:
    """The repositories that the project is in, or is a worktree of. git needs them, even if they are under /tmp."""
    for folder in (project, *project.parents):
        if (mark := folder / ".git").exists():
            yield folder
        entry = _named_in(mark)
        # A command can make a .git file, but not the repository's own record of its worktrees.
        recorded = entry and entry.parent.name == "worktrees" and _named_in(entry / "gitdir") == mark
        if entry and recorded and not any(map(entry.is_relative_to, writable)):
            yield entry.parent.parent


def _named_in(file: Path) -> Path | None:
    """The path that one of git's pointer files holds."""
    with contextlib.suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size < MAX_POINTER:
            text = os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").strip()
            return Path(os.path.realpath(file.parent / text))
    return None


def _within_reach(path: Path) -> Path:
    """The path, or the closed folder that it lies in. That would look empty here, until a command opened it again."""
    try:
        path.lstat()
    except OSError as error:
        return _within_reach(path.parent) if isinstance(error, PermissionError) else path
    return path


def _resolved(paths: list[Path]) -> tuple[Path, ...]:
    return tuple(path.resolve() for path in paths)
