"""Skills and command files: only their names and descriptions are resident, and a body is loaded when it is used.

library.py finds them, and indexes.py tells the model of them. invoke.py uses one, for the model's `skill` tool or for
`/name`, with template.py filling in its text. active.py holds what a skill in use changes, until the next user message.
"""

import functools
from collections.abc import Mapping

from hookhost import Command, Context, Finding, Late, Registry, RuleSource, Tool, UserMessage, hookimpl, tool
from hookhost.events import Rewrite, RunEnd, SelectTools, TurnStart

from . import indexes
from .active import end_with_run, extra_rules, next_message, override_model
from .indexes import reveal_for_paths
from .library import Library
from .settings import Settings
from .skill import Skill

__all__ = ["end_with_run", "next_message", "override_model", "reveal_for_paths"]
HOOKHOST_API = 1
MAX_WARNINGS = 10


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.skill_index("catalogue", indexes.CATALOGUE)
    registry.skill_index("search", indexes.SEARCH)
    registry.prompt_section("skills", indexes.section)
    registry.prompt_section("agent_skills", _preloaded)
    registry.optional_tool("skill", _skill_tool)
    registry.optional_tool("skill_search", lambda: tool(indexes.skill_search, effect="read"))
    registry.command_source(_commands)
    registry.cli_command("skills", Late(__name__, "listing.skills"))
    registry.provide(RuleSource, lambda ctx: extra_rules(ctx.as_plugin(registry.plugin)), name=registry.plugin)
    registry.check(check_files)
    warned: set[str] = set()

    @TurnStart.on(role="observer")
    @RunEnd.on
    def warn_once(ctx: Context) -> None:
        library: Library | None = ctx.shared_cache.get("library")
        if not (library and library.problems):
            return
        new = [problem for problem in library.problems if problem not in warned]
        warned.update(new)
        for problem in new[:MAX_WARNINGS]:
            ctx.notify(f"{problem} It was skipped.", warning=True)
        if more := len(new[MAX_WARNINGS:]):
            ctx.notify(f"{more} more skills were skipped. `hookhost skills` says why.", warning=True)


@SelectTools.on
async def offer_tools(event: SelectTools, ctx: Context) -> Rewrite | None:
    if not (indexes.takes_skills(ctx) and any(each.for_model for each in Library.of(ctx))):
        return None
    return Rewrite(tools=[*event.tools, "skill", *(["skill_search"] if indexes.can_search(ctx) else [])])


def check_files(ctx: Context) -> list[Finding]:
    library = Library.whole(ctx)
    usable = len(library.skills)  # only this parses every file
    faults = [Finding("fault", problem, "Runs skip it. Correct it, or remove it.") for problem in library.problems]
    return [Finding("ok", f"Skills and commands that can be used: {usable:,}."), *faults]


def _preloaded(ctx: Context) -> str | None:
    if not ctx.agent.skills:
        return None
    from .invoke import preloaded

    return preloaded(ctx)


def _skill_tool() -> Tool:
    from .invoke import skill

    # Loading changes nothing by itself. Each command that it runs, and each call of a fork, passes the gates.
    return tool(skill, effect="read")


def _commands(ctx: Context) -> Mapping[str, Command]:
    return {
        name: Command(
            functools.partial(_on_command, each),
            each.description,
            each.header.text("argument-hint"),
            each.source.origin,
        )
        for name, each in Library.of(ctx).by_any_name.items()
        if each.for_user
    }


async def _on_command(skill: Skill, arguments: str, ctx: Context) -> UserMessage:
    from .invoke import as_prompt

    return await as_prompt(skill, arguments, ctx)
