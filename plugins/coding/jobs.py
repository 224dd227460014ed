"""Commands that go on in the background. `bash` starts them, so every rule and hook on `bash` covers them."""

import asyncio
import textwrap
from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from hookhost import Context, ToolError, ToolResult, describe

JOB_TOOLS = frozenset({"bash_output", "kill_shell"})
MAX_RUNNING = 16
MAX_ENDED = 32
MAX_UNREAD_BYTES = 1_000_000
MAX_WAIT_MS = 600_000

Execute = Callable[[Callable[[bytes], None]], Awaitable[int]]


class Job:
    def __init__(self, id: str, command: str, execute: Execute) -> None:
        self.id, self.title = id, textwrap.fill(command[:200], 80, max_lines=1, placeholder="...")
        self.exit_code: int | None = None
        self.end_is_known = False  # to the model
        self._unread, self._lost = bytearray(), 0
        self.task = asyncio.create_task(self._run(execute))

    @property
    def status(self) -> str:
        if not self.task.done():
            return "is running"
        return "was stopped" if self.task.cancelled() else self.task.result()

    def report(self) -> ToolResult:
        """The output since the last report. While it runs, whole lines only, so that no secret is cut in two."""
        ended = self.end_is_known = self.task.done()
        end = len(self._unread) if ended else max(map(self._unread.rfind, (b"\n", b"\r"))) + 1
        gap = f"[Output cut: {self._lost:,} earlier bytes were not kept.]\n" if self._lost else ""
        text = gap + self._unread[:end].decode(errors="replace").rstrip("\n")
        del self._unread[:end]
        self._lost = 0
        details = {"bash_id": self.id, "running": not ended, "exit_code": self.exit_code}
        return ToolResult(content=f"{self.id} {self.status}.\n{text or '(No new output.)'}", details=details)

    async def stop(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self, execute: Execute) -> str:
        try:
            self.exit_code = await execute(self._add)
        except Exception as error:
            return f"failed: {describe(error).rstrip('.')}"
        return f"ended with exit code {self.exit_code}"

    def _add(self, data: bytes) -> None:
        self._unread += data
        if (excess := len(self._unread) - MAX_UNREAD_BYTES) > 0:
            cut = self._unread.find(b"\n", excess) + 1 or excess
            del self._unread[:cut]
            self._lost += cut


class Jobs:
    """A host's jobs. Each belongs to the session that started it, and may outlast that run."""

    def __init__(self) -> None:
        self._sessions: dict[str, dict[str, Job]] = {}

    def start(self, command: str, execute: Execute, ctx: Context) -> ToolResult:
        if bash_output.__name__ not in ctx.tools:
            raise ToolError("Background jobs are off. The user can switch them on with --tool bash_output.")
        jobs = self._sessions.setdefault(ctx.session_id, {})
        ended = [id for id, job in jobs.items() if job.task.done()]
        if len(jobs) - len(ended) >= MAX_RUNNING:
            raise ToolError(f"{MAX_RUNNING} jobs are running already. Stop one with kill_shell first.")
        # The count is in the session, so that after a resume an old id does not name a new job.
        number = ctx.state.get("jobs", 0) + 1
        while (id := f"job{number}") in jobs:
            number += 1
        ctx.state["jobs"] = number
        for old in ended[:-MAX_ENDED]:
            del jobs[old]
        job = jobs[id] = Job(id, command, execute)
        ctx.in_background(job.task, id=id, type="shell", description=job.title, command=command)
        told = f"Started {id}. You will be told when it ends. bash_output reads its output, or waits for it."
        return ToolResult(content=told, details={"bash_id": id})

    def find(self, id: str, session: str) -> Job:
        jobs = self._sessions.get(session, {})
        if id not in jobs:
            known = f"These exist: {', '.join(jobs)}." if jobs else "Jobs end when hookhost exits."
            raise ToolError(f"There is no job {id}. {known}")
        return jobs[id]

    @property
    def ever_started(self) -> bool:
        return bool(self._sessions)

    def news(self, session: str) -> str:
        """The ends that the model has yet to hear of, which count as told from now on."""
        lines = []
        for job in self._sessions.get(session, {}).values():
            if job.task.done() and not job.end_is_known:
                job.end_is_known = True
                lines.append(f"Background {job.id} (`{job.title}`) {job.status}. bash_output has its output.")
        return "\n".join(lines)

    async def close(self) -> list[Job]:
        """Stop the jobs that are running, and return them."""
        running = [job for jobs in self._sessions.values() for job in jobs.values() if not job.task.done()]
        await asyncio.gather(*(job.stop() for job in running))
        return running


async def bash_output(
    ctx: Context, bash_id: str, timeout: Annotated[int, Field(ge=0, le=MAX_WAIT_MS)] = 0
) -> ToolResult:
    """Get a background job's status and new output. First wait up to timeout milliseconds for it to end.

    Jobs are killed when the session's process exits, so wait for those that matter before your final answer.
    """
    job = ctx.service(Jobs).find(bash_id, ctx.session_id)
    await asyncio.wait([job.task], timeout=timeout / 1000)
    return job.report()


async def kill_shell(ctx: Context, shell_id: str) -> ToolResult:
    """Stop a background job and all that it started, and get its last output."""
    job = ctx.service(Jobs).find(shell_id, ctx.session_id)
    await job.stop()
    return job.report()
