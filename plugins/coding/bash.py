"""The `bash` tool, and `powershell`, which goes through it."""

import asyncio
import functools
import shlex
import time
from typing import Annotated

from pydantic import Field

from hookhost import Context, ToolError, ToolResult, Workspace

from .jobs import Jobs

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 3_600_000
MAX_COMMAND_BYTES = 100_000  # Linux passes no argument over 128 KB
KEPT_BYTES = 4_000_000  # of the start, and as much again of the end
PROGRESS_SECONDS = 0.1
PROGRESS_BYTES = 8192
NO_PWSH = "PowerShell is not installed: there is no pwsh on the PATH."

# Nobody is there to type, so nothing may wait for an editor, a pager or a password.
UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
}


async def bash(
    ctx: Context,
    command: str,
    timeout: Annotated[int, Field(gt=0, le=MAX_TIMEOUT_MS)] = DEFAULT_TIMEOUT_MS,
    description: str = "",
    run_in_background: Annotated[
        bool, Field(description="Return at once with a job's id. No timeout applies.")
    ] = False,
) -> ToolResult:
    """Run a bash command in the working folder, in a new shell with no input. timeout is in milliseconds."""
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Put long text in a file with write first.")
    workspace = ctx.service(Workspace)
    execute = functools.partial(workspace.execute, command, ctx.cwd, {**ctx.env, **UNATTENDED, "PWD": str(ctx.cwd)})
    if run_in_background:
        return ctx.service(Jobs).start(command, execute, ctx)
    output, started, status = Output(ctx), time.monotonic(), None
    try:
        async with asyncio.timeout(timeout / 1000):
            status = await execute(output.add)
        problem = f"Exit code {status}" if status else ""
    except TimeoutError:
        problem = f"The command timed out after {timeout:,} ms, and was killed."
    finally:
        output.report(final=True)
    text = "\n".join(filter(None, [problem, output.text()]))
    details = {"exit_code": status, "seconds": round(time.monotonic() - started, 3), "bytes": output.size}
    return ToolResult(content=text or "(No output.)", details=details, is_error=bool(problem))


async def powershell(ctx: Context, command: str) -> ToolResult:
    """Run a PowerShell command in the working folder, in a new shell with no input."""
    result = await bash(ctx, f"exec pwsh -NoProfile -NonInteractive -Command {shlex.quote(command)}")
    if result.text.startswith("Exit code 127\n") and "exec: pwsh:" in result.text:
        return ToolResult(content=NO_PWSH, details=result.details, is_error=True)
    return result


class Output:
    """A command's output in bounded memory, shown as progress at a bounded rate."""

    def __init__(self, ctx: Context) -> None:
        self.size = 0
        self._ctx = ctx
        self._head, self._tail, self._unreported = bytearray(), bytearray(), bytearray()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        self._unreported += data
        del self._tail[:-KEPT_BYTES]
        if len(self._unreported) > PROGRESS_BYTES:
            start = self._unreported.find(b"\n", -PROGRESS_BYTES)
            self._unreported[: start if start >= 0 else None] = b"[...]"
        self._timer = self._timer or asyncio.get_running_loop().call_later(PROGRESS_SECONDS, self.report)

    def report(self, *, final: bool = False) -> None:
        """Whole lines only, so that whoever looks for a secret in them is not shown half of one."""
        if self._timer:
            self._timer.cancel()
        self._timer = None
        end = len(self._unreported) if final else max(map(self._unreported.rfind, (b"\n", b"\r"))) + 1
        if end:
            self._ctx.progress(self._unreported[:end].decode(errors="replace"))
            del self._unreported[:end]

    def text(self) -> str:
        lost = self.size - len(self._head) - len(self._tail)
        gap = f"\n[Output cut: {lost:,} bytes were not kept here.]\n".encode() if lost else b""
        return (self._head + gap + self._tail).decode(errors="replace").rstrip("\n")
