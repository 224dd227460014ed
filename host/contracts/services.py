"""Protocols through which plugins cooperate: one provides, and another asks with `ctx.service`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args

from ..errors import ConfigError, choices

if TYPE_CHECKING:
    from ..loop.context import Context
    from ..loop.options import RunOptions
    from .workflows import Workflow, WorkflowResult


class Workspace(Protocol):
    """Where files live and commands run. Paths are absolute, and failures are `OSError`s."""

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        """Up to `size` bytes of a regular file. Fewer mean that the file ends there."""

    async def write(self, path: Path, content: bytes) -> None:
        """Replace a file's content, or create it and its folders. On failure the old content stays."""

    async def execute(self, command: str, cwd: Path, env: Mapping[str, str], output: Callable[[bytes], None]) -> int:
        """Run a bash command and return its exit status. Cancelling the call kills all that the command started."""


class Keepsake(Protocol):
    """Whether a file is one that a plugin wrote for the user, such as an export. A rewind leaves it alone."""

    def __call__(self, path: Path, /) -> bool: ...


HookEvent = Literal[
    "Elicitation", "ElicitationResult", "PreModelSwitch", "PreSkillShellCommand", "SessionEnd", "TaskCompleted",
    "TaskCreated", "WorktreeCreate", "WorktreeRemove",
]  # fmt: skip


class HookRunner(Protocol):
    """Runs the user's hooks on something that another plugin is about to do. `run_hooks` asks it."""

    async def __call__(self, event: HookEvent, fields: Mapping[str, Any], ctx: Context, /) -> Mapping[str, Any]: ...


async def run_hooks(ctx: Context, event: HookEvent, /, **fields: Any) -> Mapping[str, Any]:
    """What hooks answer, which is nothing if there are none. Raises `RunBlockedError` if one refuses."""
    if event not in (known := get_args(HookEvent)):  # or a guard would never run, and nobody would know
        raise ConfigError(f"run_hooks has no event named {event}.{choices(event, known)}")
    runner = ctx.services(HookRunner).get("default")
    return await runner(event, fields, ctx) if runner else {}


class WorkflowRunner(Protocol):
    """What stands behind `run`, `resume` and `as_tool` of a `Workflow`."""

    async def run(self, workflow: Workflow, input: Any, ctx: Context, options: RunOptions) -> WorkflowResult: ...

    async def resume(
        self, workflow: Workflow, id: str, data: Any, step: str | None, ctx: Context, options: RunOptions
    ) -> WorkflowResult: ...

    async def call(self, workflow: Workflow, input: Any, ctx: Context) -> Any:
        """Run it for a model, and return what the model is told."""
