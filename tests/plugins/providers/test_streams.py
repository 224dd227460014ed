import asyncio
import time

import pytest

from hookhost import Agent, Host, RunFailedError, Text, Usage
from hookhost.events import ModelRetry, PostModelCall, Rewrite, TextDelta, ThinkingDelta, ToolCallDelta
from support import of_type, results_of
from support.streams import Call, Reply, Status, Think, chat_events, messages_events, responses_events

pytestmark = pytest.mark.usefixtures("unchecked")

CLAUDE, CHAT, RESPONSES = "anthropic/claude-sonnet-5", "openai/local", "openai/gpt-6.2-sol"
each_codec = pytest.mark.parametrize("model", [CLAUDE, CHAT, RESPONSES])


def echo(text: str) -> str:
    return text


async def converse(model, tools=(echo,), **settings):
    converse.events = []
    async with Host(settings=settings, listener=converse.events.append) as host:
        return await host.run(Agent(model=model, tools=tools), "Go.")


@each_codec
async def test_text_thinking_and_calls_stream_and_are_counted(server, model):
    server.reply([Think("Hmm."), "Look.", Call("echo", {"text": "a"}), Call("echo", {"text": "b"})], "Done.")
    result = await converse(model)
    streamed = [
        "".join(each.text for each in of_type(converse.events, kind))
        for kind in (ThinkingDelta, TextDelta, ToolCallDelta)
    ]
    assert streamed == ["Hmm.", "Look.Done.", '{"text": "a"}{"text": "b"}']
    assert [each.text for each in results_of(result)] == ["a", "b"]
    assert "Hmm." in server.requests[1]
    written = 20 if model == CLAUDE else 0
    assert result.usage == Usage(input_tokens=200, output_tokens=40, cache_read_tokens=2000, cache_write_tokens=written)


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (CLAUDE, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}),
        (CHAT, {"error": {"message": "Busy."}}),
        (RESPONSES, {"type": "error", "code": "server_error", "message": "Busy."}),
        (RESPONSES, {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Busy."}}}),
    ],
)
async def test_an_error_in_the_stream_is_retried_and_leaves_no_trace(server, model, error):
    server.reply(Reply(["Lost."], edit=lambda events: [*events[:3], error]), "Answer.")
    result = await converse(model)
    assert [message.text for message in result.messages] == ["Go.", "Answer."]
    assert "Busy." in of_type(converse.events, ModelRetry)[0].error


@each_codec
@pytest.mark.parametrize("then", ["end", "cut"])
async def test_a_stream_cut_at_any_event_is_never_taken_as_a_reply(server, model, then):
    blocks = [Think("Hm."), "Hello.", Call("echo", {"text": "a"})]
    # A chat reply is complete at its finish reason, which is third from the end.
    events_of = {CLAUDE: messages_events, CHAT: chat_events, RESPONSES: responses_events}[model]
    whole = len(events_of(Reply(blocks), {"model": "", "messages": []})) - 2 * (model == CHAT)
    server.reply(*(Reply(blocks, edit=lambda events, n=n: events[:n], then=then) for n in range(whole)), "Answer.")
    result = await converse(model, max_retries=whole)
    assert [message.text for message in result.messages] == ["Go.", "Answer."]


async def test_done_without_a_finish_reason_is_no_reply(server):
    server.default = Reply(["Hel"], edit=lambda events: [*events[:3], "[DONE]"])
    with pytest.raises(RunFailedError, match="after 2 tries: the stream ended before the reply was complete"):
        await converse(CHAT, max_retries=1)


@each_codec
@pytest.mark.parametrize("then", ["stall", "ping"])
async def test_a_stream_that_makes_no_progress_times_out(server, model, then):
    server.default = Reply(["Hello"], edit=lambda events: events[:2], then=then)
    with pytest.raises(RunFailedError, match=r"no progress for 0\.2 s"):
        await converse(model, max_retries=0, providers={"stream_timeout": 0.2})


async def test_a_slow_stream_that_makes_progress_does_not(server):
    server.reply(Reply(["ab"], edit=lambda events: [*[events[1], lambda: time.sleep(0.05)] * 30, *events[2:]]))
    assert (await converse(CHAT, max_retries=0, providers={"stream_timeout": 1})).output == "a" * 30 + "b"


@pytest.mark.parametrize("model", [CLAUDE, CHAT])
@pytest.mark.parametrize("junk", ["{not json", "[]", '{"choices": 1, "type": "content_block_delta"}'])
async def test_a_malformed_stream_is_retried(server, model, junk):
    server.reply(Reply(["Lost."], edit=lambda events: [events[0], junk, *events[1:]]), "Answer.")
    assert (await converse(model)).output == "Answer."


