"""The end of a run: settle its session, and announce how it went."""

import asyncio

from ...contracts.entries import TITLE, RunEntry
from ...events import Interrupt, LimitReached, RunEnd, RunFailed, RunSuspended, SessionEnd
from ...registry.settings import pair_layers
from ..execute import abandon_calls
from ..options import GUARDS, joined, policy_in
from ..result import Ending, Halt, Result, Spent
from ..state import RunState
from ..status import session_spent
from .opening import release_session


def ending_of(run: RunState, work: asyncio.Task[Ending]) -> Ending:
    if work.cancelled():
        return run.outlet.ending or Ending("aborted", "Interrupted.")
    match work.exception():
        case None:
            return work.result()
        case Halt(ending=ending):
            return ending
        case error:
            return Ending.of(error)


async def finish(run: RunState, ending: Ending, handed_back: list[str]) -> tuple[Ending, Result]:
    run.takes_messages = False
    queued = handed_back + run.take_queued()
    session = run.opened
    if await run.hold.abandon():
        unchecked = run.session.withdraw_prompts()  # they did not pass their checks, so no later run may send them
        queued = queued if ending.status == "blocked" else unchecked + queued
    await _announce(run, ending, queued)
    if session:
        try:
            await _close_session(run, ending)
        except Exception as error:
            ending = Ending.of(error) if ending.status == "done" else ending

    output = ending.output
    if (
        output is None
        and ending.status != "blocked"
        and run.steps
        and run.agent.output_adapter is None
        and not run.agent.stop_at
    ):
        output = run.steps[-1].message.text
    spent, messages = run.spent, session.projection.history() if session else []
    run.unreported = Spent()
    result = Result(
        ending.status,
        ending.reason,
        output,
        run.session_id,
        spent.usage,
        spent.cost,
        messages,
        run.steps,
        queued,
        run.denied,
        run.deferred,
        run.agent,
    )
    await run.emit(RunEnd(**{name: getattr(result, name) for name in RunEnd.model_fields}))
    await run.outlet.close()
    return ending, result


async def _announce(run: RunState, ending: Ending, queued: list[str]) -> None:
    match ending.status:
        case "aborted":
            await run.emit(Interrupt(queued=tuple(queued)))
        case "limit":
            await run.emit(LimitReached(reason=ending.reason, plugin=ending.plugin))
        case "waiting":
            await run.emit(RunSuspended(reason=ending.reason, calls=tuple(run.deferred)))
        case "failed" | "invalid":
            await run.emit(RunFailed(reason=ending.reason))


async def _close_session(run: RunState, ending: Ending) -> None:
    try:
        if run.steps and ending.status != "waiting":
            await abandon_calls(run)
        await run.emit(SessionEnd(session_id=run.session_id))
        await run.store_states()
        forked = run.options.get("fork") and ending.status == "done"
        if run.session.changed or run.spent.usage.total_tokens or forked:  # a run that never began leaves no trace
            await record_ending(run, ending)
    finally:
        await release_session(run)


async def record_ending(run: RunState, ending: Ending) -> None:
    spent, kept = session_spent(run), None
    if run.unchosen and ending.status == "waiting":
        kept = joined(policy_in(run.generation.overrides, GUARDS), run.unchosen[0])
    await run.append(
        RunEntry,
        agent=run.agent.name,
        model=run.model.name if run.steps else None,
        status=ending.status,
        reason=ending.reason,
        plugin=ending.plugin,
        settings=kept,
        policy=policy_in([*run.generation.overrides, *pair_layers(run.own_settings, "")]),
        usage=spent.usage,
        known_cost=spent.known_cost,
        all_priced=spent.all_priced,
        title=run.projection.state.get(TITLE, {}).get("text", ""),
    )
