"""What only OpenAI's Responses format has. test_streams.py holds it to the same rules as the others."""

import pytest

from hookhost import Agent, Host, RunFailedError
from support.streams import Call, Reply, Status, Think

pytestmark = pytest.mark.usefixtures("unchecked")

MODEL = "openai/gpt-6.2-sol"
SEARCH = {"type": "web_search_call", "action": {"type": "search", "query": "x"}}


def echo(text: str = "") -> str:
    return text


async def converse(*agents):
    results = []
    async with Host(settings={"max_retries": 1}) as host:
        for options in agents or [{}]:
            agent = Agent(**{"model": MODEL, "tools": [echo, "web_search"]} | options)
            results.append(await host.run(agent, "Go.", session=results[0].session_id if results else None))
    return results[0]


def kinds(request):
    return [item.get("type") or item["role"] for item in request.body["input"]]


async def test_nothing_is_stored_and_a_reply_goes_back_with_its_reasoning_and_phase(server):
    server.reply([Think("Hm."), SEARCH, "Looking.", Call("echo", {})], "Done.")
    result = await converse({"effort": "max"})
    first, second = (request.body for request in server.requests)
    assert (first["store"], first["reasoning"]["effort"], first["tools"][0]["strict"]) == (False, "max", False)
    assert kinds(server.requests[1])[1:5] == ["reasoning", "web_search_call", "assistant", "function_call"]
    assert second["input"][3] == {"role": "assistant", "content": "Looking.", "phase": "commentary"}
    assert result.usage.web_searches == 1


@pytest.mark.parametrize("change", [{"model": "openai/gpt-6-sol"}, {"tools": []}])
async def test_a_search_goes_when_its_reasoning_does(server, change):
    server.reply([Think("Hm."), SEARCH, "Found."], "Yes.")
    await converse({}, change)
    assert kinds(server.requests[1]) == ["user", "assistant", "user"]


@pytest.mark.parametrize("blocks", [[Think("Hm.")], [Think("Hm.", signed=False), "One."]])
async def test_reasoning_that_would_be_refused_is_not_sent_back(server, blocks):
    server.reply(blocks, "Two.")
    await converse({}, {})
    assert "reasoning" not in kinds(server.requests[1])


async def test_a_session_goes_on_when_its_reasoning_cannot_be_decrypted(server):
    server.reply([Think("Hm."), "One."], Status(400, extra={"code": "invalid_encrypted_content"}), "Two.")
    await converse({}, {})
    assert ["reasoning" in kinds(request) for request in server.requests] == [False, True, False]


async def test_items_are_taken_from_the_stream_when_its_end_leaves_them_out(server):
    def end_without_output(events):
        events[-1]["response"]["output"] = []
        return events

    never_done = Reply([Call("echo", {"text": "a"})], edit=lambda events: end_without_output(events[:2] + events[-1:]))
    server.reply(never_done, Reply(["Whole."], edit=end_without_output))
    assert [message.text for message in (await converse()).messages] == ["Go.", "Whole."]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply([{"type": "message", "content": [{"type": "refusal", "refusal": "Not this."}]}]), "refused. Not this"),
        (Reply(["Half"], stop="content_filter"), "refused"),
        (Reply(["Half"], stop="brand_new"), "after 2 tries: the provider gave up"),
    ],
)
async def test_a_reply_that_was_refused_or_given_up_is_no_answer(server, reply, error):
    server.default = reply
    with pytest.raises(RunFailedError, match=error):
        await converse()
