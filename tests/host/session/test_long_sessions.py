"""A resume leaves old messages unread. It must come to just what reading them all does."""

import copy
import dataclasses
import gc
import pickle
import random
import shutil
import tracemalloc

import pytest

from hookhost import Agent, Host, JsonlStore, Text, ToolCall, UserMessage, tool
from hookhost.events import EndRun, Notification, Rewrite, RunStart, TransformContext
from hookhost.session import records, restore
from hookhost.testing import FakeModel
from support import of_type


class EagerStore(JsonlStore):
    async def open(self, id):
        stored, writer = await super().open(id)
        return dataclasses.replace(stored, entries=list(stored.entries)), writer


@tool
def text(size: int) -> str:
    return "x" * size


async def write_session(store, chance, call_id):
    @TransformContext.on
    def shorten(event, ctx):
        ctx.state["turns"] = ctx.state.get("turns", 0) + 1
        if len(event.messages) < 8 or chance.random() < 0.5:
            return None
        start = chance.choice([at for at, each in enumerate(event.messages) if each.role != "tool"][1:])
        summary = UserMessage(content=f"Summary {chance.random()}", source="shorten")
        return Rewrite(
            messages=[*event.messages[: chance.randrange(2)], summary, *map(cleared, event.messages[start:])]
        )

    def cleared(message):
        return (
            message.model_copy(update={"content": ()}) if message.role == "tool" and chance.random() < 0.3 else message
        )

    def calls():
        return [ToolCall(id=call_id(), name="text", input={"size": chance.choice([1, 2000])}) for _ in range(2)]

    id = None
    async with Host(store=store, plugins=[shorten], settings={"max_tool_output": 1000}) as host:
        for number in range(6):
            model = FakeModel([calls(), calls(), "Done."], name=f"model {number}")
            agent = Agent(model=model, tools=[text], instructions=f"Rule {number // 2}.")
            id = (await host.run(agent, f"Prompt {number}.", session=id)).session_id
    return id


@pytest.mark.parametrize("ids", ["unique", "repeated", "empty"])
@pytest.mark.parametrize("seed", range(2))
async def test_every_entry_of_a_compacted_session_leads_to_the_same_request(tmp_path, monkeypatch, seed, ids):
    chance, seen = random.Random(seed), []
    call_id = {"unique": lambda: f"{chance.random()}", "repeated": lambda: f"c{chance.randrange(20)}", "empty": str}
    id = await write_session(tmp_path / "store", chance, call_id[ids])

    @RunStart.on
    def look(ctx):
        seen.append((ctx.messages, ctx.as_plugin("shorten").state, sorted(ctx.output_folders), ctx.context_tokens))
        return EndRun("Seen.", "done")

    for store in (JsonlStore(tmp_path / "store"), EagerStore(shutil.copytree(tmp_path / "store", tmp_path / "copy"))):
        if isinstance(store, EagerStore):  # which is the reference, so it takes no short cut
            monkeypatch.setattr(restore, "_up_to_context", lambda path: None)
        async with Host(store=store, plugins=[look]) as host:
            entries = (await store.read(id)).entries
            for entry in (each for each in entries if each.type in ("context", "run")):
                await host.run(Agent(model=FakeModel([])), "On.", session=id, from_entry=entry.id)
    assert len(seen) > 14 and seen[: len(seen) // 2] == seen[len(seen) // 2 :]


@pytest.mark.parametrize("harm", [lambda line: line[:90], lambda line: line.replace(b"Prompt", b"Pr\xffmpt")])
async def test_damage_before_the_last_compaction_costs_only_its_record(tmp_path, harm):
    chance, events = random.Random(1), []
    id = await write_session(tmp_path / "store", chance, lambda: f"{chance.random()}")
    async with Host(store=tmp_path / "store", plugins=[], listener=events.append) as host:
        count = len((await host.store.read(id)).entries)
        lines = (path := host.store.path_of(id)).read_bytes().splitlines()
        lines[2], lines[3] = harm(lines[2]), lines[3].replace(b'"role"', b'"rule"')
        path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines))
        entries = list((await host.store.read(id)).entries)
        assert (len(entries), entries[1].kind) == (count - 1, "damaged")
        assert (await host.run(Agent(model=FakeModel(["Hi."])), "On.", session=id)).output == "Hi."
    assert [each.message for each in of_type(events, Notification)] == [f"{path}: line 3 is damaged and was skipped."]


