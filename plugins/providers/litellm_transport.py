"""Every other provider, through litellm."""

import json
import os
import re
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from typing import Any

from hookhost import ConfigError, ModelError, did_you_mean

from .body import Payload
from .failures import classify
from .wire import Json

# Without these, importing litellm starts downloads and loads the working folder's .env, which nobody has trusted.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm

litellm.suppress_debug_info = True  # it would print a banner on standard output


class LitellmTransport:
    def __init__(self, name: str, other_prefixes: list[str]) -> None:
        self._name = name
        prefix = name.partition("/")[0]
        known = [getattr(each, "value", each) for each in litellm.provider_list]
        if prefix not in known:
            try:
                litellm.get_llm_provider(name)
            except litellm.exceptions.BadRequestError:
                hint = did_you_mean(prefix, [*known, *other_prefixes])
                raise ConfigError(f"No provider is named {prefix}, in the model {name}.{hint}") from None

    async def __call__(self, body: Payload, headers: Mapping[str, str]) -> AsyncGenerator[Json]:
        arguments = json.loads(bytes(body)) | {"model": self._name, "extra_headers": dict(headers) or None}
        try:
            stream: Any = await litellm.acompletion(**arguments, max_retries=0, num_retries=0, drop_params=True)
            said = _finish_reasons_in(stream)
            try:
                async for chunk in stream:
                    event = chunk.model_dump(exclude_none=True)
                    for choice in event.get("choices", ()):
                        if not _provider_finished(stream):
                            choice.pop("finish_reason", None)
                        elif native := said[-1] if said else stream.received_finish_reason:
                            fields = choice.setdefault("provider_specific_fields", {})
                            fields.setdefault("native_finish_reason", native)
                    yield event
            finally:
                await stream.aclose()
        except Exception as error:
            raise _failure(error) from error


def _finish_reasons_in(stream: Any) -> list[str]:
    """It fills as the stream is read. litellm turns `error` and the like into `stop`, so the raw lines are watched."""
    said: list[str] = []

    async def watched(lines: AsyncIterable[object]) -> AsyncGenerator[object]:
        async for line in lines:
            if isinstance(line, str):
                said.extend(re.findall(r'"finish_reason":\s*"(\w+)"', line))
            yield line

    parser = stream.completion_stream
    if isinstance(lines := getattr(parser, "streaming_response", None), AsyncIterable):
        parser.streaming_response = watched(lines)
    return said


def _provider_finished(stream: Any) -> bool:
    """litellm makes up a finish reason for a stream that had none, so its own record is asked."""
    if stream.uses_openai_chat_stream:
        return bool(stream.received_any_finish_reason)
    return bool(stream.received_finish_reason or stream.intermittent_finish_reason)


def _failure(error: Exception) -> ModelError:
    cause = getattr(error, "original_exception", None) or error
    if isinstance(cause, litellm.exceptions.ContextWindowExceededError):
        return ModelError("overflow", str(cause))
    headers = getattr(cause, "litellm_response_headers", None)
    return classify(int(getattr(cause, "status_code", None) or 500), str(cause).partition("\nTraceback")[0], headers)
