"""Servers over HTTP and SSE, and signing in to one."""

import asyncio
import contextlib
import json
import socket
import stat
import sys
import zlib
from urllib.parse import urlencode, urlsplit

import pytest
import uvicorn
from mcp.server import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from support import write_files

BROWSER = f"{sys.executable} -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' %s"


def notes():
    server = MCPServer("notes")
    server.add_tool(lambda: "Buy milk.", name="latest")
    server.add_tool(lambda: "x" * 2_000_000, name="large")
    return server


@contextlib.asynccontextmanager
async def serving(app, port=0, **options):
    with socket.create_server(("127.0.0.1", port)) as listening:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0, **options))
        server.capture_signals = contextlib.nullcontext
        task = asyncio.create_task(server.serve([listening]))
        try:
            yield listening.getsockname()[1]
        finally:
            server.should_exit = True
            await task


@pytest.mark.parametrize("kind", ["streamable-http", "sse"])
async def test_a_remote_server_gets_its_headers_and_may_send_much(kit, kind):
    inner, seen = notes().sse_app(sse_path="/mcp") if kind == "sse" else notes().streamable_http_app(), set()

    async def app(scope, receive, send):
        seen.update(scope.get("headers", ()))
        await inner(scope, receive, send)

    async with serving(app) as port:
        helper = """echo '{"X-Fresh": "'$CLAUDE_CODE_MCP_SERVER_NAME'"}'"""
        entry = {
            "type": kind,
            "url": f"http://127.0.0.1:{port}/mcp",
            "headers": {"X-Team": "a"},
            "headersHelper": helper,
        }
        async with kit.open("mcp", settings={"mcp.servers": {"notes": entry}}) as live:
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."
            assert "Output cut" in (await live.call("mcp__notes__large", {})).text
    assert {(b"x-team", b"a"), (b"x-fresh", b"notes")} <= seen


def handshake_only(inner):
    async def app(scope, receive, send):
        if (b"mcp-method", b"server/discover") in scope.get("headers", ()):
            return await Response(status_code=400)(scope, receive, send)
        return await inner(scope, receive, send)

    return app


async def test_a_server_that_comes_back_and_has_forgotten_the_session_is_used_again(kit):
    async with contextlib.AsyncExitStack() as first:
        port = await first.enter_async_context(serving(handshake_only(notes().streamable_http_app())))
        url = f"http://127.0.0.1:{port}/mcp?key=SECRET-one"
        async with kit.open("mcp", settings={"mcp.servers": {"notes": {"url": url}}}) as live:
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."
            await first.aclose()
            down = await live.call("mcp__notes__latest", {})
            assert down.is_error and "cannot be reached" in down.text and "SECRET" not in down.text
            async with serving(handshake_only(notes().streamable_http_app()), port):
                assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."


async def test_a_message_that_an_sse_server_refuses_costs_one_call(kit):
    inner, refusals = notes().sse_app(), []

    async def app(scope, receive, send):
        await (refusals.pop() if refusals and scope.get("method") == "POST" else inner)(scope, receive, send)

    async with serving(app) as port:
        entry = {"type": "sse", "url": f"http://127.0.0.1:{port}/sse", "timeout": 5000}
        async with kit.open("mcp", settings={"mcp.servers": {"notes": entry}}) as live:
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."
            refusals.append(Response(status_code=502))
            assert "HTTP 502" in (await live.call("mcp__notes__latest", {})).text
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."


async def test_changes_are_followed_again_after_an_outage(kit, monkeypatch, until):
    monkeypatch.setattr("hookhost_plugins.mcp.client.RELISTEN_SECONDS", 0.05)
    asked = []

    def noting(inner):
        async def app(scope, receive, send):
            asked.append(dict(scope.get("headers", ())).get(b"mcp-method"))
            await inner(scope, receive, send)

        return app

    async with contextlib.AsyncExitStack() as first:
        port = await first.enter_async_context(serving(notes().streamable_http_app()))
        async with kit.open(
            "mcp", settings={"mcp.servers": {"notes": {"url": f"http://127.0.0.1:{port}/mcp"}}}
        ) as live:
            await live.run(["Done."])
            await first.aclose()
            await asyncio.sleep(0.2)
            async with serving(noting(notes().streamable_http_app()), port):
                await until(lambda: b"tools/list" in asked)
    assert asked.index(b"subscriptions/listen") < asked.index(b"tools/list")


class Guarded:
    """A server that is its own authorization server, and approves whoever comes."""

    def __init__(self):
        self.inner, self.grants, self.visits, self.valid = notes().streamable_http_app(), [], 0, None

    async def __call__(self, scope, receive, send):
        response = await self.respond(Request(scope, receive)) if scope["type"] == "http" else None
        await (response or self.inner)(scope, receive, send)

    async def respond(self, request):
        base = str(request.base_url).rstrip("/")
        match request.url.path:
            case "/mcp" if request.headers.get("authorization") == f"Bearer {self.valid}":
                return None
            case "/mcp":
                return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
            case "/.well-known/oauth-protected-resource/mcp":
                return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
            case "/.well-known/oauth-authorization-server":
                ends = {f"{name}_endpoint": f"{base}/{name}" for name in ("authorization", "token", "registration")}
                can = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return JSONResponse({"issuer": base, **ends, **can})
            case "/registration":
                return JSONResponse(await request.json() | {"client_id": "one"}, 201)
            case "/authorization":
                self.visits, asked = self.visits + 1, request.query_params
                return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}")
            case "/token":
                self.grants.append((await request.form())["grant_type"])
                self.valid = f"token-{len(self.grants)}"
                return JSONResponse({"access_token": self.valid, "refresh_token": "again", "token_type": "Bearer"})
        return Response(status_code=404)


