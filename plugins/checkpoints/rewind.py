"""`/rewind`: move the conversation, and bring the files to how they were there."""

from collections.abc import Sequence
from dataclasses import dataclass

from hookhost import (
    CallEntry,
    ConfigError,
    Context,
    CustomEntry,
    Data,
    Entry,
    Keepsake,
    MessageEntry,
    SessionTree,
    UserMessage,
    describe,
    one_line,
)

from .git import CheckpointError
from .records import Record, in_store, records, scope_of, take
from .restore import Changes, restore
from .survey import Survey

MAX_NAMED = 10


class Rewound(Data):
    """Logged by a rewind: the entry that it left and, if it went on to change files, how they were."""

    left: str
    files: Record | None


@dataclass(frozen=True)
class Target:
    """With no `files`, no tool has changed any since."""

    entry: str
    files: Record | None
    description: str


async def rewind(arguments: str, ctx: Context) -> None:
    """The present is saved and logged first, so that even a rewind that fails half way can be undone."""
    tree, left = ctx.tree, ctx.entries[-1].id
    target = _before_last_rewind(tree, ctx) if arguments == "undo" else _target(arguments, tree, ctx)
    changes = Changes()
    if (files := target.files) is None:
        await ctx.go_to(target.entry)
        ctx.record("rewind", Rewound(left=left, files=None))
    else:
        wanted = files.checkpoint, await _survey(files, target.entry, ctx)
        present, keepsakes = await take(ctx), ctx.services(Keepsake)
        await ctx.go_to(target.entry)
        ctx.record("rewind", Rewound(left=left, files=Record(root=files.root, checkpoint=present[0])))
        try:
            changes = await in_store(ctx, lambda store, scope: restore(store, scope.root, present, wanted, keepsakes))
        except (CheckpointError, OSError) as error:
            raise CheckpointError(f"Not all files are restored ({describe(error)}). Try /rewind undo.") from error
    done = [
        f"{verb} {_named(paths)}."
        for verb, paths in (("Restored", changes.restored), ("Removed", changes.removed))
        if paths
    ]
    ctx.notify("\n".join([f"Went back to {target.description}", *done, "To reverse it: /rewind undo"]))
    if skipped := [f"{path} ({why})" for path, why in changes.skipped.items()]:
        ctx.notify(f"Left as they are: {_named(skipped)}.", warning=True)


def _target(arguments: str, tree: SessionTree, ctx: Context) -> Target:
    if arguments and not (arguments.isdecimal() and len(arguments) <= 3):
        entry = tree.destination(arguments)
        return Target(entry.id, _files_after(entry, entry.id, tree, ctx), arguments)
    path, count = tree.path(), int(arguments or 1)
    prompts = [(at, text) for at, each in enumerate(path) if at and (text := _prompt(each)) is not None]
    if not 1 <= count <= len(prompts):
        raise ConfigError(f"Cannot go back {count}: this branch has {len(prompts)} prompt{'s' * (len(prompts) != 1)}.")
    at, text = prompts[-count]
    before = path[at - 1].id
    return Target(before, _files_after(path[at], before, tree, ctx), f'before "{one_line(text, 60)}"')


def _before_last_rewind(tree: SessionTree, ctx: Context) -> Target:
    for entry in reversed(tree.entries):
        if isinstance(entry, CustomEntry) and (entry.plugin, entry.kind) == (ctx.plugin, "rewind"):
            last = Rewound.model_validate(entry.data)
            if last.left not in tree.positions:
                raise ConfigError("The last rewind left a branch that this fork does not have.")
            return Target(last.left, last.files or _files_after(entry, last.left, tree, ctx), "before the last rewind")
    raise ConfigError("This session has no rewind to undo.")


def _files_after(entry: Entry, destination: str, tree: SessionTree, ctx: Context) -> Record | None:
    """The files as they were at an entry: the next checkpoint in time, on any branch, if nothing changed them first."""
    unsaved: list[CallEntry] = []
    record = None
    for each in tree.entries[tree.positions[entry.id] + 1 :]:
        if record := next(records([each], ctx), None):
            break
        if isinstance(each, CallEntry) and each.state == "started" and each.effect != "read":
            unsaved.append(each)
    if unsaved and record and unsaved[-1].call_id == record.call_id:
        unsaved.pop()  # a call is logged just before its checkpoint
    if unsaved:
        raise ConfigError(
            f"The files cannot go back: {unsaved[0].tool} ran with no checkpoint (see checkpoints.enabled). "
            f"To move only the conversation: /tree {destination}"
        )
    return record


async def _survey(files: Record, destination: str, ctx: Context) -> Survey:
    advice = f"To move only the conversation: /tree {destination}"
    if files.root != str(scope_of(ctx).root):
        raise ConfigError(f"That checkpoint is of another folder, {files.root}. {advice}")
    if (found := await in_store(ctx, lambda store, _: store.survey_of(files.checkpoint))) is None:
        raise ConfigError(f"That checkpoint is no longer stored. {advice}")
    return found


def _prompt(entry: Entry) -> str | None:
    match entry:
        case MessageEntry(message=UserMessage(source=None) as prompt):
            return prompt.text
    return None


def _named(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - MAX_NAMED:,} more" if len(paths) > MAX_NAMED else ""
    return ", ".join(sorted(paths)[:MAX_NAMED]) + more
