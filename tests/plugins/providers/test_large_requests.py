"""The oldest part of a very large request waits in a file, not in memory."""

import errno
import json
import tempfile
import tracemalloc

import pytest

from hookhost import Agent, AssistantMessage, HookhostError, Host, ModelRequest, UserMessage
from hookhost.events import EndRun, ProviderRequest, RunStart
from hookhost_plugins.providers import body
from support import of_type
from support.streams import Call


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


@pytest.mark.parametrize("model", ["sonnet", "openai/any"])
async def test_it_is_sent_and_announced_as_if_it_had_been_held(server, monkeypatch, model):
    held, _ = await read_pages(server, model)
    monkeypatch.setattr(body, "MAX_HELD_BYTES", 2000)
    spooled, announced = await read_pages(server, model)
    assert not isinstance(announced[-1].payload, bytes)
    assert spooled == held == [json.loads(each.body) for each in announced]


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


async def test_after_a_full_disk_each_message_is_still_sent_once(server, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    server.default, agent, id = "Yes.", Agent(model="openai/any"), None
    async with Host() as host:
        for prompt in ("One.", "Two."):
            id = (await host.run(agent, prompt, session=id)).session_id
        monkeypatch.setattr(body, "MAX_HELD_BYTES", 1)
        with monkeypatch.context() as patched, pytest.raises(HookhostError, match="No space left"):
            patched.setattr(tempfile, "TemporaryFile", full)
            await host.run(agent, "Three.", session=id)
        await host.run(agent, "Four.", session=id)
    said = [each["content"] for each in server.requests[-1].body["messages"]]
    assert said == ["One.", "Yes.", "Two.", "Yes.", "Three.", "Four."]
