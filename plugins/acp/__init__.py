"""`hookhost acp`: the Agent Client Protocol, through which an editor such as Zed drives hookhost.

agent.py answers the editor's methods, and session.py is one of its sessions. updates.py turns events into what the
editor shows, with cards.py for tool calls. content.py reads prompts, and dialogs.py asks the user.
"""

from typing import TYPE_CHECKING

from hookhost import Context, Registry, hookimpl

if TYPE_CHECKING:
    from hookhost import Launch

HOOKHOST_API = 1


@hookimpl
def register(registry: Registry) -> None:
    registry.front_end("acp", acp)


async def acp(ctx: Context, launch: Launch) -> int:
    """Serve an editor over the Agent Client Protocol, on standard input and output."""
    from .agent import serve

    return await serve(launch)
