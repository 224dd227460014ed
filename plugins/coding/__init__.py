"""The four tools of a coding agent: `read`, `write`, `edit` and `bash`.

They reach files and commands only through the `Workspace`. This plugin provides the local one, and a plugin that
replaces it moves all four tools to a sandbox or another machine. Switching on `bash_output` or `kill_shell` lets
`bash` start background jobs.
"""

from hookhost import Context, Registry, Workspace, hookimpl, tool
from hookhost.events import Continue, HostShutdown, Rewrite, SelectTools, Stop, TurnStart

from .bash import bash, powershell
from .edit import edit, write
from .jobs import JOB_TOOLS, Jobs, bash_output, kill_shell
from .local import LocalWorkspace
from .read import read

HOOKHOST_API = 1


@hookimpl
def register(registry: Registry) -> None:
    workspace = LocalWorkspace()
    registry.provide(Workspace, workspace)
    registry.on_close(workspace.close)
    registry.tool(read, effect="read", paths=["file_path"], in_workspace=True)
    registry.tool(write, effect="write", paths=["file_path"], in_workspace=True)
    registry.tool(edit, effect="write", paths=["file_path"], in_workspace=True)
    registry.tool(
        bash,
        effect="execute",
        commands=["command"],
        in_workspace=True,
        shown_with={"run_in_background": bash_output.__name__},
    )
    # Without `commands`, since the rules would read its script as bash.
    registry.optional_tool("powershell", lambda: tool(powershell, effect="execute", in_workspace=True))

    jobs = Jobs()
    registry.provide(Jobs, jobs)
    registry.on_close(jobs.close)
    # They touch only what an approved call started, so they need no approval of their own.
    registry.optional_tool(bash_output.__name__, lambda: tool(bash_output, effect="read"))
    registry.optional_tool(kill_shell.__name__, lambda: tool(kill_shell, effect="read"))


@SelectTools.on(role="rewriter")
def job_tools_come_together(event: SelectTools) -> Rewrite | None:
    return None if JOB_TOOLS.isdisjoint(event.tools) else Rewrite(tools=sorted(JOB_TOOLS.union(event.tools)))


@TurnStart.on(when=lambda ctx: ctx.service(Jobs).ever_started, role="observer")
async def tell_of_ended_jobs(event: TurnStart, ctx: Context) -> None:
    if event.reason != "pause" and (news := ctx.service(Jobs).news(ctx.session_id)):
        await ctx.add_context(news)


@Stop.on
def tell_before_stopping(ctx: Context) -> Continue | None:
    return Continue(news) if (news := ctx.service(Jobs).news(ctx.session_id)) else None


@HostShutdown.on
async def stop_jobs(ctx: Context) -> None:
    """Before any clean-up, so that no job outlasts its sandbox."""
    for job in await ctx.service(Jobs).close():
        ctx.notify(f"Stopped the background job `{job.title}`, because the host is closing.")