@each_codec
@pytest.mark.parametrize("arguments", ['{"file_path":"a","content":"hal', '{"file_path":"a","content":"hal"}'])
async def test_a_call_cut_at_the_length_limit_does_not_run(server, project, model, arguments):
    server.reply(Reply([Call("write", arguments)], stop="length"), "Sorry.")
    result = await converse(model, ["write"])
    assert not (project / "a").exists()
    assert "cut off at the output token limit" in results_of(result)[0].text


@each_codec
@pytest.mark.parametrize(
    "arguments", ['{"text": ', "[1]", '{"text": NaN}', '{"text":' + "[" * 100 + "]" * 100 + "}", "[" * 100_000]
)
async def test_bad_arguments_are_an_error_for_the_model_and_the_session_goes_on(server, model, arguments):
    server.reply(Call("echo", arguments), "Sorry.")
    assert results_of(await converse(model))[0].is_error


@each_codec
async def test_empty_replies_odd_names_and_repeated_ids_do_not_poison_the_history(server, model):
    server.reply(
        [" ", Call("echo", {"text": ""}, "same")],
        [Call("a.b c", {}, "same"), Call("echo", {"text": "x"}, "id:" * 30)],
        [],
        "Hi.",
    )
    async with Host() as host:
        agent = Agent(model=model, tools=[echo])
        first = await host.run(agent, "Go.")
        assert (await host.run(agent, "Hello?", session=first.session_id)).output == "Hi."
    assert [each.is_error for each in results_of(first)] == [False, True, False]


async def test_calls_that_share_an_index_are_told_apart_by_id(server):
    def one_index(events):
        for event in events[:-2]:
            for piece in event["choices"][0]["delta"].get("tool_calls", ()):
                piece["index"] = 0
        return events

    server.reply(Reply([Call("echo", {"text": "a"}), Call("echo", {"text": "b"})], edit=one_index), "Done.")
    assert [each.text for each in results_of(await converse(CHAT))] == ["a", "b"]


async def test_a_calls_signature_goes_back_to_its_model(server):
    def sign(events):
        events[1]["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {"thought_signature": "abc"}
        return events

    server.reply(Reply([Call("echo", {"text": "a"})], edit=sign), "Done.")
    await converse(CHAT)
    assert server.requests[1].body["messages"][1]["tool_calls"][0]["extra_content"] == {"thought_signature": "abc"}


async def test_reasoning_details_that_came_in_pieces_go_back_whole(server):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "x"}
    pieces = [text | each for each in ({"text": "a"}, {"text": "b"}, {"text": None, "signature": "S"}, {"text": "c"})]
    chunks = [{"choices": [{"delta": {"reasoning_details": [piece]}}]} for piece in (*pieces, sealed, sealed)]
    server.reply(Reply([Call("echo", {"text": "a"})], edit=lambda events: [*chunks, *events]), "Done.")
    await converse(CHAT)
    whole = [text | {"text": "ab", "signature": "S"}, text | {"text": "c"}, sealed, sealed]
    assert server.requests[1].body["messages"][1]["reasoning_details"] == whole


async def test_a_refusal_runs_no_tool_and_says_why(server, project):
    def explain(events):
        events[-2]["delta"]["stop_details"] = {"category": "cyber", "explanation": "Not this."}
        return events

    server.reply(Reply([Call("write", {"file_path": "a", "content": ""})], stop="refusal", edit=explain))
    with pytest.raises(RunFailedError, match=r"The model refused\. cyber: Not this"):
        await converse(CLAUDE, ["write"])
    assert not (project / "a").exists()


PAGE = {"url": "https://example.com/oslo", "title": "Oslo"}
CITATION = {"type": "web_search_result_location", "cited_text": "Rain.", "encrypted_index": "abc", **PAGE}


def cite(events):
    """The third block of a Messages reply, or the text of any other."""
    for event in events[:-1]:
        if event.get("type") == "content_block_stop" and event["index"] == 2:
            delta = {"type": "citations_delta", "citation": CITATION}
            events.insert(events.index(event), {"type": "content_block_delta", "index": 2, "delta": delta})
        elif event.get("choices"):
            event["choices"][0]["delta"]["annotations"] = [{"type": "url_citation", "url_citation": PAGE}]
        elif event.get("type") == "response.output_item.done":
            event["item"]["content"][0]["annotations"].append({"type": "url_citation", **PAGE})
    return events


