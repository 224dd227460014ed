"""Runs the checks of the set-up, in a run that never begins. No event fires and no plugin's task starts."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from ...concurrency import call_off_loop, in_thread, is_own_failure
from ...contracts.agent import Agent
from ...contracts.findings import Finding
from ...errors import ConfigError, describe
from ...registry.generation import Generation, Sources
from ...registry.settings import pair_layers
from ...session.memory import MemoryStore
from ..assemble import select_tools
from ..context import Context
from ..reloading.lifetime import close_generation
from ..reloading.reload import Reloader
from ..scope import Runtime
from ..setup.models import choose_model
from ..setup.opening import open_session
from ..state import RunState


async def run_checks(sources: Sources, found: Generation, agent: Agent) -> list[tuple[str, Finding]]:
    """Each finding with its topic. The plugins that are broken in `found` are left out."""
    broken = pair_layers({"disable": [each.name for each in found.plugins if each.standing == "broken"]}, "doctor")
    generation = Generation(replace(sources, overrides=[*sources.overrides, *broken]), found)
    runtime = Runtime(generation, MemoryStore(), [], Context, _no_child, {}, Reloader(sources, None, list))
    run = RunState(runtime, agent, {"messages": ()}, None, False)
    try:
        run.outlet.chains = {}
        await open_session(run)
        checks: list[tuple[str, Callable[[], Any]]] = [
            ("model", functools.partial(_check_model, run)),
            ("agent", functools.partial(_check_tools, run)),
        ]
        checks += [
            (each.plugin, functools.partial(each.value, run.context_for(each.plugin)))
            for each in generation.registrations.all()
            if each.kind == "check"
        ]
        deadline = generation.host_settings.handler_deadline
        return [(topic, finding) for topic, check in checks for finding in await _findings(check, deadline)]
    finally:
        await close_generation(run.emit, generation)
        await run.outlet.close()


async def _check_model(run: RunState) -> list[Finding]:
    run.model = await choose_model(run)
    return [Finding("ok", f"Runs use {run.model.name}. No request was sent to try it.")]


async def _check_tools(run: RunState) -> list[Finding]:
    await select_tools(run)
    run.visible_tools = tuple(run.tools)
    return [Finding("ok", f"Its tools are: {', '.join(run.tools) or 'none'}.")]


async def _findings(check: Callable[[], Any], deadline: float) -> list[Finding]:
    try:
        async with asyncio.timeout(deadline):
            findings = await in_thread(functools.partial(list, await call_off_loop(check) or ()))
        if not all(isinstance(each, Finding) and each.level in ("ok", "note", "fault") for each in findings):
            raise TypeError('a check must give a list of Findings, each "ok", "note" or "fault"')
        return list(findings)
    except ConfigError as error:
        return [Finding("fault", str(error))]
    except BaseException as error:
        if not is_own_failure(error):
            raise
        why = f"it took more than {deadline:g} s" if isinstance(error, TimeoutError) else describe(error)
        return [Finding("fault", f"A check failed: {why}.", "Tell the plugin's author.")]


def _no_child(*_: object) -> NoReturn:
    raise ConfigError("A check cannot run an agent.")
