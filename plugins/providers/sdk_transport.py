"""Claude through the anthropic SDK, which knows login profiles and each cloud's way of signing a request."""

import contextlib
import json
from collections.abc import AsyncGenerator, Iterator, Mapping
from typing import Any

import anthropic
import httpx2
from anthropic.lib.bedrock import AsyncAnthropicBedrock
from anthropic.lib.vertex import AsyncAnthropicVertex
from botocore.exceptions import BotoCoreError

from hookhost import ConfigError, ModelError

from .body import Payload
from .clients import Clients
from .failures import classify
from .wire import Json

CLIENTS: dict[str, Any] = {
    "anthropic": anthropic.AsyncAnthropic,
    "bedrock": AsyncAnthropicBedrock,
    "vertex": AsyncAnthropicVertex,
    "foundry": anthropic.AsyncAnthropicFoundry,
}


class SdkTransport:
    def __init__(self, clients: Clients, platform: str) -> None:
        self._platform = platform
        try:
            self._client = clients.get(
                platform,
                # The host retries, and the model watches for progress.
                lambda: CLIENTS[platform](
                    max_retries=0, timeout=httpx2.Timeout(None, connect=20), open_telemetry=False
                ),
                lambda client: client.close(),
            )
        except (anthropic.AnthropicError, ValueError, BotoCoreError) as error:
            raise ConfigError(f"{platform}: {error}") from error

    async def __call__(self, body: Payload, headers: Mapping[str, str]) -> AsyncGenerator[Json]:
        with self._failures_classified():
            async with await self._post(body, headers, stream=True, stream_cls=anthropic.AsyncStream[object]) as stream:
                async for event in stream:
                    yield event

    async def post(self, body: Payload, headers: Mapping[str, str]) -> Json:
        with self._failures_classified():
            return dict(await self._post(body, headers))

    async def _post(self, body: Payload, headers: Mapping[str, str], **how: object) -> Any:
        # Bedrock and Vertex move the model's name into the URL, so their clients need the body parsed.
        payload = (
            {"body": json.loads(bytes(body))} if self._platform in ("bedrock", "vertex") else {"content": bytes(body)}
        )
        options = {"headers": dict(headers)}
        return await self._client.post("/v1/messages", cast_to=object, options=options, **how, **payload)

    @contextlib.contextmanager
    def _failures_classified(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            status = None if error.status_code == 200 else error.status_code
            raise classify(status, error.body or error.message, error.response.headers) from error
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            raise ModelError("connection", f"the connection failed: {error.__cause__ or error}") from error
        except (anthropic.AnthropicError, RuntimeError, BotoCoreError) as error:  # the clouds' missing credentials
            raise ModelError("authentication", " ".join(str(error).split())) from error
