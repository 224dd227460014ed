"""Each of these runs on the embedded engine, and on a real Temporal with a worker in this process."""

import asyncio
import contextlib
import datetime
import re
import sys
import uuid

import pytest
from pydantic import BaseModel

from hookhost import Agent, ConfigError, Host, Launch, Suspend, Workflow, hookimpl, step, tool
from hookhost.events import Deny, PreToolUse
from hookhost.testing import FakeModel, call
from support import results_of


@pytest.fixture(params=["embedded", "temporal"])
def serving(request, home):
    """Opens a host that knows a workflow. The hosts of one test share their runs."""
    settings = {}
    if on_temporal := request.param == "temporal":
        address = request.getfixturevalue("temporal_address")
        settings = {"workflows.temporal": address, "workflows.task_queue": uuid.uuid4().hex}

    @contextlib.asynccontextmanager
    async def serving(workflow, *plugins):
        class Defines:
            @hookimpl
            def register(self, registry):
                registry.workflow(workflow)

        async with Host(home=home, extra_plugins=[Defines(), *plugins], settings=settings) as host:
            if not on_temporal:
                yield host
                return
            launch = Launch(host, None, Agent(), None, {}, sys.stdin, sys.stdout, print)
            serve = host.generation.registrations.active("front end")["worker"].value
            worker = asyncio.create_task(serve(host.context_for("workflows"), launch))
            try:
                yield host
            finally:
                worker.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await worker

    return serving


async def has_saved_a_step(host, id):
    ctx = host.context_for("workflows")
    if not ctx.settings.temporal:
        return '"state":"done"' in (ctx.home / f"workflows/{id}.jsonl").read_text()
    from temporalio.client import Client

    history = await (await Client.connect(ctx.settings.temporal)).get_workflow_handle(id).fetch_history()
    return any(each.HasField("activity_task_completed_event_attributes") for each in history.events)


def double(number: int) -> int:
    return number * 2


def add_one(number: int) -> int:
    return number + 1


def approve(number: int, resume: bool | None) -> int:
    if resume is None:
        raise Suspend({"number": number})
    return number if resume else 0


async def test_every_way_of_joining_steps(serving):
    def spread(both: dict[str, int]) -> list[int]:
        return [both["double"], both["add_one"]]

    grow = Workflow("grow").dountil(step(double, name="again"), lambda number: number > 20)
    size = Workflow("size").branch((lambda number: number > 7, grow), otherwise=step(add_one, name="nudge"))
    flow = Workflow("all").parallel(double, add_one).then(spread).foreach(size, concurrency=2)
    flow = flow.then(step(lambda items: sum(items), name="total")).after("total", double).then(lambda outputs: outputs)
    async with serving(flow) as host:
        assert (await flow.run(host, 4)).output == {"total": 32 + 6, "double": 8}


async def test_a_line_runs_while_another_is_suspended_but_not_after_a_step_that_never_ran(serving):
    ran = []
    flow = Workflow("lines").then(double).then(approve).branch((lambda number: number < 0, add_one))
    flow = flow.after(add_one).then(step(lambda: ran.append("never"), name="never"))
    flow = flow.after(double).then(step(lambda number: ran.append(number), name="aside"))
    flow = flow.after(approve, "aside").then(step(lambda outputs: outputs["approve"], name="last"))
    async with serving(flow) as host:
        first = await flow.run(host, 2)
        assert (first.status, ran) == ("suspended", [4])
        assert ((await flow.resume(host, first.id, True)).output, ran) == (4, [4])


async def test_values_keep_their_types_and_a_misfit_names_its_step(serving):
    class Visit(BaseModel):
        day: datetime.date

    def book(days: int) -> Visit:
        return {"day": datetime.date(2030, 1, days) if days else "never"}

    def weekday(visit: Visit) -> str:
        return str(visit.day.weekday())

    flow = Workflow("typed").then(book).then(weekday).then(step(double, retries=5))
    async with serving(flow) as host:
        assert "Step double failed. Its input has the wrong type" in (await flow.run(host, 1)).reason
        assert "Step book failed. Its output has the wrong type: day" in (await flow.run(host, 0)).reason
        with pytest.raises(ConfigError, match="The input of typed has the wrong type"):
            await flow.run(host, "1")


