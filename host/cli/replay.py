"""`hookhost replay`"""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import diff
from ..loop.host import Host
from ..loop.rehearsal.replay import Difference, Replay
from ..session.jsonl import read_session
from .looking import ask_host
from .options import (
    AllowRules,
    AskRules,
    DenyRules,
    Dev,
    Disable,
    Mode,
    Sandbox,
    Set,
    coding_agent,
    flag_layers,
    policy,
)
from .screen import say, show


def replay(
    sessions: Annotated[list[str], typer.Argument(metavar="ID...", help="Sessions' ids, or their .jsonl files.")],
    mode: Mode = None,
    allow: AllowRules = None,
    ask: AskRules = None,
    deny: DenyRules = None,
    sandbox: Sandbox = False,
    dev: Dev = None,
    disable: Disable = None,
    assignments: Set = None,
) -> int:
    """Show what this project's plugins would now decide otherwise in recorded sessions. Exits 1 if anything differs."""
    settings = policy(mode, allow, ask, deny, sandbox)

    async def replay_all(host: Host) -> list[Replay]:
        project, reports = host.generation.project, []
        assert project
        for each in sessions:
            stored = read_session(Path(each)) if each.lower().endswith(".jsonl") else await host.store.read(each)
            cwd = Path(stored.header.cwd)
            cwd = cwd if cwd.is_dir() and cwd.is_relative_to(project.root) else Path.cwd()
            reports.append(await host.replay(coding_agent(), stored, cwd=cwd, settings=settings))
        return reports

    reports = ask_host(replay_all, flag_layers(assignments, disable), dev or ())
    for report in reports:
        for problem in report.damage:
            say(f"warning: {problem}")
        for difference in report.differences:
            show(f"{difference.kind} {difference.subject}  (entry {difference.entry_id})\n{_indented(difference)}\n")
        for subject in report.unjudged:
            show(f"{subject}\n  not judged: that needs a model, a tool or an agent that a replay does not have\n")
        calls, found = report.calls, len(report.differences)
        show(f"{report.session_id}: {calls} call{'s' * (calls != 1)}, {found or 'no'} difference{'s' * (found != 1)}.")
    return int(any(report.differences for report in reports))


def _indented(difference: Difference) -> str:
    if difference.kind in ("section", "tool"):
        return "\n".join(f"  {line}" for line in diff(difference.then, difference.now))
    return f"  then: {difference.then}\n  now:  {difference.now}"
