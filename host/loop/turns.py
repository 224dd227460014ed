"""The loop."""

from ..contracts.data import unchecked
from ..events import TurnEnd, TurnStart
from .assemble import assemble
from .decide import NextTurn, decide
from .execute import execute
from .reloading.catching_up import catch_up
from .request import request
from .result import Ending, Step
from .setup.begin import begin
from .state import RunState
from .teams.agents import take_over


async def take_turns(run: RunState, prompt: str | None, *, just_one: bool) -> Ending:
    upcoming = await begin(run, prompt)
    while isinstance(upcoming, NextTurn):
        if run.steps and upcoming.reason != "pause":
            await catch_up(run)
        await take_over(run)
        turn = len(run.steps) + 1
        await run.emit(unchecked(TurnStart, turn=turn, reason=upcoming.reason, forced_by=upcoming.forced_by))
        if upcoming.reason != "tool_results":
            await run.store_states()  # a prompt may have changed the rules, and a replay or a resume must know it
        run.checkpoint()

        # A resumed turn has its reply already, and only some of its calls are left.
        if not run.projection.open_calls:
            if upcoming.reason != "pause":  # a provider that paused wants the very same request back
                await assemble(run)
            await run.record(await request(run))

        reply = run.projection.latest_reply()
        try:
            await execute(run, reply)
        finally:
            run.steps.append(Step(reply, run.projection.latest_results()))

        await run.emit(unchecked(TurnEnd, turn=turn))
        await run.store_states()
        run.checkpoint()

        upcoming = await decide(run, run.steps[-1])
        if just_one and isinstance(upcoming, NextTurn):
            await take_over(run)
            return Ending("unfinished")
    return upcoming
