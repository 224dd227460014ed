"""A session's past: see its tree, move in it, label it, export it as a page, and delete or prune sessions.

The host keeps the tree and makes the moves. This adds `/tree`, `/label` and `/export`, the subcommands of
`hookhost sessions`, and a summary of the branch that a move leaves behind.
"""

from hookhost import Context, Data, Keepsake, Late, Registry, hookimpl
from hookhost.events import PostBranch

HOOKHOST_API = 1


class Settings(Data):
    summarise: bool = False
    model: str | None = None


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.provide(Keepsake, Late(__name__, "page.is_export"), name="export")
    for name in ("tree", "label", "export"):
        registry.command(name, Late(__name__, f"commands.{name}"))
    for name in ("tree", "label", "export", "delete", "prune"):
        registry.cli_command(f"sessions {name}", Late(__name__, f"subcommands.{name}"))


@PostBranch.on(deadline=float("inf"))  # a summary takes as long as its request, which has its own limits
async def after_move(event: PostBranch, ctx: Context) -> None:
    from .commands import FOCUS
    from .summary import summarise_branch

    if ctx.settings.summarise or FOCUS in ctx.scratch:
        await summarise_branch(event, ctx.scratch.pop(FOCUS, ""), ctx)
