"""A model that is a codec and a transport."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from hookhost import AssistantMessage, Emit, ModelError, ModelRequest, Price, Usage, did_you_mean
from hookhost.events import ProviderRequest

from .body import Payload
from .catalogue import known_names
from .messages_codec import MessagesCodec, usage_of
from .wire import Codec, Json

DRAIN_SECONDS = 0.5
USUAL_OTHERS = (
    8  # events that are no delta. Measuring them is slow, so it begins only with more than a reply usually has
)
MAX_REPLY_CHARACTERS = 32_000_000
DELTA_CHARACTERS = 32  # added for each, so that a million is the most however short they are


class Transport(Protocol):
    def __call__(self, body: Payload, headers: Mapping[str, str], /) -> AsyncGenerator[Json]:
        """Send a body, with these extra headers, and yield the stream's events. Failures are `ModelError`s."""


class MessagesTransport(Transport, Protocol):
    async def post(self, body: Payload, headers: Mapping[str, str], /) -> Json:
        """The same, for an answer that is not streamed."""


@dataclass(eq=False, repr=False)
class WireModel:
    name: str
    codec: Codec
    transport: Transport
    price: Price | None
    window: int | None
    timeout: float

    async def respond(self, request: ModelRequest, emit: Emit) -> AssistantMessage:
        body, headers = self.codec.encode(request)
        sent = await emit(ProviderRequest(model=self.name, headers=headers, payload=body))
        decoder, now = self.codec.decoder(), asyncio.get_running_loop().time
        slack = self.timeout / 20  # moving a timer costs more than decoding a delta, so it is moved in steps
        renew_at, size, others = now() + slack, 0, 0
        with self._failures_explained():
            try:
                async with (
                    asyncio.timeout_at(renew_at + self.timeout) as limit,
                    contextlib.aclosing(self.transport(body, sent.headers)) as events,
                ):
                    async for event in events:
                        deltas = decoder.feed(event)
                        for delta in deltas or ():
                            size += len(delta.text) + DELTA_CHARACTERS
                            await emit(delta)
                        if not deltas and (others := others + 1) > USUAL_OTHERS:
                            size += len(str(event))
                        if size > MAX_REPLY_CHARACTERS:
                            raise ModelError("rejected", f"the reply went on past {MAX_REPLY_CHARACTERS:,} characters.")
                        if decoder.ended:
                            break
                        if deltas is not None and now() > renew_at and not limit.expired():
                            renew_at = now() + slack
                            limit.reschedule(renew_at + self.timeout)
                    if decoder.ended and not limit.expired():  # read to the end, so that the connection is reused
                        limit.reschedule(now() + DRAIN_SECONDS)
                        async for _ in events:
                            pass
            except TimeoutError, ModelError:
                if not decoder.ended:
                    raise
            return decoder.finish()

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            message = f"the reply made no progress for {self.timeout:g} s (providers.stream_timeout)."
            raise ModelError("connection", message) from None
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise ModelError("incomplete", f"the stream is malformed ({type(error).__name__}: {error}).") from error
        except ModelError as error:
            if error.kind != "not_found":
                raise
            prefix, names = self.name.partition("/")[0], known_names()
            hint = did_you_mean(self.name, (name for name in names if name.startswith(f"{prefix}/")))
            advice = hint if hint and self.name not in names else " Check the model's name and the base URL."
            raise ModelError("not_found", f"{str(error).removesuffix('.')}.{advice}") from error


class MessagesModel(WireModel):
    """The Messages format can also add tools to a cached prefix, and keep that prefix in the cache."""

    codec: MessagesCodec
    transport: MessagesTransport

    @property
    def takes_added_tools(self) -> Literal["any", "found"] | None:
        return self.codec.takes_added_tools

    @property
    def cache_seconds(self) -> float:
        return 3600 if self.codec.settings.cache == "1h" else 300

    async def warm(self, request: ModelRequest, emit: Emit) -> Usage | None:
        if not self.codec.can_warm(request):
            return None
        body, headers = self.codec.encode(request, warming=True)
        sent = await emit(ProviderRequest(model=self.name, headers=headers, payload=body))
        with self._failures_explained():
            async with asyncio.timeout(self.timeout):
                return usage_of((await self.transport.post(body, sent.headers))["usage"])