async def test_old_lines_give_the_same_entries_and_still_say_which_call_had_started(tmp_path, monkeypatch):
    calls = [ToolCall(id=f"call_{number}", name="text", input={"size": 1}) for number in range(3)]
    async with Host(store=tmp_path, plugins=[]) as host:
        id = (await host.run(Agent(model=FakeModel([*calls, "Done."]), tools=[text]), "Go.")).session_id
        lines = (path := host.store.path_of(id)).read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(line for line in lines if not (b'"role":"tool"' in line and b"call_1" in line)))
    parsed = await JsonlStore(tmp_path).read(id)

    monkeypatch.setattr(records, "RECENT_BYTES", 0)
    async with Host(store=tmp_path, plugins=[]) as host:
        assert await host.store.read(id) == parsed
        await host.run(Agent(model=(model := FakeModel(["Yes."]))), "On.", session=id)
    first, second, third = (each.text for each in model.calls[0].messages if each.role == "tool")
    assert first == third == "x" and "interrupted while it ran" in second


async def test_small_turns_that_were_never_compacted_take_little_more_than_their_size(tmp_path, monkeypatch):
    turns = [["I will read it.", ToolCall(id=f"call_{at}", name="text", input={"size": 2000})] for at in range(300)]
    async with Host(store=tmp_path, plugins=[]) as host:
        id = (await host.run(Agent(model=FakeModel([*turns, "Done."]), tools=[text]), "Go.")).session_id
    monkeypatch.setattr(records, "RECENT_BYTES", 0)
    await JsonlStore(tmp_path).read(id)  # for its imports
    tracemalloc.start()
    stored = await (store := JsonlStore(tmp_path)).read(id)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(stored.entries) > 900 and held < 1.4 * store.path_of(id).stat().st_size


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda stored: pickle.loads(pickle.dumps(stored))])
async def test_a_copy_of_a_long_session_outlasts_its_store(tmp_path, monkeypatch, copied):
    model = FakeModel([ToolCall(name="text", input={"size": 1}), "Done."])
    async with Host(store=tmp_path, plugins=[]) as host:
        id = (await host.run(Agent(model=model, tools=[text]), "Go.")).session_id
    parsed = await JsonlStore(tmp_path).read(id)
    monkeypatch.setattr(records, "RECENT_BYTES", 0)
    kept = copied(await JsonlStore(tmp_path).read(id))
    gc.collect()
    assert kept == parsed


def test_a_stored_object_counts_all_its_fields_as_given():
    assert Text(text="a").model_copy(update={"text": "b"}).model_dump(exclude_unset=True) == {
        "type": "text",
        "text": "b",
    }


@pytest.fixture
def parsed_lines(monkeypatch):
    lines, parse = [], records.parser()
    monkeypatch.setattr(records, "parser", lambda: lambda line: lines.append(line) or parse(line))
    return lines


async def test_a_conversation_reads_its_file_once_however_many_prompts_follow(tmp_path, parsed_lines):
    async with Host(store=tmp_path, plugins=[]) as host:
        chat = await host.conversation(Agent(model=FakeModel(["Yes."] * 10)))
        for number in range(10):
            await (await chat.start(f"Prompt {number}."))
            await chat.status()
        assert parsed_lines and not any(b"Prompt 1." in line for line in parsed_lines)
        assert len(parsed_lines) == len(set(parsed_lines))
        assert await host.store.read(chat.id) == await JsonlStore(tmp_path).read(chat.id)


async def test_what_another_writer_adds_between_or_during_runs_is_seen(tmp_path):
    def meddle(request):
        with host.store.path_of(id).open("ab") as file:
            file.write(b"not an entry\n")
        return "Three."

    model = FakeModel(["One.", "Two.", "Other.", meddle])
    async with Host(store=tmp_path, plugins=[]) as host, Host(store=tmp_path, plugins=[]) as other:
        id = (await host.run(Agent(model=model), "First.")).session_id
        for each, prompt in ((host, "Second."), (other, "From elsewhere."), (host, "Third.")):
            await each.run(Agent(model=model), prompt, session=id)
        assert "From elsewhere." in [each.text for each in model.calls[-1].messages]
        assert len((await host.store.read(id)).damage) == 1


async def test_a_listing_parses_one_entry_of_each_session(tmp_path, parsed_lines):
    async with Host(store=tmp_path, plugins=[]) as host:
        await host.run(Agent(model=FakeModel(["Yes."]), tools=[text]), "The prompt.")
        assert [each.first_prompt for each in await host.store.summaries()] == ["The prompt."]
    assert len(parsed_lines) == 1


async def test_compacting_again_and_again_parses_each_line_only_a_few_times(tmp_path, parsed_lines):
    agent, id = Agent(model=FakeModel(["word " * 200] * 120)), None
    settings = {"compaction.strategies": ["window"], "compaction.keep_turns": 1}
    async with Host(store=tmp_path, plugins=["compaction"], settings=settings) as host:
        for prompt in ["One.", "Two.", "Three.", "/compact"] * 40:
            id = (await host.run(agent, prompt, session=id, commands=True)).session_id
        lines = host.store.path_of(id).read_bytes().splitlines()
    assert sum(b'"type":"context"' in line for line in lines) == 40
    assert len(parsed_lines) < 3 * len(lines)
