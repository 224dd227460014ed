"""Judges a call without running it, and without asking anyone."""

import contextlib
import copy
import json
import re
from dataclasses import replace
from typing import Any

from ...contracts.agent import Agent
from ...contracts.entries import Verdict
from ...contracts.messages import ToolCall
from ...contracts.tools import Tool
from ...errors import ConfigError, ToolError, choices
from ...events import Event, PreToolUse
from ...registry.generation import Generation
from ..assemble import select_tools
from ..calls.judge import Judgement, judge
from ..options import RunOptions, joined
from ..scope import Scope
from ..setup.opening import open_session
from ..state import RunState

OUTCOMES = {"allow": "runs", "ask": "needs approval", "defer": "is deferred", "deny": "is denied"}


async def explain(run: RunState, tool: str, input: dict[str, Any], like: RunState | None = None) -> Judgement:
    """Plugins have the state that they have in the run `like`, such as the approvals that it remembers."""
    await open_session(run)
    if like:
        run.projection.state = copy.deepcopy(like.projection.state)
        run.first_agent = like.first_agent
        run.outlet.listeners.clear()
    await select_tools(run)
    try:
        if tool not in run.tools:
            raise ConfigError(f"There is no tool named {tool}.{choices(tool, run.tools)}")
        judgement = await judge(run, ToolCall(id="why", name=tool, input=input), run.tools[tool])
        if (ending := run.outlet.ending) is None:
            return judgement
        if ending.status == "invalid":
            raise ConfigError(ending.reason)
        verdict = Verdict(
            decision="deny", reason=f"It ends the run: {ending.reason}", plugin=ending.plugin or "", handler="end_run"
        )
        return replace(judgement, verdict=verdict, verdicts=(*judgement.verdicts, verdict))
    except ToolError as error:
        raise ConfigError(str(error)) from error
    finally:
        await run.outlet.close()


async def explain_in_words(scope: Scope, call: str, agent: Agent | None, options: RunOptions) -> str:
    registrations = scope.generation.registrations
    like = scope if agent is None and isinstance(scope, RunState) else None
    tools = {name: found.value for name in registrations.tool_names() if (found := registrations.tool(name))}
    if agent is None:
        if like is None:
            raise ConfigError("Outside a run, give the agent whose call it is.")
        agent, tools = like.agent, tools | {name: found.value for name, found in like.tools.items()}
        options = {"cwd": like.cwd, "env": like.env, "model": like.model_choice, "settings": like.own_settings}
    tool, input = _parse(call, tools)
    settings = joined(options.get("settings", {}), {"host.tools": [tool] if registrations.tool(tool) else []})
    run = RunState(scope.runtime, agent, {**options, "settings": settings, "messages": ()}, None, False)
    judgement = await explain(run, tool, input, like)

    spoke = {f"{each.plugin}.{each.handler}" for each in judgement.verdicts}
    lines = [str(each) for each in judgement.verdicts]
    lines += [f"{name}: no objection." for name in handlers_of(run.generation, PreToolUse, tool) if name not in spoke]
    if judgement.rewritten_by:
        lines.insert(0, f"{', '.join(judgement.rewritten_by)}: rewrote the input to {json.dumps(judgement.input)}")
    verdict = judgement.verdict
    flags = f" To allow it: {verdict.flags}" if verdict and verdict.decision != "allow" and verdict.rules else ""
    outcome = f"The call {OUTCOMES[verdict.decision if verdict else 'allow']}.{flags}"
    return "\n".join([call, *(f"  {line}" for line in lines), outcome])


def handlers_of(generation: Generation, event: type[Event[Any]], tool: str) -> list[str]:
    return [
        each.name
        for each in generation.chains.get(event.__name__, ())
        if each.stage != "observer" and tool.casefold() in (each.tools or [tool.casefold()])
    ]


def _parse(call: str, tools: dict[str, Tool]) -> tuple[str, dict[str, Any]]:
    """The text in brackets is the tool's main input, and other required text is left empty. Or it is all, as JSON."""
    if not (match := re.fullmatch(r"([\w-]+)(?:\((.*)\))?", call.strip(), re.DOTALL)):
        raise ConfigError(f"{call} is not of the form TOOL(INPUT), as in 'bash(rm -rf build)'.")
    if match[1].startswith("mcp__") and match[1] not in tools:  # a server's tools are known only once a run has them
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(input := json.loads(match[2] or "{}"), dict):
                return match[1], input
        raise ConfigError(f'Give the input of {match[1]} as JSON, as in {match[1]}({{"name": "value"}}).')
    by_plain_name = {name.casefold().replace("_", ""): tool for name, tool in tools.items()}
    if (tool := tools.get(match[1]) or by_plain_name.get(match[1].casefold().replace("_", ""))) is None:
        raise ConfigError(f"There is no tool named {match[1]}.{choices(match[1], tools)}")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(input := json.loads(match[2] or "{}"), dict):
            return tool.name, input
    required = tool.input_schema.get("required", [])
    main = [*tool.commands, *tool.paths, *tool.urls, *required, *tool.input_schema.get("properties", ()), "input"][0]
    return tool.name, dict.fromkeys(required, "") | {main: match[2]}
