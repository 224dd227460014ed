"""Every other provider, through litellm."""

import json
import logging
import os
import re
from collections.abc import AsyncGenerator, Mapping
from contextvars import ContextVar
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

_unknown_reasons: ContextVar[list[str]] = ContextVar("the finish reasons of this task's reply that litellm lacks")


def _note_unknown_reason(record: logging.LogRecord) -> bool:
    """litellm calls a finish reason that it does not know "stop", and only its log has the real one."""
    reasons = _unknown_reasons.get(None)
    if reasons is None or not (found := re.match(r"Unmapped finish_reason '(.*?)'", record.getMessage())):
        return True
    reasons.append(found[1])
    return False


logging.getLogger("LiteLLM").addFilter(_note_unknown_reason)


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

    async def __call__(self, body: Payload, headers: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        arguments = json.loads(bytes(body)) | {"model": self._name, "extra_headers": dict(headers) or None}
        unknown: list[str] = []
        _unknown_reasons.set(unknown)
        try:
            stream: Any = await litellm.acompletion(**arguments, max_retries=0, num_retries=0, drop_params=True)
            try:
                async for chunk in stream:
                    event = chunk.model_dump(exclude_none=True)
                    for choice in event.get("choices", ()):
                        if not _provider_finished(stream):
                            choice.pop("finish_reason", None)
                        elif unknown:
                            choice["provider_specific_fields"] = {"native_finish_reason": unknown[-1]}
                    yield event
            finally:
                await stream.aclose()
        except Exception as error:
            raise _failure(error) from error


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
