"""Runs that a plugin starts: on their own, or as children of the run that it is in."""

import asyncio
from typing import cast

from ...contracts.agent import Agent
from ...contracts.messages import ToolCall
from ...errors import ConfigError
from ..options import SHORTHANDS, RunOptions, joined, own_settings
from ..run import Run
from ..scope import Scope
from ..state import RunState


def start_run(
    scope: Scope,
    agent: Agent,
    prompt: str | None,
    options: RunOptions,
    *,
    aside: bool = False,
    call: ToolCall | None = None,
) -> Run:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise ConfigError("A run can only be started from async code. Make the function `async def`.") from None
    if isinstance(scope, RunState):
        return scope.runtime.start(
            agent, prompt, _inherited(scope, agent, options), scope, aside, call.id if call else None
        )
    return scope.runtime.start(agent, prompt, options, None, aside, None)


def _inherited(parent: RunState, agent: Agent, given: RunOptions) -> RunOptions:
    unstored = parent.options.get("messages") is not None and not given.get("session")
    options: RunOptions = {
        "model": getattr(agent, "model", None) or parent.model_choice,
        "context": parent.options.get("context"),
        "env": parent.env,
        "can_use_tool": parent.options.get("can_use_tool"),
        "cwd": parent.cwd,
        "messages": () if unstored else None,
        **cast(RunOptions, {name: value for name, value in given.items() if name not in SHORTHANDS}),
    }
    options["settings"] = joined(parent.own_settings, own_settings(given))
    return options
