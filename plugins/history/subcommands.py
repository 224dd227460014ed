"""`hookhost sessions tree`, `label`, `export`, `delete` and `prune`."""

import time
from collections.abc import Sequence
from typing import Annotated

from hookhost import Argument, ConfigError, Context, Option, SessionSummary, SessionTree, StoredSession, one_line
from hookhost.events import Notification

from .outline import outline
from .page import save_page

DEFAULT_DAYS = 30
OptionalId = Annotated[str | None, Argument(metavar="ID", help="The session. By default, this folder's latest.")]


async def tree(ctx: Context, id: OptionalId = None) -> str:
    """Show a session's branches, with the ids and labels that `run --from` takes."""
    return outline(SessionTree((await _read(ctx, id)).entries))


async def label(
    ctx: Context,
    id: Annotated[str, Argument(metavar="ID", help="The session.")],
    name: Annotated[str, Argument(metavar="NAME", help="The label.")],
    entry: Annotated[str | None, Argument(metavar="ENTRY", help="By default, where the session is now.")] = None,
    remove: Annotated[bool, Option("--remove", help="Remove the label.")] = False,
) -> str:
    """Name an entry of a session."""
    if remove and entry:
        raise ConfigError("Give either an entry or --remove, not both.")
    stored, writer = await ctx.store.open(id)
    try:
        tree = SessionTree(stored.entries)
        await writer.append(new := tree.label(name, None if remove else tree.leaf if entry is None else entry))
    finally:
        await writer.close()
    return f"Removed the label {name}." if remove else f"{name} now leads to {new.target}."


async def export(
    ctx: Context,
    id: OptionalId = None,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="By default, session-ID.html.")] = "",
) -> str:
    """Save a session as one HTML page that needs nothing else."""
    stored = await _read(ctx, id)
    return str(save_page(stored.header.id, stored.header.cwd, SessionTree(stored.entries), ctx.path(output)))


async def delete(ctx: Context, ids: Annotated[list[str], Argument(metavar="ID...")]) -> str:
    """Remove sessions, with their output files and checkpoints."""
    known = {summary.header.id for summary in await ctx.store.summaries(unprompted=True)}
    return await _delete(ctx, [id if id in known else (await ctx.store.read(id)).header.id for id in ids])


async def prune(
    ctx: Context,
    days: Annotated[
        float | None, Option("--older-than", metavar="DAYS", help=f"Unused this long. {DEFAULT_DAYS} without --keep.")
    ] = None,
    keep: Annotated[int | None, Option("--keep", min=0, metavar="N", help="Spare the latest N.")] = None,
    everywhere: Annotated[bool, Option("--all", help="Those of every folder.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Remove them. Without this, they are only listed.")] = False,
) -> str:
    """List this folder's old sessions, and with --yes remove them."""
    if days is not None and not days >= 0:
        raise ConfigError("--older-than takes a number of days, 0 or more.")
    cutoff = time.time() - 86400 * (days if days is not None else DEFAULT_DAYS if keep is None else 0)
    folder = None if everywhere else ctx.cwd
    spared = {each.header.id for each in await ctx.store.summaries(folder, limit=keep or 0)}
    known = {each.header.id for each in await ctx.store.summaries(unprompted=True)}
    old = [
        each
        for each in await ctx.store.summaries(folder, unprompted=True)
        if each.updated <= cutoff and each.header.id not in spared and each.header.started_by not in known
    ]
    if not old:
        return "No session is that old." if everywhere else "No session of this folder is that old. --all looks at all."
    listing = "\n".join(_line(each, everywhere) for each in old)
    if not yes:
        return f"{listing}\nNothing is removed yet. Add --yes to remove {_count(old)}."
    await ctx.emit(Notification(message=f"Removing:\n{listing}", plugin=ctx.plugin))
    return await _delete(ctx, [each.header.id for each in old])


async def _read(ctx: Context, id: str | None) -> StoredSession:
    stored = await ctx.read_session(id)
    for problem in stored.damage:
        ctx.notify(problem, warning=True)
    return stored


async def _delete(ctx: Context, ids: list[str]) -> str:
    gone = set(await ctx.delete_sessions(ids))
    removed = f"Removed {_count(list(gone.intersection(ids)))}."
    if busy := [id for id in ids if id not in gone]:
        raise ConfigError(f"In use by a run, and so not removed: {', '.join(busy)}. {removed}")
    return removed


def _line(summary: SessionSummary, with_folder: bool) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.updated))
    prompt = one_line(summary.name, 60) or "(no prompt)"
    return "  ".join([summary.header.id, when, *([summary.header.cwd] if with_folder else []), prompt])


def _count(sessions: Sequence[object]) -> str:
    return f"{len(sessions)} session{'s' * (len(sessions) != 1)}"
