import asyncio
import sys
import threading
import time

import pytest

from hookhost import ConfigError, RunBlockedError, hookimpl
from hookhost.events import (
    Allow,
    Answer,
    Ask,
    Defer,
    Deny,
    Event,
    PermissionRequest,
    PluginFailed,
    PostToolUse,
    PreToolUse,
    Rewrite,
    RunEnd,
    RunStart,
    TextDelta,
    UserQuestion,
)
from hookhost.testing import call
from support import of_type, results_of, run_script


@pytest.fixture
def ran():
    return []


@pytest.fixture
def attempt(ran):
    def touch(name: str, times: int = 1) -> str:
        ran.append(name)
        return "touched"

    async def attempt(*plugins, input=None, **options):
        script = [call("touch", **input or {"name": "x"}), "Done."]
        result, _, attempt.events = await run_script(script, *plugins, tools=[touch], **options)
        return results_of(result)[0] if result.done else result

    return attempt


def replying(reply, name, **options):
    def handler(event):
        return reply

    handler.__name__ = name
    return PreToolUse.on(handler, **options)


async def test_handlers_run_by_priority_then_plugin_name_then_definition(attempt):
    order = []

    class Zebra:
        @PreToolUse.on
        def second_by_name(self, event):
            order.append("zebra 1")

        @PreToolUse.on
        async def first_by_name(self, event):
            order.append("zebra 2")

        @PreToolUse.on(priority=5)
        def urgent(self):
            order.append("urgent")

    class Ant:
        @PreToolUse.on(role="observer", priority=99)
        def watch(self, event):
            order.append("observer")

        @hookimpl
        def pre_tool_use(self, ctx, event):
            order.append(f"{ctx.plugin} {event.tool}")

        @PreToolUse.on(role="rewriter", priority=-99)
        def rewrite(self, event):
            order.append("rewriter")

    await attempt(Zebra(), Ant())
    assert order == ["rewriter", "urgent", "Ant touch", "zebra 1", "zebra 2", "observer"]


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([Allow()], "touched"),
        ([Allow(), Ask("Sure?")], "Denied by host: Sure? Nobody was there to approve it, nor will be in this run."),
        ([Deny("No."), Defer(), Ask(), Allow()], "Denied by p0: No."),
        ([Allow(), Ask(), Defer(), Deny("No.")], "Denied by p3: No."),
    ],
)
async def test_the_strongest_verdict_decides(attempt, replies, expected):
    result = await attempt(*(replying(reply, f"p{index}") for index, reply in enumerate(replies)))
    assert result.text == expected


async def test_defer_beats_ask(attempt, ran):
    result = await attempt(replying(Ask(), "a"), replying(Defer("Later."), "b"))
    assert (result.status, result.reason, ran) == ("waiting", "Deferred by b: Later.", [])


async def test_an_approved_ask_runs(attempt):
    approve = PermissionRequest.on(lambda event: Allow() if event.reason == "Sure?" else None)
    assert (await attempt(replying(Ask("Sure?"), "asker"), approve)).text == "touched"


async def test_gates_judge_the_rewritten_input(attempt, ran):
    @PreToolUse.on(priority=100)
    def guard(event):
        return Deny("Not that.") if event.input["name"] == "secret" else None

    result = await attempt(guard, replying(Rewrite(input={"name": "secret"}, verdict=Allow()), "z", role="rewriter"))
    assert (result.text, ran) == ("Denied by guard: Not that.", [])


async def test_a_rewritten_call_runs_with_the_new_input(attempt, ran):
    await attempt(replying(Rewrite(input={"name": "y"}), "rename", role="rewriter"))
    assert ran == ["y"]


async def test_a_rewritten_input_is_validated_again(attempt, ran):
    result = await attempt(replying(Rewrite(input={"nome": "y"}), "rename", role="rewriter"))
    assert "As a plugin rewrote it" in result.text
    assert ran == []


async def test_a_gate_sees_values_as_the_tool_will(attempt):
    seen = []
    await attempt(PreToolUse.on(lambda event: seen.append(event.input)), input={"name": "x", "times": "3"})
    assert seen == [{"name": "x", "times": 3}]


async def test_a_gate_cannot_change_the_input(attempt, ran):
    seen = []

    class Gates:
        @PreToolUse.on
        def meddle(self, event):
            event.input["name"] = "other"

        @PreToolUse.on
        def look(self, event):
            seen.append(event.input["name"])

    await attempt(Gates)
    assert seen == ran == ["x"]


def raises(event):
    raise KeyError("oops")


def exits(event):
    sys.exit(0)


