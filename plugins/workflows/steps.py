"""One try at one step, inside a run of the host's, so that gates, the budget and the log apply."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_core import from_json, to_json

from hookhost import Agent, Context, Result, RunOptions, Suspend, describe, is_own_failure

from .actions import Action, MisfitError
from .events import StepStarted
from .plan import Program
from .records import Job, Outcome
from .values import MAX_VALUE_BYTES, check_storable

MAX_RETRY_DELAY = 3600


async def in_run(
    program: Program, work: Callable[[Context], Awaitable[object]], ctx: Context, options: RunOptions
) -> Result:
    options = options | {"work": lambda inner: work(inner.as_plugin(ctx.plugin))}
    return await ctx.start(Agent(name=program.workflow.name, tools=list(program.tools.values())), **options).outcome()


async def perform(program: Program, job: Job, ctx: Context) -> Outcome:
    action, started = program.actions[job.name], time.perf_counter()
    if not action.decides:
        await ctx.emit(StepStarted(**job.about))
    await asyncio.sleep(0)  # a run that was told to end is cancelled on the loop's next turn
    outcome = await _outcome(action, job, ctx)
    if len(to_json(outcome.value)) > MAX_VALUE_BYTES:
        outcome = Outcome(step=job.step, state="failed", value=f"Its output is over {MAX_VALUE_BYTES:,} bytes.")
    return outcome if action.decides else outcome.model_copy(update={"seconds": time.perf_counter() - started})


async def _outcome(action: Action, job: Job, ctx: Context) -> Outcome:
    step, key = action.step, hashlib.sha256(f"{job.run_id} {job.step}".encode()).hexdigest()[:24]
    retry_in = None
    try:
        async with asyncio.timeout(step.timeout) as clock:
            return Outcome(step=job.step, state="done", value=await action.perform(job.input, job.answer, key, ctx))
    except Suspend as suspension:
        if action.resume:
            return _suspended(job.step, suspension.question)
        reason = "It raised Suspend, but has no parameter named resume."
    except MisfitError as error:
        reason = str(error)
    except BaseException as error:
        if not is_own_failure(error):
            raise
        reason = f"It took more than {step.timeout:g} s." if clock.expired() else describe(error)
        if job.attempt <= step.retries:
            retry_in = min(step.retry_delay * 2 ** min(job.attempt - 1, 32), MAX_RETRY_DELAY)
    storable = reason[:2000].encode(errors="replace").decode()
    return Outcome(step=job.step, state="failed", value=storable, retry_in=retry_in)


def _suspended(step: str, question: Any) -> Outcome:
    """A question is only shown, so what JSON lacks may become text."""
    try:
        check_storable(question := from_json(to_json(question, fallback=str, inf_nan_mode="null")))
    except ValueError as error:
        return Outcome(step=step, state="failed", value=f"Its question has no JSON form: {describe(error)}.")
    return Outcome(step=step, state="suspended", value=question)
