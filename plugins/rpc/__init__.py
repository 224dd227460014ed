"""`hookhost rpc`: JSON-RPC 2.0 on standard input and output, for several sessions at once.

protocol.py holds the messages, and methods.py what each does. peer.py is JSON-RPC itself, questions.py is what the
client gets asked, and schema.py describes it all.
"""

from typing import TYPE_CHECKING

from hookhost import Context, Registry, hookimpl

if TYPE_CHECKING:
    from hookhost import Launch

HOOKHOST_API = 1


@hookimpl
def register(registry: Registry) -> None:
    registry.front_end("rpc", rpc)


async def rpc(ctx: Context, launch: Launch) -> int:
    """Serve JSON-RPC on standard input and output. `hookhost rpc schema` prints the schema."""
    if launch.prompt == "schema":
        from .schema import schema_text

        launch.stdout.write(schema_text())
        return 0
    from .methods import serve

    return await serve(launch)
