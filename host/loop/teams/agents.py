"""Which agent holds the conversation. That follows from the log, so a handoff outlasts a crash."""

from collections.abc import Callable
from typing import Any

from ...concurrency import resolved
from ...contracts.agent import Agent
from ...contracts.entries import AgentEntry
from ...contracts.messages import Message
from ...contracts.model import Model
from ...errors import ConfigError, RunFailedError, ToolError, choices, describe
from ...events import PostHandoff, PreHandoff
from ...registry.settings import pair_layers
from ..assemble import restart_context, select_tools, update_prompt
from ..options import policy_in
from ..scope import Scope
from ..setup.models import choose_model
from ..state import RunState

# What would be ignored without a plugin, and might have been a guard.
NEEDS = {
    "guardrails": ("guardrails",),
    "permissions": ("mode",),
    "limits": ("max_turns", "max_cost"),
    "agents": ("handoffs", "subagents", "until"),
    "skills": ("skills",),
    "mcp": ("mcp_servers",),
}


def defined_agents(scope: Scope) -> dict[str, Agent]:
    registrations = scope.generation.registrations
    sources = registrations.active("agent source").values()
    found = {agent.name: agent for source in sources for agent in source.value(scope.context_for(source.plugin))}
    return dict(sorted((found | {name: each.value for name, each in registrations.active("agent").items()}).items()))


def find_agent(run: RunState, name: str) -> Agent:
    """One that the caller's own leads to comes before one that is defined elsewhere."""
    known: dict[str, Agent] = {}
    waiting = [run.given_agent, run.first_agent, run.agent]
    for agent in waiting:
        if agent.name not in known:
            known[agent.name] = agent
            waiting += [
                each
                for each in (*(way.agent for way in agent.ways_on), *(agent.subagents or ()))
                if isinstance(each, Agent)
            ]
    if name not in known:
        known = defined_agents(run) | known
    if found := known.get(name) or next(
        (each for key, each in known.items() if key.casefold() == name.casefold()), None
    ):
        return found
    raise ConfigError(f"No agent is named {name}.{choices(name, known)}")


def check_plugins(run: RunState) -> None:
    if (shared := run.generation.registrations.names("Guardrail")) and "guardrails" not in run.settings:
        raise ConfigError(f"The guardrail {shared[0]} needs the guardrails plugin, which is not loaded.")
    if (run.runtime.mcp_servers or run.options.get("mcp_servers")) and "mcp" not in run.settings:
        raise ConfigError("mcp_servers needs the mcp plugin, which is not loaded.")
    for plugin, fields in NEEDS.items():
        for field in () if plugin in run.settings else filter(vars(run.agent).get, fields):
            raise ConfigError(
                f"Agent {run.agent.name} has `{field}`, which needs the {plugin} plugin. That is not loaded."
            )


def find_holder(run: RunState) -> None:
    """A session that is given the same agent as before goes on with whichever agent held it."""
    entry, chosen = run.projection.holder, run.options.get("start_with")
    if chosen:
        run.first_agent = run.agent = find_agent(run, chosen)
    elif entry and entry.given == run.given_agent.name:
        try:
            run.first_agent = find_agent(run, entry.first)
            run.agent = find_agent(run, entry.offered_by or entry.agent)
        except ConfigError as error:  # another agent may have wider rights, so the user has to choose it
            raise ConfigError(
                f"This session is held by an agent that is gone. {error} Name one with --agent, or start_with=."
            ) from None
    if run.agent is not run.given_agent:
        run.model_choice = _model_of(run)
    if run.first_agent.mode and not run.parent:
        flags = policy_in([*run.generation.overrides, *pair_layers(run.own_settings, "")])
        if "permissions.mode" not in flags and "permissions" in run.settings:
            run.use_settings(run.own_settings | {"permissions.mode": run.first_agent.mode})


async def record_holder(run: RunState) -> None:
    entry = run.projection.holder
    names = (entry.offered_by or entry.agent, entry.first, entry.given) if entry else (run.given_agent.name,) * 3
    if names != (run.agent.name, run.first_agent.name, run.given_agent.name):
        await _record(run, run.agent.name)


async def offer(run: RunState, name: str, input: dict[str, Any], prepare: Callable[[], object] | None) -> None:
    target = find_agent(run, name).name
    _refuse_if_offered(run)
    verdict = (await run.dispatch(PreHandoff(agent=run.agent.name, target=target, input=input))).verdict
    if verdict and verdict.decision == "deny":
        raise ToolError(f"The handoff was refused by {verdict.plugin}: {verdict.reason}")
    if prepare:
        await resolved(prepare())
    _refuse_if_offered(run)  # another may have gone through meanwhile
    await _record(run, target, offered_by=run.agent.name)


def _refuse_if_offered(run: RunState) -> None:
    if (entry := run.projection.holder) and entry.offered_by:
        raise ToolError(f"The conversation is already being passed to {entry.agent}.")


async def take_over(run: RunState) -> None:
    """Complete a handoff that was offered, once its turn is over."""
    entry, previous = run.projection.holder, run.agent
    if entry is None or entry.offered_by is None or run.projection.open_calls:
        return
    messages = await _passed_on(run, entry.agent)
    if previous is run.first_agent or previous.model is None:
        run.usual_model = run.model_choice or run.model
    run.agent = find_agent(run, entry.agent)
    run.use(run.generation)
    check_plugins(run)
    run.model_choice = _model_of(run) or run.settings["host"].model or "default"
    run.model = await choose_model(run)
    await select_tools(run)
    await update_prompt(run, prefix_lost=True)
    await restart_context(run, tuple(messages), "agents", f"{previous.name} handed off to {run.agent.name}")
    await _record(run, run.agent.name)
    await run.emit(PostHandoff(previous=previous.name, agent=run.agent.name))


async def _passed_on(run: RunState, target: str) -> list[Message]:
    messages = list(run.projection.messages)
    if not (only := next((way.filter for way in run.agent.ways_on if way.name.casefold() == target.casefold()), None)):
        return messages
    try:
        messages = list(await resolved(only(messages)))
        if not any(each.role == "user" for each in messages):
            raise RunFailedError("It left no message of the user's.")
    except Exception as error:
        raise RunFailedError(f"The filter of the handoff to {target} failed. {describe(error)}") from error
    return messages


def _model_of(run: RunState) -> str | Model | None:
    own = None if run.agent is run.first_agent else run.agent.model
    return own or run.usual_model or run.options.get("model") or run.first_agent.model or run.given_agent.model


async def _record(run: RunState, agent: str, offered_by: str | None = None) -> None:
    await run.append(
        AgentEntry, agent=agent, first=run.first_agent.name, given=run.given_agent.name, offered_by=offered_by
    )
