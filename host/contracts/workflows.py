"""How a workflow is written. A plugin runs it. `hookhost` imports this module only when one of its names is used."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, overload

from ..concurrency import call_off_loop
from ..errors import ConfigError
from .agent import Agent, tool_name
from .annotations import typed_signature
from .data import CleanText, Data
from .services import WorkflowRunner
from .signature import Signature
from .tools import Tool

if TYPE_CHECKING:
    from ..loop.context import Context
    from ..loop.host import Host
    from ..loop.options import RunOptions

type Action = Callable[..., Any] | Tool | Agent | str
type Part = Action | WorkflowStep | Workflow


class Suspend(Exception):
    """Raise this in a step to wait for resume data. `question` is shown to whoever has to give it."""

    def __init__(self, question: Any = None) -> None:
        self.question = question


class StepOptions(TypedDict, total=False):
    name: str
    retries: int
    retry_delay: float
    timeout: float | None
    output: Any
    version: str


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkflowStep:
    """A function, an agent, a tool or a registered tool's name, and how it is tried. `step` makes one."""

    action: Action
    name: str
    retries: int = 0
    retry_delay: float = 1
    timeout: float | None = None
    output: Any = None
    version: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^\[\]]{1,100}", self.name):
            raise ConfigError(f"{self.name!r} cannot name a step: use 1 to 100 characters, with no square brackets.")
        if not (self.retries >= 0 and self.retry_delay >= 0 and (self.timeout is None or self.timeout > 0)):
            raise ConfigError(f"Step {self.name}: retries and retry_delay must be 0 or more, and timeout more than 0.")

    @functools.cached_property
    def types(self) -> dict[str, Any]:
        """The types of a function step's "input", "resume", "key", "ctx" and "return", for those that it has."""
        if not callable(self.action):
            return {"input": Any if isinstance(self.action, Agent) else dict[str, Any]}
        try:
            signature = typed_signature(self.action, needed=lambda name: name != "ctx")
        except (NameError, ValueError) as error:
            raise ConfigError(f"The types of step {self.name} cannot be read: {error}.") from error
        found = {"return": signature.return_annotation}
        for position, (name, parameter) in enumerate(signature.parameters.items()):
            if name in ("resume", "key", "ctx"):
                found[name] = parameter.annotation
            elif position == 0:
                found["input"] = parameter.annotation
            elif parameter.default is parameter.empty:
                raise ConfigError(f"Step {self.name} cannot take `{name}`: only its input, then resume, key and ctx.")
        return {name: Any if kind is signature.empty else kind for name, kind in found.items()}

    async def call(self, *arguments: Any, **named: Any) -> Any:
        """Call the step's function. A sync one runs in a thread."""
        assert callable(self.action)
        return await call_off_loop(functools.partial(self.action, *arguments, **named))


@overload
def step(action: Action | WorkflowStep, /, **options: Unpack[StepOptions]) -> WorkflowStep: ...
@overload
def step(**options: Unpack[StepOptions]) -> Callable[[Callable[..., Any]], WorkflowStep]: ...
def step(action: Action | WorkflowStep | None = None, /, **options: Unpack[StepOptions]) -> Any:
    """Give a step a name, retries or a timeout. Without those, the function, tool or agent is a step as it is."""
    match action:
        case None:
            return functools.partial(step, **options)
        case WorkflowStep():
            return replace(action, **options)
        case Tool(name=name) | Agent(name=name) | str(name):
            pass
        case _ if callable(action) and not inspect.isgeneratorfunction(action):
            name = getattr(getattr(action, "func", action), "__name__", type(action).__name__).strip("<>")
        case _:
            raise ConfigError(f"A step is a function, a tool, a tool's name or an agent, not {action!r:.60}.")
    named: StepOptions = {"name": name, **options}
    return WorkflowStep(action=action, **named)


@dataclass(frozen=True)
class Stage:
    """One call of a `Workflow`'s methods. `limit` is the concurrency of foreach, or the most rounds of dountil."""

    kind: Literal["then", "after", "parallel", "branch", "foreach", "dountil"]
    parts: Sequence[WorkflowStep | Workflow]
    conditions: Sequence[WorkflowStep] = ()
    limit: int = 1


class Waiting(Data):
    """A suspended step. In a loop, `step` has the item's or the round's number, as in `review[2]`."""

    step: str
    question: Any = None


