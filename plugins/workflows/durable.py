"""The two Temporal workflows: one for any plan, and one for a plain agent's run. Temporal replays this code."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, is_cancelled_exception

from hookhost import Data, WorkflowResult

from .agents import Answer
from .events import StepEnded
from .order import advance
from .records import Began, Header, Job, Outcome, Progress, Record, Resumed

# These tries are for a lost worker or database. A step's own retries are in order.py.
TAKEOVERS = RetryPolicy(maximum_attempts=20, maximum_interval=timedelta(seconds=60))
LONGEST = timedelta(days=365)
STANDING = "standing"


class Submission(Data):
    """`known` is how many entries the session had when the prompt was submitted."""

    session: str
    known: int
    prompt: str
    agent: str | None


@workflow.defn(name="hookhost-workflow", sandboxed=False)
class PlanRun:
    @workflow.init
    def __init__(self, header: Header, input: Any, takeover: float) -> None:
        self._progress, self._takeover = Progress(header), takeover
        self._progress.apply(Began(input=input))

    @workflow.run
    async def run(self, header: Header, input: Any, takeover: float) -> WorkflowResult:
        while (result := await advance(self._progress, self)).status != "done":
            await workflow.wait_condition(lambda: self._progress.settled is None)
        return result

    @workflow.update
    def resume(self, resumed: Resumed) -> None:
        self._keep(resumed)

    @resume.validator
    def is_first(self, resumed: Resumed) -> None:
        if self._progress.settled is None or resumed.count != self._progress.resumes:
            raise ApplicationError("Another resume came first.")

    async def perform(self, job: Job) -> Outcome:
        done = await _on_a_worker("hookhost-step", job, Outcome, self._takeover, job.step)
        return Outcome(step=job.step, state="failed", value=done) if isinstance(done, str) else done

    async def announce(self, event: StepEnded) -> None:
        """A step is saved when its activity has returned, so this is another. A local one needs no turn in a queue."""
        try:
            await workflow.execute_local_activity(
                "hookhost-announce", event, start_to_close_timeout=LONGEST, retry_policy=RetryPolicy(maximum_attempts=1)
            )
        except FailureError as error:  # the worker has logged it, and an observer's failure stops nothing
            if is_cancelled_exception(error):
                raise

    async def save(self, record: Record) -> None:
        self._keep(record)

    def _keep(self, record: Record) -> None:
        """Temporal's history is the journal. The memo lets a client see where the run stands with no worker's help."""
        self._progress.apply(record)
        if not isinstance(record, Outcome):
            standing = self._progress.standing("running")
            result = standing.result.model_copy(update={"output": None})
            workflow.upsert_memo({STANDING: standing.model_copy(update={"result": result})})


@workflow.defn(name="hookhost-agent", sandboxed=False)
class AgentRun:
    @workflow.run
    async def run(self, submission: Submission, takeover: float) -> Answer:
        done = await _on_a_worker("hookhost-agent", submission, Answer, takeover, submission.session)
        return Answer(status="failed", reason=done) if isinstance(done, str) else done


async def _on_a_worker[T](activity: str, job: Data, kind: type[T], takeover: float, summary: str) -> T | str:
    """What the activity returned, or why no worker could finish it."""
    try:
        done: T = await workflow.execute_activity(
            activity,
            job,
            result_type=kind,
            start_to_close_timeout=LONGEST,
            heartbeat_timeout=timedelta(seconds=takeover),
            retry_policy=TAKEOVERS,
            summary=summary[:100],
        )
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise
        return f"No worker could finish it: {error.cause}"
    return done
