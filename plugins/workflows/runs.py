"""Starting and resuming. Whatever can be refused is refused here, before an engine keeps anything."""

import secrets
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from hookhost import ConfigError, Context, RunOptions, ToolError, Workflow, WorkflowResult, did_you_mean

from .actions import MisfitError, as_json, checked
from .commands import need_temporal
from .embedded import EmbeddedRuns
from .plan import Program, changes
from .records import Header, Resumed, Standing
from .values import MAX_VALUE_BYTES

if TYPE_CHECKING:
    from .temporal import TemporalRuns


async def runs_for(ctx: Context) -> EmbeddedRuns | TemporalRuns:
    if not ctx.settings.temporal:
        return EmbeddedRuns(ctx)
    need_temporal(ctx)
    from .temporal import TemporalRuns, connect

    return TemporalRuns(await connect(ctx), ctx)


def program_named(name: str, ctx: Context) -> Program:
    known = ctx.services(Workflow)
    if name not in known:
        hint = did_you_mean(name, known) or f" Plugins define: {', '.join(known) or 'none'}."
        raise ConfigError(f"No workflow is named {name}.{hint}")
    return program_of(known[name], ctx)


def program_of(workflow: Workflow, ctx: Context) -> Program:
    programs: dict[str, Program] = ctx.lasting.setdefault("programs", {})
    if workflow.name not in programs or programs[workflow.name].workflow is not workflow:
        programs[workflow.name] = Program(workflow)
    return programs[workflow.name]


async def start(workflow: Workflow, input: Any, ctx: Context, options: RunOptions) -> WorkflowResult:
    program = program_of(workflow, ctx)
    input = _as_json(input, program.input, f"The input of {workflow.name}")
    cwd = Path(options.get("cwd") or ctx.cwd).resolve()
    limits = {name: value for name in ("mode", "ask", "deny", "sandbox") if (value := options.get(name))}
    header = Header(
        id=secrets.token_hex(6), time=time.time(), cwd=str(cwd), plan=program.plan, digest=program.digest, limits=limits
    )
    return await (await runs_for(ctx)).start(program, header, input, options)


async def resume(
    workflow: Workflow, id: str, data: Any, step: str | None, ctx: Context, options: RunOptions
) -> WorkflowResult:
    program = program_of(workflow, ctx)
    return await (await runs_for(ctx)).resume(program, id, lambda now: _resumed(program, now, data, step), options)


def for_model(result: WorkflowResult) -> Any:
    match result.status:
        case "done":
            return result.output
        case "suspended":
            waiting = to_json(result.waiting).decode()
            return f"Run {result.id} is not finished. It waits for a person to resume it: {waiting}"
        case _:
            raise ToolError(f"Run {result.id} failed. {result.reason}")


def _resumed(program: Program, standing: Standing, data: Any, step: str | None) -> Resumed:
    result, plan = standing.result, standing.header.plan
    run, waiting = f"Run {result.id}", [each.step for each in result.waiting]
    if result.status in ("done", "running"):
        raise ConfigError(f"{run} is {result.status}, and waits for nothing.")
    if plan.name != program.plan.name:
        raise ConfigError(f"{run} is of the workflow {plan.name}, not {program.plan.name}.")
    if changed := changes(plan, program.plan):
        raise ConfigError(
            f"The steps of {plan.name} changed since run {result.id} began: {changed}. "
            "Put them back to resume it, or start a new run."
        )
    if result.status != "suspended":
        if data is not None or step is not None:
            raise ConfigError(f"{run} is {result.status}, not suspended. Resume it with no data first.")
        return Resumed(count=standing.resumes)
    if step is None and _suspends_in_one_place(program):
        step = waiting[0]
    if step is None or step not in waiting or data is None:
        raise ConfigError(f"{run} waits at {', '.join(waiting[:20])}. Give that step and its resume data.")
    adapter = program.actions[step.partition("[")[0]].resume
    assert adapter
    data = _as_json(data, adapter, f"{run} stays suspended. The resume data of {step}")
    return Resumed(count=standing.resumes, step=step, data=data)


def _suspends_in_one_place(program: Program) -> bool:
    """Otherwise an answer that is sent twice, or late, could be taken for the next question's."""
    everywhere, unlooped = ([each for each in program.plan.steps(looped=x) if each.suspends] for x in (True, False))
    return len(everywhere) == len(unlooped) == 1


def _as_json(value: Any, adapter: TypeAdapter[Any], what: str) -> Any:
    try:
        if len(to_json(value := as_json(value, what))) > MAX_VALUE_BYTES:
            raise ConfigError(f"{what} is over {MAX_VALUE_BYTES:,} bytes.")
        checked(adapter, value, what)
    except MisfitError as error:
        raise ConfigError(str(error)) from None
    return value