@each_codec
def test_an_answers_sources_are_shown_and_kept(cli, server, model):
    server.reply(Reply(["It rains", " ", "in Oslo", "."], edit=cite))
    assert "Sources:\n- Oslo: https://example.com/oslo\n" in cli("run", "--model", model, "Go.").stderr
    assert '"sources":{"https://example.com/oslo":"Oslo"}' in cli.session_files()[0].read_text()


@pytest.mark.parametrize("change", [None, "model", "text"])
async def test_a_cited_sentence_is_one_text_and_goes_back_with_its_citations(server, tmp_path, change):
    @PostModelCall.on(role="rewriter")
    def reword(event):
        content = [Text(text="It snows in Oslo.") if each.type == "text" else each for each in event.message.content]
        return Rewrite(message=event.message.model_copy(update={"content": tuple(content)}))

    server.reply(Reply(["It rains", " ", "in Oslo", "."], edit=cite), "Yes.")
    async with Host(store=tmp_path, extra_plugins=[reword] if change == "text" else []) as host:
        first = await host.run(Agent(model=CLAUDE), "Go.")
    async with Host(store=tmp_path) as host:
        model = "anthropic/claude-sonnet-5-6" if change == "model" else CLAUDE
        await host.run(Agent(model=model), "Sure?", session=first.session_id)
    assert first.output == ("It snows in Oslo." if change == "text" else "It rains in Oslo.")
    sent = [(each["text"], each.get("citations")) for each in server.requests[1].body["messages"][1]["content"]]
    assert sent == ([(first.output, None)] if change else [("It rains", None), (" in Oslo", [CITATION]), (".", None)])


async def test_a_paused_turn_is_sent_back_as_it_came(server):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}}
    server.reply(
        Reply([search], stop="pause_turn"),
        Reply(["Bad."], stop="schema_enforcement_failed"),
        Reply(["Found."], stop="brand_new"),
    )
    assert (await converse(CLAUDE)).output == "Found."
    assert server.requests[2].body["messages"][-1] == {"role": "assistant", "content": [search]}


@each_codec
@pytest.mark.parametrize(
    ("status", "tries"),
    [
        (Status(529), 3),
        (Status(408), 3),
        (Status(500, "failed to pull image"), 3),
        (Status(401, "Bad key."), 1),
        (Status(429, extra={"details": {"error_code": "enforced_spend_limit_reached"}}), 1),
        (Status(429, extra={"code": "insufficient_quota"}), 1),
        (Status(500, "the request exceeds the available context size"), 1),
        (Status(200, "Not a stream."), 1),
    ],
)
async def test_only_errors_that_may_pass_are_retried(server, model, status, tries):
    server.default = status
    with pytest.raises(RunFailedError, match=status.message):
        await converse(model, max_retries=2)
    assert len(server.requests) == tries


@pytest.mark.parametrize(
    ("code", "tries"),
    [("400", 1), ("503", 2), ("rate_limit_exceeded", 2), ("insufficient_quota", 1), ("invalid_prompt", 1)],
)
async def test_the_code_of_an_error_in_the_stream_decides_on_a_retry(server, code, tries):
    server.default = Reply([], edit=lambda events: [{"error": {"code": code, "message": "No."}}])
    with pytest.raises(RunFailedError, match="No"):
        await converse(CHAT, max_retries=1)
    assert len(server.requests) == tries


async def test_retry_after_is_obeyed(server):
    server.reply(Status(429, headers={"retry-after": "0.05"}), Status(429, headers={"retry-after-ms": "20"}), "Hi.")
    await converse(CLAUDE)
    assert [retry.delay for retry in of_type(converse.events, ModelRetry)] == [0.05, 0.02]


async def test_an_abort_in_mid_stream_stores_no_half_reply(server):
    server.reply(Reply(["Hello"], edit=lambda events: events[:4], then="stall"))
    async with Host() as host:
        run = host.start(Agent(model=CLAUDE), "Go.")
        async for event in run.events():
            if isinstance(event, TextDelta):
                asyncio.get_running_loop().call_soon(run.abort)
        assert [message.text for message in (await run).messages] == ["Go."]


@each_codec
@pytest.mark.parametrize("then", ["cut", "stall"])
async def test_a_complete_reply_counts_however_the_connection_ends(server, model, then):
    server.reply(Reply(["Whole."], then=then))
    assert (await converse(model, max_retries=0)).output == "Whole."


@each_codec
async def test_a_request_of_several_megabytes_arrives_whole(server, model):
    server.reply("Read.")
    async with Host(disable=["compaction"]) as host:
        await host.run(Agent(model=model), prompt := "é" * 1_500_000)
    assert prompt in server.requests[0]
