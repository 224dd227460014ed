"""The oldest part of a very large request waits in a file, not in memory."""

import errno
import json
import os
import re
import tracemalloc

import pytest

from hookhost import Agent, AssistantMessage, Host, ModelRequest, ToolCall, ToolMessage, UserMessage
from hookhost.events import EndRun, ProviderRequest, RunStart, TurnEnd
from hookhost_plugins.providers import body
from support import of_type
from support.streams import Call, Reply, Status


def page(number: int) -> str:
    """A page."""
    return f"page {number} " * 100


async def read_pages(server, model):
    events = []
    server.requests.clear()
    server.reply(*(Call("page", {"number": number}, id=f"call_{number}") for number in range(8)), "Done.")
    async with Host(listener=events.append) as host:
        await host.run(Agent(model=model, tools=[page]), "Read.")
    return [each.body for each in server.requests], of_type(events, ProviderRequest)


@pytest.mark.parametrize("model", ["sonnet", "openai/any", "openai/gpt-5.4"])
async def test_it_is_sent_and_announced_as_if_it_had_been_held(server, monkeypatch, model):
    held, _ = await read_pages(server, model)
    monkeypatch.setattr(body, "MAX_HELD_BYTES", 2000)
    spooled, announced = await read_pages(server, model)
    assert not isinstance(announced[-1].payload, bytes)
    assert spooled == held == [json.loads(each.body) for each in announced]


@pytest.mark.parametrize("kind", [str, int, float])
async def test_a_subclass_of_a_plain_value_is_sent_as_that_value(server, monkeypatch, kind):
    monkeypatch.setattr(body, "MAX_HELD_BYTES", 1)
    call = ToolCall(id="call_1", name="page", input={"number": type("Own", (kind,), {})(7)})
    result = ToolMessage(call_id=call.id, tool=call.name, content="Seven.")
    messages = [UserMessage(content="Read."), AssistantMessage(content=call), result, AssistantMessage(content="Yes.")]
    server.reply("Done.")
    async with Host() as host:
        await host.run(Agent(model="sonnet", tools=[page]), "On.", messages=messages)
    assert server.requests[0].body["messages"][1]["content"][0]["input"] == {"number": kind(7)}


async def test_a_request_of_40_mb_is_not_held_a_second_time(server):
    class Seen(Exception):
        pass

    async def emit(event):
        raise Seen(len(event.payload), tracemalloc.get_traced_memory()[1])

    @RunStart.on
    async def encode(ctx):
        messages = [UserMessage(content="x" * 1_000_000), AssistantMessage(content="Yes.")] * 40
        tracemalloc.start()
        with pytest.raises(Seen) as seen:
            await ctx.model.respond(ModelRequest("", messages), emit)
        tracemalloc.stop()
        sizes.extend(seen.value.args)
        return EndRun("Seen.", "done")

    sizes = []
    async with Host(extra_plugins=[encode]) as host:
        await host.run(Agent(model="sonnet"), "Go.")
    assert sizes[0] > 40_000_000 and sizes[1] < 20_000_000


@pytest.mark.parametrize("model", ["sonnet", "openai/any", "openai/gpt-5.4"])
async def test_each_prompt_is_sent_once_through_retries_warming_and_changes_of_effort(server, monkeypatch, model):
    @TurnEnd.on
    async def warm(ctx):
        await ctx.warm_cache()

    monkeypatch.setattr(body, "MAX_HELD_BYTES", 300)
    id = None
    async with Host(extra_plugins=[warm]) as host:
        for number, effort in enumerate([None, "low", "high", None]):
            server.reply(Status(529), Reply(["Cut."], edit=lambda events: events[:1], then="cut"), "Yes.")
            id = (await host.run(Agent(model=model, effort=effort), f"P{number} {'x' * 400}", session=id)).session_id
    assert re.findall(r"P(\d) x", server.requests[-1].text) == [*"0123"]


@pytest.mark.parametrize("room", [0, 3000])
async def test_with_no_room_for_the_file_the_request_is_held_instead(server, monkeypatch, room):
    def pwrite(fd, content, offset, real=os.pwrite):
        if offset >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(fd, content[: room - offset], offset)

    held, _ = await read_pages(server, "openai/any")
    monkeypatch.setattr(body, "MAX_HELD_BYTES", 2000)
    monkeypatch.setattr(os, "pwrite", pwrite)
    sent, announced = await read_pages(server, "openai/any")
    assert sent == held == [json.loads(each.body) for each in announced]


def body_of(messages):
    made = body.Body()
    made.begin(lambda: {"model": "m"})
    return made.write(len(messages), messages)


def test_a_full_disk_is_not_tried_again_for_every_message(monkeypatch):
    def full(*arguments):
        tries.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    tries, messages = [], ["x" * 100] * 200
    monkeypatch.setattr(body, "MAX_HELD_BYTES", 2000)
    monkeypatch.setattr(os, "pwrite", full)
    assert json.loads(body_of(messages))["messages"] == messages
    assert 0 < len(tries) <= 10


def test_thousands_of_messages_at_once_are_hardly_held_at_all():
    messages = [f"message {number}" * 20 for number in range(body.MANY_MESSAGES)]
    body_of(messages)  # what it imports would count
    tracemalloc.start()
    payload = body_of(messages)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert json.loads(bytes(payload))["messages"] == messages and peak < len(payload) / 2


@pytest.mark.parametrize("held", [1, body.MAX_HELD_BYTES])
@pytest.mark.parametrize(("stored", "sent"), [("NaN", "null"), ("[" * 150 + "]" * 150,) * 2], ids=["NaN", "deep"])
async def test_an_input_that_was_edited_in_the_file_is_still_sent_as_json(
    server, monkeypatch, home, held, stored, sent
):
    monkeypatch.setattr(body, "MAX_HELD_BYTES", held)
    server.reply(Call("page", {"number": 7}), "Read.", "Done.")
    async with Host(store=home / "sessions") as host:
        id = (await host.run(agent := Agent(model="sonnet", tools=[page]), "Read.")).session_id
        (file,) = home.glob("sessions/*/*.jsonl")
        file.write_text(file.read_text().replace('"number":7', f'"number":{stored}'))
        await host.run(agent, "On.", session=id)
    assert server.requests[-1].body["messages"][1]["content"][0]["input"] == {"number": json.loads(sent)}
