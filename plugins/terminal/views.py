"""How calls look when no plugin has a renderer for them, and what a person sees before approving one."""

import difflib
import json
import re
from pathlib import Path
from typing import Any

from hookhost import ConfigError, Context, ToolResult, View, Workspace, call_subject
from hookhost.events import PermissionRequest

EXIT_PLAN = "exit_plan_mode"
MAX_COMPARED_LINES = 3000  # difflib takes minutes on more
MAX_COMPARED_BYTES = 500_000
MARKS = {"pending": "- [ ] {}", "in_progress": "- [ ] **{}**", "completed": "- [x] ~~{}~~"}


def usual_view(tool: str, input: dict[str, Any], result: ToolResult | None, cwd: Path) -> View:
    title = call_subject(input, cwd)
    if result is None or result.is_error:
        return View(title, result.text if result else "")
    match tool, result.details, input:
        case "read", {"first_line": first, "last_line": last}, _:
            return View(title, note=f"lines {first} to {last}" if last >= first else "empty")
        case "write", _, {"content": str(content)}:
            return View(title, content, "code", Path(title).name, f"{len(content.splitlines()):,} lines")
        case _, {"diff": str(diff)}, _:
            return View(title, _refined(diff), "diff")
        case _, {"newTodos": list(todos)}, _:
            return View("", "\n".join(MARKS[each["status"]].format(each["content"]) for each in todos), "markdown")
        case _, {"agent": str(agent), "turns": int(turns)}, _:
            return View(title, result.text, note=f"{agent}, {turns} turn{'s' * (turns != 1)}")
    return View(title, result.text)


async def approval_views(request: PermissionRequest, ctx: Context) -> list[View]:
    """All of the input, since what is not shown cannot be approved. That is also why no plugin's renderer is asked."""
    others: dict[str, Any] = request.input
    match request.input:
        case {"command": str(command), **others}:
            main = View(body=command, format="code", language="bash")
        case {"old_string": str(old), "new_string": str(new), **others}:
            main = View(body=changes(old, new, MAX_COMPARED_LINES), format="diff")
        case {"content": str(content), **others} if request.tool == "write":
            main = await _overwriting(str(others.get("file_path")), content, request, ctx)
        case {"plan": str(plan), **others} if request.tool == EXIT_PLAN:
            main = View(body=plan, format="markdown")
        case _:
            main, others = View(), request.input
    listed = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in others.items()
    )
    return [View(body="\n".join(listed)), main]


def changes(old: str, new: str, context: int) -> str:
    before, after = old.split("\n"), new.split("\n")
    if len(before) + len(after) > MAX_COMPARED_LINES:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    lines = list(difflib.unified_diff(before, after, n=context, lineterm=""))[2:]
    return "\n".join(lines[1:] if sum(line.startswith("@@") for line in lines) == 1 else lines)


async def _overwriting(path: str, content: str, request: PermissionRequest, ctx: Context) -> View:
    old = b""
    if not request.subagent or Path(path).is_absolute():  # a child may work in another folder
        try:
            old = await ctx.service(Workspace).read(ctx.path(path), 0, MAX_COMPARED_BYTES)
        except OSError, ValueError, ConfigError:
            old = b""
    if 0 < len(old) < MAX_COMPARED_BYTES and (diff := changes(old.decode(errors="replace"), content, 3)):
        return View(body=diff, format="diff")
    return View(body="\n".join(f"+{line}" for line in content.removesuffix("\n").split("\n")), format="diff")


def _refined(diff: str) -> str:
    """The edit tool lists all old lines and then all new ones. Those that are in both become context."""

    def compare(hunk: re.Match[str]) -> str:
        old, new = ("\n".join(line[1:] for line in hunk[0].split("\n") if line[:1] == sign) for sign in "-+")
        return changes(old, new, MAX_COMPARED_LINES) + "\n" if new and old != new else hunk[0]

    return re.sub(r"(?m)(?:^-.*\n)+(?:^\+.*\n)+", compare, diff + "\n").rstrip("\n")
