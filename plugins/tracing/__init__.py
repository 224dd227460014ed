"""OpenTelemetry traces of runs, and `hookhost sessions show`, which draws the same tree from the log.

Until it is switched on, this imports nothing of OpenTelemetry and handles only RunStart. tracer.py picks the provider
and closes it, spans.py turns a run's events into spans, and conventions.py names their attributes. timeline.py reads
a session's log as a tree, and drawing.py prints it.
"""

import functools
import os
from typing import TYPE_CHECKING, Annotated, Any

from hookhost import Argument, Context, Registry, events, hookimpl

from .settings import Settings

if TYPE_CHECKING:
    from .tracer import Tracer

HOOKHOST_API = 1
FOLLOWED: tuple[type[events.Event[Any]], ...] = (
    events.RunStart,
    events.TurnStart,
    events.RequestStart,
    events.RequestEnd,
    events.PreToolUse,
    events.ToolStart,
    events.PermissionDenied,
    events.EntryAppended,
    events.GuardrailStart,
    events.GuardrailEnd,
    events.PreHandoff,
    events.PostHandoff,
    events.TurnEnd,
    events.Interrupt,
    events.RunEnd,
)


@hookimpl
def register(registry: Registry) -> None:
    registry.cli_command("sessions show", show)
    if (settings := registry.settings(Settings)).is_on(os.environ):
        _trace_runs(settings)
        return

    @events.RunStart.on(role="observer")
    def point_to_host(ctx: Context) -> None:
        if ctx.settings.is_on({}) and not ctx.parent:
            ctx.notify("This run is not traced. Give the tracing settings to the Host, not to a run.", warning=True)


def _trace_runs(settings: Settings) -> None:
    @functools.cache
    def tracer() -> Tracer:
        from .tracer import Tracer

        return Tracer(settings)

    # It is sync, so it runs in the event's own task, where it can make a span the current one.
    def trace(event: events.Event[Any], ctx: Context) -> None:
        if "spans" in ctx.scratch or isinstance(event, events.RunStart | events.TurnStart | events.RunEnd):
            tracer().follow(event, ctx)

    for kind in FOLLOWED:
        kind.on(trace, role="observer")

    @events.HostShutdown.on(deadline=float("inf"))  # it has a limit of its own
    async def send_the_rest(ctx: Context) -> None:
        if tracer.cache_info().currsize and (problem := await tracer().close()):
            await ctx.emit(events.Notification(message=problem, level="warning", plugin=ctx.plugin))


async def show(
    ctx: Context,
    id: Annotated[str | None, Argument(metavar="ID", help="The session. By default, this folder's latest.")] = None,
) -> str:
    """Show a session's runs, turns, calls and subagents, with times and costs."""
    from .drawing import draw
    from .timeline import read_timeline

    return draw(await read_timeline(ctx, id))
