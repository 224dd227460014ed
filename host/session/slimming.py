"""pydantic gives each object its own set of the fields that were given, which is half of an entry's memory."""

import functools

from ..contracts.data import Data
from ..contracts.entries import Entry


def slimmed(entry: Entry) -> Entry:
    """A stored entry has all its fields, and these models are frozen, so one set for each class will do."""
    parts: list[Data | None] = [entry]
    if entry.type == "message":
        message = entry.message
        parts += message, *message.content, message.usage if message.role == "assistant" else None
    elif entry.type == "call":
        parts += entry.verdicts
    for part in filter(None, parts):
        object.__setattr__(part, "__pydantic_fields_set__", _all_fields(type(part)))
    return entry


@functools.cache
def _all_fields(model: type[Data]) -> set[str]:
    return set(model.model_fields)
