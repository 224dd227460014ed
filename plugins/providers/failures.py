"""From a provider's error to one of the host's kinds."""

import contextlib
import re
from collections.abc import Mapping

from hookhost import ModelError, ModelErrorKind

# An error inside a stream has a type or a code, but no status.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "validationException": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
}
REQUEST_FAULT_CODES = r"invalid|image|policy|mismatch|context_length"
# No provider has a code for these, so they are told by their wording.
WORDINGS: dict[ModelErrorKind, str] = {
    "overflow": r"(prompt|input) is too long|context.length|context.(size|window)|ContextWindowExceeded",
    "stale_thinking": r"bound to a different conversation|invalid .?signature|blocks? .*cannot be modified|"
    r"invalid_encrypted_content",
    "images": r"\bimages?\b|image_url|multimodal",
}
REQUEST_FAULTS_AS_500 = r"image input is not supported|exceeds the available context size"  # from llama.cpp
SPENT = r"enforced_spend_limit_reached|insufficient_quota"


def classify(status: int | None, body: object, headers: Mapping[str, str] | None = None) -> ModelError:
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {}
    text = " ".join(str(fields.get("message") or error).split())[:1000]
    label = f"HTTP {status}" if status else fields.get("type") or "error in the stream"
    status = status or _status_of(str(fields.get("type")), str(fields.get("code")))
    return ModelError(_kind(status, str(error)), f"{label}: {text}", _retry_after(headers or {}))


def _status_of(type: str, code: str) -> int:
    if code.isdecimal():
        return int(code)
    unlisted = 400 if re.search(REQUEST_FAULT_CODES, code) else 500
    return STATUS_OF_TYPE.get(code) or STATUS_OF_TYPE.get(type, unlisted)


def _kind(status: int, text: str) -> ModelErrorKind:
    if status == 429:
        return "rejected" if re.search(SPENT, text) else "rate_limit"
    if status in (401, 403):
        return "authentication"
    about_the_request = status in (400, 404, 413, 422) or (status == 500 and re.search(REQUEST_FAULTS_AS_500, text))
    for kind, wording in WORDINGS.items():
        if about_the_request and re.search(wording, text, re.IGNORECASE):
            return kind
    if status >= 500 or status in (408, 409):
        return "server"
    return "not_found" if status == 404 else "overflow" if status == 413 else "rejected"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    return None
