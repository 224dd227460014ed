"""HTTP on libcurl, which imports in a tenth of the time of a Python client and reads a stream several times as fast."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator, Mapping

import pycurl

from hookhost import ConfigError

from .body import Payload

MAX_UNREAD_BYTES = 64_000_000
MAX_SEND_BUFFER = 1 << 18
STALE_SECONDS = 0.25
OPTIONS = {
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "gzip, deflate",
    pycurl.CONNECTTIMEOUT: 20,  # after that, the model itself watches for progress
    pycurl.DNS_CACHE_TIMEOUT: 0,  # it keeps failures too, for longer than our retries last
    pycurl.NOSIGNAL: 1,
    pycurl.SSL_OPTIONS: pycurl.SSLOPT_NATIVE_CA,
    pycurl.PROXY_SSL_OPTIONS: pycurl.SSLOPT_NATIVE_CA,
    pycurl.TCP_KEEPALIVE: 1,  # or a router may forget the connection while the model thinks in silence
}
LASTING_FAULTS = {
    pycurl.E_PEER_FAILED_VERIFICATION: "To trust an authority of your own, set SSL_CERT_FILE.",
    pycurl.E_SSL_CACERT_BADFILE: "Check SSL_CERT_FILE and SSL_CERT_DIR.",
    pycurl.E_URL_MALFORMAT: "Check the base URL. A space, or an @ in a password, must be percent-encoded.",
}
CHECK_PROXY = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."


class ConnectionFailed(Exception):
    def __init__(self, status: int, code: int, message: str) -> None:
        advice = CHECK_PROXY if status == 407 else LASTING_FAULTS.get(code)
        if code == pycurl.E_ABORTED_BY_CALLBACK:  # by _send_once
            message = "it was closed before any answer"
        elif message.startswith("Unsupported proxy"):  # libcurl goes on to quote the URL, with its password
            message, advice = "the proxy's URL is not valid", CHECK_PROXY
        elif code == pycurl.E_COULDNT_CONNECT and "proxy" not in message:  # it repeats the address
            message = "nothing accepts connections there. Is the server running?"
        self.lasting = advice is not None
        super().__init__(f"{message}. {advice}" if advice else message)


class Response:
    """Iterate it for the body. The status and the headers are whole from the first piece, or the end, on."""

    def __init__(self, transfers: pycurl.AsyncCurlMulti, curl: pycurl.Curl) -> None:
        self.status, self.reason = 0, ""
        self.headers: dict[str, str] = {}
        self._unread = bytearray()
        self._news = asyncio.Event()
        self._sent_at: float | None = None
        curl.setopt(pycurl.PREREQFUNCTION, self._send_once)
        curl.setopt(pycurl.HEADERFUNCTION, self._take_header)
        curl.setopt(pycurl.WRITEFUNCTION, self._take_piece)
        self.transfer = transfers.add_handle(curl)
        self.transfer.add_done_callback(lambda _: self._news.set())

    async def wait(self) -> None:
        """Until there is something to read, or nothing more will come."""
        if not self._unread and not self.transfer.done():
            self._news.clear()
            await self._news.wait()
        if not self._unread and (error := self.transfer.exception()):
            raise ConnectionFailed(self.status, *error.args) from None

    def __aiter__(self) -> Response:
        return self

    async def __anext__(self) -> bytearray:
        await self.wait()
        if not self._unread:
            raise StopAsyncIteration
        piece, self._unread = self._unread, bytearray()
        return piece

    def _send_once(self, *_addresses: object) -> int:
        """When a reused connection dies, libcurl sends the request again, although it may have been paid for.

        That is right only if it dies at once: the server was closing it already, as llama.cpp's does after a stream.
        """
        if self._sent_at is None:
            self._sent_at = time.monotonic()
        elif time.monotonic() - self._sent_at >= STALE_SECONDS:
            return pycurl.PREREQFUNC_ABORT
        return pycurl.PREREQFUNC_OK

    def _take_header(self, raw: bytes) -> None:
        line = raw.decode("latin-1").strip()
        if line.startswith("HTTP/"):
            rest = line.partition(" ")[2].lstrip()
            self.status, self.reason, self.headers = int(rest[:3]), rest[3:].strip(), {}
        elif line:
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()

    def _take_piece(self, piece: bytes) -> int | None:
        if not self._unread:
            self._news.set()
        self._unread += piece
        return 0 if len(self._unread) > MAX_UNREAD_BYTES else None  # 0 ends the transfer


class Connections:
    """They are kept open between requests."""

    def __init__(self, network: Mapping[int, bytes]) -> None:
        self._transfers = pycurl.AsyncCurlMulti()
        self._transfers.setopt(pycurl.M_MAXCONNECTS, 1000)
        self._template = pycurl.Curl()  # a copy of it is quicker than setting the options again
        for option, value in {**OPTIONS, **network}.items():
            self._template.setopt(option, value)

    @contextlib.asynccontextmanager
    async def post(self, url: str, lines: list[str], body: Payload) -> AsyncIterator[Response]:
        """`lines` are from `header_lines`."""
        with contextlib.closing(self._template.duphandle()) as curl:
            curl.setopt(pycurl.URL, url.encode())
            curl.setopt(pycurl.HTTPHEADER, lines)
            _set_body(curl, body)
            curl.setopt(pycurl.UPLOAD_BUFFERSIZE, min(len(body) + 1024, MAX_SEND_BUFFER))  # each request clears its own
            response = Response(self._transfers, curl)
            try:
                await response.wait()
                yield response
            finally:
                if not response.transfer.done():
                    self._transfers.remove_handle(curl)
                elif not response.transfer.cancelled():
                    response.transfer.exception()  # or asyncio reports one that the reader did not get to

    async def close(self) -> None:
        await self._transfers.aclose()
        self._template.close()


def _set_body(curl: pycurl.Curl, body: Payload) -> None:
    if isinstance(body, bytes):
        curl.setopt(pycurl.POSTFIELDS, body)
        return
    sent = 0

    def read(most: int) -> bytes:
        nonlocal sent
        sent += len(piece := body.piece(sent, most))
        return piece

    def seek(offset: int, _from_start: int) -> int:
        nonlocal sent
        sent = offset
        return pycurl.SEEKFUNC_OK

    curl.setopt(pycurl.POST, 1)
    curl.setopt(pycurl.POSTFIELDSIZE_LARGE, len(body))
    curl.setopt(pycurl.READFUNCTION, read)
    curl.setopt(pycurl.SEEKFUNCTION, seek)  # to send it again, if the connection was stale


def header_lines(headers: Mapping[str, str]) -> Iterator[str]:
    yield "expect:"  # or a large body waits for the server's leave
    for name, value in headers.items():
        line = f"{name}: {value}" if value else f"{name};"
        if not (line.isascii() and line.replace("\t", " ").isprintable()) or not name or {" ", ":"} & set(name):
            raise ConfigError("A request header holds a character that HTTP does not allow.")  # it may be a key
        yield line
