"""A client's call to `hookhost mcp serve`, carried out as a run, so that every gate, limit and log applies."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from hookhost import (
    Agent,
    Command,
    Context,
    HookhostError,
    Launch,
    Result,
    Run,
    RunOptions,
    ToolResult,
    describe,
    printable,
)
from hookhost.events import Allow, Deny, PermissionRequest, ToolProgress, ToolStart, UserQuestion

from .declared import SERVED_CALL

APPROVAL = {"type": "object", "properties": {"allow": {"type": "boolean", "title": "Allow"}}, "required": ["allow"]}


@dataclass
class Question:
    """`answer` gets the form's content, or None if the client's user gave none."""

    message: str
    schema: dict[str, Any]
    answer: asyncio.Future[dict[str, Any] | None] = field(default_factory=asyncio.Future)


class Call:
    """`news` gets lines of progress and questions, and then the result.

    `lacked_form` means that its tool failed after a question that this client could not be asked.
    `takes_lists` means that its client's forms can have a field with several choices.
    """

    def __init__(self, launch: Launch, name: str, input: dict[str, Any], *, can_ask: bool, approves: bool) -> None:
        self.name, self.input = name, input
        self.news: asyncio.Queue[str | Question | ToolResult] = asyncio.Queue()
        self._launch, self._can_ask, self._approves = launch, can_ask, approves
        self._options: RunOptions = launch.options | {"context": {SERVED_CALL: self}, "can_use_tool": self._approve}
        self._result = ToolResult(content="The call was not made.", is_error=True)
        self.command = Command(self._call_tool)
        self._unasked = self.lacked_form = self.takes_lists = False

    async def use_tool(self, sessions: list[str]) -> None:
        """The run's prompt is a command that makes the call, so no model is needed.

        `sessions` are logs that no call is writing to. Calls that follow one another share one.
        """
        options = self._options | {"session": sessions.pop() if sessions else None, "commands": True}
        run = self._launch.host.start(Agent(name="mcp-client", tools=[self.name]), f"/{SERVED_CALL}", **options)
        if await self._follow(run):
            sessions.append(run.session_id)
        self.news.put_nowait(self._result)

    async def use_agent(self) -> None:
        launch = self._launch
        options = self._options | {"commands": False, "start_with": self.name}
        if result := await self._follow(launch.host.start(launch.agent, self.input["prompt"], **options)):
            output = result.output
            self._result = ToolResult(content=output if isinstance(output, str) else to_json(output).decode())
        self.news.put_nowait(self._result)

    async def answer(self, event: UserQuestion) -> str | None:
        answer: dict[str, Any] = {"type": "string", "title": event.header or "Answer"}
        if event.options and event.multiple and not self.takes_lists:
            answer["description"] = f"Any of these, with commas between: {', '.join(event.options)}"
        elif event.options and event.multiple:
            answer |= {"type": "array", "items": {"type": "string", "enum": list(event.options)}}
        elif event.options:
            answer["enum"] = list(event.options)
        form = {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}
        given = (await self._ask(event.question, form) or {}).get("answer")
        return None if given is None else ", ".join(map(str, given)) if isinstance(given, list) else str(given)

    async def _follow(self, run: Run) -> Result | None:
        """The result, if the run came to its end."""
        try:
            async for event in run.events():
                if isinstance(event, ToolProgress):
                    self.news.put_nowait(event.text)
                elif isinstance(event, ToolStart):
                    self.news.put_nowait(event.tool)
            if (result := await run).done:
                return result
            problem = result.reason
        except HookhostError as error:
            problem = describe(error)
        finally:
            run.abort()
        self._result = ToolResult(content=problem, is_error=True)
        return None

    async def _call_tool(self, arguments: str, ctx: Context) -> None:
        self._result = await ctx.call_tool(self.name, self.input)
        self.lacked_form = self._unasked and self._result.is_error

    async def _approve(self, request: PermissionRequest) -> Allow | Deny:
        if not (self._approves and self._can_ask):
            self._unasked |= self._approves
            why = "This client cannot ask its user" if self._approves else "Nobody is there to approve it"
            return Deny(f"{request.reason} {why}.".lstrip(), request.rules)
        shown = json.dumps(request.input, indent=1, ensure_ascii=False)
        form = await self._ask(printable(f"Allow {request.tool}? {request.reason}\n{shown}"), APPROVAL)
        return Allow("The client approved it.") if form and form.get("allow") is True else Deny("The user refused it.")

    async def _ask(self, message: str, schema: dict[str, Any]) -> dict[str, Any] | None:
        if not self._can_ask:
            self._unasked = True
            return None
        self.news.put_nowait(question := Question(message, schema))
        return await question.answer
