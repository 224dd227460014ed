"""`hookhost why`"""

from typing import Annotated

import typer

from ..loop.host import Host
from .looking import ask_host
from .options import (
    AllowRules,
    AskRules,
    DenyRules,
    Disable,
    Mode,
    ModelName,
    Sandbox,
    Set,
    coding_agent,
    flag_layers,
    policy,
)
from .screen import show


def why(
    call: Annotated[
        str, typer.Argument(help="""Such as 'bash(rm -rf build)', 'edit(src/a.py)' or 'tool({"key": 1})'.""")
    ],
    mode: Mode = None,
    allow: AllowRules = None,
    ask: AskRules = None,
    deny: DenyRules = None,
    sandbox: Sandbox = False,
    model: ModelName = None,
    disable: Disable = None,
    assignments: Set = None,
) -> None:
    """Show each plugin's verdict on a call, and the rule and file behind it. The call does not run."""
    settings = policy(mode, allow, ask, deny, sandbox)

    async def explain(host: Host) -> str:
        return await host.context_for("host").why(call, coding_agent(), settings=settings)

    show(ask_host(explain, flag_layers(assignments, disable, model)))
