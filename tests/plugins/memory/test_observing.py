import asyncio
import itertools
import re

import pytest

from hookhost import Agent, AssistantMessage, LimitReachedError, ModelError, hookimpl
from hookhost.testing import FakeModel, call
from support.memory import command, notes, say, texts

PADDING = " Lorem ipsum dolor." * 10
CUT_OFF = AssistantMessage(content="Saw", stop_reason="length")


def facts(text):
    return [int(each) for each in re.findall(r"fact(\d+)", str(text))]


class Scribe:
    """A provider whose model notes each fact that it is given. As the Reflector, it drops the padding."""

    def __init__(self):
        self.model = FakeModel(itertools.repeat(self.reply))
        self.failure = None
        self.may_reply = asyncio.Event()
        self.may_reply.set()

    async def reply(self, request):
        await self.may_reply.wait()
        found = " ".join(f"fact{each}" for each in facts(request.messages[0].text))
        reflecting = "You condense" in request.system
        return (
            (f"Reflected {found}" if reflecting else f"Saw {found}{PADDING}") if self.failure is None else self.failure
        )

    def plugin(self):
        scribe = self

        class Provider:
            @hookimpl
            def register(self, registry):
                registry.provider("scribe", lambda name, ctx: scribe.model)

        return Provider()


@pytest.fixture
def scribe():
    return Scribe()


@pytest.fixture
def observing(opened, scribe):
    settings = {"resource": "r", "thread": "t", "recall": 0, "observe": True, "observe_at": 200, "observer": "scribe/x"}
    return lambda *plugins, **more: opened(scribe.plugin(), *plugins, **settings | more)


async def chat(host, numbers, session=None):
    for number in numbers:
        model = await say(host, f"fact{number}{PADDING}", session=session)
        session = model.result.session_id
        assert facts(texts(model)) == list(range(number + 1))  # each once, in order, whatever stands for it
    return model


async def fall_behind(observing):
    """Leaves more than the threshold unobserved, but less than twice that."""
    async with observing(observe_at=10_000) as host:
        await chat(host, range(5))


async def test_the_thresholds_are_30_and_40_thousand_tokens_unless_set(opened):
    async with opened() as host:
        settings = host.context_for("memory").settings
    assert (settings.observe_at, settings.reflect_at) == (30_000, 40_000)


async def test_observations_take_the_place_of_old_messages(observing):
    async with observing(others={"max_runs": 1}) as host:
        model = await chat(host, range(16))
        assert texts(model)[0] == notes(model, "observations") and "Saw fact0" in texts(model)[0]
        assert len(texts(model)) < 20 and texts(model)[-3].startswith("fact14")
        assert len(await host.store.summaries(unprompted=True)) == 1
    async with observing() as host:
        assert "Saw fact0" in texts(await chat(host, [16]))[0]


async def test_the_reflector_condenses_observations(observing):
    async with observing(reflect_at=120) as host:
        assert "Reflected fact0" in notes(await chat(host, range(24)), "observations")
        assert "Reflection:" in await command(host, "show", thread="t")


async def test_one_long_run_of_tool_calls_is_observed_and_keeps_its_task(observing):
    def look(number: int) -> str:
        return f"fact{number}{PADDING}"

    async with observing() as host:
        replies = [*(call("look", number=number) for number in range(20)), "Done."]
        model = await say(host, "The task", replies, agent=Agent(tools=[look]))
    assert all(facts(texts(model, turn)) == list(range(turn)) for turn in range(21))
    assert texts(model, -1)[1] == "The task" and len(texts(model, -1)) < 24


async def test_no_turn_waits_for_the_observer_until_it_is_far_behind(observing, scribe):
    scribe.may_reply.clear()
    async with observing() as host:
        model = await chat(host, range(7))
        assert len(scribe.model.calls) == 1 and not notes(model, "observations")
        assert host.context_for("memory").runs == []
    scribe.may_reply.set()
    async with observing() as host:  # the host closed in the middle of it
        assert notes(await chat(host, range(7, 12)), "observations")


async def test_a_host_that_answers_once_finishes_its_observation_and_counts_its_cost(observing, scribe):
    async def slowly(request):
        asyncio.get_running_loop().call_later(0.05, scribe.may_reply.set)
        return "Noted."

    await fall_behind(observing)
    scribe.may_reply.clear()
    scribe.model.price = lambda usage: 1.0
    async with observing() as host:
        assert (await say(host, "Hello", [slowly])).result.cost == len(scribe.model.calls) == 1
    async with observing() as host:
        assert "Saw fact0" in notes(await say(host, "Hello"), "observations")


