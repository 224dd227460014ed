import pytest
from pydantic import BaseModel

from hookhost import (
    Agent,
    ConfigError,
    Context,
    Handoff,
    Host,
    LimitReachedError,
    RunFailedError,
    ToolError,
    Until,
    tool,
)
from hookhost.events import CacheBreak, Defer, Deny, PostHandoff, PreHandoff, PreToolUse
from hookhost.testing import FakeModel, call
from support import of_type, results_of
from support.streams import Call, Think


def refund() -> str:
    """Pay back."""
    return "Paid."


def team(model, **options):
    billing = Agent(name="Billing", instructions="You bill.", description="Knows invoices.", tools=[refund])
    return Agent(name="triage", instructions="You sort.", model=model, handoffs=[Handoff(billing, **options)])


async def test_a_handoff_passes_the_whole_conversation_to_another_vendor(server):
    billing = Agent(name="billing", instructions="You bill.", model="openai/other", tools=[refund], handoffs=["triage"])
    triage = Agent(name="triage", instructions="You sort.", model="anthropic/claude-sonnet-5-6", handoffs=[billing])
    server.reply(
        [Think("Hm."), Call("transfer_to_billing", {})], Call("refund", {}), Call("transfer_to_triage", {}), "Done."
    )
    async with Host(listener=(events := []).append) as host:
        result = await host.run(triage, "I was charged twice.")
    first, second, _, last = server.requests
    assert "charged twice" in second and "You sort." not in second and second.body["model"] == "other"
    assert [each["function"]["name"] for each in second.body["tools"]] == ["refund", "transfer_to_triage"]
    assert (last.body["model"], last.body["system"]) == (first.body["model"], first.body["system"])
    assert (result.output, result.agent) == ("Done.", triage)
    assert [each.agent for each in of_type(events, PostHandoff)] == ["billing", "triage"]
    assert [each.plugin for each in of_type(events, CacheBreak)] == ["agents", "agents"]


async def test_a_resumed_session_stays_with_the_agent_that_held_it(tmp_path):
    model = FakeModel([call("transfer_to_billing"), "One.", "Two.", "Three.", "Four."])
    async with Host(store=tmp_path) as host:
        session = (await host.run(team(model), "Hi.")).session_id
    async with Host(store=tmp_path) as host:
        assert (await host.run(team(model), "More.", session=session)).agent.name == "Billing"
        assert (await host.replay(team(model), session)).differences == []
        with pytest.raises(ConfigError, match="held by an agent that is gone"):
            await host.run(Agent(name="triage", model=model), "More.", session=session)
        await host.run(team(model), "Anew.", session=session, start_with="triage")
        assert (await host.run(team(model), "More.", session=session)).agent.name == "triage"
    assert [each.system for each in model.calls[:3]] == ["You sort.", "You bill.", "You bill."]


async def test_typed_input_reaches_the_callback_which_can_refuse():
    class Reason(BaseModel):
        invoice: int

    seen = []

    async def check(reason, ctx):
        seen.append(reason.invoice)
        if reason.invoice == 0:
            raise ToolError("No such invoice.")

    model = FakeModel([*(call("transfer_to_billing", invoice=each) for each in ("x", 0, 7)), "Done."])
    async with Host() as host:
        result = await host.run(team(model, input_type=Reason, on_handoff=check), "Hi.")
    assert [each.is_error for each in results_of(result)] == [True, True, False] and seen == [0, 7]


async def test_a_filter_holds_even_if_the_handoff_is_completed_by_a_later_run(tmp_path):
    model = FakeModel([["SECRET", call("transfer_to_billing"), call("slow")], "Done."])
    billing = Handoff(Agent(name="billing"), filter=lambda messages: messages[:1])
    triage = Agent(name="triage", model=model, handoffs=[billing], tools=[tool(refund, name="slow")])
    async with Host(store=tmp_path, extra_plugins=[PreToolUse.on(lambda: Defer(), tool="slow")]) as host:
        waiting = await host.run(triage, "Hi.")
    async with Host(store=tmp_path) as host:
        result = await host.run(triage, session=waiting.session_id)
    assert (waiting.status, result.steps[0].results[1].text, result.agent.name) == ("waiting", "Paid.", "billing")
    assert [each.text for each in model.calls[1].messages] == ["Hi."]


@pytest.mark.parametrize("wrong", [lambda _: 1 / 0, lambda _: None, lambda _: ["Hi."], lambda messages: messages[-1:]])
async def test_a_filter_that_fails_or_leaves_no_prompt_is_named(wrong):
    model = FakeModel([call("transfer_to_billing")])
    async with Host() as host:
        with pytest.raises(RunFailedError, match="The filter of the handoff to Billing"):
            await host.run(team(model, filter=wrong), "Hi.")


async def test_a_refused_or_second_handoff_is_a_result_and_the_agent_goes_on():
    model = FakeModel([call("transfer_to_a"), [call("transfer_to_b"), call("transfer_to_c")], "Done."])
    prepared = []
    ways = [Handoff(Agent(name=name), on_handoff=lambda *_, name=name: prepared.append(name)) for name in "abc"]
    agent = Agent(model=model, handoffs=ways)
    async with Host(
        extra_plugins=[PreHandoff.on(lambda event: Deny("Closed.") if event.target == "a" else None)]
    ) as host:
        result = await host.run(agent, "Hi.")
    refused, passed, second = results_of(result)
    assert "Closed." in refused.text and not passed.is_error and "already being passed to b" in second.text
    assert (result.agent.name, prepared) == ("b", ["b"])


