"""The client's side of Temporal: start a run there, resume it, and wait until it settles."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from hookhost import ConfigError, Context, HookhostError, RunOptions, WorkflowResult, one_line

from .agents import Answer
from .durable import STANDING, AgentRun, PlanRun, Submission
from .plan import Program
from .records import FORMAT_VERSION, Header, Progress, Resumed, Standing
from .values import MAX_VALUE_BYTES

LONGEST_PAUSE = 1
ENDED = "It was ended in Temporal."
CONNECT_TIMEOUT = timedelta(seconds=10)
ALIVE_OR_DONE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.PAUSED, WorkflowExecutionStatus.COMPLETED)


async def connect(ctx: Context) -> Client:
    settings = ctx.settings
    if (known := ctx.lasting.get("client")) is None or known[0] != settings:
        if "://" in settings.temporal:  # the client would follow it, and might send the key in the clear
            raise ConfigError("workflows.temporal is HOST:PORT, not a URL. For TLS, set workflows.tls.")
        try:
            client = await Client.connect(
                settings.temporal,
                namespace=settings.namespace,
                tls=settings.tls or bool(settings.api_key),
                api_key=settings.api_key.get_secret_value() if settings.api_key else None,
                connect_timeout=CONNECT_TIMEOUT,
                data_converter=pydantic_data_converter,
            )
        except (RuntimeError, ValueError) as error:
            raise HookhostError(
                f"Temporal at {settings.temporal} cannot be reached: {one_line(str(error), 200)}"
            ) from None
        known = ctx.lasting["client"] = settings, client
    connected: Client = known[1]
    return connected


class TemporalRuns:
    def __init__(self, client: Client, ctx: Context) -> None:
        self._client, self._ctx = client, ctx

    async def start(self, program: Program, header: Header, input: Any, options: RunOptions) -> WorkflowResult:
        _refuse(options)
        with _explained():
            await self._client.start_workflow(
                PlanRun.run,
                args=[header, input, self._ctx.settings.takeover_seconds],
                id=header.id,
                task_queue=self._ctx.settings.task_queue,
                memo={STANDING: Progress(header).standing("running")},
            )
        self._ctx.notify(f"Run {header.id} is with the workers of {self._ctx.settings.task_queue}.")
        return await self._settled(header.id)

    async def resume(
        self, program: Program, id: str, decide: Callable[[Standing], Resumed], options: RunOptions
    ) -> WorkflowResult:
        _refuse(options)
        if (execution := await self._describe(id)).status not in ALIVE_OR_DONE:
            raise ConfigError(f"Run {id} was ended in Temporal, and cannot be resumed.")
        resumed = decide(await _standing(execution))
        with _explained():
            try:
                await self._client.get_workflow_handle(id).execute_update(PlanRun.resume, resumed)
            except (WorkflowUpdateFailedError, RPCError) as error:
                if isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND:
                    raise
                raise ConfigError(f"Run {id} was resumed by another process. Nothing was changed.") from None
            except WorkflowUpdateRPCTimeoutOrCancelledError as error:
                if isinstance(error.__cause__, asyncio.CancelledError):  # the client turns that into this
                    raise error.__cause__ from None
                raise HookhostError(f"No worker answered in time. Run {id} may yet be resumed.") from None
        return await self._settled(id)

    async def standing(self, id: str) -> Standing:
        standing = await _standing(execution := await self._describe(id))
        if execution.status not in ALIVE_OR_DONE:
            with _explained():
                try:
                    await self._client.get_workflow_handle(id).result()
                except WorkflowFailureError as error:
                    return _ended(standing, f"{ENDED} {one_line(str(error.cause), 300)}")
        return standing

    async def all(self) -> list[Standing]:
        with _explained():
            found = self._client.list_workflows("WorkflowType = 'hookhost-workflow'")
            return [await _standing(each) async for each in found if each.task_queue == self._ctx.settings.task_queue]

    async def _describe(self, id: str) -> WorkflowExecution:
        with _explained():
            try:
                execution = await self._client.get_workflow_handle(id).describe()
                if execution.workflow_type == "hookhost-workflow":
                    return execution
            except RPCError as error:
                if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
                    raise
        raise ConfigError(f"No workflow's run has the id {id[:100]}.")

    async def _settled(self, id: str) -> WorkflowResult:
        pause = 0.02
        while (result := (await self.standing(id)).result).status == "running":
            await asyncio.sleep(pause := min(pause * 1.3, LONGEST_PAUSE))
        if result.status == "done":
            with _explained():
                result = await self._client.get_workflow_handle(id, result_type=WorkflowResult).result()
        return result


async def submit(
    ctx: Context, prompt: str, agent: str | None, session: str | None, *, wait: bool
) -> tuple[str, Answer | None]:
    if not prompt.strip() or len(prompt := prompt.encode(errors="replace").decode()) > MAX_VALUE_BYTES // 4:
        raise ConfigError(f"Give a prompt of 1 to {MAX_VALUE_BYTES // 4:,} characters.")
    stored = await ctx.store.read(session) if session else None
    id, known = (stored.header.id, len(stored.entries)) if stored else (secrets.token_hex(6), 0)
    with _explained():
        try:
            handle = await (await connect(ctx)).start_workflow(
                AgentRun.run,
                args=[Submission(session=id, known=known, prompt=prompt, agent=agent), ctx.settings.takeover_seconds],
                id=f"session-{id}",
                task_queue=ctx.settings.task_queue,
            )
        except WorkflowAlreadyStartedError:
            raise ConfigError(f"Session {id} has a prompt with the workers already. Wait for its answer.") from None
        if not wait:
            return id, None
        ctx.notify(f"[session {id}] is with the workers of {ctx.settings.task_queue}.")
        return id, await handle.result()


async def _standing(execution: WorkflowExecution) -> Standing:
    fields = await execution.memo_value(STANDING)
    if (version := fields["header"]["version"]) > FORMAT_VERSION:
        raise ConfigError(
            f"Run {execution.id} has format version {version}, from a newer hookhost. Upgrade to open it."
        )
    standing = Standing.model_validate(fields)
    return standing if execution.status in ALIVE_OR_DONE else _ended(standing, ENDED)


def _ended(standing: Standing, reason: str) -> Standing:
    ended = standing.result.model_copy(update={"status": "ended", "reason": reason, "waiting": ()})
    return standing.model_copy(update={"result": ended})


def _refuse(options: RunOptions) -> None:
    """A worker would ignore them, and one may have been meant as a guard."""
    for name in (name for name, value in options.items() if value and name != "listener"):
        raise ConfigError(f"On Temporal, a run has its worker's settings. Give {name} to `hookhost worker`.")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (RPCError, WorkflowFailureError) as error:
        raise HookhostError(f"Temporal: {one_line(str(error.__cause__ or error), 300)}") from None
