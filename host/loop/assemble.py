"""Assemble: bring the prompt, the tools and the messages up to date. Every change is stored as an entry."""

import json
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from ..concurrency import resolved
from ..contracts.agent import TextSource
from ..contracts.data import unchecked
from ..contracts.entries import ContextEntry, PromptEntry, Section
from ..contracts.messages import Message, Usage
from ..contracts.tools import Tool, ToolSpec
from ..errors import ConfigError, HookhostError, RunFailedError, choices, describe
from ..events import BuildPrompt, CacheBreak, SelectTools, ToolsChanged, TransformContext
from ..registry.registrations import Registration
from ..session.updates import undeclared
from .state import RunState

# Sections of any other name go where the gap is, sorted by name.
SECTION_ORDER = (
    "preamble",
    "instructions",
    "tools",
    "rules",
    "docs",
    "addendum",
    "",
    "project_context",
    "skills",
    "cwd",
)


async def assemble(run: RunState) -> None:
    if run.prompt_is_stale or run.registrations_seen != run.generation.registrations.version:
        await select_tools(run)
        await update_prompt(run)
    # Validation would cost a little for each earlier message on every turn, and these are valid already.
    outcome = await run.dispatch(unchecked(TransformContext, messages=tuple(run.projection.messages)))
    messages = run.outlet.passed(outcome).messages
    if outcome.rewritten_by:
        await change_context(run, messages, ", ".join(outcome.rewritten_by), "the messages were transformed")


async def change_context(run: RunState, messages: tuple[Message, ...], plugin: str, reason: str) -> None:
    current = run.projection.messages
    if list(messages[: len(current)]) == current:
        for message in messages[len(current) :]:
            await run.record(message)
    else:
        await restart_context(run, messages, plugin, reason)


async def restart_context(run: RunState, messages: tuple[Message, ...], plugin: str, reason: str) -> None:
    if not messages:
        raise RunFailedError(f"{plugin} left the model no messages at all.")
    await run.append(ContextEntry, plugin=plugin, messages=run.projection.references(messages))
    if (await _visible_tools(run))[0] != run.visible_tools:
        await update_prompt(run, prefix_lost=True)
    if run.projection.model is not None:  # before the first reply, nothing is cached
        await _announce_break(run, reason, plugin)


async def select_tools(run: RunState) -> None:
    registrations, agent = run.generation.registrations, run.agent
    run.registrations_seen, run.prompt_is_stale = registrations.version, False
    tools = registrations.active("tool") if "*" in agent.tools else {}
    switched_on = run.settings["host"].tools if "*" in agent.tools else ()
    for each in (*switched_on, *agent.tools):
        if isinstance(each, Tool):
            if each.name in tools and tools[each.name].value is not each:
                raise ConfigError(f"Agent {agent.name} has two tools named {each.name}.")
            tools[each.name] = Registration("tool", each.name, "agent", each)
        elif found := registrations.tool(str(each)):
            tools[found.name] = found
        # A server's tools come from a source, and may be late. After the first turn, a plugin may withdraw any tool.
        elif each != "*" and not str(each).startswith("mcp__") and not run.steps:
            where = "host.tools" if each in switched_on else f"Agent {agent.name}"
            hint = choices(str(each), registrations.tool_names())
            raise ConfigError(f"{where}: no plugin has a tool named {each}.{hint}")
    for source in registrations.active("tool source").values():
        for made in await resolved(source.value(run.context_for(source.plugin))):
            if made.name in tools:
                raise ConfigError(f"Agent {agent.name} has two tools named {made.name}.")
            tools[made.name] = Registration("tool", made.name, source.plugin, made)
    for name in () if run.steps else set(agent.stop_at) - tools.keys():
        raise ConfigError(f"Agent {agent.name} stops at {name}, which is not one of its tools.{choices(name, tools)}")
    run.tools = {name: tools[name] for name in _allowed(run, tools, tools)}


def _allowed(run: RunState, names: Iterable[str], known: Mapping[str, Registration]) -> tuple[str, ...]:
    patterns = [each.casefold() for above in run.lineage() for each in above.agent.disallowed_tools]

    def is_disallowed(name: str) -> bool:
        spellings = [name, *(known[name].value.aliases if name in known else ())]
        return any(fnmatchcase(each.casefold(), pattern) for pattern in patterns for each in spellings)

    return tuple(name for name in sorted(set(names)) if not is_disallowed(name))


