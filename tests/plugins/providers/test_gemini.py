"""Gemini's own format, through litellm."""

import asyncio
import json
import re

import pytest

from hookhost import Agent, Host

pytestmark = pytest.mark.usefixtures("unchecked")

SIGNATURE = "U0lHTkVE" * 12


def echo(text: str) -> str:
    return text


def chunk(part, finish=None):
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
    return {"candidates": [candidate | {"finishReason": finish} if finish else candidate]}


@pytest.fixture
async def converse(monkeypatch):
    """Takes one chunk for each request, and gives the messages' texts and the last request."""
    script, requests = [], []

    async def serve(reader, writer):
        length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
        requests.append(json.loads(await reader.readexactly(int(length))))
        head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
        writer.write(f"{head}data: {json.dumps(script.pop(0))}\n\n".encode())
        writer.close()

    async def converse(*chunks):
        script.extend([*chunks, chunk({"text": "Done."}, "STOP")])
        async with Host(settings={"retry_delay": 0}) as host:
            result = await host.run(Agent(model="gemini/gemini-pro-latest", tools=[echo]), "Go.")
        return [message.text for message in result.messages], requests[-1]

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        monkeypatch.setenv("GEMINI_API_BASE", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("GEMINI_API_KEY", "key")
        yield converse


async def test_a_call_goes_back_with_its_signature(converse):
    call = {"functionCall": {"name": "echo", "args": {"text": "a"}}, "thoughtSignature": SIGNATURE}
    texts, request = await converse(chunk(call, "STOP"))
    assert texts == ["Go.", "", "a", "Done."]
    assert request["contents"][1]["parts"][0]["thoughtSignature"] == SIGNATURE


@pytest.mark.parametrize("finish", [None, "MALFORMED_FUNCTION_CALL"])
async def test_a_reply_that_is_cut_or_given_up_is_tried_again(converse, finish):
    texts, _ = await converse(chunk({"text": "Let me"}, finish))
    assert texts == ["Go.", "Done."]
