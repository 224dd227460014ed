"""The order of steps, for every engine.

One pass goes through the plan from its start, takes what is recorded as it is, and runs what can run. It ends when
nothing more can, and a resume is another pass. Temporal replays this code, so it is deterministic: it reads no clock,
and runs none of the user's code. Even a condition is a step, whose answer is recorded.
"""

import asyncio
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic_core import to_json

from hookhost import WorkflowResult

from .events import StepEnded
from .plan import Node
from .records import Job, Outcome, Progress, Record, Settled
from .values import MAX_VALUE_BYTES


class Engine(Protocol):
    async def perform(self, job: Job) -> Outcome:
        """Try a step."""

    async def announce(self, event: StepEnded) -> None:
        """Fire the event, and wait for its handlers."""

    async def save(self, record: Record) -> None:
        """Keep a record, and apply it to the run's progress."""


class Stuck(Exception):
    """This way leads no further until a resume."""


@dataclass
class Place:
    """The numbers of the loops around a step, and the outputs that `after` can wait for there."""

    loops: str = ""
    outputs: dict[str, asyncio.Future[Any]] = field(default_factory=dict)


NOT_RUN, STUCK = object(), object()


async def advance(progress: Progress, engine: Engine) -> WorkflowResult:
    try:
        output = await Pass(progress, engine).run(progress.header.plan, progress.input, Place())
        result = progress.result("done", output)
    except Stuck:
        result = progress.result("failed" if progress.failures else "suspended")
    await engine.save(Settled(result=result))
    return result


class Pass:
    def __init__(self, progress: Progress, engine: Engine) -> None:
        self._progress, self._engine = progress, engine

    async def run(self, node: Node, value: Any, place: Place) -> Any:
        match node.kind:
            case "step":
                value = await self._step(node.name, node.name + place.loops, value)
                if node.name in place.outputs:
                    place.outputs[node.name].set_result(value)
                return value
            case "line":
                for part in node.parts:
                    value = await self.run(part, value, place)
                return value
            case "workflow":
                return await self._lines(node, value, place)
            case "parallel":
                outputs = await _together(self.run(part, value, place) for part in node.parts)
                return dict(zip((part.name for part in node.parts), outputs, strict=True))
            case "branch":
                for condition, part in zip(node.conditions, node.parts, strict=False):
                    if await self.run(condition, value, place):
                        return await self.run(part, value, place)
                has_otherwise = len(node.parts) > len(node.conditions)
                return await self.run(node.parts[-1], value, place) if has_otherwise else value
            case "foreach":
                return await self._each(node, value, place)
            case "dountil":
                return await self._until(node, value, place)

    async def _lines(self, node: Node, value: Any, place: Place) -> Any:
        """The output is that of the last line that ran. One that is after a step which never runs does not."""
        for name in (name for line in node.parts for name in line.after):
            place.outputs.setdefault(name, asyncio.get_running_loop().create_future())
        outputs = await _together(self._line(line, value, place) for line in node.parts)
        return next(output for output in reversed(outputs) if output is not NOT_RUN)

    async def _line(self, line: Node, value: Any, place: Place) -> Any:
        rest = NOT_RUN
        try:
            if line.after:
                outputs = {name: await place.outputs[name] for name in line.after}
                if NOT_RUN in outputs.values():
                    return NOT_RUN
                if STUCK in outputs.values():
                    raise Stuck
                value = outputs if len(outputs) > 1 else outputs[line.after[0]]
            return await self.run(line, value, place)
        except Stuck:
            rest = STUCK
            raise
        finally:
            for each in line.steps(looped=False) if place.outputs else ():
                if (output := place.outputs.get(each.name)) and not output.done():
                    output.set_result(rest)

    async def _each(self, node: Node, items: Any, place: Place) -> list[Any]:
        (part,) = node.parts
        if not isinstance(items, list):
            raise await self._fail(part.name + place.loops, f"foreach needs a list, not {to_json(items).decode():.60}.")
        slots = asyncio.Semaphore(node.limit)

        async def one(number: int, item: Any) -> Any:
            async with slots:
                return await self.run(part, item, Place(f"{place.loops}[{number}]"))

        return await _together(one(*each) for each in enumerate(items))

    async def _until(self, node: Node, value: Any, place: Place) -> Any:
        (part,), (condition,) = node.parts, node.conditions
        for number in range(node.limit):
            inside = Place(f"{place.loops}[{number}]")
            value = await self.run(part, value, inside)
            if await self.run(condition, value, inside):
                return value
        raise await self._fail(part.name + place.loops, f"Its condition did not hold in {node.limit} rounds.")

    async def _step(self, name: str, step: str, value: Any) -> Any:
        progress = self._progress
        if (outcome := progress.outcomes.get(step)) is None:
            if progress.failures:  # steps under way finish, but no other starts
                raise Stuck
            if len(to_json(value)) > MAX_VALUE_BYTES:
                raise await self._fail(step, f"Its input is over {MAX_VALUE_BYTES:,} bytes.")
            outcome = await self._try(name, step, value)
        if outcome.state != "done":
            raise Stuck
        return outcome.value

    async def _try(self, name: str, step: str, value: Any) -> Outcome:
        header, answer = self._progress.header, self._progress.answers.get(step)
        run = {"run_id": header.id, "workflow": header.plan.name, "digest": header.digest}
        job = Job(**run, name=name, step=step, input=value, answer=answer, attempt=1)
        while (outcome := await self._perform(job)).retry_in is not None:
            await asyncio.sleep(outcome.retry_in)
            job = job.model_copy(update={"attempt": job.attempt + 1})
        return outcome

    async def _perform(self, job: Job) -> Outcome:
        """The last try is saved before it is announced, so a crash in a slow handler does not repeat the step."""
        outcome = await self._engine.perform(job)
        if outcome.retry_in is None:
            await self._engine.save(outcome)
        if outcome.seconds is not None:
            ended = StepEnded(**job.about, state=outcome.state, value=outcome.value, seconds=outcome.seconds)
            await self._engine.announce(ended)
        return outcome

    async def _fail(self, step: str, reason: str) -> Stuck:
        if not self._progress.failures:
            await self._engine.save(Outcome(step=step, state="failed", value=reason))
        return Stuck()


async def _together(jobs: Iterable[Coroutine[Any, Any, Any]]) -> list[Any]:
    """Each goes as far as it can, even if another is stuck."""
    outputs = await asyncio.gather(*jobs, return_exceptions=True)
    if errors := [each for each in outputs if isinstance(each, BaseException)]:
        raise next((each for each in errors if not isinstance(each, Stuck)), errors[0])
    return outputs
