"""Runs one hook, of any of the five types, and reports it as a command would."""

import asyncio
import contextvars
import json
import re
import signal
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hookhost import Agent, ConfigError, Context, Data, Folder, HookhostError, Processes, describe, one_line

from .declared import Hook
from .gathering import make_data_folder

MAX_OUTPUT = 4_000_000
NOT_STARTED = (126, 127)  # what a shell says of a program that is missing or cannot be run
# Not SIGPIPE, with which an ordinary pipeline can end.
KILLED = {128 + each: each.name for each in signal.Signals if each is not signal.SIGPIPE}
AGENT_TOOLS = ("read", "grep", "glob", "ls", "bash")
JUDGE = "You check one condition for a coding agent's hook. Say whether it holds and, if it does not, why."

# The hook whose model or tool is at work. What that sets off runs no further hook of those types.
working_for: contextvars.ContextVar[Hook | None] = contextvars.ContextVar("working_for", default=None)


@dataclass(frozen=True)
class Scene:
    """What a hook needs of a run, kept so that one can fire after it. `trusted` is the project's snapshot."""

    fields: Mapping[str, Any]
    cwd: Path
    env: Mapping[str, str]
    trusted: Folder | None


@dataclass(frozen=True)
class Output:
    status: int
    out: str = ""
    errors: str = ""


class NoAnswerError(HookhostError):
    """The hook could not start, ran out of time, or said too much to be read. The message follows its name."""


class Judgement(Data):
    ok: bool
    reason: str = ""


async def run(hook: Hook, scene: Scene, processes: Processes, ctx: Context) -> Output:
    if hook.fault:
        raise NoAnswerError(f"could not start, because it is not valid: {hook.fault}")
    limit = asyncio.timeout(hook.seconds)
    try:
        async with limit:
            if hook.handler.type == "command":
                return await _command(hook, scene, processes)
            if hook.handler.type == "http":
                return await _http(hook, scene)
            working_for.set(hook)  # each hook runs in a task of its own
            return await (_mcp_tool if hook.handler.type == "mcp_tool" else _model)(hook, scene, ctx)
    except NoAnswerError:
        raise
    except Exception as error:
        why = f"timed out after {hook.seconds:g} s." if limit.expired() else f"could not run: {describe(error)}"
        raise NoAnswerError(why) from None


def tool_of(hook: Hook, ctx: Context) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{hook.handler.server}__{hook.handler.tool}")
    return name if ctx.tool(name) else next((each.name for each in ctx.tools.values() if name in each.aliases), name)


class _Bounded:
    def __init__(self) -> None:
        self._kept, self.overflowed = bytearray(), False

    def add(self, data: bytes) -> None:
        self.overflowed |= len(self._kept) + len(data) > MAX_OUTPUT
        self._kept += data[: MAX_OUTPUT - len(self._kept)]

    def text(self) -> str:
        return self._kept.decode(errors="replace").removeprefix("\ufeff").strip()

    def whole(self) -> str:
        if self.overflowed and self.text().startswith("{"):
            raise NoAnswerError(f"answered with over {MAX_OUTPUT:,} bytes of JSON.")
        return self.text()


async def _command(hook: Hook, scene: Scene, processes: Processes) -> Output:
    known = {"CLAUDE_PROJECT_DIR": scene.env["CLAUDE_PROJECT_DIR"], **hook.variables}
    argv = _argv(hook, known)
    _check_unchanged(" ".join(argv), scene.trusted)
    make_data_folder(hook.variables)
    env = {**scene.env, **{name: value for name, value in hook.variables.items() if "." not in name}}
    out, errors = _Bounded(), _Bounded()
    with tempfile.TemporaryFile() as input:  # unlike a pipe, it need not be read
        input.write(_as_json(scene.fields).encode() + b"\n")
        input.seek(0)
        status = await processes.run(argv, scene.cwd, env, out.add, errors=errors.add, input=input)
    if status in NOT_STARTED:
        raise NoAnswerError(f"could not start (status {status}): {one_line(errors.text(), 300)}")
    if status in KILLED:
        raise NoAnswerError(f"was killed by {KILLED[status]} (status {status}).")
    return Output(status, out.whole(), errors.text())


