"""The interactive terminal, which is what plain `hookhost` starts.

It draws inline, so the terminal keeps its own scrollback and selection: what is finished is printed once, and only
the few rows around the editor are drawn again. Nothing but this file is imported until it starts.
"""

from typing import TYPE_CHECKING

from hookhost import Context, Data, Registry, hookimpl

if TYPE_CHECKING:
    from hookhost import Launch

HOOKHOST_API = 1
COMMANDS = "commands"


class Settings(Data):
    theme: str = "auto"
    history: bool = True


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.front_end("terminal", terminal)
    # An open terminal puts its commands here, so that no other front end offers /quit.
    registry.command_source(lambda ctx: ctx.lasting.get(COMMANDS, {}))


async def terminal(ctx: Context, launch: Launch) -> int:
    """Work with a coding agent in this folder. This is also what plain `hookhost` does."""
    from .main import Terminal

    return await Terminal(ctx, launch).run()