async def test_an_observation_that_ends_after_its_run_is_in_the_cost_of_the_next(observing, scribe):
    await fall_behind(observing)
    scribe.may_reply.clear()
    scribe.model.price = lambda usage: 1.0
    async with observing() as host:
        await say(host, "The host's first run", thread="other")
        early = (await say(host, "Hello")).result
        scribe.may_reply.set()
        async with asyncio.timeout(30):
            while "was spent after" not in await command(host, "show"):
                await asyncio.sleep(0.01)
    async with observing("limits", thread="other") as host:
        late, again = [(await say(host, "Hello", max_cost=0.5)).result for _ in range(2)]
    assert [early.cost, late.cost, again.cost] == [0, len(scribe.model.calls), 0]
    assert late.usage.total_tokens > again.usage.total_tokens


async def test_the_observer_uses_up_the_runs_budget(observing, scribe):
    await fall_behind(observing)
    scribe.model.price = lambda usage: 1.0
    async with observing("limits", observe_at=100) as host:
        with pytest.raises(LimitReachedError, match="max_cost"):
            await say(host, "Hello", max_cost=0.5)
    assert len(scribe.model.calls) == 1


async def test_the_reflector_is_under_the_budget_even_after_the_run_has_ended(observing, scribe, warnings):
    await fall_behind(observing)
    scribe.may_reply.clear()
    scribe.failure, scribe.model.price = PADDING * 3, lambda usage: 1.0
    async with observing("limits", reflect_at=100) as host:
        await say(host, "The host's first run", thread="other")
        await say(host, "Hello", max_cost=0.5)
        scribe.may_reply.set()
        async with asyncio.timeout(30):
            while not warnings():
                await asyncio.sleep(0.01)
    assert "limits.max_cost" in warnings()[0] and len(scribe.model.calls) == 1


@pytest.mark.parametrize("failure", [ModelError("rejected", "no"), " ", CUT_OFF])
async def test_a_failed_observation_loses_nothing(observing, scribe, warnings, failure):
    scribe.failure = failure
    async with observing() as host:
        model = await chat(host, range(10))
        assert not notes(model, "observations") and "Nothing is lost" in warnings()[0]
        scribe.failure = None
        assert notes(await chat(host, [10], model.result.session_id), "observations")


async def test_messages_from_before_observing_began_stay(observing):
    async with observing(enabled=False) as host:
        session = (await chat(host, range(2))).result.session_id
    async with observing() as host:
        await chat(host, range(2, 14), session)


async def test_forgetting_a_message_removes_the_observations_that_repeat_it(observing):
    async with observing() as host:
        await chat(host, range(12))
        id = (await command(host, "search", words=["fact1"], limit=1)).split()[0]
        await command(host, "forget", messages=[int(id)])
        assert facts(texts(await say(host, "Hello"))) == [0, *range(2, 12)]


async def test_what_is_forgotten_while_it_is_being_observed_stays_forgotten(observing, scribe):
    scribe.may_reply.clear()
    async with observing() as host:
        await chat(host, range(7))
        await command(host, "forget", messages=[1])
        scribe.may_reply.set()
        for _ in range(6):
            model = await say(host, PADDING)
        assert notes(model, "observations") and facts(texts(model)) == list(range(1, 7))


async def test_it_is_also_a_compaction_strategy(observing):
    compaction = {"compaction.strategies": ["observations"], "compaction.keep_turns": 1}
    async with observing("compaction", enabled=False, others=compaction) as host:
        session = None
        for start in (0, 6):
            session = (await chat(host, range(start, start + 6), session)).result.session_id
            await say(host, "/compact", session=session, commands=True)
        model = await chat(host, [12], session)
        assert facts(notes(model, "observations")) == list(range(11))


async def test_the_observer_is_told_what_a_tool_was_given_without_its_secrets(observing, scribe):
    def look(place: str) -> str:
        return PADDING

    replies = [*(call("look", place=f"attic\nsk-ant-api03-{'aB3x' * 20}") for _ in range(12)), "Done."]
    async with observing("guardrails") as host:
        await say(host, "The task", replies, agent=Agent(tools=[look]))
    assert 'look({"place": "attic' in texts(scribe.model)[0] and "aB3x" not in texts(scribe.model)[0]


async def test_messages_of_a_run_with_memory_off_stay(observing):
    session = None
    for enabled, numbers in [(True, [0]), (False, [1]), (True, range(2, 14))]:
        async with observing(enabled=enabled) as host:
            session = (await chat(host, numbers, session)).result.session_id
