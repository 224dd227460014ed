import pytest

from hookhost import Agent, Guardrail, Host, PermissionMode, Reject, Trip, hookimpl
from hookhost.events import Allow, Deny, PreToolUse, Rewrite, UserPromptSubmit
from hookhost.testing import FakeModel, call
from support import write_files
from support.cli import session_id
from support.streams import Call

AGENT = Agent(preset="coding", tools=["*"])


@pytest.fixture
async def recorded(tmp_path, project):
    """A call that a flag allows, one that a person approves, and one that a rule denies."""
    script = [call("bash", command=each) for each in ("touch a", "mkdir b", "rm a")]
    async with Host(store=tmp_path / "store", settings={"permissions.deny": ["bash(rm *)"]}) as host:
        options = {"allow": ["bash(touch *)"], "can_use_tool": lambda request: True}
        result = await host.run(AGENT, "Tidy up.", model=FakeModel([*script, "Done."]), **options)
    (project / "a").unlink()

    async def replay(*plugins, disable=(), **options):
        async with Host(store=tmp_path / "store", extra_plugins=plugins, disable=disable, listener=id) as host:
            before = await host.store.read(result.session_id)
            report = await host.replay(AGENT, result.session_id, **options)
            assert await host.store.read(result.session_id) == before and not (project / "a").exists()
        return report

    return replay


async def test_the_same_plugins_decide_the_same_and_no_observer_runs(recorded):
    seen = []
    report = await recorded(PreToolUse.on(lambda event: seen.append(event), role="observer"))
    assert (report.calls, report.differences, report.unjudged, seen) == (3, [], [], [])


async def test_a_new_policy_shows_each_verdict_that_differs(recorded):
    @PreToolUse.on
    def no_touching(event):
        return Deny("Hands off.") if "touch" in event.input["command"] else None

    denied, allowed = (await recorded(no_touching, allow=["bash(mkdir *)"])).differences
    assert denied.then.startswith("allow") and denied.now == "deny, by no_touching.no_touching: Hands off."
    assert "mkdir b" in allowed.subject and allowed.then.startswith("ask") and allowed.now.startswith("allow")


async def test_prompts_sections_tools_and_rewrites_are_compared(recorded):
    class Team:
        @hookimpl
        def register(self, registry):
            registry.prompt_section("style", "Be terse.")
            registry.tool(lambda: 1, name="one")

        @UserPromptSubmit.on
        def refuse(self):
            return Deny("No tidying.")

        @PreToolUse.on(role="rewriter")
        def hurry(self, event):
            return Rewrite(input=event.input | {"timeout": 1}) if "touch" in event.input["command"] else None

    found = [(each.kind, each.subject.split()[0]) for each in (await recorded(Team)).differences]
    assert found == [("section", "style"), ("tool", "one"), ("prompt", "Tidy"), ("input", "bash")]
    assert "no tool named bash" in (await recorded(disable=["coding"])).differences[-1].now


async def test_a_gate_gets_no_model_and_no_tool(recorded):
    model = FakeModel(["Fine."])

    @PreToolUse.on
    async def judge(event, ctx):
        if "touch" in event.input["command"]:
            await ctx.call_tool("bash", {"command": "touch a"})
        elif "mkdir" in event.input["command"]:
            await ctx.run_agent(Agent(model=model), "Is it safe?", aside=True)

    report = await recorded(judge)
    assert (len(report.unjudged), report.differences, model.calls) == (2, [], [])


def test_the_command_exits_1_on_a_difference(cli, server, home):
    server.reply(Call("bash", {"command": "touch a"}), "Done.")
    session = session_id(cli("run", "--set", "permissions.mode=acceptEdits", "--tool", "search_history", "Go."))
    assert cli("replay", session).stdout == f"{session}: 1 call, no differences.\n"
    write_files(home, {"config.toml": "[permissions]\ndeny = ['bash(touch *)']", "APPEND_SYSTEM.md": "Be terse."})
    shown = cli("replay", cli.session_files()[0], status=1).stdout
    assert "+Be terse." in shown and "now:  deny, by permissions" in shown and "config.toml:2" in shown
    assert len(server.requests) == 2
    assert "nope" in cli.error("replay", "nope")


def bash(command):
    return call("bash", command=command)


async def test_an_approval_for_the_session_is_no_difference():
    model = FakeModel([bash("mkdir a"), bash("mkdir a"), "Done."])
    async with Host() as host:
        result = await host.run(AGENT, "Go.", model=model, can_use_tool=lambda request: Allow(remember="session"))
        assert (await host.replay(AGENT, result.session_id)).differences == []


async def test_what_a_skill_allows_and_withdraws_is_no_difference(home):
    skill = "---\ndescription: Make.\nallowed-tools: Bash(mkdir *)\ndisallowed-tools: Write\n---\nGo."
    write_files(home, {"skills/make/SKILL.md": skill})
    async with Host(home=home) as host:
        session = None
        for prompt, first in [("/make", []), ("/make", []), ("Go.", [call("skill", skill="make")]), ("Go.", [])]:
            model = FakeModel([*first, bash("mkdir -p a"), "Done."])
            result = await host.run(AGENT, prompt, model=model, commands=True, session=session)
            session = result.session_id
        assert len(result.denied) == 1 and (await host.replay(AGENT, session)).differences == []


