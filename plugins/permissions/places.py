"""Which files are at hand, and which are protected."""

import fnmatch
import functools
import os
import re
from pathlib import Path

from hookhost import Context, manual_folder

from .actions import Access
from .extra import Extra
from .patterns import Anchors

OWN_FILES = frozenset({".hookhost", ".claude", ".agents", ".mcp.json"})
MENTIONS_OWN_FILES = re.compile(r"\.hookhost|\.claude|\.agents|\.mcp\.json|HOOKHOST_HOME", re.IGNORECASE)
# Other programs run what is in these.
SENSITIVE = frozenset(
    {
        ".git", ".gitconfig", ".gitmodules", ".husky", ".idea", ".vscode", ".claude.json", ".envrc", ".npmrc", ".ssh",
        ".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile",
    }
)  # fmt: skip
MAX_DOTTED = 255


def within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(_as_start(folder))


def _as_start(folder: str | Path) -> str:
    return f"{folder}".rstrip("/") + "/"


class Places:
    def __init__(self, ctx: Context, extra: Extra) -> None:
        self._ctx, self._extra = ctx, extra
        home, project = ctx.path("~").resolve(), _project_of(ctx)
        self.anchors, self._project = Anchors(ctx.cwd, home, project, ctx.home), _as_start(project)
        self._take_folders()

    def _take_folders(self) -> None:
        self._added = self._extra.working
        added = [(self.anchors.root_of(each.folder) / os.path.expanduser(each.text)).resolve() for each in self._added]
        self._working = tuple(map(_as_start, (self._ctx.cwd, *added)))

    def at_hand(self, access: Access) -> bool:
        """Whether it is inside the working folders or, for a read, something that hookhost itself pointed to."""
        # /proc/self and /dev/fd lead elsewhere in the shell than they do here.
        if not access.paths or access.paths[0].lstrip("/").startswith(("proc/", "dev/fd/")):
            return False
        if self._added != self._extra.working:
            self._take_folders()
        if f"{access.paths[-1]}/".startswith(self._working):
            return True
        shown = [manual_folder(), *self._ctx.output_folders, *self._extra.readable] if access.kind == "read" else []
        return any(within(access.paths[-1], os.path.realpath(folder)) for folder in shown)

    def protection(self, access: Access, *, cautious: bool) -> str | None:
        """Why no allow rule covers this change, if none does."""
        if not access.paths:
            return _protection_by_name(access.written, cautious=cautious)
        real = access.paths[-1].casefold()
        if access.removes and not os.path.islink(access.paths[0]):
            vital = (self.anchors.cwd, self.anchors.home)
            if real.count("/") == 1 or any(within(str(folder).casefold(), real) for folder in vital):
                return "is the working folder, the home folder, a top-level folder or above one of them"
        names: list[str] = []
        for path in access.paths:  # a project may itself lie inside a folder such as .claude/worktrees
            names += f"{path}/".removeprefix(self._project).casefold().split("/")
        holds_own = access.deep and not access.selective and any(within(own, real) for own in self._own)
        if holds_own or not OWN_FILES.isdisjoint(names) or f"{real}/".startswith(self._own_starts):
            return "holds hookhost's extensions, settings or approvals"
        if cautious and not (SENSITIVE.isdisjoint(names) and self._on_path.isdisjoint((real, real.rpartition("/")[0]))):
            return "is a file that other programs run or trust"
        return None

    @functools.cached_property
    def _own_starts(self) -> tuple[str, ...]:
        return tuple(_as_start(own) for own in self._own if not within(self._project.casefold(), own))

    @functools.cached_property
    def _own(self) -> list[str]:
        """Resolving these takes longer than all the rest of a run's start, and only a change needs them."""
        ctx, anchors = self._ctx, self.anchors
        settings = [ctx.home, ctx.env.get("HOOKHOST_HOME"), anchors.home / ".hookhost"]
        own = [*filter(None, settings), *(root / name for root in {anchors.project, anchors.cwd} for name in OWN_FILES)]
        return [os.path.realpath(path).casefold() for path in (*own, *ctx.editable_code)]

    @functools.cached_property
    def _on_path(self) -> set[str]:
        """A program put in one of these folders could take the place of `ls`."""
        return {
            os.path.realpath(self._ctx.path(each)).casefold()
            for each in self._ctx.env.get("PATH", "").split(":")
            if each
        }


def _protection_by_name(written: str, *, cautious: bool) -> str | None:
    """For a path that the shell works out as it runs."""
    parts = {part for part in written.casefold().split("/") if part[:1] == "."}
    if sum(map(len, parts)) > MAX_DOTTED:
        return "may be one of hookhost's own files"
    dotted = [re.sub(r"\{.*\}", "*", part) for part in parts]
    if MENTIONS_OWN_FILES.search(written) or any(fnmatch.filter(OWN_FILES, each) for each in dotted):
        return "may be one of hookhost's own files"
    return "may be a file that other programs run or trust" if cautious and SENSITIVE.intersection(dotted) else None


def _project_of(ctx: Context) -> Path:
    """A child that works elsewhere is taken to be in a copy of the project, such as a worktree."""
    root, parent = ctx.project.root if ctx.project else ctx.cwd, ctx.parent
    if parent is None or (ctx.cwd.is_relative_to(root) and root / ".claude/worktrees" not in ctx.cwd.parents):
        return root
    above = _project_of(parent)
    inside = parent.cwd.relative_to(above).parts if parent.cwd.is_relative_to(above) else ()
    return ctx.cwd.parents[len(inside) - 1] if inside and ctx.cwd.parts[-len(inside) :] == inside else ctx.cwd
