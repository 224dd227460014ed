"""What an engine keeps of a run, and where the run stands by that."""

from typing import Annotated, Any, Literal

from pydantic import Field

from hookhost import Data, Waiting, WorkflowResult

from .plan import Node

FORMAT_VERSION = 1


class Header(Data):
    version: int = FORMAT_VERSION
    id: str
    time: float
    cwd: str
    plan: Node
    digest: str
    limits: dict[str, Any] = Field(default_factory=dict)


class Began(Data):
    type: Literal["began"] = "began"
    input: Any


class Outcome(Data):
    """How a step ended. `value` is its output, its question or why it failed. `retry_in` is in seconds.

    `seconds` is how long a try took. Only such an outcome is announced: not a condition's, nor an engine's own failure.
    """

    type: Literal["step"] = "step"
    step: str
    state: Literal["done", "suspended", "failed"]
    value: Any = None
    retry_in: float | None = None
    seconds: float | None = None


class Resumed(Data):
    """With no `step`, the steps that failed are tried again. `count` is how many resumes came before this one."""

    type: Literal["resumed"] = "resumed"
    count: int
    step: str | None = None
    data: Any = None


class Settled(Data):
    """Nothing more can run."""

    type: Literal["settled"] = "settled"
    result: WorkflowResult


Record = Annotated[Began | Outcome | Resumed | Settled, Field(discriminator="type")]


class Job(Data):
    """One try at a step. `step` is its `name` with the numbers of the loops that it is in."""

    run_id: str
    workflow: str
    digest: str
    name: str
    step: str
    input: Any
    answer: Any
    attempt: int

    @property
    def about(self) -> dict[str, Any]:
        """What its events have in common."""
        return {"workflow": self.workflow, "run_id": self.run_id, "step": self.step, "attempt": self.attempt}


class Standing(Data):
    """All that a listing or a resume has to know."""

    header: Header
    resumes: int
    result: WorkflowResult


class Progress:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.input: Any = None
        self.outcomes: dict[str, Outcome] = {}
        self.failures: list[Outcome] = []
        self.answers: dict[str, Any] = {}
        self.resumes = 0
        self.settled: WorkflowResult | None = None

    def apply(self, record: Record) -> None:
        match record:
            case Began():
                self.input = record.input
            case Outcome(state="failed"):
                self.failures.append(record)
            case Outcome():
                self.outcomes[record.step] = record
            case Resumed():
                self.resumes, self.settled, self.failures = self.resumes + 1, None, []
                if record.step is not None:
                    del self.outcomes[record.step]
                    self.answers[record.step] = record.data
            case Settled():
                self.settled = record.result

    def result(self, status: Any, output: Any = None, reason: str = "") -> WorkflowResult:
        suspended = (each for each in self.outcomes.values() if each.state == "suspended")
        return WorkflowResult(
            id=self.header.id,
            workflow=self.header.plan.name,
            status=status,
            output=output,
            waiting=tuple(Waiting(step=each.step, question=each.value) for each in suspended),
            reason=reason or " ".join(f"Step {each.step} failed. {each.value}" for each in self.failures[:3]),
        )

    def standing(self, unsettled: Literal["running", "interrupted"]) -> Standing:
        return Standing(header=self.header, resumes=self.resumes, result=self.settled or self.result(unsettled))
