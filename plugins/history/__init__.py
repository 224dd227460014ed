"""A session's past: see its tree, move in it, label it, export it as a page, and delete or prune sessions.

The host keeps the tree and makes the moves. This adds `/tree`, `/label` and `/export`, the subcommands of
`hookhost sessions`, and a summary of the branch that a move leaves behind.
"""

from hookhost import Context, Data, Keepsake, Registry, hookimpl
from hookhost.events import PostBranch

from . import commands, subcommands
from .page import is_export
from .summary import summarise_branch

HOOKHOST_API = 1


class Settings(Data):
    summarise: bool = False
    model: str | None = None


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.provide(Keepsake, is_export, name="export")
    for command in (commands.tree, commands.label, commands.export):
        registry.command(command.__name__, command)
    for each in (subcommands.tree, subcommands.label, subcommands.export, subcommands.delete, subcommands.prune):
        registry.cli_command(f"sessions {each.__name__}", each)


@PostBranch.on(deadline=float("inf"))  # a summary takes as long as its request, which has its own limits
async def after_move(event: PostBranch, ctx: Context) -> None:
    if ctx.settings.summarise or commands.FOCUS in ctx.scratch:
        await summarise_branch(event, ctx.scratch.pop(commands.FOCUS, ""), ctx)