async def cancels_itself(event):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        (raises, "KeyError: 'oops'"),
        (exits, "SystemExit"),
        (cancels_itself, "CancelledError"),
        (lambda event: True, "it returned True"),
        (lambda event: Allow, "it returned <class"),
        (lambda event: Rewrite(input={"name": "y"}), 'mark it role="rewriter"'),
    ],
)
async def test_a_gate_that_fails_denies_the_call_and_is_named(attempt, ran, gate, cause):
    result = await attempt(PreToolUse.on(gate))
    assert ran == []
    assert f"{gate.__name__} failed on PreToolUse" in result.text
    assert cause in result.text
    assert cause in of_type(attempt.events, PluginFailed)[0].message


async def test_a_gate_that_times_out_denies_the_call(attempt, ran):
    release = threading.Event()

    class Slow:
        @PreToolUse.on(deadline=0.02)
        def blocks(self, event):
            release.wait()

        @PreToolUse.on(deadline=0.02)
        async def waits(self, event):
            await asyncio.Event().wait()

        @PreToolUse.on(deadline=0.02)
        async def blocks_the_loop(self, event):
            time.sleep(0.04)

    result = await attempt(Slow)
    release.set()
    assert ran == []
    assert "Slow.blocks failed" in result.text
    assert [
        failure.message.endswith("timed out after 0.02 s") for failure in of_type(attempt.events, PluginFailed)
    ] == [True] * 3


async def test_waiting_for_a_person_counts_against_no_deadline(attempt):
    @PreToolUse.on(deadline=0.5)
    async def confirm(event, ctx):
        return None if await ctx.ask("Go on?", ["yes", "no"]) == "yes" else Deny()

    @UserQuestion.on
    async def person(event):
        await asyncio.sleep(0.7)
        return Answer(event.options[0])

    assert (await attempt(confirm, person, settings={"handler_deadline": 0.5})).text == "touched"


async def test_an_observer_fails_alone(attempt):
    @PreToolUse.on(role="observer")
    @PluginFailed.on
    @PostToolUse.on
    def broken(event):
        raise RuntimeError("broken")

    assert (await attempt(broken)).text == "touched"
    assert len(of_type(attempt.events, PluginFailed)) == 4


async def test_a_failed_rewriter_withholds_the_result(attempt):
    @PostToolUse.on(role="rewriter")
    def redact(event):
        raise RuntimeError("broken")

    result = await attempt(redact)
    assert result.text.startswith("The result is withheld: redact.redact failed")
    assert "touched" not in repr(attempt.events)


async def test_a_failed_rewriter_of_text_blocks_the_run():
    with pytest.raises(RunBlockedError, match="failed on TextDelta") as caught:
        await run_script(["secret"], TextDelta.on(lambda event: 1 / 0, role="rewriter"))
    assert "secret" not in repr(caught.value.result.messages)


async def test_listeners_see_text_as_handlers_left_it():
    _, _, events = await run_script(["a b"], TextDelta.on(lambda event: Rewrite(text=event.text.upper())))
    assert [delta.text for delta in of_type(events, TextDelta)] == ["A", " B"]


async def test_a_tool_filter_limits_a_handler(attempt):
    assert (await attempt(replying(Deny("No."), "guard", tool="bash"))).text == "touched"
    assert (await attempt(replying(Deny("No."), "guard", tool=["bash", "Touch"]))).is_error


async def test_a_handler_defined_inside_register_is_not_lost(attempt):
    @hookimpl
    def register(registry):
        @PreToolUse.on
        def inner(event):
            return Deny("No.")

    assert (await attempt(register)).text == "Denied by register: No."


async def test_plugins_talk_through_an_event_of_their_own():
    class Ping(Event[Answer]):
        number: int

    answers = []

    class Sender:
        @hookimpl
        def register(self, registry):
            registry.event(Ping)

        @RunStart.on
        async def send(self, ctx):
            answers.extend((handler.plugin, reply.text) for handler, reply in (await ctx.emit(Ping(number=1))).replies)

    class Receiver:
        @hookimpl
        def ping(self, event):
            return Answer(str(event.number + 1))

    _, _, events = await run_script(["Hi."], Receiver, Sender)
    assert answers == [("Receiver", "2")]
    assert of_type(events, Ping) and isinstance(events[-2], RunEnd)


async def test_a_handler_is_passed_over_while_its_condition_is_false(attempt, ran):
    @PreToolUse.on(when=lambda ctx: ran)
    def only_once():
        return Deny("Once is enough.")

    await attempt(only_once)
    await attempt(only_once)
    assert len(ran) == 1


async def test_a_gate_whose_condition_fails_denies_the_call(attempt, ran):
    await attempt(PreToolUse.on(lambda: None, when=lambda ctx: 1 / 0))
    assert not ran


@pytest.mark.parametrize("condition", [True, asyncio.sleep])
def test_a_condition_must_be_a_sync_function(condition):
    with pytest.raises(ConfigError, match="when must be a function of ctx"):
        PreToolUse.on(lambda: None, when=condition)
