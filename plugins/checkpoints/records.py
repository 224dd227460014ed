"""Checkpoints as a session knows them: when one is taken, and how long it is kept."""

import asyncio
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from hookhost import Context, CustomEntry, Data, Entry, describe, expand_home, one_line

from .git import CheckpointError
from .store import Checkpoint, Store
from .survey import Scope, Survey


class Record(Data):
    """The tree at `root` as it was when this was logged. That is just before the call `call_id`, or a rewind."""

    root: str
    checkpoint: Checkpoint
    call_id: str | None = None


def records(entries: Iterable[Entry], ctx: Context) -> Iterator[Record]:
    for entry in entries:
        if isinstance(entry, CustomEntry) and (entry.plugin, entry.kind) == (ctx.plugin, "checkpoint"):
            try:
                yield Record.model_validate(entry.data)
            except ValidationError:
                raise CheckpointError(f"The checkpoint {entry.id} is damaged, or from a newer hookhost.") from None


def changes_things(tool: str, ctx: Context) -> bool:
    found = ctx.tool(tool)
    return found is None or found.effect != "read"


def scope_of(ctx: Context) -> Scope:
    root = ctx.project.root if ctx.project and ctx.cwd.is_relative_to(ctx.project.root) else ctx.cwd
    if ctx.path("~").resolve().is_relative_to(root):
        raise CheckpointError(f"{root} is too much to save. Work in a project's own folder.")
    own = [
        each.resolve() for each in (ctx.home, _folder(ctx), getattr(ctx.store, "root", None)) if isinstance(each, Path)
    ]
    if root in own:
        raise CheckpointError(f"{root} is where hookhost keeps its own files.")
    return Scope(root, own, ctx.settings.max_file_bytes, ctx.settings.max_total_bytes, ctx.settings.max_files)


async def in_store[T](ctx: Context, work: Callable[[Store, Scope], T]) -> T:
    scope = scope_of(ctx)
    store = Store.of(_folder(ctx), scope.root)
    return await _holding_lock(store, lambda: work(store, scope))


async def take(ctx: Context, call_id: str | None = None) -> tuple[Checkpoint, Survey]:
    checkpoint, found = await in_store(ctx, lambda store, scope: store.save(scope, ctx.session_id))
    ctx.record("checkpoint", Record(root=str(scope_of(ctx).root), checkpoint=checkpoint, call_id=call_id))
    return checkpoint, found


async def checkpoint_once(call_id: str, ctx: Context) -> None:
    """One for each turn is enough, since a move never ends inside one. After a failure, the run takes no more."""
    async with ctx.scratch.setdefault("lock", asyncio.Lock()):
        turn = next((each.id for each in reversed(ctx.entries) if _is_reply(each)), "")
        if ctx.scratch.get("failed") or ctx.scratch.get("turn") == turn:
            return
        ctx.scratch["turn"] = turn
        try:
            if not Store.of(_folder(ctx), root := scope_of(ctx).root).path.exists():
                ctx.notify(f"Saving the first checkpoint of {root}. Later ones are quicker.")
            _, found = await take(ctx, call_id)
        except (CheckpointError, OSError) as error:
            ctx.scratch["failed"] = True
            ctx.notify(f"No checkpoint, so this run's changes cannot be rewound: {describe(error)}", warning=True)
        else:
            _name_large_files(found, ctx)


async def inherit(ctx: Context) -> None:
    """A fork holds its checkpoints itself, so that they outlast the original."""
    found = list(records(ctx.entries, ctx))
    for root in {each.root for each in found}:
        store, held = Store.of(_folder(ctx), Path(root)), [each.checkpoint for each in found if each.root == root]
        if store.path.exists():
            ctx.record("inherited", len(held))  # or the fork might never be written, and so never deleted
            await _holding_lock(store, functools.partial(store.hold, held, ctx.session_id))


async def forget(sessions: Sequence[str], ctx: Context) -> None:
    for store in map(Store, _folder(ctx).glob("*.git")):
        await _holding_lock(store, functools.partial(store.forget, sessions))


async def _holding_lock[T](store: Store, work: Callable[[], T]) -> T:
    def locked() -> T:
        with store.locked():
            return work()

    return await asyncio.to_thread(locked)


def _folder(ctx: Context) -> Path:
    """A relative setting is taken from the user's folder, so that it is the same place whichever folder deletes."""
    if not (ctx.settings.folder or ctx.home):
        raise CheckpointError("Checkpoints need a place: set checkpoints.folder, or give the host a home.")
    return (ctx.home or Path.cwd()) / expand_home(ctx.settings.folder or "checkpoints")


def _is_reply(entry: Entry) -> bool:
    return entry.type == "message" and entry.message.role == "assistant"


def _name_large_files(found: Survey, ctx: Context) -> None:
    told = ctx.state.get("large", [])
    if new := sorted(path for path, why in found.left_out.items() if why == "too large" and ascii(path) not in told):
        ctx.state["large"] = [*told, *map(ascii, new)]
        limit = f"{ctx.settings.max_file_bytes:,} bytes (checkpoints.max_file_bytes)"
        ctx.notify(f"Checkpoints leave out files over {limit}: {one_line(', '.join(new), 200)}", warning=True)
