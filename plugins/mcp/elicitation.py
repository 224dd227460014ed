"""Puts a server's questions to the user whose call raised them."""

import asyncio
import contextlib
import contextvars
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp import types
from pydantic import ValidationError

from hookhost import Context, RunBlockedError, one_line, printable, run_hooks
from hookhost.events import Answer, UserQuestion

MAX_FIELDS = 50
TRIES = 3


@dataclass(eq=False)
class _Call:
    ctx: Context
    clock: asyncio.Timeout
    asking: asyncio.Task[types.ElicitResult] | None = None


_CALL: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


class _Unanswered(Exception):
    pass


class Questions:
    def __init__(self, server: str) -> None:
        self._server = server
        self._calls: list[_Call] = []
        self._one_at_a_time, self._idle = asyncio.Lock(), asyncio.Event()
        self._idle.set()

    @contextlib.contextmanager
    def asked_of(self, ctx: Context, clock: asyncio.Timeout) -> Iterator[None]:
        call = _Call(ctx, clock)
        token = _CALL.set(call)
        self._calls.append(call)
        self._idle.clear()
        try:
            yield
        finally:
            _CALL.reset(token)
            self._calls.remove(call)
            if call.asking:
                call.asking.cancel()
            if not self._calls:
                self._idle.set()

    async def idle(self) -> None:
        await self._idle.wait()

    async def answer(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        async with self._one_at_a_time:
            if (call := self._caller()) is None or call.clock.expired():
                return types.ElicitResult(action="cancel")
            loop = asyncio.get_running_loop()
            left = (call.clock.when() or 0) - loop.time()
            call.clock.reschedule(None)  # a person's time is not the server's
            asking = call.asking = asyncio.create_task(self._settle(params, call.ctx))
            try:
                await asyncio.wait([asking])
            finally:
                asking.cancel()
                if call in self._calls:
                    call.clock.reschedule(loop.time() + left)
            return types.ElicitResult(action="cancel") if asking.cancelled() else asking.result()

    def _caller(self) -> _Call | None:
        """Older protocols do not say which call a question is for. If that leaves two users, neither is asked."""
        if (call := _CALL.get()) in self._calls:
            return call
        return self._calls[-1] if len({each.ctx.root.session_id for each in self._calls}) == 1 else None

    async def _settle(self, params: types.ElicitRequestParams, ctx: Context) -> types.ElicitResult:
        """Hooks may answer in the user's place, and then have the last word on what the user said."""
        asked = params.model_dump(include={"message", "url", "requested_schema"}, by_alias=False)
        about = {
            "mcp_server_name": self._server,
            "mode": params.mode,
            "elicitation_id": getattr(params, "elicitation_id", None),
        }
        try:
            if "action" not in (said := await run_hooks(ctx, "Elicitation", **about, **asked)):
                given = (await self._ask(params, ctx)).model_dump(include={"action", "content"})
                said = {**given, **await run_hooks(ctx, "ElicitationResult", **about, **given)}
            has_content = said["action"] == "accept" and params.mode == "form"
            content = {"content": said.get("content") or {}} if has_content else {}
            return types.ElicitResult.model_validate({"action": said["action"], **content})
        except RunBlockedError:
            return types.ElicitResult(action="decline")
        except ValidationError:
            ctx.notify(f"A hook's answer to {self._server} is not sent: a form takes only plain values.", warning=True)
            return types.ElicitResult(action="cancel")

    async def _ask(self, params: types.ElicitRequestParams, ctx: Context) -> types.ElicitResult:
        question = f"The MCP server {self._server} asks: {printable(params.message[:2000])}"
        try:
            if isinstance(params, types.ElicitRequestURLParams):
                question += f"\nTo go on, open {printable(one_line(params.url, 2000))}"
                agreed = await _reply(ctx, question, ["Accept", "Decline"]) == "Accept"
                return types.ElicitResult(action="accept" if agreed else "decline")
            fields = params.requested_schema.get("properties", {})
            if len(fields) > MAX_FIELDS or await _reply(ctx, question, ["Accept", "Decline"]) != "Accept":
                return types.ElicitResult(action="decline")
            required = params.requested_schema.get("required", ())
            content = {name: await _fill(ctx, name, field, name in required) for name, field in fields.items()}
        except _Unanswered:
            return types.ElicitResult(action="cancel")
        return types.ElicitResult(
            action="accept", content={key: each for key, each in content.items() if each is not None}
        )


async def _reply(ctx: Context, question: str, options: list[str], *, multiple: bool = False) -> str:
    asked = UserQuestion(question=question, options=tuple(options), multiple=multiple, plugin=ctx.plugin)
    text = next((answer.text.strip() for _, answer in (await ctx.emit(asked)).all(Answer)), None)
    if text is None:
        raise _Unanswered
    return next((each for each in options if each.casefold() == text.casefold()), text)


async def _fill(ctx: Context, name: str, field: dict[str, Any], required: bool) -> Any:
    """An empty answer takes the default, or leaves out a field that is not required."""
    choices, note = _choices(field), ""
    about = ": ".join(str(each) for each in (field.get("title") or name, field.get("description")) if each)
    usual = f" [{field['default']}]" if "default" in field else "" if required else " (optional)"
    for _ in range(TRIES):
        question = printable(one_line(f"{note}{about}{usual}", 500))
        text = await _reply(ctx, question, list(choices), multiple=field.get("type") == "array")
        if not text and ("default" in field or not required):
            return field.get("default")
        try:
            return _value(text, field, choices)
        except KeyError, ValueError:
            note = "That does not fit. "
    raise _Unanswered


def _choices(field: dict[str, Any]) -> dict[str, Any]:
    """Each option's value, by what the user sees."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    field = field.get("items", field)
    pairs = [(each.get("title", each["const"]), each["const"]) for each in field.get("oneOf") or field.get("anyOf", ())]
    pairs += zip(field.get("enumNames") or field.get("enum", ()), field.get("enum", ()), strict=False)
    return {printable(one_line(str(title), 200)): value for title, value in pairs}


def _value(text: str, field: dict[str, Any], choices: dict[str, Any]) -> Any:
    by_text = {str(each).casefold(): value for title, value in choices.items() for each in (value, title)}
    match field.get("type"):
        case "array":
            return [by_text[each.strip().casefold()] for each in ([text] if text in choices else text.split(","))]
        case _ if choices:
            return by_text[text.casefold()]
        case "integer" | "number":
            number = int(text) if field["type"] == "integer" or text.lstrip("-").isdigit() else float(text)
            if math.isfinite(number) and field.get("minimum", number) <= number <= field.get("maximum", number):
                return number
        case _ if text and field.get("minLength", 0) <= len(text) <= field.get("maxLength", len(text)):
            return text
    raise ValueError(text)
