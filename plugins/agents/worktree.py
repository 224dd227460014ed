"""A temporary git worktree for a subagent. What it changes there is kept on a branch."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hookhost import Context, ToolError, run_hooks

from .hooked import HookedTree

# The child may have written in the tree, and these commands run outside any sandbox.
NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "commit.gpgSign=false")
# With this setting on, git takes a checked-out file to be unchanged, and the child's edits would go with the tree.
SEE_CHANGES = ("-c", "core.ignoreStat=false")
PREFIX = "hookhost-worktree-"
AUTHOR = ("-c", "user.name=hookhost", "-c", "user.email=hookhost@localhost")


async def open_tree(ctx: Context, earlier: str | None) -> Worktree | HookedTree:
    """`earlier` is the `name` of the tree that the child had before: a branch, or the path that a hook gave."""
    if earlier and not earlier.startswith("/"):
        return await Worktree.open(ctx, earlier)
    if earlier and Path(earlier).is_dir():
        return HookedTree(ctx, Path(earlier))
    name = f"agent-{os.urandom(4).hex()}"
    return await HookedTree.open(ctx, name) or await Worktree.open(ctx, f"hookhost/{name}")


@dataclass(frozen=True)
class Worktree:
    ctx: Context
    repository: Path
    root: Path
    cwd: Path
    git_folder: str
    branch: str
    base: str | None  # None if the branch is from an earlier run
    found: bool  # whether the tree is too, which that run had to leave, or died in

    @property
    def name(self) -> str:
        return self.branch

    @classmethod
    async def open(cls, ctx: Context, branch: str) -> Worktree:
        """An abort waits for git, and then takes away what it has made."""
        opening = asyncio.create_task(cls._open(ctx, branch))
        try:
            return await asyncio.shield(opening)
        except asyncio.CancelledError:
            with contextlib.suppress(ToolError):
                if not (tree := await opening).found:
                    await tree.close("nobody")
            raise

    @classmethod
    async def _open(cls, ctx: Context, branch: str) -> Worktree:
        try:
            facts = await _git(ctx.cwd, "rev-parse", "HEAD", "--show-toplevel", "--git-common-dir", "--show-prefix")
        except ToolError as error:
            raise ToolError(f"A worktree needs a git repository with a commit. {error}") from None
        head, top, common, prefix = facts.split("\n")[:4]
        # git keeps one list of worktrees, which it does not guard against two commands at once.
        async with ctx.lasting.setdefault("worktrees", asyncio.Lock()):
            exists = await _git(ctx.cwd, "branch", "--list", "--format=%(worktreepath)", branch)
            root = Path(exists.strip())
            ours = root.name.startswith(PREFIX)  # and not a checkout of the user's
            if not (found := ours and root.is_dir()):
                if ours:
                    await _git(ctx.cwd, "worktree", "remove", "--force", str(root))
                root = await _add(ctx.cwd, *([branch] if exists else ["-b", branch, head]))
        # Not from the tree's own .git file, which an earlier child may have rewritten.
        git_folder = str(Path(ctx.cwd, common, "worktrees", root.name).resolve())
        (root / prefix).mkdir(parents=True, exist_ok=True)
        return cls(ctx, Path(top), root, root / prefix, git_folder, branch, None if exists else head, found)

    async def close(self, agent: str) -> str:
        """Says where the changes are, if there are any."""
        here = ("--git-dir", self.git_folder, "--work-tree", str(self.root))
        try:
            await _git(self.root, *here, "add", "--all")
            if await _git(self.root, *here, "diff", "--cached", "--name-only"):
                await _git(self.root, *here, *AUTHOR, "commit", "--quiet", "--message", f"Save the work of {agent}")
            end = (await _git(self.root, *here, "rev-parse", "HEAD")).strip()
            if (await _git(self.root, *here, "branch", "--show-current")).strip() != self.branch:
                await _git(self.repository, "branch", "--force", self.branch, end)
            index = (await _git(self.root, *here, "ls-files", "--stage", "-z")).split("\0")
            nested = (self.root / line.partition("\t")[2] for line in index if line.startswith("160000 "))
            if any(folder.is_dir() and any(folder.iterdir()) for folder in nested):  # no commit here holds their files
                return f"Its changes are on the branch {self.branch}. Nested repositories are still in {self.root}."
            await run_hooks(self.ctx, "WorktreeRemove", worktree_path=str(self.root))
            for folder in filter(Path.exists, (self.root, Path(self.git_folder))):  # the hook may have removed them
                await asyncio.to_thread(shutil.rmtree, folder)
            if end == self.base:
                await _git(self.repository, "branch", "--delete", "--force", self.branch)
                return ""
        except (ToolError, OSError) as error:
            return f"Its changes could not be put on a branch, and are still in {self.root}. {error}"
        return f"Its changes are on the git branch {self.branch}."


async def _add(cwd: Path, *source: str) -> Path:
    root = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    try:
        await _git(cwd, "worktree", "add", "--quiet", str(root), *source)
    except ToolError:
        shutil.rmtree(root, ignore_errors=True)
        raise
    return root


async def _git(cwd: Path, *arguments: str) -> str:
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    }
    line, pipe = ("git", *NO_HOOKS, *SEE_CHANGES, *arguments), asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *line, cwd=cwd, env=env, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise ToolError(f"git cannot start: {error.strerror}.") from None
    output, problem = await process.communicate()
    if process.returncode:
        raise ToolError(f"git: {' '.join(problem.decode(errors='replace').split())}")
    return os.fsdecode(output)
