"""Whose memory a run uses, if any."""

from typing import NamedTuple

from hookhost import ConfigError, Context


class Owner(NamedTuple):
    """`resource` is empty if none was named. A subagent's `agent` is its name, after those of the agents above it."""

    resource: str
    thread: str
    agent: str = ""
    parent: Owner | None = None

    @property
    def private_to(self) -> str:
        """With no resource, memory reaches no further than the outermost thread."""
        return "" if self.resource else self.parent.private_to if self.parent else self.thread


def is_on(ctx: Context) -> bool:
    settings = ctx.settings
    if ctx.aside or settings.enabled is False:
        return False
    named = settings.enabled or settings.resource or settings.thread or "resource" in ctx.state
    return bool(named or ((parent := ctx.parent) and is_on(parent)))


def owner_of(ctx: Context) -> Owner:
    """A session keeps the resource, thread and agent that it began with, since its context holds their memory."""
    resource, thread, state = ctx.settings.resource, ctx.settings.thread, ctx.state
    agent = state.get("agent", "")
    if parent := ctx.parent:
        above = owner_of(parent) if is_on(parent) else None
        agent = agent or f"{above.agent if above else ''}/{ctx.first_agent.name}".lstrip("/")
        thread = None if thread == parent.settings.thread else thread
        if above and resource in (None, above.resource) and not (thread or state.get("thread")):
            _check_resource(above.resource, ctx)
            return Owner(above.resource, f"{above.thread}/{ctx.session_id}", agent, above)
        resource = resource or (above and above.resource)
    _check_resource(resource, ctx)
    if thread and state.get("thread", thread) != thread:
        raise ConfigError(f"This session is part of another thread than {thread}. Start a new one.")
    return Owner(resource or state.get("resource", ""), thread or state.get("thread") or ctx.session_id, agent)


def _check_resource(resource: str | None, ctx: Context) -> None:
    if resource and ctx.state.get("resource", resource) != resource:
        began = "for another resource" if ctx.state["resource"] else "with no resource"
        raise ConfigError(f"This session began {began}, so it cannot go on for {resource}. Start a new one.")
