"""The protocol's side of `hookhost mcp serve`: what is offered, and the answers to a client's requests."""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPError

from hookhost import Agent, ConfigError, Context, Launch, Text, Tool, ToolResult, choices, describe, tool_name
from hookhost.events import UserQuestion

from .calls import Call, Question
from .declared import served_call

FIRST_WITH_FORMS, FIRST_WITH_LISTS, STATELESS = "2025-06-18", "2025-11-25", "2026-07-28"
PROMPT = {"type": "object", "properties": {"prompt": {"type": "string"}}, "required": ["prompt"]}

Request = ServerRequestContext[Any, Any]
Reply = types.CallToolResult | types.InputRequiredResult


class Offering:
    def __init__(self, launch: Launch, patterns: Sequence[str], *, client_approves: bool) -> None:
        self._launch, self._patterns, self._client_approves = launch, patterns, client_approves
        self._sessions: list[str] = []
        self._tasks: dict[Call, asyncio.Task[None]] = {}
        self._parked: dict[str, tuple[Call, Question]] = {}
        self._steps = itertools.count(1)  # progress has only to rise
        known = [name for name, _ in self._known()]
        for pattern in (each for each in patterns if not any(fnmatchcase(name, each) for name in known)):
            raise ConfigError(f"--offer: no tool or agent is named {pattern}.{choices(pattern, known)}")
        for name in (each for each in self._offered() if known.count(each) > 1):
            raise ConfigError(f"--offer: {name} names more than one tool or agent. Rename the agent.")
        launch.answer = self._answer
        self.server: Server[Any] = Server(
            "hookhost", version=version("hookhost"), on_list_tools=self._list, on_call_tool=self._call
        )

    async def aclose(self) -> None:
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _known(self) -> Iterator[tuple[str, Tool | Agent]]:
        host, own = self._launch.host, self._launch.agent
        yield from ((name, tool) for name, tool in host.tools.items() if not tool.hosted)
        yield from (
            (tool_name(name), agent) for name, agent in ({own.name: own} | host.context_for("mcp").agents).items()
        )

    def _offered(self) -> dict[str, Tool | Agent]:
        """Asked anew each time, since plugins may be reloaded."""
        return {name: each for name, each in self._known() if any(fnmatchcase(name, it) for it in self._patterns)}

    async def _list(self, request: Request, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        if params and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "This cursor is unknown. The list has one page.")
        offered = self._offered()
        return types.ListToolsResult(tools=[_described(name, offered[name], offered) for name in sorted(offered)])

    async def _call(self, request: Request, params: types.CallToolRequestParams) -> Reply:
        if params.request_state is not None:
            return await self._go_on(request, params)
        offered, input = self._offered(), params.arguments or {}
        if (found := offered.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"No tool is named {params.name:.100}.{choices(params.name, offered)}")
        if isinstance(found, Agent) and not (isinstance(prompt := input.get("prompt"), str) and prompt.strip()):
            return _result(ToolResult(content="Give a prompt, as text.", is_error=True))
        asks = has.elicitation if (has := request.session.client_capabilities) else None
        can_ask = asks is not None and (asks.form is not None or asks.url is None)
        can_ask &= request.protocol_version >= FIRST_WITH_FORMS
        call = Call(self._launch, found.name, input, can_ask=can_ask, approves=self._client_approves)
        call.takes_lists = request.protocol_version >= FIRST_WITH_LISTS
        self._tasks[call] = asyncio.create_task(self._work(call, found))
        return await self._attend(request, call)

    async def _work(self, call: Call, found: Tool | Agent) -> None:
        try:
            await (call.use_agent() if isinstance(found, Agent) else call.use_tool(self._sessions))
        except Exception as error:
            call.news.put_nowait(ToolResult(content=describe(error), is_error=True))
        finally:
            del self._tasks[call]
            self._parked = {key: each for key, each in self._parked.items() if each[0] is not call}

    async def _attend(self, request: Request, call: Call) -> Reply:
        """Pass on a call's news. If the request is cancelled, so is the call."""
        try:
            while not isinstance(news := await call.news.get(), ToolResult):
                if isinstance(news, str):
                    await request.session.report_progress(next(self._steps), message=news)
                elif request.protocol_version >= STATELESS:
                    return self._park(call, news)
                else:
                    await _put(news, request)
        except BaseException:
            if task := self._tasks.get(call):
                task.cancel()
            raise
        if call.lacked_form and request.protocol_version >= STATELESS:
            needs: dict[str, Any] = {"requiredCapabilities": {"elicitation": {"form": {}}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, news.text, needs)
        return _result(news)

    def _park(self, call: Call, question: Question) -> types.InputRequiredResult:
        """On the stateless protocol a question is a result. The run waits here for the client to call again."""
        key, loop = secrets.token_urlsafe(32), asyncio.get_running_loop()
        self._parked[key] = call, question
        patience = self._launch.host.context_for("host").settings.approval_timeout
        timer = loop.call_later(patience, lambda: self._parked.pop(key, None) and self._tasks[call].cancel())
        question.answer.add_done_callback(lambda _: timer.cancel())
        form = types.ElicitRequestFormParams(message=question.message, requested_schema=question.schema)
        return types.InputRequiredResult(
            input_requests={"question": types.ElicitRequest(params=form)}, request_state=key
        )

    async def _go_on(self, request: Request, params: types.CallToolRequestParams) -> Reply:
        if (key := params.request_state or "") not in self._parked:
            raise MCPError(types.INVALID_PARAMS, "This requestState is unknown, used or too old. Call the tool anew.")
        call, question = self._parked[key]
        found = self._offered().get(params.name)
        if not (found and found.name == call.name and (params.arguments or {}) == call.input):
            raise MCPError(types.INVALID_PARAMS, "This requestState belongs to another call.")
        del self._parked[key]
        if not isinstance(answer := (params.input_responses or {}).get("question"), types.ElicitResult):
            return self._park(call, question)
        _settle(question, answer)
        return await self._attend(request, call)

    async def _answer(self, event: UserQuestion, ctx: Context) -> str | None:
        call: Call | None = served_call(ctx)
        return await call.answer(event) if call else None


async def _put(question: Question, request: Request) -> None:
    async def ask() -> None:
        answer = None
        with contextlib.suppress(Exception):  # a client that fails to answer has not said yes
            answer = await request.session.elicit_form(question.message, question.schema, request.request_id)
        _settle(question, answer)

    asking = asyncio.create_task(ask())
    try:
        await asyncio.wait([question.answer])  # the run cancels this when it has waited long enough
    finally:
        asking.cancel()


def _settle(question: Question, answer: types.ElicitResult | None) -> None:
    if not question.answer.done():
        question.answer.set_result(answer.content if answer and answer.action == "accept" else None)


def _described(name: str, offered: Tool | Agent, names: Collection[str]) -> types.Tool:
    if isinstance(offered, Agent):
        about = offered.description or f"Give a task to the agent {offered.name}, which sees only the prompt."
        return types.Tool(name=name, description=about, input_schema=PROMPT)
    spec = offered.spec_among(names)
    return types.Tool(name=name, description=spec.description, input_schema=spec.input_schema)


def _result(result: ToolResult) -> types.CallToolResult:
    content: list[types.ContentBlock] = [
        types.TextContent(text=each.text)
        if isinstance(each, Text)
        else types.ImageContent(data=each.data, mime_type=each.media_type)
        for each in result.content
    ]
    return types.CallToolResult(content=content, is_error=result.is_error)
