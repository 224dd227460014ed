"""The next prompt goes on from what the last run built, unless the store says otherwise."""

import pytest

from hookhost import Agent, Host
from hookhost.events import RunEnd
from hookhost.session.projection import Projection
from hookhost.testing import FakeModel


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
