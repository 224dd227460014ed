"""Workflows: typed steps in a fixed order, which can suspend, and which outlast a crash.

The host has the types that a workflow is written with. This runs them: in this process with a journal on disk or, if
`workflows.temporal` is set, on whichever `hookhost worker` is alive. The order of steps is in order.py, for both.
"""

from typing import TYPE_CHECKING, Any

from pydantic import Field, SecretStr

from hookhost import Context, Data, Late, Registry, RunOptions, WorkflowRunner, hookimpl

from .events import StepEnded, StepStarted

if TYPE_CHECKING:
    from hookhost import Workflow, WorkflowResult

HOOKHOST_API = 1


class Settings(Data):
    folder: str | None = None
    sync: bool = True
    temporal: str | None = None
    namespace: str = "default"
    task_queue: str = "hookhost"
    tls: bool = False
    api_key: SecretStr | None = None
    takeover_seconds: float = Field(30, ge=1)
    worker_slots: int = Field(20, gt=0)


class Runner:
    """Imports the engines once a workflow runs."""

    def __init__(self, plugin: str) -> None:
        self._plugin = plugin

    async def run(self, workflow: Workflow, input: Any, ctx: Context, options: RunOptions) -> WorkflowResult:
        from .runs import start

        return await start(workflow, input, ctx.as_plugin(self._plugin), options)

    async def resume(
        self, workflow: Workflow, id: str, data: Any, step: str | None, ctx: Context, options: RunOptions
    ) -> WorkflowResult:
        from .runs import resume

        return await resume(workflow, id, data, step, ctx.as_plugin(self._plugin), options)

    async def call(self, workflow: Workflow, input: Any, ctx: Context) -> Any:
        from .runs import for_model

        return for_model(await self.run(workflow, input, ctx, {}))


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.event(StepStarted)
    registry.event(StepEnded)
    registry.provide(WorkflowRunner, Runner(registry.plugin))
    for name, function in {"run": "run", "resume": "resume", "list": "listing", "graph": "graph"}.items():
        registry.cli_command(f"workflow {name}", Late(__name__, f"commands.{function}"))
    registry.cli_command("submit", Late(__name__, "commands.submit"))
    registry.front_end("worker", Late(__name__, "commands.worker"))
