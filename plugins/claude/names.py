"""Calls and results as Claude shows them. Real guards test for these exact names, and silently allow any other."""

import os
import re
from pathlib import Path
from typing import Any

from hookhost import Context, ToolResult

CLAUDE_NAMES = {"ls": "LS", "powershell": "PowerShell"} | {
    name: name.title().replace("_", "")
    for name in (
        "agent", "ask_user_question", "bash", "bash_output", "edit", "exit_plan_mode", "glob", "grep", "kill_shell",
        "read", "skill", "todo_write", "tool_search", "web_fetch", "web_search", "write",
    )
}  # fmt: skip


def claude_name(tool: str, ctx: Context) -> str:
    return spellings(tool, ctx)[0]


def spellings(tool: str, ctx: Context) -> list[str]:
    """What a matcher may call it. Claude's own name comes first."""
    if tool.startswith("mcp__") and (found := ctx.tool(tool)):
        return [*found.aliases, tool]
    return [CLAUDE_NAMES.get(tool, tool), tool, *(["Task"] if tool == "agent" else [])]


def claude_input(tool: str, input: dict[str, Any], ctx: Context) -> dict[str, Any]:
    """Our tools take Claude's fields already, but paths are made absolute."""
    found = ctx.tool(tool) if tool in CLAUDE_NAMES else None
    paths = (name for name in (found.paths if found else ()) if isinstance(input.get(name), str))
    return input | {name: _absolute(input[name], ctx) for name in paths}


def claude_call(tool: str, input: dict[str, Any], call_id: str, ctx: Context) -> dict[str, Any]:
    return {"tool_name": claude_name(tool, ctx), "tool_input": claude_input(tool, input, ctx), "tool_use_id": call_id}


def claude_response(tool: str, input: dict[str, Any], result: ToolResult, *, existed: bool) -> Any:
    """`input` is as Claude shows it. `existed` is whether a written file was there before."""
    details, text, path = (
        result.details if isinstance(result.details, dict) else {},
        result.text,
        input.get("file_path"),
    )
    blocks = [{"type": "text", "text": text}]
    match tool:
        case "bash" | "powershell":
            return {
                "stdout": "" if details.get("bytes") == 0 else text,
                "stderr": "",
                "interrupted": False,
                "isImage": False,
            }
        case "read":
            return {"type": "text", "file": {"filePath": path, "content": text}}
        case "write":
            return {"filePath": path, "type": "update" if existed else "create", "content": input.get("content")}
        case "edit":
            strings = {"oldString": input.get("old_string"), "newString": input.get("new_string")}
            return {"filePath": path, **strings, "structuredPatch": _hunks(str(details.get("diff", "")))}
        case "web_fetch":
            return details | {"result": text}
        case "agent":
            status = "completed" if "status" in details else "async_launched"
            return {"status": status, "agentId": details.get("session_id"), "content": blocks}
        case "exit_plan_mode":
            return {"plan": input.get("plan")}
    return blocks if tool.startswith("mcp__") else details | {"content": text}


def text_of(response: Any) -> str | None:
    """The text in a result that a hook gave back in one of those shapes."""
    match response:
        case str():
            return response
        case list():
            return "\n".join(filter(None, map(text_of, response)))
        case {"stdout": str(out)}:
            return "\n".join(filter(None, [out, text_of(response.get("stderr"))]))
        case {"file": inner} | {"content": inner} | {"result": inner} | {"text": inner} | {"filenames": inner}:
            return text_of(inner)
    return None


def _absolute(text: str, ctx: Context) -> str:
    """After a link, `..` does not lead where it seems to."""
    path = ctx.path(text)
    if ".." not in path.parts or "\0" in text:
        return str(path)
    return os.path.normpath(Path(os.path.realpath(path.parent), path.name))


def _hunks(diff: str) -> list[dict[str, Any]]:
    _, *parts = re.split(r"(?m)^@@ line (\d+) @@$", diff)
    hunks, shift = [], 0
    for start, body in zip(map(int, parts[::2]), parts[1::2], strict=True):
        old, new, lines = body.count("\n-"), body.count("\n+"), body.strip("\n").split("\n")
        hunks.append({"oldStart": start, "oldLines": old, "newStart": start + shift, "newLines": new, "lines": lines})
        shift += new - old
    return hunks