async def test_retries_a_timeout_and_going_on_after_a_failure(serving):
    keys, seen, first = [], [], []

    @step(retries=2, retry_delay=0.001, timeout=0.5)
    async def flaky(key: str) -> int:
        keys.append(key)
        if len(keys) == 3:
            await asyncio.Event().wait()
        return 7 // (len(keys) > 3)

    class Watcher:
        @hookimpl
        def step_ended(self, event):
            seen.append((event.step, event.attempt, event.state))

    flow = Workflow("flaky").then(step(lambda: first.append(1), name="first")).then(flaky)
    async with serving(flow, Watcher()) as host:
        failed = await flow.run(host)
        assert (failed.status, failed.reason) == ("failed", "Step flaky failed. It took more than 0.5 s.")
        assert (await flow.resume(host, failed.id)).output == 7
    assert (len(set(keys)), first) == (1, [1])
    assert seen == [("first", 1, "done"), *(("flaky", n, "failed") for n in (1, 2, 3)), ("flaky", 1, "done")]


async def test_a_step_is_saved_before_it_is_announced(serving):
    ran, started, announced, may_return = [], [], asyncio.Event(), asyncio.Event()

    class Slow:
        @hookimpl
        def step_started(self, event):
            started.append(event)

        @hookimpl
        async def step_ended(self, event):
            announced.set()
            await may_return.wait()

    flow = Workflow("paying").then(step(lambda: ran.append(1), name="pay")).then(lambda: ran.append(2))
    async with serving(flow, Slow()) as host:
        run = asyncio.create_task(flow.run(host))
        await announced.wait()
        (event,) = started
        assert (event.workflow, event.step, ran) == ("paying", "pay", [1])
        assert await has_saved_a_step(host, event.run_id)
        may_return.set()
        assert ((await run).status, ran) == ("done", [1, 2])


async def test_wrong_resume_data_is_refused_and_of_two_resumes_one_wins(serving):
    paid = []
    flow = Workflow("once").then(approve).then(lambda number: paid.append(number))
    async with serving(flow) as host:
        waiting = await flow.run(host, 5)
        assert [(each.step, each.question) for each in waiting.waiting] == [("approve", {"number": 5})]
        for wrong in ("yes", 1, {}, None, object()):
            with pytest.raises(ConfigError):
                await flow.resume(host, waiting.id, wrong)
        both = await asyncio.gather(*(flow.resume(host, waiting.id, True) for _ in "ab"), return_exceptions=True)
        assert sorted(type(each).__name__ for each in both) == ["ConfigError", "WorkflowResult"]
        with pytest.raises(ConfigError, match="is done"):
            await flow.resume(host, waiting.id, True)
        with pytest.raises(ConfigError, match="No workflow's run has the id"):
            await flow.resume(host, "../x", True)
    assert paid == [5]


async def test_each_item_of_a_loop_is_resumed_by_its_own_name(serving):
    flow = Workflow("each").foreach(approve)
    async with serving(flow) as host:
        result = await flow.run(host, [3, 4])
        assert [each.step for each in result.waiting] == ["approve[0]", "approve[1]"]
        await flow.resume(host, result.id, True, "approve[1]")
        for stale in (None, "approve", "approve[1]"):
            with pytest.raises(ConfigError, match=r"waits at approve\[0\]"):
                await flow.resume(host, result.id, True, stale)
        assert (await flow.resume(host, result.id, False, "approve[0]")).output == [0, 4]


async def test_changed_steps_are_reported_and_the_run_is_kept(serving):
    def as_text(number: str) -> str:
        return number

    start = Workflow("changing").then(approve)
    flow = start.then(double).then(add_one)
    changed = {
        "add_one was removed": start.then(double),
        "extra was added": flow.then(step(double, name="extra")),
        "double has other types": start.then(step(as_text, name="double")).then(add_one),
        "double has other types or another version": start.then(step(double, version="2")).then(add_one),
        "joined in another way": start.then(add_one).then(double),
    }
    async with serving(flow) as host:
        id = (await flow.run(host, 1)).id
    async with serving(flow) as host:
        for message, other in changed.items():
            with pytest.raises(ConfigError, match=message):
                await other.resume(host, id, True)
        assert (await start.then(step(double, retries=3)).then(add_one).resume(host, id, True)).output == 3


async def test_tool_and_agent_steps_pass_the_gates(serving):
    @tool
    def look_up(name: str) -> dict:
        return {"found": name}

    @PreToolUse.on
    def guard(event):
        return Deny("Not that one.") if event.input["name"] == "secret" else None

    model = FakeModel([call("look_up", name="secret"), "12"])
    counter = Agent(name="counter", model=model, tools=[look_up], output_type=int)
    flow = Workflow("mixed").then(step(look_up, output=dict[str, str])).then(counter).then(double)
    async with serving(flow, guard) as host:
        assert (await flow.run(host, {"name": "a"})).output == 24
        assert "Not that one." in (await flow.run(host, {"name": "secret"})).reason
    assert model.calls[0].messages[-1].text == '{"found":"a"}' and "Not that one." in model.calls[1].messages[-1].text


