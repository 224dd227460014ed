import asyncio
import threading

import pytest
from pydantic import BaseModel

from hookhost import (
    Agent,
    ConfigError,
    Guardrail,
    GuardrailTrippedError,
    Host,
    Reject,
    Replace,
    Thinking,
    Trip,
    UserMessage,
    guardrail,
    hookimpl,
)
from hookhost.events import GuardrailTripped, Notification, TextDelta, ThinkingDelta, ToolCallDelta, ToolStart
from hookhost.testing import FakeModel, call
from support import of_type, results_of, run_script, write_files
from support.streams import Call


def echo(ctx, text: str = "") -> str:
    ctx.progress(text)
    return text


def shout(ctx):
    return echo(ctx, "SECRET")


async def guarded(script, *guardrails, agent=(), **options):
    return await run_script(
        script, "guardrails", tools=[echo, shout], agent={"guardrails": guardrails, **dict(agent)}, **options
    )


def streamed(events):
    return "".join(event.text for event in of_type(events, TextDelta))


async def test_an_input_guardrail_runs_beside_the_request_and_holds_back_text_and_tools():
    requested, events, early = asyncio.Event(), [], []

    @guardrail("input")
    async def slow(prompt):
        await requested.wait()
        await asyncio.sleep(0.02)
        early.extend(of_type(events, TextDelta | ToolCallDelta | ToolStart))

    model = FakeModel([lambda request: requested.set() or ["One.", call("echo")], "Two."])
    async with Host(listener=events.append) as host:
        await host.run(Agent(model=model, tools=[echo], guardrails=[slow]), "Go.")
    assert early == []
    assert streamed(events) == "One.Two."


@pytest.mark.parametrize("refusal", [Trip("Off topic."), Reject("Off topic.")])
async def test_a_late_refusal_of_the_input_lets_nothing_out_then_or_later(project, refusal):
    @guardrail("input")
    async def topic(prompt):
        await asyncio.sleep(0.05)
        return refusal if "BAD" in prompt else None

    model, events = FakeModel(["Hi.", ["Sure.", call("bash", command="touch x")], "Fine."]), []
    agent = Agent(model=model, tools=["bash"], guardrails=[topic])
    async with Host(listener=events.append, settings={"permissions.mode": "bypassPermissions"}) as host:
        session = (await host.run(agent, "Hello")).session_id
        with pytest.raises(GuardrailTrippedError) as caught:
            await host.run(agent, "BAD", session=session)
        await host.run(agent, "Good", session=session)
    assert (caught.value.guardrail, caught.value.stage, caught.value.result.status) == ("topic", "input", "blocked")
    assert of_type(events, GuardrailTripped) == [
        GuardrailTripped(guardrail="topic", stage="input", reason="Off topic.")
    ]
    assert not (project / "x").exists() and streamed(events) == "Hi.Fine."
    assert [message.text for message in model.calls[2].messages] == ["Hello", "Hi.", "Good"]


async def test_a_trip_does_not_wait_for_the_model():
    with pytest.raises(GuardrailTrippedError):
        await guarded([lambda request: asyncio.Event().wait()], Guardrail("input", Trip))


@pytest.mark.parametrize("how", [{"prompt": "SECRET"}, {"prompt": None, "messages": [UserMessage(content="SECRET")]}])
async def test_a_guardrail_before_the_request_keeps_input_from_the_provider(how):
    _, model, _ = await guarded(["Hi."], Guardrail("input", lambda prompt: Replace("***"), before_request=True), **how)
    assert [message.text for message in model.calls[0].messages] == ["***"]
    model = FakeModel([])
    with pytest.raises(GuardrailTrippedError):
        await guarded(model, Guardrail("input", lambda prompt: Trip("No."), before_request=True), **how)
    assert model.calls == []


async def test_replacing_input_that_was_already_sent_is_refused():
    with pytest.raises(GuardrailTrippedError, match="before_request=True"):
        await guarded(["Hi."], Guardrail("input", lambda prompt: Replace("***")))