async def test_only_login_opens_a_browser_and_runs_refresh_its_tokens(kit, cli, monkeypatch, warnings):
    monkeypatch.setenv("BROWSER", BROWSER)
    async with serving(guarded := Guarded()) as port:
        write_files(kit.home, {"config.toml": f'[mcp.servers.notes]\nurl = "http://127.0.0.1:{port}/mcp"'})
        async with kit.open("mcp") as live:
            await live.run(["Done."])
            assert warnings(live) == ["MCP server notes: It needs you to sign in: hookhost mcp login notes"]
            assert guarded.visits == 0

        assert (await asyncio.to_thread(cli, "mcp", "login", "notes")).stdout == "Signed in to notes.\n"
        (stored,) = kit.home.glob("mcp/oauth-v1/*")
        assert stat.S_IMODE(stored.stat().st_mode) == 0o600
        guarded.valid = "another"
        async with kit.open("mcp") as live:
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."
            assert (guarded.visits, guarded.grants) == (1, ["authorization_code", "refresh_token"])

            assert (await asyncio.to_thread(cli, "mcp", "logout", "notes")).stdout == "Signed out of notes.\n"
            assert "hookhost mcp login notes" in (await live.call("mcp__notes__latest", {})).text
        assert b"token-" not in stored.read_bytes()


async def test_a_machine_signs_in_with_its_own_secret(kit):
    async with serving(guarded := Guarded()) as port:
        base = f"http://127.0.0.1:{port}"
        oauth = {"grant": "client_credentials", "client_id": "one", "client_secret": "SECRET-one", "issuer": base}
        kit.write(".mcp.json", json.dumps({"notes": {"url": f"{base}/mcp", "oauth": oauth}}))
        async with kit.open("mcp") as live:
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."
    assert guarded.grants == ["client_credentials"]


def padded(inner, path, encoding, size, kind=None):
    """Adds spaces to the answers at one path."""

    async def app(scope, receive, send):
        packer = zlib.compressobj(1, wbits=31)

        async def pad(message):
            if message["type"] == "http.response.start":
                changed = {b"content-encoding": encoding.encode(), b"content-length": None}
                headers = dict(message["headers"]) | changed | ({b"content-type": kind} if kind else {})
                return await send(message | {"headers": [each for each in headers.items() if each[1]]})
            body = message["body"] + b" " * size
            return await send(
                message | {"body": packer.compress(body) + packer.flush() if encoding == "gzip" else body}
            )

        await inner(scope, receive, pad if scope.get("path") == path else send)

    return app


@pytest.mark.parametrize(
    ("path", "limit", "encoding"),
    [
        ("/mcp", 50_000_000, "gzip"),  # the refusal that asks for a token
        ("/.well-known/oauth-authorization-server", 250_000, "identity"),
        ("/registration", 250_000, "gzip"),
        ("/token", 250_000, "gzip"),
    ],
)
async def test_each_answer_while_signing_in_has_a_limit(cli, home, monkeypatch, path, limit, encoding):
    monkeypatch.setenv("BROWSER", BROWSER)
    async with serving(padded(Guarded(), path, encoding, limit + 1, b"text/event-stream")) as port:
        write_files(home, {"config.toml": f'[mcp.servers.notes]\nurl = "http://127.0.0.1:{port}/mcp"'})
        done = await asyncio.to_thread(cli, "mcp", "login", "notes", status=1)
    assert f"it has over {limit:,} bytes" in done.stderr


async def test_signing_in_goes_through_the_environments_proxy_and_takes_a_compressed_answer(kit, monkeypatch):
    inner, proxied = padded(Guarded(), "/token", "gzip", 200_000), set()

    async def app(scope, receive, send):
        if scope.get("path", "").startswith("http:"):  # as a proxy is asked
            proxied.add(path := urlsplit(scope["path"]).path)
            scope = scope | {"path": path, "raw_path": path.encode()}
        await inner(scope, receive, send)

    async with serving(app, http="h11") as port:
        monkeypatch.setenv("http_proxy", base := f"http://127.0.0.1:{port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        oauth = {"grant": "client_credentials", "client_id": "one", "client_secret": "SECRET-one", "issuer": base}
        async with kit.open("mcp", settings={"mcp.servers": {"notes": {"url": f"{base}/mcp", "oauth": oauth}}}) as live:
            assert (await live.call("mcp__notes__latest", {})).text == "Buy milk."
    assert {"/mcp", "/token"} <= proxied
