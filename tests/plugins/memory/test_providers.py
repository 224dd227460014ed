"""Embeddings from a provider, and what they cost."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hookhost import Agent, LimitReachedError
from hookhost.events import Notification
from hookhost.testing import FakeModel
from support.memory import ONLY_SQLITE, by_topic, command, say

MODEL = "openai/text-embedding-3-small"


class Embeddings(BaseHTTPRequestHandler):
    """Each call takes a million tokens. One with the model's reply in it waits for `may_reply`."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        if "Noted." in texts:
            self.server.may_reply.wait(60)
        self.server.calls += 1
        data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(by_topic(texts))]
        usage = {"prompt_tokens": 1_000_000, "total_tokens": 1_000_000}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"object": "list", "model": "x", "data": data, "usage": usage}).encode())


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.calls, server.may_reply = 0, threading.Event()
        server.may_reply.set()
        server.settings = {"embedder": MODEL, "embedder_url": f"http://127.0.0.1:{server.server_port}/v1"}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_reply.set()
        server.shutdown()


async def cost_of(host, prompt, **options):
    """The run's model is free."""
    model = FakeModel(["Noted."])
    model.price = lambda usage: 0.0
    return (await host.run(Agent(), prompt, model=model, **options)).cost


@ONLY_SQLITE
async def test_embeddings_can_come_from_a_provider_and_commands_say_what_they_cost(opened, provider, events):
    async with opened(resource="r") as host:
        await say(host, "We adopted a puppy.")
    async with opened(resource="r", **provider.settings) as host:
        await command(host, "index")
        assert "puppy" in await command(host, "search", words=["pet"], limit=1)
    said = [each.message for each in events if isinstance(each, Notification)]
    assert said == ["The embeddings cost $0.040000.", "The embeddings cost $0.020000."] and provider.calls == 3


async def test_each_embedding_is_reported_once_even_if_it_ends_after_its_run(opened, provider):
    provider.may_reply.clear()
    async with opened(resource="r", embedder_price=1, **provider.settings) as host:
        first = await cost_of(host, "We adopted a puppy.")
        provider.may_reply.set()
    assert (late := provider.calls - first) >= 1
    async with opened(resource="r") as host:
        assert f"${late:.6f} was spent after" in await command(host, "show")
        assert await cost_of(host, "Hello", resource="another") == 0
        assert [await cost_of(host, "Hello"), await cost_of(host, "Hello")] == [late, 0]
        assert "spent" not in await command(host, "show")


@ONLY_SQLITE
async def test_embeddings_use_up_the_budget(opened, provider):
    async with opened(resource="r") as host:
        await say(host, "We adopted a puppy.")
    async with opened("limits", resource="r", embedder_price=1, **provider.settings) as host:
        with pytest.raises(LimitReachedError, match="max_cost"):
            await cost_of(host, "Which pet?", max_cost=0.5)


@ONLY_SQLITE
async def test_a_model_with_no_price_makes_the_cost_unknown_and_says_so(opened, provider, warnings):
    async with opened(resource="r") as host:
        await say(host, "We adopted a puppy.")
    async with opened(resource="r", **provider.settings | {"embedder": "openai/our-own"}) as host:
        assert await cost_of(host, "Which pet?") is None
    (warning,) = warnings()
    assert "memory.embedder_price" in warning
