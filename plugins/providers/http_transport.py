"""The fast path: bytes out and server-sent events in, with no SDK to import."""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from urllib.parse import urlsplit

from hookhost import ConfigError, ModelError

from .body import Payload
from .clients import Clients
from .curl import ConnectionFailed, Connections, Response, header_lines
from .failures import classify
from .network import network_options
from .sse import MAX_EVENT_BYTES, EventReader
from .wire import DONE, Json

BETAS = "anthropic-beta"
MAX_ERROR_BYTES = 64_000


class HttpTransport:
    def __init__(
        self, clients: Clients, url: str, source: str, headers: Mapping[str, str], env: Mapping[str, str]
    ) -> None:
        """`source` names the variable or setting that the URL came from."""
        if not (server := _server_of(url)):
            raise ConfigError(f"{source} must be a URL that starts with http:// or https://.")
        self._url, self._server = url, server
        self._headers = {"content-type": "application/json", "user-agent": "hookhost", **headers}
        self._usual_lines = self._lines_with({})
        network = network_options(url, env)
        self._connections = clients.get(f"http {network}", lambda: Connections(network), Connections.close)

    async def __call__(self, body: Payload, headers: Mapping[str, str]) -> AsyncGenerator[Json]:
        reader = EventReader()
        async with self._response(body, headers, "text/event-stream") as response:
            while True:
                piece = await anext(response, b"")
                for data in filter(None, reader.feed(piece, final=not piece)):
                    yield DONE if data == "[DONE]" else json.loads(data)
                if not piece:
                    return

    async def post(self, body: Payload, headers: Mapping[str, str]) -> Json:
        async with self._response(body, headers, "application/json") as response:
            return dict(json.loads(await _read(response, MAX_EVENT_BYTES)))

    def _lines_with(self, extra: Mapping[str, str]) -> list[str]:
        headers = {**self._headers, **extra}
        if BETAS in extra and BETAS in self._headers:
            headers[BETAS] = f"{self._headers[BETAS]},{extra[BETAS]}"
        return list(header_lines(headers))

    @contextlib.asynccontextmanager
    async def _response(self, body: Payload, extra: Mapping[str, str], kind: str) -> AsyncIterator[Response]:
        lines = self._lines_with(extra) if extra else self._usual_lines
        try:
            async with self._connections.post(self._url, lines, body) as response:
                if response.status != 200 or kind not in response.headers.get("content-type", "").lower():
                    raise await _failure(response, self._headers.get("authorization", "").removeprefix("Bearer "))
                yield response
        except ConnectionFailed as error:
            message = f"the connection to {self._server} failed: {error}"
            raise ModelError("rejected" if error.lasting else "connection", message) from error


def _server_of(url: str) -> str | None:
    """The host and port, without any password, if the URL is a usable one."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts.netloc.rpartition("@")[2]
    return None


async def _read(response: Response, limit: int) -> bytes:
    content = bytearray()
    async for piece in response:
        content += piece
        if len(content) > limit:
            break
    return bytes(content)


async def _failure(response: Response, key: str) -> ModelError:
    content = await _read(response, MAX_ERROR_BYTES)
    if len(key) >= 8:  # some servers quote the key that they refuse, and the error goes into the session
        content = content.replace(key.encode(), b"(the key)")
    body: object = content.decode(errors="replace")
    with contextlib.suppress(ValueError):
        body = json.loads(content)
    if response.status == 200:
        return ModelError(
            "rejected", f"the answer is not a stream of events. Check the base URL. It begins: {str(body)[:200]!r}"
        )
    return classify(response.status, body or response.reason, response.headers)
