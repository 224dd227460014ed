"""`hookhost worker`: does what Temporal hands out, under this host's plugins, gates and budget."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta

from pydantic_core import to_jsonable_python
from temporalio import activity
from temporalio.worker import Worker

from hookhost import ConfigError, Context, HookhostError, JsonlStore, Launch, RunEntry, RunOptions, one_line

from .agents import Answer, see_through
from .console import say, show_event
from .durable import AgentRun, PlanRun, Submission
from .events import StepEnded
from .records import Job, Outcome
from .runs import program_named
from .steps import in_run, perform
from .temporal import connect

BEATS_IN_A_TIMEOUT = 4


@dataclass
class Activities:
    """What one of these raises has Temporal try again, perhaps on another worker. What it returns is final."""

    launch: Launch
    plugin: str
    options: RunOptions

    @activity.defn(name="hookhost-step")
    async def step(self, job: Job) -> Outcome:
        ctx = self.launch.host.context_for(self.plugin)
        try:
            if (program := program_named(job.workflow, ctx)).digest != job.digest:
                raise ConfigError(f"The worker's steps of {job.workflow} are not those that the run began with.")
        except ConfigError as error:
            return Outcome(step=job.step, state="failed", value=str(error))
        outcomes: list[Outcome] = []

        async def work(ctx: Context) -> None:
            outcomes.append(await perform(program, job, ctx))

        async with _heartbeats():
            ended = await in_run(program, work, ctx, self.options)
        return outcomes[0] if outcomes else Outcome(step=job.step, state="failed", value=ended.reason)

    @activity.defn(name="hookhost-announce")
    async def announce(self, event: StepEnded) -> None:
        ctx = self.launch.host.context_for(self.plugin)
        await in_run(program_named(event.workflow, ctx), lambda inner: inner.emit(event), ctx, self.options)

    @activity.defn(name="hookhost-agent")
    async def agent(self, job: Submission) -> Answer:
        ctx, usual = self.launch.host.context_for(self.plugin), self.launch.agent
        options = self.options | {"start_with": job.agent} if job.agent else self.options
        say(f"[session {job.session}] try {activity.info().attempt}")
        async with _heartbeats():
            answer = await see_through(ctx, usual, job.prompt, job.session, job.known, options)
        if answer.status == "failed" and not isinstance((await ctx.store.read(job.session)).entries[-1], RunEntry):
            raise ConnectionError(answer.reason)  # not even the failure was stored, so it was the store's
        return answer.model_copy(update={"output": to_jsonable_python(answer.output, fallback=str)})


async def serve(ctx: Context, launch: Launch) -> None:
    if launch.prompt or launch.options.get("session") or launch.options.get("images"):
        raise ConfigError("A worker takes no prompt and no session. Send it work with `hookhost submit`.")
    if isinstance(ctx.store, JsonlStore):
        raise ConfigError(
            'Workers must share their sessions, or a takeover would repeat calls. Set host.store = "postgres".'
        )
    await ctx.store.summaries(limit=1)  # a store that is out of reach shows now, not at the first job
    settings = ctx.settings
    activities = Activities(launch, ctx.plugin, launch.options | {"commands": False, "listener": show_event})
    worker = Worker(
        await connect(ctx),
        task_queue=settings.task_queue,
        workflows=[PlanRun, AgentRun],
        activities=[activities.step, activities.announce, activities.agent],
        max_concurrent_activities=settings.worker_slots,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=min(settings.takeover_seconds, 10)),
        # Otherwise the package holds each heartbeat back until four fifths of the timeout have passed.
        max_heartbeat_throttle_interval=timedelta(seconds=settings.takeover_seconds / BEATS_IN_A_TIMEOUT),
        # The server ends a run whose output is too large. The package's own check would try it again for ever.
        disable_payload_error_limit=True,
    )
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        async with worker:
            say(f"Working on the queue {settings.task_queue} of {settings.temporal}.")
            await stop.wait()
    except RuntimeError as error:  # an unknown namespace, or a key that is refused
        raise HookhostError(f"Temporal: {one_line(str(error.__cause__ or error), 200)}") from None


@contextlib.asynccontextmanager
async def _heartbeats() -> AsyncIterator[None]:
    async def beat() -> None:
        timeout = activity.info().heartbeat_timeout
        while timeout:
            activity.heartbeat()
            await asyncio.sleep(timeout.total_seconds() / BEATS_IN_A_TIMEOUT)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()
