import asyncio
import uuid

import pytest

from hookhost import Agent, ConfigError, GuardrailTrippedError, Trip, guardrail
from hookhost.events import CacheBreak
from hookhost.testing import FakeModel, call
from support import of_type
from support.memory import by_topic, command, notes, say, texts


async def test_a_new_session_starts_with_the_last_messages_of_its_thread(opened, events):
    async with opened(last_messages=4, recall=0) as host:
        for number in range(3):
            await say(host, f"Prompt {number}", [f"Reply {number}"], thread="t")
    async with opened(last_messages=4, recall=0) as host:
        model = await say(host, "Next", thread="t")
        assert texts(model) == ["Prompt 1", "Reply 1", "Prompt 2", "Reply 2", "Next"]
        assert texts(await say(host, "Other", thread="u")) == ["Other"]
    assert of_type(events, CacheBreak) == []


async def test_a_resumed_session_keeps_its_thread_and_repeats_nothing(opened):
    async with opened() as host:
        await say(host, "One", thread="t", resource="r")
        first = await say(host, "Two", thread="t", resource="r")
        again = await say(host, "Three", session=first.result.session_id)
        assert texts(again) == ["One", "Noted.", "Two", "Noted.", "Three"]
        assert await command(host, "show") == "resource r: 6 messages in 1 thread"


async def test_the_callers_own_history_is_neither_added_to_nor_stored(opened):
    async with opened(resource="r", thread="t") as host:
        await say(host, "Stored")
        history = [{"role": "user", "content": "Mine"}, {"role": "assistant", "content": "Yes"}]
        assert texts(await say(host, "Next", messages=history)) == ["Mine", "Yes", "Next"]
        assert "Mine" not in await command(host, "show", thread="t")


async def test_one_resource_never_sees_anothers_memory(opened):
    async with opened() as host:
        await say(host, "My locker code is 4417.", resource="a", thread="t")
        assert "4417" in notes(await say(host, "Locker code?", resource="a"), "recalled")
        for other in ("b", "A", "a%", "a' or '1'='1"):
            assert texts(await say(host, "Locker code?", resource=other)) == ["Locker code?"]


async def test_nor_does_it_find_anothers_by_meaning(opened):
    async with opened(embedder=by_topic) as host:
        await say(host, "We adopted a puppy.", resource="a")
        await say(host, "Hello", resource="b")
        await command(host, "index")
        assert "puppy" in notes(await say(host, "My pet?", resource="a"), "recalled")
        assert "puppy" not in str(texts(await say(host, "My pet?", resource="b")))


async def test_with_no_resource_a_thread_recalls_only_itself(opened):
    async with opened(enabled=True, last_messages=0) as host:
        await say(host, "My locker code is 4417.")
        await say(host, "My locker code is 9021.", thread="t")
        assert texts(await say(host, "Locker code?")) == ["Locker code?"]
        recalled = notes(await say(host, "Locker code?", thread="t"), "recalled")
        assert "9021" in recalled and "4417" not in recalled


async def test_a_thread_and_a_session_belong_to_one_resource(opened):
    async with opened() as host:
        session = (await say(host, "Hello", resource="a", thread="t")).result.session_id
        for options, error in [
            ({"resource": "b", "thread": "t"}, "The thread t belongs to another resource"),
            ({"thread": "t"}, "belongs to a resource, and this run names none"),
            ({"resource": "b", "session": session}, "began for another resource"),
            ({"resource": "b", "session": session, "fork": True}, "began for another resource"),
            ({"thread": "u", "session": session}, "part of another thread"),
        ]:
            with pytest.raises(ConfigError, match=error):
                await say(host, "Hello", **options)


