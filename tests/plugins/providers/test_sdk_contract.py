"""The fast path does without the vendors' SDKs, so these tests hold it to what they do."""

import collections.abc
import types
import typing

import anthropic
import pytest
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from hookhost import Agent, Host, Image, Opaque, Text, Thinking, ToolCall
from support import picture
from support.streams import Call, Reply, Think

BLOCKS = [
    Think("Let me see."),
    Think(""),
    {"type": "redacted_thinking", "data": "opaque"},
    "Two cities: 東京 and Oslo.",
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}},
    Call("look", {"city": "東京", "days": [1, 2.5, None]}),
    Call("look", ""),
]


def fits(value, kind):
    """Whether a value is of one of the SDK's request types, with no key that the type lacks."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        hints = typing_extensions.get_type_hints(kind, include_extras=True)
        required = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(fits(value[key], hints[key]) for key in value)
        )
    if origin in (typing.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in arguments
    if origin in (collections.abc.Iterable, list):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    return (kind in (object, str, int, bool, dict, type(None)) and isinstance(value, kind)) or (
        origin is dict and isinstance(value, dict)
    )


def look(city: str, days: list):
    return ["Here:", Image.from_bytes(picture())]


async def ours(model="anthropic/claude-sonnet-5"):
    async with Host(settings={"providers.cache": "1h"}) as host:
        agent = Agent(model=model, instructions="Be brief.", tools=[look], effort="high")
        return await host.run(agent, "Go.", images=[Image.from_bytes(picture())])


async def theirs():
    message = {"role": "user", "content": [{"type": "text", "text": "Go."}]}
    async with (
        anthropic.AsyncAnthropic() as client,
        client.messages.stream(model="m", max_tokens=9, messages=[message]) as stream,
    ):
        return await stream.get_final_message()


@pytest.mark.parametrize("model", ["claude-sonnet-5", "claude-haiku-4-5"])
async def test_requests_fit_the_sdks_types(server, model):
    server.reply(BLOCKS, "Done.")
    await ours(f"anthropic/{model}")
    body = server.requests[1].body
    assert fits(body, MessageCreateParamsStreaming)
    body["messages"][-1]["content"][0]["unknown"] = True
    assert not fits(body, MessageCreateParamsStreaming)


async def test_requests_in_the_responses_format_fit_openais_types(server):
    server.reply([Think("Hm."), "Looking.", Call("look", {"city": "Oslo", "days": []}), Call("look", "")], "Done.")
    await ours("openai/gpt-6.2-sol")
    body = server.requests[1].body
    assert fits(body, ResponseCreateParamsStreaming)
    assert [part["type"] for part in body["input"][-2]["output"]] == ["input_text", "input_image"]
    body["input"][-1]["unknown"] = True
    assert not fits(body, ResponseCreateParamsStreaming)


async def test_headers_are_the_sdks(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a:b\nnonsense")
    server.default = "Hi."
    await ours()
    await theirs()
    incidental = ("x-stainless", "user-agent", "content-length", "connection", "accept-encoding")
    mine, sdks = ({k: v for k, v in each.headers.items() if not k.startswith(incidental)} for each in server.requests)
    assert mine == sdks
    assert server.requests[0].path == server.requests[1].path


async def test_a_stream_decodes_as_it_does_in_the_sdk(server):
    recorded = []

    def record(events):
        recorded.extend(events)
        return events

    server.reply(Reply(BLOCKS, edit=record), "Done.", Reply([], edit=lambda events: recorded))
    reply, expected = (await ours()).steps[0].message, await theirs()

    def on_the_wire(block):
        match block:
            case Text():
                return {"type": "text", "text": block.text}
            case ToolCall():
                return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.input}
            case Thinking() | Opaque():
                return block.raw

    assert list(map(on_the_wire, reply.content)) == [block.model_dump(exclude_none=True) for block in expected.content]
    counts = expected.usage
    assert list(reply.usage.model_dump(exclude={"web_searches"}).values()) == [
        counts.input_tokens,
        counts.output_tokens,
        counts.cache_read_input_tokens,
        counts.cache_creation_input_tokens,
    ]
    # Its hosted call has no result yet, so the provider has to get this very turn back.
    assert (reply.stop_reason, expected.stop_reason) == ("pause", "tool_use")
