"""The next prompt goes on from what the last run built, unless the store says otherwise."""

import asyncio
import gc
import weakref

import pytest

from hookhost import Agent, Host
from hookhost.events import RunEnd
from hookhost.session.projection import Projection
from hookhost.testing import FakeModel
from support import write_files

PROVIDER = """
from hookhost import AssistantMessage, hookimpl

class Mine:
    name = "mine/any"

    async def respond(self, request, emit):
        encoded = request.cache.setdefault("encoded", [])
        encoded += [{} for each in request.messages[len(encoded) :]]
        return AssistantMessage(content="".join(encoded[::2]))

@hookimpl
def register(registry):
    registry.provider("mine", lambda name, ctx: Mine())
"""


@pytest.fixture(params=["files", "postgres"])
def stored(request, tmp_path):
    return (
        {"store": tmp_path / "sessions"} if request.param == "files" else request.getfixturevalue("in_postgres") or {}
    )


def texts(messages):
    return [each.text for each in messages]


async def converse(host, model, *prompts, id=None, **options):
    for prompt in prompts:
        id = (await host.run(Agent(model=model), prompt, session=id, **options)).session_id
    return id


async def test_a_prompt_and_a_status_cost_only_the_entries_that_they_add(stored, monkeypatch):
    applied, apply = [], Projection.apply
    monkeypatch.setattr(Projection, "apply", lambda self, entry: applied.append(entry.id) or apply(self, entry))
    async with Host(**stored) as host:
        chat = await host.conversation(Agent(model=(model := FakeModel(["Yes."] * 6))))
        for number in range(6):
            await (await chat.start(f"Prompt {number}."))
            await chat.status()
            if number == 1:
                applied.clear()
    assert applied and len(applied) == len(set(applied))
    assert texts(model.calls[-1].messages)[::2] == [f"Prompt {number}." for number in range(6)]


async def test_a_model_gets_its_cache_back_in_the_next_run():
    def count(request):
        request.cache["requests"] = request.cache.get("requests", 0) + 1
        return str(request.cache["requests"])

    async with Host(plugins=[]) as host:
        await converse(host, model := FakeModel([count] * 5), *"abcde")
    assert texts(model.calls[-1].messages)[3::2] == ["1", "2", "3"]


async def test_an_ended_run_does_not_see_what_later_ones_add():
    contexts = []
    async with Host(plugins=[RunEnd.on(lambda ctx: contexts.append(ctx))]) as host:
        await converse(host, FakeModel(["Yes."] * 4), *"abcd")
    assert [len(each.messages) for each in contexts] == [2, 4, 6, 8]


async def test_a_file_that_was_edited_between_prompts_is_sent_as_it_is_now(tmp_path):
    async with Host(store=tmp_path, plugins=[]) as host:
        id = await converse(host, model := FakeModel(["Yes."] * 4), "One.", "A secret.", "Three.")
        (path := host.store.path_of(id)).write_bytes(path.read_bytes().replace(b"A secret.", b"Gone."))
        await converse(host, model, "Four.", id=id)
    assert texts(model.calls[-1].messages)[::2] == ["One.", "Gone.", "Three.", "Four."]


async def test_another_hosts_prompt_between_two_of_ours_is_sent(stored):
    model = FakeModel(["Yes."] * 5)
    async with Host(**stored) as host, Host(**stored) as other:
        id = await converse(host, model, *"abc")
        await converse(other, model, "d", id=id)
        await converse(host, model, "e", id=id)
    assert texts(model.calls[-1].messages)[::2] == [*"abcde"]


async def test_a_reloaded_model_does_not_get_the_cache_of_its_old_code(home):
    write_files(home, {"extensions/mine.py": PROVIDER.format("each.text")})
    async with Host(home=home) as host:
        id = await converse(host, "mine/any", *"abc")
        write_files(home, {"extensions/mine.py": PROVIDER.format("each.text.upper()")})
        await host.reload()
        assert (await host.run(Agent(model="mine/any"), "d", session=id)).output == "ABCD"


async def test_a_host_lets_go_of_a_session_that_is_deleted(stored):
    class Scratch:
        pass

    def keep(request):
        held.append(weakref.ref(request.cache.setdefault("scratch", Scratch())))
        return "Yes."

    held = []
    async with Host(**stored) as host:
        id = await converse(host, FakeModel([keep] * 3), *"abc")
        held.append(weakref.ref((await host.store.read(id)).entries[-1]))
        await host.delete_sessions([id])
        await asyncio.sleep(0)  # the event loop still holds the last run
        gc.collect()
        assert [each() for each in held] == [None] * 4