def _argv(hook: Hook, variables: Mapping[str, str]) -> list[str]:
    def filled(text: str, values: Mapping[str, str]) -> str:
        return re.sub(r"\$\{([\w.]+)\}", lambda found: values.get(found[1], found[0]), text)

    handler = hook.handler
    if handler.args is not None:
        return [filled(each, variables) for each in (handler.command, *handler.args)]
    # A value that the shell would take for code is left for it to expand, from the environment.
    line = filled(
        handler.command, {name: text for name, text in variables.items() if re.fullmatch(r"[\w/.@+-]+", text)}
    )
    return ["bash", "-c", line] if handler.shell == "bash" else ["pwsh", "-NoProfile", "-Command", line]


def _check_unchanged(command: str, trusted: Folder | None) -> None:
    """A script can change between the start and now, as by a checkout."""
    for name, content in trusted.files.items() if trusted else ():
        if (
            trusted
            and name in command
            and not name.endswith((".md", ".json"))
            and (trusted.root / name).read_bytes() != content
        ):
            raise NoAnswerError(f"was not run: {name} has changed since you trusted it. Run `hookhost trust`.")


async def _http(hook: Hook, scene: Scene) -> Output:
    import httpx2

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return {**scene.env, **hook.variables}.get(name, "") if name in hook.handler.allowed_env_vars else ""

    headers = {name: re.sub(r"\$(?:\{(\w+)\}|(\w+))", value, text) for name, text in hook.handler.headers.items()}
    if any(re.search(r"[\r\n\0]", text) for text in headers.values()):
        raise NoAnswerError("could not start: a header holds a line break.")
    body, request = _Bounded(), {"content-type": "application/json", **headers}
    async with (
        httpx2.AsyncClient(timeout=None) as client,
        client.stream("POST", hook.handler.url, content=_as_json(scene.fields), headers=request) as response,
    ):
        if not response.is_success:
            return Output(1, errors=f"The server answered {response.status_code}.")
        async for chunk in response.aiter_bytes():
            body.add(chunk)
            if body.overflowed:
                break
    return Output(0, body.whole())


async def _mcp_tool(hook: Hook, scene: Scene, ctx: Context) -> Output:
    if ctx.tool(name := tool_of(hook, ctx)) is None:
        raise NoAnswerError(f"could not start: no server that is connected has the tool {name}.")
    denied = ctx.scratch.setdefault("refused to hooks", set())
    result = await ctx.call_tool(name, _with_references(hook.handler.input, scene.fields), ask=False)
    if result.is_error and hook in denied:
        denied.remove(hook)
        raise NoAnswerError(f"could not start: {result.text}")
    return Output(1, errors=result.text) if result.is_error else Output(0, result.text.strip())


def _with_references(value: Any, fields: Mapping[str, Any]) -> Any:
    """`${tool_input.file_path}` stands for that part of the hook's input."""

    def part(found: re.Match[str]) -> str:
        inner: Any = fields
        for key in found[1].split("."):
            inner = inner.get(key, "") if isinstance(inner, Mapping) else ""
        return inner if isinstance(inner, str) else json.dumps(inner)

    match value:
        case str():
            return re.sub(r"\$\{([\w.-]+)\}", part, value)
        case list():
            return [_with_references(each, fields) for each in value]
        case dict():
            return {key: _with_references(each, fields) for key, each in value.items()}
    return value


async def _model(hook: Hook, scene: Scene, ctx: Context) -> Output:
    handler, input = hook.handler, _as_json(scene.fields)
    prompt = (
        handler.prompt.replace("$ARGUMENTS", input)
        if "$ARGUMENTS" in handler.prompt
        else f"{handler.prompt}\n\n{input}"
    )
    tools = [name for name in AGENT_TOOLS if handler.type == "agent" and name in ctx.tool_names]
    model = await _available(handler.model, ctx)
    judge = Agent(name="hook", instructions=JUDGE, model=model, tools=tools, output_type=Judgement)
    answer: Judgement = (await ctx.run_agent(judge, prompt, aside=True)).output
    if answer.ok:
        return Output(0)
    ends = handler.type == "prompt" and hook.event in ("PreToolUse", "PostToolUse") and not handler.continue_on_block
    return Output(2, json.dumps({"continue": False, "stopReason": answer.reason}) if ends else "", answer.reason)


async def _available(model: str | None, ctx: Context) -> str | None:
    """Files from elsewhere say `haiku`, whatever provider the user has. None is the run's own model."""
    try:
        return model if model and await ctx.find_model(model) else None
    except ConfigError:
        return None


def _as_json(fields: Mapping[str, Any]) -> str:
    return json.dumps(dict(fields), ensure_ascii=False, separators=(",", ":"))
