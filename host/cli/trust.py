"""`hookhost trust`. It runs none of the project's code, so it works whatever state that is in."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ..contracts.home import expand_home
from ..errors import ConfigError
from ..registry.dev import dev_parts
from ..trust.approvals import Approvals
from ..trust.project import locate_project, open_project
from ..trust.review import review
from .options import user_folder
from .screen import show


def trust(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Trust without asking.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw trust, in every worktree.")] = False,
) -> int:
    """Show what this project would load, or what has changed, and ask whether to trust it."""
    if revoke:
        root, repository, _ = locate_project(Path.cwd(), user_folder())
        Approvals(user_folder(), root, repository).revoke()
        show(f"{root} is no longer trusted.")
        return 0

    project = open_project(Path.cwd(), user_folder())
    shown = [project, *project.parts()]
    show("\n".join(map(review, shown)))
    if not (waiting := [each for each in shown if not each.trusted]):
        return 0
    if not yes and not _confirmed():
        show("Not trusted.")
        return 1
    for each in waiting:
        assert each.approvals
        each.approvals.grant(each.snapshot)
    show("Trusted. After any change to these files, hookhost stops until you trust them again.")
    return 0


def offer_trust(start: Path, dev: Sequence[Path]) -> None:
    """Before a terminal starts, ask about a project whose files would otherwise be skipped, or stop it."""
    project = open_project(
        start, user_folder(), [part for path in dev for part in dev_parts(expand_home(path).resolve())]
    )
    if project.approvals and not project.trusted and (project.snapshot.files or project.trust == "changed"):
        show(review(project))
        if _confirmed():
            project.approvals.grant(project.snapshot)


def _confirmed() -> bool:
    print("Trust this project? [y/N] ", end="", flush=True)
    if not (answer := sys.stdin.readline()):
        print()
        raise ConfigError("There was no answer. To trust the project without being asked, add --yes.")
    return answer.strip().lower() in ("y", "yes")
