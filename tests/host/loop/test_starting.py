import asyncio

import pytest

from hookhost import Agent, ConfigError, Host, LimitReachedError, hookimpl
from hookhost.events import MessageQueued, RunEnd, RunFailed, RunStart
from hookhost.testing import FakeModel, call


def prompts(result):
    return [message.text for message in result.messages if message.role == "user"]


def stuck():
    return Agent(model=FakeModel([lambda request: asyncio.Event().wait()]))


def with_task(function):
    @hookimpl
    def register(registry):
        registry.task(function)

    return register


def test_a_task_starts_a_run_and_follows_it_up(kit):
    async def task(ctx):
        ctx.start(Agent(model=FakeModel(["One.", "Two."])), "First.")
        (run,) = ctx.runs
        run.follow_up("Second.")
        ctx.scratch.update(result=await run, after=(ctx.runs, run.takes_messages))

    kit.load(with_task(task))
    assert kit.wait_for(RunEnd).output == "Two."
    kit.reload()  # which gives the task its turn
    found = kit.host.context_for("register").scratch
    assert (prompts(found["result"]), found["after"]) == (["First.", "Second."], ([], False))


def test_a_sync_tool_steers_and_follows_up_its_own_run(kit):
    def nudge(ctx) -> None:
        ctx.follow_up("Later.")
        ctx.steer("Now.")

    kit.load(tools=[nudge])
    assert prompts(kit.run([call("nudge"), "One.", "Two."])) == ["Go.", "Now.", "Later."]
    assert [event.queue for event in kit.seen(MessageQueued)] == ["follow_up", "steering"]


def test_a_child_keeps_its_parents_rules_and_adds_its_own(kit):
    async def delegate(ctx) -> list[str]:
        script = [[call("bash", command=command) for command in ("ls", "pwd", "true")], "Done."]
        child = ctx.start(Agent(model=FakeModel(script), tools=["bash"]), "Go.", deny=["Bash(pwd)"])
        assert len(ctx.runs) == 1
        return [each.input["command"] for each in (await child).denied]

    kit.load("coding", "permissions", tools=[delegate])
    assert kit.call("delegate", mode="bypassPermissions", deny=["Bash(ls)"]).text.replace(" ", "") == '["ls","pwd"]'


def test_a_child_spends_its_parents_budget(kit):
    async def delegate(ctx) -> None:
        await ctx.start(Agent(), "Go.")

    kit.load("limits", tools=[delegate])
    with pytest.raises(LimitReachedError):
        kit.run([call("delegate"), "The child's.", "The parent's."], max_turns=2)
    assert len(kit.model.calls) == 2


def test_a_child_ends_with_its_parent_but_a_run_from_outside_goes_on(kit):
    started = {}

    async def spawn(ctx) -> None:
        started.update(ctx=ctx, child=ctx.start(stuck(), "Go."), own=ctx.outside.start(stuck(), "Go."))

    kit.load(tools=[spawn])
    kit.run([call("spawn"), "Done."])
    ends = [event for event in (getattr(each, "event", each) for each in kit.events) if isinstance(event, RunEnd)]
    ended = [(event.session_id, event.status) for event in ends]
    assert ended == [(started["child"].session_id, "aborted"), (kit.session, "done")]
    assert started["ctx"].runs == [started["own"]]


async def test_a_detached_child_outlasts_its_parent_under_its_budget():
    children, parent_ended = [], asyncio.Event()

    async def late(request):
        await parent_ended.wait()
        return call("again")

    async def spawn(ctx) -> None:
        children.append(ctx.start(Agent(model=FakeModel([late, "One too many."])), "Go."))
        children[0].detach()

    async with Host(plugins=["limits"]) as host:
        await host.run(Agent(model=FakeModel([call("spawn"), "Done."]), tools=[spawn]), "Go.", max_turns=3)
        parent_ended.set()
        assert (await children[0].outcome()).status == "limit"


async def test_the_ctx_of_a_run_that_has_ended_refuses(kit):
    kept = []
    async with kit.open(RunStart.on(lambda ctx: kept.append(ctx))) as live:
        await live.run()
        with pytest.raises(ConfigError, match=r"ctx\.outside\.start"):
            kept[0].start(stuck(), "Go.")
        with pytest.raises(ConfigError, match="The run has ended"):
            kept[0].steer("More.")


def test_starting_from_a_thread_is_refused_with_the_fix(kit):
    def spawn(ctx) -> None:
        ctx.start(stuck(), "Go.")

    kit.load(tools=[spawn])
    assert "async def" in kit.call("spawn").text


@pytest.mark.parametrize(("prompt", "options"), [(" ", {}), ("Hi.", {"session": "missing"})])
async def test_a_run_that_fails_before_it_has_a_session_shows_handlers_an_empty_one(prompt, options):
    seen = []

    @RunFailed.on
    def look(ctx):
        ctx.state["failures"] = 1
        ctx.record("note")
        seen.append((ctx.state, ctx.messages, list(ctx.entries), ctx.chosen, ctx.output_folders, ctx.status.cost))

    async with Host(plugins=[look]) as host:
        with pytest.raises(ConfigError):
            await host.run(Agent(model=FakeModel([])), prompt, **options)
        assert await host.store.summaries(unprompted=True) == []
    assert seen == [({"failures": 1}, [], [], set(), [], 0)]