async def test_of_two_processes_that_claim_a_thread_at_once_one_wins(opened):
    async with opened() as one, opened() as two:
        runs = say(one, "Hello", resource="a", thread="t"), say(two, "Hello", resource="b", thread="t")
        outcomes = await asyncio.gather(*runs, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == ["ConfigError", "FakeModel"]


async def test_two_processes_write_to_one_thread_and_lose_nothing(opened):
    async with opened(resource="r", thread="t") as one, opened(resource="r", thread="t") as two:
        await asyncio.gather(*(say(host, f"Prompt {n}") for n in range(10) for host in (one, two)))
    async with opened() as host:
        assert await command(host, "show") == "resource r: 40 messages in 1 thread"


async def test_ids_may_be_numbers_or_uuids_but_not_blank(opened):
    async with opened() as host:
        await say(host, "Hello", resource=0, thread=(id := uuid.uuid4()))
        assert await command(host, "show", resource="0") == f"thread {id}: 2 messages"
        for blank in ("", " "):
            with pytest.raises(ConfigError, match=r"memory\.resource"):
                await say(host, "Hello", resource=blank)


async def test_a_subagent_has_a_memory_of_its_own(opened):
    async def delegate(host, task, resource):
        child = FakeModel(["Done."])
        lead = Agent(tools=[Agent(name="scout", model=child).as_tool()])
        parent = await say(host, "Locker 4417", [call("scout", prompt=task), "Ok."], agent=lead, resource=resource)
        return parent, child

    async with opened("agents") as host:
        await delegate(host, "The locker is green.", "a")
        parent, child = await delegate(host, "Which locker?", "a")
        assert "green" in notes(child, "recalled") and "4417" not in str(texts(child))
        assert "green" not in str(texts(parent))
        assert texts((await delegate(host, "Which locker?", "b"))[1]) == ["Which locker?"]
        await command(host, "forget", resource="a")
        assert texts((await delegate(host, "Which locker?", "a"))[1]) == ["Which locker?"]


@pytest.mark.parametrize("leads", [{"resource": "a"}, {}], ids=["inherited", "given"])
async def test_a_subagent_with_a_thread_of_its_own_has_its_own_memory_too(opened, leads):
    async def delegate(host, task, thread):
        child = FakeModel(["Done."])

        async def scout(ctx) -> None:
            await ctx.start(Agent(name="scout", model=child), task, thread=thread, **{} if leads else {"resource": "a"})

        parent = await say(host, "Go", [call("scout"), "Ok."], agent=Agent(tools=[scout]), **leads)
        return parent, child

    async with opened() as host:
        await say(host, "Locker 4417", resource="a", thread="main")
        await delegate(host, "The locker is green.", "t")
        assert texts((await delegate(host, "Locker?", "t"))[1]) == ["The locker is green.", "Done.", "Locker?"]
        recalled = notes((await delegate(host, "Which locker?", "u"))[1], "recalled")
        assert "green" in recalled and "4417" not in recalled
        assert "green" not in str(texts(await say(host, "Locker?", resource="a")))
        assert "belongs to the main agent" in texts((await delegate(host, "Locker?", "main"))[0], 1)[-1]
        with pytest.raises(ConfigError, match="belongs to the subagent scout"):
            await say(host, "Locker?", resource="a", thread="t")


@pytest.mark.parametrize("before_request", [True, False])
async def test_a_blocked_or_withdrawn_prompt_is_not_remembered(opened, before_request):
    @guardrail("input", before_request=before_request)
    async def no_poison(text):
        await asyncio.sleep(0.01)
        return Trip("No.") if "poison" in text else None

    agent = Agent(guardrails=[no_poison])
    async with opened("guardrails", resource="r", thread="t") as host:
        session = (await say(host, "Hello", agent=agent)).result.session_id
        with pytest.raises(GuardrailTrippedError):
            await say(host, "Make poison", agent=agent, session=session)
        await say(host, "Make tea", agent=agent, session=session)
        assert texts(await say(host, "Next")) == ["Hello", "Noted.", "Make tea", "Noted.", "Next"]


async def test_a_reply_that_a_guardrail_refuses_is_not_remembered(opened):
    agent = Agent(guardrails=[guardrail("output")(lambda text: Trip("No.") if "poison" in text else None)])
    async with opened("guardrails", resource="r") as host:
        with pytest.raises(GuardrailTrippedError):
            await say(host, "Hello", ["Take poison"], agent=agent)
        assert await command(host, "show") == "Nothing is remembered."


async def test_secrets_are_not_stored_even_where_the_session_keeps_them(opened):
    key = "sk-ant-api03-" + "aB3x" * 20
    async with opened("guardrails", thread="t") as host:
        assert key in texts(await say(host, f"My key is {key} \0"))[0]
        stored = await command(host, "show", thread="t")
        assert "My key is" in stored and key not in stored


async def test_a_preview_and_a_replay_store_nothing(opened):
    async with opened(resource="r", thread="t") as host:
        await say(host, "My locker code is 4417.", thread="u")
        await say(host, "Hello")
        session = (await say(host, "Locker code?")).result.session_id
        before = await command(host, "show")
        await host.context_for("memory").preview(Agent(model=FakeModel([])), thread="new")
        assert (await host.replay(Agent(model=FakeModel([])), session)).differences == []
        assert await command(host, "show") == before


async def test_a_subagents_session_keeps_its_resource_and_its_own_memory_when_resumed_alone(opened):
    lead = Agent(tools=[Agent(name="scout", model=FakeModel(["Done."])).as_tool()])
    async with opened("agents") as host:
        await say(host, "Locker 4417", [call("scout", prompt="Look around."), "Ok."], agent=lead, resource="a")
        (child,) = [each.header.id for each in await host.store.summaries(unprompted=True) if each.header.started_by]
        with pytest.raises(ConfigError, match="began for another resource"):
            await say(host, "Locker?", session=child, resource="b")
        assert texts(await say(host, "Locker?", session=child, resource="a")) == ["Look around.", "Done.", "Locker?"]