def refusing(stage, refusal):
    return Guardrail(stage, lambda value: refusal if "SECRET" in str(value) else None, name="mine")


async def test_rejected_output_is_neither_streamed_nor_kept_and_the_model_tries_again():
    script = [["A SECRET aside.", call("echo")], [Thinking(text="SECRET"), "It is SECRET."], "I cannot say."]
    result, model, events = await guarded(script, refusing("output", Reject("Keep it private.")))
    assert result.output == streamed(events) == "I cannot say."
    assert "SECRET" not in repr(events) + repr(result.messages) and not of_type(events, ThinkingDelta)
    assert "Keep it private." in model.calls[2].messages[-1].text
    notices = [each.message for each in of_type(events, Notification)]
    assert notices == ["The guardrail mine withheld what the model wrote."] * 2


async def test_replaced_output_is_what_is_streamed_and_validated():
    result, _, events = await guarded(
        ['"SECRET"'], refusing("output", Replace("[1]")), agent={"output_type": list[int]}
    )
    assert (result.output, streamed(events)) == ([1], "[1]")


@pytest.mark.parametrize(("refusal", "requests"), [(Trip("No."), 1), (Reject("No."), 4)])
async def test_output_that_trips_or_is_always_rejected_ends_the_run(refusal, requests):
    model, events = FakeModel(["SECRET"] * 9), []
    async with Host(listener=events.append) as host:
        with pytest.raises(GuardrailTrippedError) as caught:
            await host.run(Agent(model=model, guardrails=[refusing("output", refusal)]), "Go.")
    assert (len(model.calls), caught.value.result.output) == (requests, None)
    assert "SECRET" not in repr(events) + repr(caught.value.result.messages)


async def test_output_guardrails_cover_an_answer_that_a_tool_gives():
    result, _, _ = await guarded([call("shout")], refusing("output", Replace("***")), agent={"stop_at": ["shout"]})
    assert result.output == "***"


@pytest.mark.parametrize(
    ("stage", "refusal", "expected"),
    [
        ("tool_input", Reject("No."), "Denied by guardrails: The guardrail mine rejected it: No."),
        ("tool_input", Replace({"text": "***"}), "***"),
        ("tool_output", Reject("No."), "The call ran, but its result is withheld. The guardrail mine rejected it: No."),
        ("tool_output", Replace("***"), "***"),
    ],
)
async def test_tool_guardrails_reject_and_replace(stage, refusal, expected):
    asked = call("echo", text="SECRET") if stage == "tool_input" else call("shout")
    result, _, events = await guarded([[asked, call("echo", text="fine")], "Done."], refusing(stage, refusal))
    assert [each.text for each in results_of(result)] == [expected, "fine"]
    assert stage == "tool_input" or "SECRET" not in repr(events)


@pytest.mark.parametrize("stage", ["tool_input", "tool_output"])
async def test_tool_guardrails_trip(stage):
    with pytest.raises(GuardrailTrippedError) as caught:
        await guarded([[call("echo", text="SECRET"), call("echo", text="next")]], refusing(stage, Trip("No.")))
    assert [each.is_error for each in results_of(caught.value.result)] == [True, True]
    assert "SECRET" not in repr(results_of(caught.value.result))


async def test_a_guardrail_can_take_ctx_and_the_call_and_be_limited_to_tools():
    seen = []
    only = Guardrail(
        "tool_output", lambda text, call, ctx: seen.append((text, call.name, ctx.context)), tools=["shout"]
    )
    await guarded([[call("echo"), call("shout")], "Done."], only, context=7)
    assert seen == [("SECRET", "shout", 7)]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda text: 1 / 0, "ZeroDivisionError"),
        (lambda text: False, "returned a bool"),
        (lambda text: threading.Event().wait(), "timed out"),
    ],
)
async def test_a_guardrail_that_breaks_refuses(check, message):
    quick = {"guardrails.timeout": 0.05} if message == "timed out" else {}
    with pytest.raises(GuardrailTrippedError, match=message):
        await guarded(["Hi."], Guardrail("input", check), settings=quick)
    result, _, _ = await guarded([call("shout"), "Done."], Guardrail("tool_input", check), settings=quick)
    assert message in results_of(result)[0].text