class WorkflowResult(Data):
    """Where a workflow's run stands.

    "interrupted" means that its process ended in the middle. "ended" means that its engine closed it for good.
    """

    id: str
    workflow: str
    status: Literal["running", "interrupted", "suspended", "failed", "ended", "done"]
    output: Any = None
    waiting: tuple[Waiting, ...] = ()
    reason: CleanText = ""


@dataclass(frozen=True, eq=False)
class Workflow:
    """Steps in a fixed order. Each method returns a longer workflow, which can be a part of another."""

    name: str
    description: str = ""
    stages: Sequence[Stage] = field(default=(), kw_only=True, repr=False)

    def then(self, part: Part) -> Self:
        """Run this on the output of what came before."""
        return self._add("then", [part])

    def after(self, *steps: Action | WorkflowStep) -> Self:
        """Begin another line, once these earlier steps are done. It gets the output of one, or those of all by name."""
        return self._add("after", steps)

    def parallel(self, *parts: Part) -> Self:
        """Run these side by side on the same input. The output has theirs by name."""
        return self._add("parallel", parts)

    def branch(self, *cases: tuple[Action | WorkflowStep, Part], otherwise: Part | None = None) -> Self:
        """Run the part of the first `(condition, part)` that holds. With none, the value passes on as it is."""
        if not cases or not all(isinstance(case, tuple) and len(case) == 2 for case in cases):
            raise ConfigError(f"Workflow {self.name}: give branch one or more pairs, (condition, step).")
        parts = [part for _, part in cases] + ([] if otherwise is None else [otherwise])
        return self._add("branch", parts, [condition for condition, _ in cases])

    def foreach(self, part: Part, *, concurrency: int = 1) -> Self:
        """Run this on each item of a list. The output is a list in the same order."""
        return self._add("foreach", [part], limit=concurrency)

    def dountil(self, part: Part, condition: Action | WorkflowStep, *, max_rounds: int = 100) -> Self:
        """Run this, and then again on its own output, until the condition holds for that."""
        return self._add("dountil", [part], [condition], max_rounds)

    async def run(self, on: Host | Context, input: Any = None, **options: Unpack[RunOptions]) -> WorkflowResult:
        """Run until it is done, suspended or failed."""
        ctx = _context(on)
        return await ctx.service(WorkflowRunner).run(self, input, ctx, options)

    async def resume(
        self, on: Host | Context, id: str, data: Any = None, step: str | None = None, **options: Unpack[RunOptions]
    ) -> WorkflowResult:
        """Give a suspended step its data. With no data, go on after a failure or a crash."""
        ctx = _context(on)
        return await ctx.service(WorkflowRunner).resume(self, id, data, step, ctx, options)

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """A tool that starts this workflow. The model cannot resume it, so it cannot give an approval itself."""

        async def start(input: Any, ctx: Any) -> Any:
            return await ctx.service(WorkflowRunner).call(self, input, ctx)

        start.__annotations__["input"] = self.input_type
        signature = Signature(start, self.name)
        return Tool(
            name=name or tool_name(self.name),
            description=description or self.description or f"Run the workflow {self.name}.",
            input_schema=signature.schema,
            run=lambda input, ctx: start(input.get("input"), ctx),
            validate=signature.normalise,
        )

    @property
    def input_type(self) -> Any:
        """What its first step takes."""
        if not self.stages:
            raise ConfigError(f"Workflow {self.name} has no steps. Each method, such as then, returns a new workflow.")
        stage = self.stages[0]
        first = stage.conditions[0] if stage.kind == "branch" else stage.parts[0]
        kind = first.input_type if isinstance(first, Workflow) else first.types.get("input", Any)
        return list[kind] if stage.kind == "foreach" else kind  # type: ignore[valid-type]

    def _add(self, kind: Any, parts: Sequence[Part], conditions: Sequence[Any] = (), limit: int = 1) -> Self:
        if not parts or limit < 1:
            raise ConfigError(f"Workflow {self.name}: {kind} needs {'a limit of 1 or more' if parts else 'a step'}.")
        made = [each if isinstance(each, Workflow) else step(each) for each in parts]
        return replace(self, stages=(*self.stages, Stage(kind, made, [step(each) for each in conditions], limit)))


def _context(on: Any) -> Context:
    ctx: Context = on.context_for("host") if hasattr(on, "context_for") else on
    return ctx
