"""The events of a workflow. They fire in the process that runs the step, or on Temporal on a worker."""

from typing import Any, Literal

from hookhost.events import Event


class StepStarted(Event[None]):
    """Fires before each try at a workflow's step. `attempt` counts from 1."""

    workflow: str
    run_id: str
    step: str
    attempt: int


class StepEnded(Event[None]):
    """Fires after each try, by when the last is saved. `value` is the output, the question, or why it failed."""

    workflow: str
    run_id: str
    step: str
    attempt: int
    state: Literal["done", "suspended", "failed"]
    value: Any
    seconds: float
