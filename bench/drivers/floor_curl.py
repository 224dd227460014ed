"""Floor: the libraries that hookhost needs for a first request, and a bare loop with pre-encoded messages."""

import asyncio
import gc
import importlib.metadata

gc.disable()  # as the command does while it imports

import pluggy  # noqa: E402, F401
import pycurl  # noqa: E402
import pydantic  # noqa: E402
import typer  # noqa: E402, F401
from common import KEY, URL, drive, encoded_loop, sse_data  # noqa: E402

importlib.metadata.entry_points(group="hookhost")
pydantic.create_model("Message", text=str)
gc.freeze()
gc.enable()

transfers = pycurl.AsyncCurlMulti()


async def pieces(body):
    curl, arrived = pycurl.Curl(), asyncio.Queue()
    curl.setopt(pycurl.URL, f"{URL}/v1/messages")
    curl.setopt(pycurl.HTTPHEADER, [f"x-api-key: {KEY}", "content-type: application/json", "expect:"])
    curl.setopt(pycurl.UPLOAD_BUFFERSIZE, 1 << 19)
    curl.setopt(pycurl.POSTFIELDS, body)
    curl.setopt(pycurl.WRITEFUNCTION, arrived.put_nowait)
    transfers.add_handle(curl).add_done_callback(lambda _: arrived.put_nowait(None))
    while piece := await arrived.get():
        yield piece


drive(lambda prompt: encoded_loop(lambda body: sse_data(pieces(body)), prompt))