async def test_a_workflow_is_an_agents_tool(serving):
    flow = Workflow("twice").then(double)
    tool = flow.as_tool()
    agent = Agent(model=FakeModel([call("twice", input=4), call("twice", input="x"), "Done."]), tools=[tool])
    async with serving(flow) as host:
        right, wrong = results_of(await host.run(agent, "Go."))
    assert (right.text, wrong.is_error, tool.input_schema["properties"]["input"]) == ("8", True, {"type": "integer"})


async def test_a_call_that_needs_approval_with_nobody_there_fails_its_step(serving, project):
    flow = Workflow("shell").then("bash")
    async with serving(flow) as host:
        result = await flow.run(host, {"command": "touch ran"})
    assert "Nobody was there to approve it" in result.reason and not (project / "ran").exists()


async def test_runs_are_listed_and_only_temporal_refuses_a_runs_own_options(serving):
    flow = Workflow("listed").then(approve)
    async with serving(flow) as host:
        ctx, id = host.context_for("workflows"), (await flow.run(host, 1)).id
        listing = host.generation.registrations.active("CLI command")["workflow list"].value
        async with asyncio.timeout(30):  # Temporal's lists lag a little
            while not re.search(rf"{id} .* listed  suspended  approve", await listing(ctx)):
                await asyncio.sleep(0.05)
        refused = pytest.raises(ConfigError, match="Give mode to `hookhost worker`")
        with refused if ctx.settings.temporal else contextlib.nullcontext():
            await flow.run(host, 1, mode="plan")


async def test_a_loop_that_never_ends_and_a_huge_value_fail(serving):
    flow = Workflow("limits").dountil(lambda text: text * 1000, lambda text: False, max_rounds=2)
    async with serving(flow) as host:
        assert "did not hold in 2 rounds" in (await flow.run(host, "")).reason
        assert "output is over 1,000,000 bytes" in (await flow.run(host, "ab")).reason


ONLY_TEMPORAL = pytest.mark.parametrize("serving", ["temporal"], indirect=True)


@ONLY_TEMPORAL
async def test_a_run_that_temporal_paused_goes_on_and_one_that_it_ended_does_not(serving, temporal_address):
    from temporalio.api.workflowservice.v1 import PauseWorkflowExecutionRequest
    from temporalio.client import Client

    from hookhost_plugins.workflows import commands

    flow, client = Workflow("flow").then(approve), await Client.connect(temporal_address)
    async with serving(flow) as host:
        id, ctx = (await flow.run(host, 1)).id, host.context_for("workflows")

        async def is_listed_as(status):
            async with asyncio.timeout(30):
                while (await anext(client.list_workflows(f"WorkflowId = '{id}'"))).status.name != status:
                    await asyncio.sleep(0.05)
            return (await commands.listing(ctx)).splitlines()[-1].split()[4]

        pause = PauseWorkflowExecutionRequest(namespace="default", workflow_id=id, request_id=id, identity="test")
        await client.workflow_service.pause_workflow_execution(pause)
        assert await is_listed_as("PAUSED") == "suspended"
        await client.get_workflow_handle(id).terminate()
        assert await is_listed_as("TERMINATED") == "ended"
        with pytest.raises(ConfigError, match="cannot be resumed"):
            await flow.resume(host, id, True)


@ONLY_TEMPORAL
async def test_a_resume_that_waits_for_a_worker_can_be_cancelled(serving):
    flow = Workflow("flow").then(approve)
    async with serving(flow) as host:
        id, settings = (await flow.run(host, 1)).id, host.context_for("workflows").settings
    same = {"workflows.temporal": settings.temporal, "workflows.task_queue": settings.task_queue}
    async with Host(settings=same | {"workflows.api_key": ""}) as host:  # as an unset variable gives it
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(flow.resume(host, id, True), 1)


async def test_a_url_is_no_address_of_temporal(temporal_address):
    async with Host(settings={"workflows.temporal": f"http://{temporal_address}"}) as host:
        with pytest.raises(ConfigError, match="HOST:PORT, not a URL"):
            await Workflow("flow").then(double).run(host, 1)
