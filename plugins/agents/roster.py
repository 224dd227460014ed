"""The agents that can be named, and which of them the current one may delegate to."""

from hookhost import Agent, Context, one_line

from .files import Definitions

GENERAL = "general-purpose"
REPORT = "Your final message is all that the agent who gave you the task will see, so put everything it needs there."
MAX_DESCRIPTION = 1500


def defined(ctx: Context) -> list[Agent]:
    """One from a file takes the place of a built-in one with its name."""
    if "built in" not in ctx.shared_cache:
        ctx.shared_cache["built in"] = [
            Agent(
                name=GENERAL,
                description="Carries out a task of several steps, with the same tools as you.",
                instructions=REPORT,
                preset="coding",
                tools=["*"],
            ),
            Agent(
                name="Explore",
                description="Searches and reads the project to answer a question. It changes nothing.",
                instructions=f"Answer the question by searching and reading. Give files and lines. {REPORT}",
                preset="project",
                tools=[name for name in ("glob", "grep", "ls", "read") if name in ctx.tool_names],
            ),
        ]
    return [*ctx.shared_cache["built in"], *Definitions.of(ctx).agents.values()]


def has_own(ctx: Context) -> bool:
    agents = ctx.agents
    return any(each not in ctx.shared_cache["built in"] for each in agents.values())


def offered(ctx: Context) -> dict[str, Agent]:
    if ctx.aside:
        return {}
    if ctx.agent.subagents is None:
        return ctx.agents
    chosen = (ctx.find_agent(each) if isinstance(each, str) else each for each in ctx.agent.subagents)
    return {each.name: each for each in chosen}


def section(ctx: Context) -> str | None:
    if "agent" not in ctx.tools:
        return None
    lines = [f"- {name}: {one_line(each.description, MAX_DESCRIPTION)}" for name, each in offered(ctx).items()]
    return "\n".join(["The agent tool can start these, as subagent_type:", *lines])
