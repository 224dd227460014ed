"""`hookhost mcp serve`, on standard input and output or over HTTP."""

import asyncio
import contextlib
import hmac
import os
import re
import secrets
import signal
import socket
import sys
from collections.abc import Sequence
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.message import SessionMessage
from pydantic import ValidationError
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from hookhost import ConfigError, Context, Launch, RpcStream, Server

from .offering import Offering

TOKEN = "HOOKHOST_MCP_TOKEN"
LOOPBACK = "127.0.0.1"


async def serve(ctx: Context, launch: Launch, patterns: Sequence[str], port: int | None, client_approves: bool) -> int:
    offering = Offering(launch, patterns, client_approves=client_approves)
    async with contextlib.aclosing(offering):
        return await (_on_stdio(offering, launch) if port is None else _over_http(offering, port, ctx))


async def _on_stdio(offering: Offering, launch: Launch) -> int:
    incoming, read = anyio.create_memory_object_stream[SessionMessage | Exception]()
    write, outgoing = anyio.create_memory_object_stream[SessionMessage]()

    async def receive(stream: RpcStream) -> None:
        with incoming:
            while (message := await stream.receive()) is not None:
                if parsed := _parsed(message):
                    await incoming.send(SessionMessage(parsed))
                elif isinstance(message, list):
                    stream.send(stream.error(None, types.INVALID_REQUEST, "MCP has no batches."))
                elif _is_request(message):  # nothing else may be answered
                    id = message["id"] if isinstance(message["id"], str | int) else None
                    why = "A request needs a string or a whole number as its id, and an object as its params."
                    stream.send(stream.error(id, types.INVALID_REQUEST, why))

    async def send(stream: RpcStream) -> None:
        with outgoing:
            async for each in outgoing:
                stream.send(each.message.model_dump(mode="json", by_alias=True, exclude_unset=True))
                await stream.drain()

    async with Server(launch) as pipes, asyncio.TaskGroup() as tasks:
        tasks.create_task(receive(pipes.stream))
        tasks.create_task(send(pipes.stream))
        with read, write:
            await offering.server.run(read, write, offering.server.create_initialization_options())
    return pipes.exit_status


def _parsed(message: dict[str, Any] | list[Any]) -> types.JSONRPCMessage | None:
    """A request with a wrong id would pass for a notification, and its client would wait for ever."""
    try:
        if isinstance(message, dict) and _is_request(message):
            return types.JSONRPCRequest.model_validate(message, by_name=False)
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValidationError:
        return None


def _is_request(message: dict[str, Any]) -> bool:
    """Some clients give a notification the id null."""
    if "method" not in message or "id" not in message:
        return False
    return message["id"] is not None or not message["method"].startswith("notifications/")


async def _over_http(offering: Offering, port: int, ctx: Context) -> int:
    given = ctx.env.get(TOKEN, "").strip()
    if given and not re.fullmatch(r"[!-~]{16,}", given):
        raise ConfigError(f"{TOKEN} must be at least 16 characters of ASCII, with no space.")
    try:
        listening = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ConfigError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from None
    token, port = given or secrets.token_urlsafe(32), listening.getsockname()[1]
    hosts = [f"{LOOPBACK}:{port}", f"localhost:{port}"]
    checks = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[f"http://{each}" for each in hosts])
    app = _behind(token, offering.server.streamable_http_app(transport_security=checks))
    server = _Uvicorn(uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, server.handle_exit, number, None)
    needed = f"the token in {TOKEN}" if given else f"the header: Authorization: Bearer {token}"
    # Not as a notice: plugins see those, and may store them.
    print(f"Serving http://{hosts[0]}/mcp to clients that send {needed}", file=sys.stderr, flush=True)
    with listening:
        await server.serve([listening])
    return 130


class _Uvicorn(uvicorn.Server):
    def capture_signals(self) -> Any:
        """It would raise the signal again once it has stopped, and so kill the process before the host has closed."""
        return contextlib.nullcontext()


def _behind(token: str, app: ASGIApp) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
                refusal = PlainTextResponse("This server needs its token.", 401, {"WWW-Authenticate": "Bearer"})
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return checked
