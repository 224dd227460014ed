"""From a line of a session to its entry, in about half the memory that pydantic's objects usually take.

pydantic gives each model a dictionary with its own copy of the keys. It fills a dataclass with slots one attribute at a
time instead, and then Python keeps the values inside the object. So the lines are read by the entries' own schema, with
each model described as such a dataclass. The objects are the same to whoever uses them.
"""

import functools
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import CoreSchema, SchemaValidator, core_schema

from ..contracts.data import Stored
from ..contracts.entries import Entry

_EMPTY_SLOTS = [
    core_schema.dataclass_field(
        name, core_schema.with_default_schema(core_schema.none_schema(), default=None), init=False
    )
    for name in ("__pydantic_extra__", "__pydantic_private__")
]
# Keys that are read as `str` are shared between objects. Those inside `Any` are not.
_ANY_VALUE = core_schema.nullable_schema(
    core_schema.union_schema(
        [core_schema.dict_schema(core_schema.str_schema()), core_schema.any_schema()], mode="left_to_right"
    )
)


@functools.cache
def parser() -> Callable[[bytes], Entry]:
    return SchemaValidator(_packed(TypeAdapter[Entry](Entry).core_schema)).validate_json


def _packed(schema: Any) -> Any:
    match schema:
        case {"type": "json-or-python", "json_schema": inner}:
            return _ANY_VALUE if inner["type"] == "any" else _packed(inner)
        case {"type": "model", "cls": kind, "schema": {"fields": fields}} if issubclass(kind, Stored):
            return _as_dataclass(kind, _packed(fields), schema.get("ref"))
        case dict():
            return {key: _packed(value) for key, value in schema.items()}
        case list():
            return [_packed(each) for each in schema]
        case _:
            return schema


def _as_dataclass(kind: type[Stored], fields: dict[str, Any], ref: str | None) -> CoreSchema:
    given = [core_schema.dataclass_field(name, field["schema"]) for name, field in fields.items()]
    arguments = core_schema.dataclass_args_schema(kind.__name__, given + _EMPTY_SLOTS, extra_behavior="forbid")
    # Without an origin, pydantic would use the class's own validator if that has been built.
    return core_schema.dataclass_schema(kind, arguments, list(fields), slots=True, generic_origin=kind, ref=ref)
