import asyncio
import contextlib
import gzip
import json
import os
import random
import re
import socket
import ssl
import threading
import traceback

import pytest
import trustme

from hookhost import Agent, ConfigError, Host, RunFailedError
from hookhost.events import ModelRetry
from hookhost_plugins.providers import curl, sse
from support.server import ModelServer

HELLO = {"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}
STREAM = f"data: {json.dumps(HELLO)}\n\ndata: [DONE]\n\n".encode()


async def ask(model="anthropic/claude-sonnet-5-6", retries=0, **options):
    async with Host(settings={"max_retries": retries, "retry_delay": 0}) as host:
        return (await host.run(Agent(model=model), "Go.", **options)).output


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def listen():
    """Serves each connection with a function, and gives the address."""
    servers = []

    async def start(serve, tls=None):
        servers.append(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls))
        return f"127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"

    yield start
    for each in servers:
        each.close()


@pytest.fixture
def answer_with(listen, monkeypatch):
    async def start(head, body=b""):
        async def serve(reader, writer):
            await reader.readuntil(b"]}")
            writer.write(f"HTTP/1.1 {head}\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)
            writer.close()

        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{await listen(serve)}/v1")

    return start


@pytest.fixture
def secure(monkeypatch, tmp_path):
    """A model server behind TLS, whose certificate is for two of its names, and from an authority of our own."""
    authority, context, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ModelServer()
    authority.issue_cert("127.0.0.1", "models.localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "autorité.pem")
    server.socket, server.default = context.wrap_socket(server.socket, server_side=True), "Hello."
    server.url = server.url.replace("http:", "https:")
    for name, value in {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "key"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "autorité.pem"))
    with server:
        yield server


async def test_a_crowd_of_requests_goes_out_at_once_and_its_connections_are_used_again(server):
    together = threading.Barrier(20, timeout=30)
    server.default = lambda request: f"You are number {together.wait()}."
    server.socket.listen(20)
    async with Host(settings={"max_retries": 0}) as host:
        for _ in range(2):
            results = await asyncio.gather(*(host.run(Agent(), "Go.") for _ in range(20)))
            assert len({each.output for each in results}) == 20
    assert len({request.port for request in server.requests}) == 20


async def test_https_trusts_the_authorities_of_ssl_cert_file(secure):
    assert await ask() == "Hello."


@pytest.mark.parametrize("fault", ["unknown authority", "another host", "missing file"])
async def test_a_server_with_a_wrong_certificate_gets_no_request_and_no_retry(secure, monkeypatch, fault):
    if fault == "unknown authority":
        monkeypatch.delenv("SSL_CERT_FILE")
    elif fault == "missing file":
        monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    else:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", secure.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(RunFailedError, match=r"5-6 failed: .*SSL_CERT_FILE"):
        await ask(retries=1)
    assert not secure.requests


@pytest.mark.parametrize(
    ("scheme", "no_proxy", "exempt"),
    [
        ("http", "elsewhere.invalid", False), ("https", "", False), ("http", "models.localhost:1", False),
        ("http", "models.localhost", True), ("http", "a, *.localhost", True), ("http", "a,*", True),
        ("http", "a models.localhost:PORT", True),
    ],
)  # fmt: skip
async def test_https_goes_through_the_runs_proxy_unless_it_is_exempt(secure, listen, scheme, no_proxy, exempt):
    """libcurl knows, with no look-up, that a name under localhost is this machine."""
    tunnels = []

    async def copy(reader, writer):
        while piece := await reader.read(65_536):
            writer.write(piece)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection(*secure.server_address)
        writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    address = await listen(tunnel, secure.socket.context if scheme == "https" else None)
    port = str(secure.server_address[1])
    env = {"HTTPS_PROXY": f"{scheme}://{address}", "NO_PROXY": no_proxy.replace("PORT", port)}
    env |= {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": f"https://models.localhost:{port}"}
    assert await ask(env=env) == "Hello."
    assert tunnels == ([] if exempt else [[b"CONNECT", f"models.localhost:{port}".encode()]])


@pytest.mark.parametrize(("host", "proxied"), [("models.localhost", True), ("127.0.0.1", False)])
async def test_http_proxy_counts_in_upper_case_but_not_for_this_machine(server, answer_with, host, proxied):
    await answer_with("200 OK\r\ncontent-type: text/event-stream", STREAM)
    server.default = "Directly."
    env = {
        "HTTP_PROXY": os.environ["OPENAI_BASE_URL"],
        "OPENAI_BASE_URL": server.url.replace("127.0.0.1", host) + "/v1",
    }
    assert await ask("openai/any", env=env) == ("Hello." if proxied else "Directly.")


@pytest.mark.parametrize("proxy", ["http://me:hunter2@{}", "htp://me:hunter2@{}", "http://me:hunter2/@{}"])
async def test_a_wrong_proxy_url_or_password_is_neither_tried_again_nor_quoted(listen, proxy):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Who are you\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    address = await listen(refuse)
    env = {"HTTPS_PROXY": proxy.format(address), "OPENAI_BASE_URL": f"https://models.localhost:{address.split(':')[1]}"}
    with pytest.raises(RunFailedError, match=r"any failed: .*Check HTTPS_PROXY") as raised:
        await ask("openai/any", retries=1, env=env)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.fixture
async def dropped_second(listen, monkeypatch):
    """The requests of a server that hangs up on its second."""
    requests = []

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                requests.append(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))
                if len(requests) == 2:
                    return
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
                writer.write(b"content-length: %d\r\n\r\n%b" % (len(STREAM), STREAM))

    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{await listen(serve)}/v1")
    return requests


@pytest.mark.parametrize("size", [1, 9_000_000])
async def test_a_kept_connection_that_the_server_was_closing_is_replaced_in_silence(dropped_second, monkeypatch, size):
    monkeypatch.setattr(curl, "STALE_SECONDS", 600)
    async with Host(plugins=["providers"], settings={"max_retries": 0}) as host:
        for prompt in ("Go.", "a" * size):
            await host.run(Agent(model="openai/any"), prompt)
    assert len(dropped_second) == 3 and dropped_second[1] == dropped_second[2]


@pytest.mark.parametrize("size", [1, 9_000_000])
@pytest.mark.parametrize("retries", [0, 1])
async def test_a_request_on_a_kept_connection_that_dies_later_is_sent_again_only_as_a_retry(
    dropped_second, monkeypatch, retries, size
):
    monkeypatch.setattr(curl, "STALE_SECONDS", 0)
    events = []
    async with Host(
        plugins=["providers"], settings={"max_retries": retries, "retry_delay": 0}, listener=events.append
    ) as host:
        await host.run(Agent(model="openai/any"), "Go.")
        with contextlib.nullcontext() if retries else pytest.raises(RunFailedError, match="closed before any answer"):
            await host.run(Agent(model="openai/any"), "a" * size)
    assert len(dropped_second) == 2 + retries
    assert sum(isinstance(each, ModelRetry) for each in events) == retries


async def test_a_base_url_keeps_its_query(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/deployments/a/?api-version=1")
    server.reply("Hello.")
    assert await ask("openai/any") == "Hello."
    assert server.requests[0].path == "/deployments/a/chat/completions?api-version=1"


async def test_a_loosely_written_head_is_read(answer_with):
    await answer_with("200OK\r\nContent-Type: Text/Event-Stream; charset=UTF-8", STREAM)
    assert await ask("openai/any") == "Hello."


async def test_a_compressed_stream_is_read(answer_with):
    await answer_with("200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip", gzip.compress(STREAM))
    assert await ask("openai/any") == "Hello."


async def test_a_stream_that_unpacks_to_more_than_the_limit_is_refused(answer_with, monkeypatch):
    monkeypatch.setattr(curl, "MAX_UNREAD_BYTES", 100_000)
    packed = gzip.compress(b"\n" * 1_000_000 + STREAM)
    await answer_with("200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip", packed)
    with pytest.raises(RunFailedError, match="connection"):
        await ask("openai/any")


async def test_a_redirect_is_not_followed_with_the_key(answer_with, server):
    await answer_with(f"307 Temporary Redirect\r\nlocation: {server.url}/v1/chat/completions")
    with pytest.raises(RunFailedError, match="HTTP 307: Temporary Redirect"):
        await ask("openai/any")
    assert not server.requests


async def test_a_refused_connection_names_the_server_and_not_its_password(monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:hunter2@{address}/v1")
        with pytest.raises(RunFailedError, match=f"connection to {address} failed: nothing accepts") as raised:
            await ask("openai/any")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("header", ["x-team: caf\xe9", "x team: a", "x-team: a\x1bb"])
async def test_a_header_that_http_does_not_allow_is_never_sent(server, monkeypatch, header):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", header)
    with pytest.raises(ConfigError, match="character that HTTP does not allow"):
        await ask()
    assert not server.requests


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_stream_is_cut(newline):
    stream = "\ufeffdata: 你好\u2028\n\n: alive\n\nevent: x\ndata:a\ndata:  b\nid: 1\n\n\ndata: c\n\ndata: unfinished\n"
    raw, chance = stream.replace("\n", newline).encode(), random.Random(0)
    for _ in range(200):
        cuts, reader = sorted(chance.sample(range(len(raw)), chance.randrange(20))), sse.EventReader()
        pieces = [raw[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        events = [*(data for piece in pieces for data in reader.feed(piece)), *reader.feed(b"", final=True)]
        assert events == ["你好\u2028", "a\n b", "c"]


def test_an_event_past_the_limit_is_refused():
    reader = sse.EventReader()
    with pytest.raises(ValueError, match="over 32,000,000 bytes"):
        for _ in range(33):
            reader.feed(b"data: " + b"x" * 1_000_000 + b"\n")
