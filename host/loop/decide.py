"""Decide: after a turn, take another for a stated reason, or end the run."""

import itertools
import re
from typing import Any, NamedTuple

from pydantic import ValidationError

from ..contracts.messages import UserMessage
from ..errors import describe
from ..events import Continue, Stop
from ..events.dispatch import Handler
from ..events.input import Queue
from ..events.run import TurnReason
from .result import Ending, Halt, Step
from .setup.prompts import submit
from .state import MAX_QUEUED, RunState

MISFIT = "That answer does not fit the schema:"


class NextTurn(NamedTuple):
    reason: TurnReason
    forced_by: tuple[str, ...] = ()


async def decide(run: RunState, step: Step) -> NextTurn | Ending:
    reply = step.message
    final = next((each for each in step.results if each.tool in run.agent.stop_at and not each.is_error), None)

    if reply.stop_reason == "refusal":
        return Ending("failed", f"The model refused. {reply.stop_detail or reply.text}".strip())
    if wishes := run.wishes:
        run.wishes = []
        return await _continue(run, wishes)
    if reply.stop_reason == "pause" and final is None:
        return NextTurn("pause")
    if await _deliver(run, "steering"):
        return NextTurn("steering")
    if step.results and final is None:
        return NextTurn("tool_results")
    if reply.stop_reason == "length" and final is None:
        return Ending("limit", "The reply was cut off at the model's limit on output tokens.")
    if await _deliver(run, "follow_up"):
        return NextTurn("follow_up")

    text = final.text if final else reply.text
    try:
        returned = final is not None and final.call_id in run.returned
        output = _validated(run, run.returned[final.call_id] if final and returned else text, from_tool=returned)
    except ValidationError as error:
        return await _ask_for_valid_output(run, describe(error))
    return await _stop(run, text) or Ending("done", output=output)


async def _deliver(run: RunState, kind: Queue) -> bool:
    """All steering goes in at once. Each follow-up gets its own answer."""
    queue, delivered = run.queues[kind], 0
    while queue and not (delivered and kind == "follow_up"):
        if delivered == MAX_QUEUED:
            raise Halt(Ending("limit", f"Reached the limit of {MAX_QUEUED:,} steering messages in one turn."))
        # It stays queued until it is stored, so that an abort hands it back.
        await submit(run, UserMessage(content=queue[0]))
        if queue:
            queue.popleft()
        delivered += 1
    return delivered > 0


async def _stop(run: RunState, text: str) -> NextTurn | None:
    if not run.aside:
        outcome = await run.dispatch(Stop(text=text, continuations=run.continuations))
        run.checkpoint()
        if wishes := outcome.all(Continue):
            return await _continue(run, wishes)
    for kind in run.queues:  # a message may have come while the handlers ran
        if await _deliver(run, kind):
            return NextTurn(kind)
    run.takes_messages = False
    return None


async def _continue(run: RunState, wishes: list[tuple[Handler, Continue]]) -> NextTurn:
    run.continuations += 1
    for handler, wish in wishes:
        await run.tell_model(wish.reason, handler.plugin)
    return NextTurn("continuation", tuple(handler.name for handler, _ in wishes))


def _validated(run: RunState, answer: Any, *, from_tool: bool) -> Any:
    if (adapter := run.agent.output_adapter) is None:
        return answer
    if from_tool:
        return adapter.validate_python(answer)
    try:
        return adapter.validate_json(answer)
    except ValidationError:
        # Models often put JSON in a code fence, whatever they are told.
        if fenced := re.search(r"```(?:json)?\s*\n(.*)\n\s*```", answer, re.DOTALL | re.IGNORECASE):
            return adapter.validate_json(fenced[1])
        raise


async def _ask_for_valid_output(run: RunState, problem: str) -> NextTurn | Ending:
    """The tries are counted in the history, so that the count holds from one `host.step` to the next."""
    since_prompt = itertools.takewhile(
        lambda each: each.role != "user" or each.source, reversed(run.projection.messages)
    )
    tries = 1 + sum(each.role == "user" and each.text.startswith(MISFIT) for each in since_prompt)
    if tries > run.agent.output_retries:
        return Ending("failed", f"The answer did not fit the output type in {tries} tries: {problem}")
    request = f"{MISFIT} {problem}\nAnswer again, with only the JSON."
    await run.record(UserMessage(content=request, source="host"))
    return NextTurn("output")