async def current_prompt(run: RunState) -> tuple[tuple[Section, ...], tuple[ToolSpec, ...], list[str]]:
    """The sections and the tools as they are now, and the plugins that had a say on the tools."""
    run.visible_tools, selectors = await _visible_tools(run)
    for name in run.visible_tools:
        if (found := run.find_tool(name)) is None:
            raise ConfigError(f"A handler of SelectTools chose {name}, but no plugin has such a tool.")
        run.tools[name] = found
    sections = (await run.emit(BuildPrompt(sections=await _sections(run)))).sections
    tools = tuple(run.tools[name].value.spec_among(run.visible_tools) for name in run.visible_tools)
    return sections, tools, selectors


async def update_prompt(run: RunState, *, prefix_lost: bool = False) -> None:
    sections, tools, selectors = await current_prompt(run)
    old = run.projection.prompt
    if old is not None and (old.sections, old.tools, old.cwd) == (sections, tools, str(run.cwd)):
        return
    change = _tool_change(old.tools, tools) if old is not None and old.tools != tools else None
    appended_for = run.model.name if change and not prefix_lost and can_append(run, tools) else None
    await run.store_states()  # first, since the prompt may follow from them
    await run.append(PromptEntry, sections=sections, tools=tools, cwd=str(run.cwd), appended_for=appended_for)
    if change:
        await run.emit(change)
        if appended_for is None and not prefix_lost:
            owners = sorted({run.tools[name].plugin for name in (*change.added, *change.changed)}) or selectors
            await _announce_break(run, "the tools changed", ", ".join(owners) or "host")


def can_append(run: RunState, tools: Sequence[ToolSpec]) -> bool:
    """Whether the model can learn of these tools from a message."""
    projection, model = run.projection, getattr(run, "model", None)
    if model is None or {spec.name for spec in tools if spec.hosted} != {
        spec.name for spec in projection.tools if spec.hosted
    }:
        return False  # no gate sees a hosted tool's calls, so one that is withdrawn must really go
    if not (new := undeclared(tools, projection.declared)):
        return True
    takes = getattr(model, "takes_added_tools", None) if projection.added_for in (None, model.name) else None
    found = {name for result in projection.latest_results() for name in result.loads} - projection.declared.keys()
    return takes == "any" or (takes == "found" and all(spec.name in found for spec in new))


async def _announce_break(run: RunState, reason: str, plugin: str) -> None:
    tokens, price = run.projection.tokens(), getattr(getattr(run, "model", None), "price", None)
    cost = price(Usage(cache_write_tokens=tokens)) - price(Usage(cache_read_tokens=tokens)) if price else None
    await run.emit(CacheBreak(reason=reason, plugin=plugin, tokens=tokens, cost=cost))


async def _visible_tools(run: RunState) -> tuple[tuple[str, ...], list[str]]:
    """The tools that the model is to see, and the plugins that had a say."""
    outcome = await run.dispatch(SelectTools(tools=tuple(run.tools)))
    return _allowed(run, run.outlet.passed(outcome).tools, run.tools), outcome.rewritten_by


async def _sections(run: RunState) -> tuple[Section, ...]:
    registered = {} if run.aside else run.generation.registrations.active("section")
    sources = [(name, each.plugin, each.value) for name, each in registered.items()]
    sources.append(("instructions", "agent", run.agent.instructions))
    sources.sort(key=lambda source: SECTION_ORDER.index(source[0] if source[0] in SECTION_ORDER else ""))
    if (schema := run.agent.output_schema) is not None:
        wanted = "Your final answer must be one JSON value, with nothing around it, that fits this schema:"
        sources.append(("output", "agent", f"{wanted}\n{json.dumps(schema)}"))
    sections = [await _render(run, *source) for source in sources]
    return tuple(section for section in sections if section.text)


async def _render(run: RunState, name: str, plugin: str, source: TextSource) -> Section:
    try:
        text = await resolved(source(run.context_for(plugin))) if callable(source) else source
        return Section(name=name, plugin=plugin, text=(text or "").strip())
    except HookhostError:
        raise
    except Exception as error:
        raise RunFailedError(f"The prompt section {name}, of {plugin}, failed: {describe(error)}") from error


def _tool_change(old: Sequence[ToolSpec], new: Sequence[ToolSpec]) -> ToolsChanged:
    before, after = {spec.name: spec for spec in old}, {spec.name: spec for spec in new}
    return ToolsChanged(
        added=tuple(name for name in after if name not in before),
        removed=tuple(name for name in before if name not in after),
        changed=tuple(name for name in after if before.get(name, after[name]) != after[name]),
    )