async def test_plan_mode_a_deferred_call_and_a_compaction_are_no_difference():
    plan = [call("write", file_path="a", content=""), call("exit_plan_mode", plan="Write.")]
    model = FakeModel([*plan, bash("./b"), "Done. " * 500, "A summary.", plan[0], "Done."])
    async with Host(settings={"compaction.keep_turns": 0, "compaction.strategies": ["summary"]}) as host:
        options = {"model": model, "mode": "plan"}
        session = (await host.run(AGENT, "Go.", settings={"unanswered": "defer"}, **options)).session_id
        for _ in range(2):
            (resumed := host.start(AGENT, session=session, model=model)).approve()
            await resumed
        await host.run(AGENT, "/compact", session=session, commands=True, **options)
        await host.run(AGENT, "Again.", session=session, **options)
        report = await host.replay(AGENT, session)
    assert (report.calls, report.differences) == (4, [])


async def test_a_new_gate_keeps_its_own_state_from_call_to_call(recorded):
    @PreToolUse.on
    def only_one(ctx):
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1
        return Deny("Too many.") if ctx.state["calls"] > 1 else None

    assert "mkdir b" in (await recorded(only_one, deny=["bash(rm *)"])).differences[0].subject


async def test_a_session_from_another_checkout_is_judged_as_if_it_ran_in_this_one(project, tmp_path):
    (other := tmp_path / "other").mkdir()
    model = FakeModel([call("read", file_path=f"{project}/a"), bash(f"ls {project} {project}/b"), "Done."])
    async with Host() as host:
        session = (await host.run(AGENT, "Go.", model=model)).session_id
        assert (await host.replay(AGENT, session, cwd=other)).differences == []
        assert len((await host.replay(AGENT, session, cwd=other, deny=["read(./a)"])).differences) == 1


async def test_the_calls_of_subagents_are_replayed_too():
    def own() -> str:
        return "Mine."

    narrow = Agent(name="narrow", model=FakeModel([bash("touch b"), "No."]), tools=["bash"], mode="plan")
    inline = Agent(name="inline", model=FakeModel([call("own"), bash("touch a"), "Ok."]), tools=[own, "bash"])
    agent = Agent(tools=[inline.as_tool()], subagents=[narrow])
    model = FakeModel([call("inline", prompt="Go."), call("agent", prompt="Go.", subagent_type="narrow"), "Done."])
    async with Host() as host:
        session = (await host.run(agent, "Go.", model=model, mode="acceptEdits")).session_id
        same = await host.replay(agent, session)
        (found,) = (await host.replay(agent, session, deny=["bash(touch a)"])).differences
    assert (same.calls, same.differences, same.unjudged) == (5, [], [])
    assert found.subject == 'bash {"command": "touch a"} of the subagent inline' and found.now.startswith("deny")


async def test_an_agent_as_a_tool_is_replayed_under_its_own_mode_and_guardrails():
    def parent(**own):
        child = Agent(model=FakeModel([bash("touch a"), bash("ls"), "Ok."]), tools=["bash"], **own)
        return Agent(tools=[child.as_tool("helper")])  # the two have the same name

    no_listing = Guardrail("tool_input", lambda call: Reject("No listing.") if "ls" in call.input["command"] else None)
    strict = parent(mode="plan", guardrails=[no_listing])
    async with Host() as host:
        model = FakeModel([call("helper", prompt="Go."), "Done."])
        session = (await host.run(strict, "Go.", model=model, mode="acceptEdits")).session_id
        same, loosened = [await host.replay(each, session) for each in (strict, parent())]
    assert (same.calls, same.differences, same.unjudged) == (3, [], [])
    assert [(each.then[:4], each.now[:5]) for each in loosened.differences] == [("deny", "allow")] * 2


async def test_of_an_agent_that_cannot_be_found_only_a_new_denial_is_a_difference():
    async def improvise(ctx) -> str:
        model = FakeModel([bash("touch a"), bash("ls"), "Ok."])
        return (await ctx.run_agent(Agent(name="made", model=model, tools=["bash"], mode="plan"), "Go.")).output

    agent, model = Agent(tools=[improvise]), FakeModel([call("improvise"), "Done."])
    async with Host() as host:
        session = (await host.run(agent, "Go.", model=model, mode="acceptEdits")).session_id
        report = await host.replay(agent, session, deny=["bash(ls)"])
    assert [each.subject for each in report.differences] == ['bash {"command": "ls"} of the subagent made']
    assert report.unjudged == ['call bash {"command": "touch a"} of the subagent made']


async def test_a_prompt_is_replayed_past_input_guardrails_and_a_gate_sees_the_model(recorded, server):
    class Team:
        @hookimpl
        def register(self, registry):
            registry.guardrail(Guardrail("input", lambda text: Trip("No tidying.")))

        @PreToolUse.on
        def by_model(self, ctx):
            return None if ctx.model.name else Deny("No model.")

    (found,) = (await recorded(Team, model=FakeModel([]))).differences
    assert found.kind == "prompt" and "No tidying." in found.now


async def test_a_recording_whose_mode_or_agent_is_gone_says_so():
    class Team:
        @hookimpl
        def register(self, registry):
            registry.permission_mode("lax", PermissionMode(lambda call, ctx: Allow()))
            registry.agent(Agent(name="special", tools=["bash"]))

    async with Host(extra_plugins=[Team]) as host:
        ways = [{"mode": "lax"}, {"start_with": "special"}]
        results = [await host.run(AGENT, "Go.", model=FakeModel([bash("mkdir -p a"), "Done."]), **way) for way in ways]
        stored = [await host.store.read(each.session_id) for each in results]
    async with Host() as host:
        for each, name in zip(stored, ("lax", "special"), strict=True):
            assert name in (await host.replay(AGENT, each)).differences[0].now
