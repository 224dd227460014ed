"""Takes files back along with the conversation: `/rewind`, and `/rewind undo`.

Before a turn's first call that can change anything, the working tree is saved in a git store of our own. survey.py
decides what that covers, store.py saves it, restore.py brings it back, and rewind.py ties those to the session's log.
"""

import shutil

from pydantic import Field

from hookhost import Context, Data, Finding, Registry, hookimpl
from hookhost.events import EndRun, PostBranch, RunStart, SessionsDeleted, ToolStart

HOOKHOST_API = 1
NO_DEADLINE = float("inf")  # the first checkpoint of a large tree takes a while, and the tool must wait for it


class Settings(Data):
    enabled: bool | None = None
    folder: str | None = None
    max_file_bytes: int = Field(10_000_000, gt=0)
    max_total_bytes: int = Field(2_000_000_000, gt=0)
    max_files: int = Field(200_000, gt=0)


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.command("rewind", on_command)
    registry.check(check_git)


def check_git(ctx: Context) -> list[Finding]:
    if shutil.which("git"):
        return [Finding("ok", "git is installed.")]
    problem = "git is not on PATH, so /rewind cannot bring files back."
    return [Finding("fault" if ctx.settings.enabled else "note", problem, "Install git.")]


async def on_command(arguments: str, ctx: Context) -> None:
    """Take the conversation and the files back: before the last prompt, N prompts, to an entry or label, or `undo`."""
    from .rewind import rewind

    await rewind(arguments, ctx)


@RunStart.on
async def check_folder(ctx: Context) -> EndRun | None:
    if ctx.settings.enabled and not _has_folder(ctx):
        return EndRun("Checkpoints need a place: set checkpoints.folder, or give the host a home.", "invalid")
    return None


def _is_on(ctx: Context) -> bool:
    enabled: bool | None = ctx.settings.enabled
    return (ctx.interactive and _has_folder(ctx)) if enabled is None else enabled


@ToolStart.on(when=_is_on, deadline=NO_DEADLINE)
async def before_change(event: ToolStart, ctx: Context) -> None:
    from .records import changes_things, checkpoint_once

    if changes_things(event.tool, ctx):
        await checkpoint_once(event.call_id, ctx.root)


@PostBranch.on(deadline=NO_DEADLINE)
async def after_fork(event: PostBranch, ctx: Context) -> None:
    if event.forked_from and _has_folder(ctx):
        from .records import inherit

        await inherit(ctx)


@SessionsDeleted.on(deadline=NO_DEADLINE)
async def after_deletion(event: SessionsDeleted, ctx: Context) -> None:
    if _has_folder(ctx):
        from .records import forget

        await forget(event.session_ids, ctx)


def _has_folder(ctx: Context) -> bool:
    return bool(ctx.settings.folder or ctx.home)