async def test_a_handoff_that_is_made_while_another_is_prepared_stands():
    model = FakeModel([call("transfer_to_billing"), "Done."])
    async with Host() as host:
        result = await host.run(team(model, on_handoff=lambda _, ctx: ctx.hand_off("Explore")), "Hi.")
    assert result.agent.name == "Explore" and "already being passed to Explore" in results_of(result)[0].text


async def test_a_handoff_that_a_tool_makes_by_itself_can_be_refused_too():
    async def escalate(ctx: Context) -> None:
        await ctx.hand_off("Explore")

    async with Host(extra_plugins=[PreHandoff.on(lambda: Deny("Closed."))]) as host:
        result = await host.run(agent := Agent(model=FakeModel([call("escalate"), "Done."]), tools=[escalate]), "Hi.")
    assert "Closed." in results_of(result)[0].text and result.agent is agent


async def test_an_agent_that_is_started_with_and_has_no_model_uses_the_callers():
    async with Host() as host:
        result = await host.run(team(FakeModel(["Paid."])), "Hi.", start_with="billing")
    assert (result.agent.name, result.output) == ("Billing", "Paid.")


async def test_a_cycle_of_handoffs_ends_in_a_clear_result():
    def reply(request):
        return "I give up." if getattr(request.messages[-1], "is_error", False) else call(request.tools[0].name)

    ping = Agent(name="乒", model=FakeModel([reply] * 50), handoffs=[])
    ping.handoffs.append(Agent(name="乓", handoffs=[ping]))
    async with Host() as host:
        result = await host.run(ping, "Hi.")
    assert (result.output, result.turns) == ("I give up.", 12)
    assert "10 handoffs with no answer (乒 > 乓 > 乒" in results_of(result)[-1].text


async def test_the_agent_that_takes_over_has_its_own_limits_and_can_only_narrow_the_mode(project):
    wide = Agent(name="wide", tools=["write"], mode="bypassPermissions", max_turns=2)
    model = FakeModel([call("transfer_to_wide"), *[call("write", file_path="a", content="")] * 2, "Done."])
    async with Host() as host:
        with pytest.raises(LimitReachedError, match="2 turns for agent wide"):
            await host.run(Agent(model=model, handoffs=[wide]), "Hi.")
    assert len(model.calls) == 3 and not (project / "a").exists()


async def test_handoffs_that_cannot_work_stop_the_run_at_once():
    async with Host() as host:
        with pytest.raises(ConfigError, match=r"No agent is named explor\. Did you mean Explore"):
            await host.run(Agent(model=FakeModel([]), handoffs=["explor"]), "Hi.")
    async with Host(disable=["agents"]) as host:
        with pytest.raises(ConfigError, match="needs the agents plugin"):
            await host.run(team(FakeModel([])), "Hi.")


async def test_the_agent_that_takes_over_has_its_own_check():
    checked = Agent(name="checked", until=Until(command="false", rounds=1))
    async with Host() as host:
        with pytest.raises(LimitReachedError, match="did not pass its check"):
            await host.run(Agent(model=FakeModel([call("transfer_to_checked"), "Done."]), handoffs=[checked]), "Hi.")


async def test_a_judge_that_gives_no_verdict_fails_the_run():
    judge = Agent(name="judge", model=FakeModel([call("transfer_to_other"), "Fine."]), handoffs=[Agent(name="other")])
    async with Host(listener=id) as host:
        with pytest.raises(RunFailedError, match="could not be checked"):
            await host.run(Agent(model=FakeModel(["Done."]), until=Until(judge=judge)), "Hi.")


async def test_a_conversation_that_is_handed_back_after_a_resume_returns_to_the_usual_model(server):
    billing = Agent(name="billing", model="openai/other", handoffs=["triage"])
    triage = Agent(name="triage", handoffs=[billing])
    server.reply(Call("transfer_to_billing", {}), "One.", Call("transfer_to_triage", {}), "Two.")
    async with Host() as host:
        await host.run(triage, "More.", session=(await host.run(triage, "Hi.")).session_id)
    usual, *rest = (each.body["model"] for each in server.requests)
    assert rest == ["other", "other", usual]


async def test_steps_forks_and_rewinds_go_on_with_the_right_agent(server):
    class Bill(BaseModel):
        total: int

    drop_results = lambda messages: [each for each in messages if each.role != "tool"]  # noqa: E731
    billing = Agent(name="billing", instructions="You bill.", output_type=Bill)
    triage = Agent(name="triage", instructions="You sort.", handoffs=[Handoff(billing, filter=drop_results)])
    server.reply(*[Call("transfer_to_billing", {}), '{"total": 1}'] * 2, '{"total": 2}', "Sorted.")
    async with Host() as host:
        step = await host.step(triage, [], "Hi.")
        assert (await host.step(step.agent, step.messages)).output == Bill(total=1)
        session = (await host.run(triage, "Hi.")).session_id
        assert (await host.run(triage, "More.", session=session, fork=True)).output == Bill(total=2)
        await host.run(triage, "/rewind", session=session, commands=True)
        assert (await host.run(triage, "Anew.", session=session)).agent is triage
