"""Moves a run to the latest generation of plugins. That happens only before a turn, never in one."""

from ..setup.models import find_model
from ..state import RunState
from ..teams.agents import check_plugins


async def catch_up(run: RunState) -> None:
    """Between two turns."""
    reloader = run.runtime.reloader
    tools = (run.tools.get(call.name) for call in run.steps[-1].message.tool_calls)
    if reloader.watching and any(tool and tool.value.effect != "read" for tool in tools):
        await reloader.look()  # the agent may have written an extension, and be about to use it
        if run.reload_problem != reloader.problem and reloader.problem:
            await run.tell_model(reloader.problem, "host")
        run.reload_problem = reloader.problem
    if await use_latest(run):
        check_plugins(run)
        run.model, run.prompt_is_stale = await find_model(run, run.model), True


async def use_latest(run: RunState) -> bool:
    """Returns whether the run has moved."""
    await run.runtime.reloader.ready()
    if run.generation is run.runtime.generation:
        return False
    run.use(run.runtime.generation)
    run.runtime.reloader.sweep_soon()
    return True