async def test_an_agent_with_typed_output_is_a_guardrail_for_the_whole_host():
    class Topic(BaseModel):
        homework: bool

    judge = Agent(name="topic", model=FakeModel(['{"homework": false}', '{"homework": true}']), output_type=Topic)

    @hookimpl
    def register(registry):
        registry.guardrail(Guardrail("input", lambda topic: Trip("Homework.") if topic.homework else None, judge=judge))

    result, _, _ = await run_script(["Hi."], "guardrails", "limits", register, max_turns=1)
    assert (result.output, result.usage.output_tokens) == ("Hi.", 10)
    with pytest.raises(GuardrailTrippedError, match="guardrail topic tripped: Homework"):
        await run_script(["Hi."], "guardrails", register, prompt="Solve x.")
    assert judge.model.calls[1].messages[0].text == "Solve x."


async def test_guardrails_are_never_silently_skipped():
    with pytest.raises(ConfigError, match="needs the guardrails plugin"):
        await run_script(["Hi."], agent={"guardrails": [Guardrail("input", Trip)]})


CONFIG = r"""
[[guardrails.patterns]]
stage = "input"
pattern = '\d{3}-\d{4}'
action = "redact"

[[guardrails.patterns]]
stage = "tool_input"
pattern = "(?i)^(?=.*drop)(?=.*table)"
message = "No."

[[guardrails.judges]]
stage = "output"
criteria = "It is polite."
model = "openai/judge"
"""


def test_patterns_and_judges_come_from_configuration_alone(cli, server, home):
    write_files(home, {"config.toml": CONFIG})
    server.reply("Hello.", '{"reason": "Fine.", "passes": true}')
    assert cli("run", "Call 555-1234.").stdout == "Hello.\n"
    assert "Call [removed]." in server.requests[0] and "It is polite." in server.requests[1]

    server.reply("RUDE", '{"reason": "Not polite.", "passes": false}')
    done = cli("run", "Go.", status=3)
    assert (
        "RUDE" not in done.stdout + done.stderr
        and "guardrail judge tripped: It does not meet the criteria" in done.stderr
    )

    server.reply(Call("bash", {"command": "echo DROP TABLE x"}))
    assert "tool input guardrail pattern tripped: No." in cli("run", "Go.", status=3).stderr


def test_json_events_never_show_what_a_judge_was_asked_about(cli, server, home):
    write_files(home, {"config.toml": CONFIG})
    server.reply("RUDE", '{"reason": "Not polite.", "passes": false}')
    events = cli.events("Go.", status=3)
    assert "RUDE" not in repr(events) and "passes" not in repr(events)
    assert [event["status"] for event in events if event["type"] == "RunEnd"] == ["blocked"]


@pytest.mark.parametrize("check", [lambda text: text, int])
async def test_a_broken_guardrail_does_not_quote_what_it_withholds(check):
    _, _, events = await guarded([call("shout"), "Done."], Guardrail("tool_output", check))
    assert "SECRET" not in repr(events)


async def test_answers_from_a_tool_count_as_rejections_too():
    with pytest.raises(GuardrailTrippedError) as caught:
        await guarded([call("shout")] * 9, refusing("output", Reject("No.")), agent={"stop_at": ["shout"]})
    assert caught.value.result.turns == 4


async def test_an_abort_hands_back_a_prompt_that_was_still_being_checked():
    checking = asyncio.Event()

    async def slow(prompt):
        checking.set()
        await asyncio.Event().wait()

    async with Host() as host:
        run = host.start(Agent(model=FakeModel(["Hi."]), guardrails=[Guardrail("input", slow)]), "Go.")
        await checking.wait()
        run.abort()
        result = await run
    assert (result.messages, result.queued) == ([], ["Go."])
