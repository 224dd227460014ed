"""The `todo_write` tool. The list is in `ctx.state`, so it follows the session's branch."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from hookhost import Context, Message, ToolMessage, ToolResult, UserMessage, run_hooks, tool

MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


class Todo(BaseModel):
    content: str = Field(pattern=r"\S", max_length=1000)
    status: Literal["pending", "in_progress", "completed"]
    activeForm: str = Field("", max_length=1000, description="Shown while it is in progress, as in: Running the tests")


@tool(effect="read")
async def todo_write(ctx: Context, todos: Annotated[list[Todo], Field(max_length=100)]) -> ToolResult:
    """Replace your list of tasks. Use it for work of several steps, and update it as each starts and ends."""
    old, new = ctx.state.get("todos", []), [todo.model_dump() for todo in todos]
    await _run_hooks(old, todos, ctx)
    ctx.state["todos"] = new
    if new:
        ctx.progress(_checklist(new))
    done = sum(todo.status == "completed" for todo in todos)
    return ToolResult(content=f"Saved: {done} of {len(new)} done.", details={"oldTodos": old, "newTodos": new})


async def _run_hooks(old: list[dict[str, str]], new: list[Todo], ctx: Context) -> None:
    """If one refuses, the list stays as it was. A task is known by its text."""
    before = {todo["content"]: todo["status"] for todo in old}
    for todo in new:
        task = {"task_id": f"{zlib.crc32(todo.content.encode()):08x}", "task_subject": todo.content}
        if todo.content not in before:
            await run_hooks(ctx, "TaskCreated", **task)
        if todo.status == "completed" != before.get(todo.content):
            await run_hooks(ctx, "TaskCompleted", **task)


def reminder(messages: Sequence[Message], ctx: Context) -> UserMessage | None:
    """The list, if the messages no longer hold it."""
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and message.tool == todo_write.name and not message.is_error:
            return None
        if isinstance(message, UserMessage) and message.source == ctx.plugin:
            return None
    return UserMessage(content=f"Your todo_write list:\n{_checklist(ctx.state['todos'])}", source=ctx.plugin)


def _checklist(todos: list[dict[str, str]]) -> str:
    return "\n".join(f"{MARKS[todo['status']]} {todo['content']}" for todo in todos)
