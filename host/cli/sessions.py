"""`hookhost sessions`"""

import asyncio
import time
from pathlib import Path
from typing import Annotated

import typer

from ..errors import one_line
from .screen import say, show
from .stores import store_here


def sessions(everywhere: Annotated[bool, typer.Option("--all", help="List those of every folder.")] = False) -> None:
    """List this folder's sessions, the latest first."""
    summaries = asyncio.run(store_here().summaries(None if everywhere else Path.cwd()))
    for summary in summaries:
        header = summary.header
        columns = [
            header.id,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.updated)),
            header.cwd if everywhere else "",
            one_line(summary.name, 60),
            f"(fork of {header.forked_from})" if header.forked_from else "",
        ]
        show("  ".join(filter(None, columns)))
    if not summaries:
        say("No sessions yet." if everywhere else "This folder has no sessions. Add --all for those of other folders.")
