"""Tools that are off until switched on: `grep`, `glob`, `ls`, `web_fetch`, `todo_write` and `ask_user_question`.

Each module is imported when its tool is first wanted.
"""

import shutil
from typing import Annotated

from pydantic import Field

from hookhost import Context, Data, Finding, Joined, Late, Registry, hookimpl
from hookhost.events import ContextOverflow, Rewrite, TransformContext

HOOKHOST_API = 1
MODULES = {
    "grep": "grep",
    "glob": "listing",
    "ls": "listing",
    "web_fetch": "fetch",
    "todo_write": "todos",
    "ask_user_question": "questions",
}


class Settings(Data):
    private_hosts: Annotated[tuple[str, ...], Joined] = ()
    fetch_model: str | None = None
    timeout: Annotated[float, Field(gt=0)] = 30


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    for name, module in MODULES.items():
        registry.optional_tool(name, Late(__name__, f"{module}.{name}").load)
    registry.check(check_ripgrep)


def check_ripgrep(ctx: Context) -> list[Finding]:
    from .places import NO_PROGRAM, PROBLEMS

    if shutil.which("rg"):
        return [Finding("ok", "ripgrep is installed.")]
    in_use = ctx.tools.keys() & {"grep", "glob"}
    return [Finding("fault" if in_use else "note", "The tools grep and glob cannot work.", PROBLEMS[NO_PROGRAM])]


def _has_todos(ctx: Context) -> bool:
    return bool(ctx.state.get("todos"))


@TransformContext.on(when=_has_todos, priority=-100)
@ContextOverflow.on(when=_has_todos, priority=-100)
def keep_todos(event: TransformContext | ContextOverflow, ctx: Context) -> Rewrite | None:
    """After every other handler, since any of them may have dropped the list."""
    from .todos import reminder

    return Rewrite(messages=[*event.messages, message]) if (message := reminder(event.messages, ctx)) else None
