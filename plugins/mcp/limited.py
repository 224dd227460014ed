"""A limit on what is read over HTTP.

The `mcp` package limits an event of a stream, but reads other answers whole, and so does httpx with a redirect or a
refusal that asks for a token. A client's hook sees them all, whichever proxy they came through.
"""

import contextlib
from collections.abc import AsyncIterator

import httpx2

EVENT_STREAM = "text/event-stream"


def is_event_stream(response: httpx2.Response) -> bool:
    """Whether it will be read event by event."""
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return kind == EVENT_STREAM and response.is_success and EVENT_STREAM in response.request.headers.get("accept", "")


async def limit_body(most: int, response: httpx2.Response) -> None:
    if not is_event_stream(response):
        response.stream = _Limited(response, most)
        response.headers.pop("content-encoding", None)


class _Limited(httpx2.AsyncByteStream):
    """It decompresses the body, so that the limit holds for what is kept in memory."""

    def __init__(self, response: httpx2.Response, most: int) -> None:
        self._source = httpx2.Response(response.status_code, headers=response.headers.raw, stream=response.stream)
        self._most = most

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with contextlib.aclosing(self._source.aiter_bytes()) as pieces:
            async for piece in pieces:
                if (size := size + len(piece)) > self._most:
                    raise httpx2.DecodingError(f"it has over {self._most:,} bytes")
                yield piece

    async def aclose(self) -> None:
        await self._source.aclose()
