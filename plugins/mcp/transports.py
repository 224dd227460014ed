"""The ways to reach a server."""

import asyncio
import contextlib
import functools
import json
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import TaskStatus
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from hookhost import ConfigError

from .entry import Entry, check_headers
from .limited import is_event_stream, limit_body
from .lines import ENCODING, MAX_MESSAGE_BYTES

KEPT_ERROR_BYTES = 4000
HELPER_SECONDS = 10
MAX_HELPER_BYTES = 100_000


class Transport:
    """Makes the streams for one attempt, and notes what the `mcp` package would not pass on.

    `errors` is the end of a child's standard error. `status` is that of the latest POST.
    """

    def __init__(self, entry: Entry, auth: httpx2.Auth | None, ended: Callable[[], None]) -> None:
        self._entry, self._auth, self._ended = entry, auth, ended
        self.errors = b""
        self.status = 200
        self._reading: anyio.CancelScope | None = None

    def open(self) -> Any:
        """What `mcp.Client` takes."""
        match self._entry.transport:
            case "stdio":
                return self._stdio()
            case "sse":
                return self._sse()
            case "http":
                return self._http()
        return self._entry.server

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        entry = self._entry
        child = StdioServerParameters(
            command=entry.program(), args=entry.fields.args, env=entry.env, cwd=entry.cwd, encoding=ENCODING
        )
        with self._error_pipe() as errors:
            async with self._watched(stdio_client(child, errors)) as watched:
                yield watched

    @contextlib.asynccontextmanager
    async def _sse(self) -> AsyncIterator[Any]:
        headers = await self._headers()
        opened = sse_client(
            self._entry.fields.url,
            httpx_client_factory=lambda *_, **__: self._http_client(headers),
            max_sse_event_size=MAX_MESSAGE_BYTES,
        )
        async with self._watched(opened) as watched:
            yield watched

    @contextlib.asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async with (
            self._http_client(await self._headers()) as http,
            streamable_http_client(
                self._entry.fields.url,
                http_client=http,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _http_client(self, headers: dict[str, str]) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self.status = response.status_code

        has_own = "authorization" in map(str.lower, headers) or "@" in urlsplit(self._entry.fields.url).netloc
        return _HttpClient(
            self._end_stream,
            headers=headers,
            auth=None if has_own else self._auth,
            timeout=httpx2.Timeout(30, read=None),  # each request has a limit of its own
            event_hooks={"response": [note_status, functools.partial(limit_body, MAX_MESSAGE_BYTES)]},
        )

    def _end_stream(self) -> None:
        """After one failed POST, the package's SSE client sends nothing more, and tells no one."""
        if self._reading:
            self._reading.cancel()

    async def _headers(self) -> dict[str, str]:
        fields = self._entry.fields
        headers = fields.headers | (await self._helpers_headers() if fields.headers_helper else {})
        return {name: value.strip() for name, value in headers.items()}

    async def _helpers_headers(self) -> dict[str, str]:
        entry, pipes = self._entry, asyncio.subprocess
        env = entry.env | {"CLAUDE_CODE_MCP_SERVER_NAME": entry.name, "CLAUDE_CODE_MCP_SERVER_URL": entry.fields.url}
        helper = await asyncio.create_subprocess_exec(
            *("bash", "-c", entry.fields.headers_helper),
            stdin=pipes.DEVNULL,
            stdout=pipes.PIPE,
            stderr=pipes.DEVNULL,
            cwd=entry.cwd,
            env=env,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(HELPER_SECONDS):
                output = await _read_all(helper)
        except TimeoutError:
            raise ConfigError(f"Its headersHelper took more than {HELPER_SECONDS} s.") from None
        finally:
            if helper.returncode is None:
                os.killpg(helper.pid, signal.SIGKILL)
                await helper.communicate()
        if helper.returncode:
            raise ConfigError(f"Its headersHelper exited with {helper.returncode}.")
        headers = None
        with contextlib.suppress(ValueError):
            headers = json.loads(output)
        if not isinstance(headers, dict) or not all(isinstance(each, str) for each in headers.values()):
            raise ConfigError("Its headersHelper must print a JSON object of strings.")
        entry.secrets.add(headers)
        check_headers(headers)
        return headers

    @contextlib.contextmanager
    def _error_pipe(self) -> Iterator[TextIO]:
        """The pipe is always drained, so a server that logs a lot neither blocks nor fills a disk."""
        loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
        os.set_blocking(reading, False)

        def drain() -> None:
            with contextlib.suppress(BlockingIOError):
                self.errors = (self.errors + os.read(reading, 65536))[-KEPT_ERROR_BYTES:]

        loop.add_reader(reading, drain)
        try:
            with os.fdopen(writing, "w") as errors:
                yield errors
        finally:
            loop.remove_reader(reading)
            drain()
            os.close(reading)

    @contextlib.asynccontextmanager
    async def _watched(self, opened: contextlib.AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
        """Notices the end of the stream when it happens. Otherwise the next call would, by failing.

        A task of its own holds the stream, because asyncio's cancellation would cut short the killing of a child.
        """
        send, receive = anyio.create_memory_object_stream[Any]()
        reading = self._reading = anyio.CancelScope()

        async def forward(task_status: TaskStatus[Any]) -> None:
            async with opened as (read, write):
                task_status.started(write)
                with send, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    with reading:
                        async for message in read:
                            await send.send(message)
                    self._ended()
                await anyio.sleep_forever()

        with send, receive:
            async with anyio.create_task_group() as tasks:
                yield receive, await tasks.start(forward)
                tasks.cancel_scope.cancel()


class _HttpClient(httpx2.AsyncClient):
    def __init__(self, failed: Callable[[], None], **options: Any) -> None:
        super().__init__(**options)
        self._failed = failed

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Unlike an event hook, this sees network errors, and no refusal that a fresh token overcomes."""
        try:
            response = await super().send(request, **options)
            if not is_event_stream(response):
                await response.aread()  # here, since the package hides why it could not read one
        except httpx2.RequestError:
            self._failed()
            raise
        if response.is_error:
            self._failed()
        return response


async def _read_all(helper: asyncio.subprocess.Process) -> bytes:
    output = b""
    while helper.stdout and (piece := await helper.stdout.read(MAX_HELPER_BYTES)):
        if len(output := output + piece) > MAX_HELPER_BYTES:
            raise ConfigError(f"Its headersHelper printed over {MAX_HELPER_BYTES:,} bytes.")
    await helper.wait()
    return output
