"""JSON-RPC 2.0 in both directions: requests, notifications and batches in, and our own requests out."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from hookhost import HookhostError, RpcStream, describe, did_you_mean

from .protocol import Withdrawn

INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, INTERNAL_ERROR, REFUSED = -32600, -32601, -32602, -32603, -32000
MAX_BATCH = 1000


@dataclass(frozen=True)
class Method:
    params: type[BaseModel]
    call: Callable[[Any], Awaitable[BaseModel]]


class Peer:
    def __init__(self, stream: RpcStream) -> None:
        self._stream = stream
        self._ids = (f"server-{number}" for number in itertools.count(1))
        self._awaited: dict[str, asyncio.Future[object]] = {}
        self.working: set[asyncio.Task[Any]] = set()

    async def listen(self, methods: Mapping[str, Method]) -> None:
        """Until no more can come. Requests begin in the order they came, and none waits for another."""
        while (message := await self._stream.receive()) is not None:
            if isinstance(message, dict):
                self._spawn(self._reply(message, methods))
            elif len(message) > MAX_BATCH:
                self._stream.send(RpcStream.error(None, INVALID_REQUEST, f"A batch may hold {MAX_BATCH} messages."))
            else:
                self._spawn(self._reply_together([self._spawn(self._respond(each, methods)) for each in message]))
        for future in self._awaited.values():
            if not future.done():
                future.set_result(None)

    def notify(self, method: str, params: object) -> None:
        self._stream.send({"jsonrpc": "2.0", "method": method, "params": params})

    async def ask[M: BaseModel](self, method: str, params: BaseModel, kind: type[M], seconds: float | None) -> M | None:
        """None unless the client gives a valid result in time."""
        if self._stream.exhausted:
            return None
        id = next(self._ids)
        future = self._awaited[id] = asyncio.get_running_loop().create_future()
        self._stream.send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    result = await future
                return None if result is None else kind.model_validate(result)
        except ValidationError as error:
            problem = f"The result of {id} is not valid, and counts as no answer: {describe(error)}."
            self._stream.send(RpcStream.error(None, INVALID_REQUEST, problem))
        finally:
            del self._awaited[id]
            if future.cancelled():
                self.notify("withdrawn", Withdrawn(id=id))
        return None

    def _spawn(self, job: Awaitable[Any]) -> asyncio.Task[Any]:
        self.working.add(task := asyncio.ensure_future(job))
        task.add_done_callback(self.working.discard)
        return task

    async def _reply(self, message: dict[str, Any], methods: Mapping[str, Method]) -> None:
        if response := await self._respond(message, methods):
            self._stream.send(response)

    async def _reply_together(self, parts: list[asyncio.Task[Any]]) -> None:
        if responses := [each for each in await asyncio.gather(*parts) if each]:
            self._stream.send(responses)

    async def _respond(self, message: Any, methods: Mapping[str, Method]) -> dict[str, Any] | None:
        if refusal := RpcStream.refusal(message):
            return refusal
        if "method" not in message:
            if (future := self._awaited.get(message["id"])) and not future.done():
                future.set_result(None if message.get("error") else message.get("result"))
            return None
        response = await _call(message.get("id"), message["method"], message.get("params") or {}, methods)
        return response if "id" in message else None


async def _call(id: object, name: str, given: object, methods: Mapping[str, Method]) -> dict[str, Any]:
    if (method := methods.get(name)) is None:
        return RpcStream.error(id, NO_METHOD, f"No method is named {name[:100]}.{did_you_mean(name[:100], methods)}")
    if not isinstance(given, dict):
        return RpcStream.error(id, INVALID_PARAMS, "Give the params by name, as an object.")
    try:
        params = method.params.model_validate(given)
    except ValidationError as error:
        return RpcStream.error(id, INVALID_PARAMS, f"{describe(error)[:1000]}.")
    try:
        return {"jsonrpc": "2.0", "id": id, "result": await method.call(params)}
    except (HookhostError, OSError) as error:
        return RpcStream.error(id, REFUSED, describe(error))
    except Exception as error:
        logging.getLogger("hookhost").exception("%s failed.", name)
        return RpcStream.error(id, INTERNAL_ERROR, describe(error))
