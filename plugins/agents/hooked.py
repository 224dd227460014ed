"""A folder that the user's WorktreeCreate hook makes for a subagent, in place of a git worktree."""

import asyncio
import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from hookhost import Context, ToolError, run_hooks

NOT_WORK = (".git", ".hg", ".jj", ".svn", "__pycache__")


@dataclass(frozen=True)
class HookedTree:
    """Nothing here knows how to save its changes, so it is removed only if it is as the hook `made` it."""

    ctx: Context
    cwd: Path
    made: dict[str, tuple[int, int]] | None = None  # None if it is from an earlier run

    @classmethod
    async def open(cls, ctx: Context, name: str) -> HookedTree | None:
        if not (given := (await run_hooks(ctx, "WorktreeCreate", name=name)).get("worktreePath")):
            return None
        folder = _checked(given, ctx)
        return cls(ctx, folder, await asyncio.to_thread(_stamps, folder))

    @property
    def name(self) -> str:
        return str(self.cwd)

    @property
    def found(self) -> bool:
        return self.made is None

    async def close(self, agent: str) -> str:
        if self.made != await asyncio.to_thread(_stamps, self.cwd):
            return f"Its changes are in {self.cwd}."
        await run_hooks(self.ctx, "WorktreeRemove", worktree_path=str(self.cwd))
        return ""


def _checked(given: str, ctx: Context) -> Path:
    path, top = Path(os.path.normpath(ctx.cwd / given)), ctx.project.root if ctx.project else ctx.cwd
    if not os.path.isdir(path):  # noqa: PTH112
        problem = "is not a folder"
    elif ctx.cwd.resolve().is_relative_to(path.resolve()):
        problem = "holds the working folder"
    elif any(each.is_symlink() for each in (path, *path.parents) if top in each.parents):
        problem = "leads through a link in the project"
    else:
        return path.resolve()
    raise ToolError(f"The WorktreeCreate hook gave {given!r:.300}, which {problem}.")


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    stamps = {}
    for root, below, files in os.walk(folder):
        below[:] = [name for name in below if name not in NOT_WORK]
        for path in (f"{root}/{name}" for name in (*files, *below)):
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                stamps[path] = status.st_mode, 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
    return stamps
