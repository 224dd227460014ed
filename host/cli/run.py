"""`hookhost run`"""

import asyncio
import contextlib
import math
import os
import select
import sys
import time
from dataclasses import dataclass
from typing import Annotated

import typer

from ..contracts.agent import Agent
from ..contracts.entries import Status
from ..errors import ConfigError
from ..events import TurnStart
from ..fronts.signals import stop_on_signals
from ..loop.host import Host
from ..loop.options import RunOptions
from .approval import Keyboard, has_terminal
from .flags import Flags, taking
from .options import coding_agent
from .output import Output
from .report import RunReport
from .screen import private_stdout, say

EXIT_STATUS: dict[Status, int] = {
    "done": 0,
    "failed": 1,
    "invalid": 2,
    "blocked": 3,
    "limit": 4,
    "waiting": 5,
    "aborted": 130,
}
MAX_PIPED_BYTES = 10_000_000


@dataclass(repr=False, eq=False)
class RunFlags(Flags):
    defer: Annotated[bool, typer.Option("--defer", help="Stop with status 5 at a call that needs approval.")] = False
    approve: Annotated[bool, typer.Option("--approve", help="Approve the calls that the session waits on.")] = False
    refuse: Annotated[bool, typer.Option("--refuse", help="Refuse the calls that the session waits on.")] = False
    json: Annotated[bool, typer.Option("--json", help="Print one event a line, in place of the answer.")] = False
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show warnings and errors, but no progress.")] = False


@taking(RunFlags)
def run(flags: RunFlags) -> int:
    """Run a coding agent in this folder. Piped input is added to the prompt, and the answer goes to standard output."""
    approval = flags.approve if flags.approve or flags.refuse else None
    if approval is not None and (flags.approve == flags.refuse or not (flags.latest or flags.resume)):
        raise ConfigError("Give one of --approve and --refuse, with --resume ID or --continue.")
    prompt = "\n\n".join(filter(None, [" ".join(flags.words or ()), _piped_input()])) or None

    async def in_session(report: RunReport) -> int:
        options, keyboard = await flags.options(), Keyboard()
        if flags.defer:
            options["settings"] = {**options["settings"], "host.unanswered": "defer"}
        report.ticker.is_asking = keyboard.is_asking
        asking = keyboard.plugins(reloads=bool(flags.dev)) if has_terminal() else []
        pacing = [_pacing(report.output)] if flags.json and report.output.is_pipe else []
        host, agent = flags.host(flags.cwd, report.event, [*asking, *pacing]), coding_agent(flags.effort)
        return await run_to_end(host, agent, prompt, options, report, approval, keyboard, locked=flags.locked)

    with private_stdout() as stdout:
        return asyncio.run(in_session(RunReport(json=flags.json, quiet=flags.quiet, stdout=stdout.fileno())))


async def run_to_end(
    host: Host,
    agent: Agent,
    prompt: str | None,
    options: RunOptions,
    report: RunReport,
    approval: bool | None = None,
    keyboard: Keyboard | None = None,
    *,
    locked: bool = False,
) -> int:
    if has_terminal() and "host.unanswered" not in options.get("settings", {}):
        options["can_use_tool"] = (keyboard or Keyboard()).approve
    deadline, interrupted = time.monotonic(), False

    def interrupt() -> None:
        nonlocal interrupted
        interrupted = True
        running.abort()

    try:
        with contextlib.redirect_stdout(sys.stderr):  # what a plugin prints must not end up in the answer
            async with host:
                if locked:
                    from .lock import check_lock

                    await check_lock(host)
                running = host.start(agent, prompt, **options)
                if approval is not None:
                    (running.approve if approval else running.refuse)()
                report.on_closed_pipe = running.abort
                stop_on_signals(interrupt)
                result = await running.outcome()
                deadline += getattr(running.settings.get("limits"), "max_seconds", math.inf)
                report.ending(result)
    finally:
        complete = await report.flush(lambda: interrupted or time.monotonic() > deadline)
    if not complete:
        return EXIT_STATUS["aborted" if interrupted else "limit"]
    return 1 if report.lost_output else EXIT_STATUS[result.status]


def _pacing(output: Output) -> object:
    @TurnStart.on(when=lambda ctx: bool(output.backlog), role="observer", deadline=math.inf)
    async def wait_for_reader(event: TurnStart) -> None:
        await output.drain()

    return wait_for_reader


def _piped_input() -> str:
    if os.isatty(0):
        return ""
    if not select.select([0], [], [], 3)[0]:
        say("Waiting for piped input. If there is none, add </dev/null.")
    content = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(content) > MAX_PIPED_BYTES:
        raise ConfigError(
            f"The piped input is over {MAX_PIPED_BYTES:,} bytes. Save it to a file, and name that instead."
        )
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip()
