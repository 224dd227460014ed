"""The base of all data, and field types that always survive being stored and sent."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema, to_jsonable_python

MAX_JSON_DEPTH = 64
MAX_YIELDED = 1_000_000
MAX_NUMBER_BITS = 14_000  # pydantic writes any number, but reads none of over 4,300 digits


class Data(BaseModel):
    """A frozen model. Its validator is built on first use, so defining one costs little at start-up."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Stored(Data):
    """Data that a long session holds by the thousand.

    pydantic gives each object a set of the fields that were given, which is half of its memory. A log has them all, so
    the set is dropped as it is assigned. A built-in function does that at a tenth of the cost of one of ours.
    """

    __pydantic_fields_set__ = property(lambda self: set(vars(self)), operator.is_)  # type: ignore[arg-type]

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Python keeps room in objects for the attributes that the first ones had. session/parser.py fills it."""
        first = object.__new__(cls)
        for name in cls.model_fields:
            object.__setattr__(first, name, None)


def unchecked[D: Data](kind: type[D], /, **fields: Any) -> D:
    """An object from all of its fields, which are valid already. This is for what the loop makes in every turn.

    `model_construct` and `model_copy` take longer than validating does, and a validator must first be built.
    """
    made, assign = object.__new__(kind), object.__setattr__
    assign(made, "__dict__", fields)
    assign(made, "__pydantic_fields_set__", set(fields))
    assign(made, "__pydantic_extra__", None)
    assign(made, "__pydantic_private__", None)
    return made


def clean_text(text: str) -> str:
    """Join split surrogate pairs and replace lone halves, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_json(value: Any, depth: int = 0) -> Any:
    """A copy of the value that holds only what JSON can."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"nested more than {MAX_JSON_DEPTH} levels deep")
    match value:
        case str():
            return value if value.isascii() else clean_text(value)
        case dict():
            return {clean_text(str(key)): clean_json(item, depth + 1) for key, item in value.items()}
        case None:
            return value
        case int():
            if value.bit_length() > MAX_NUMBER_BITS:
                raise ValueError(f"a number has over {MAX_NUMBER_BITS:,} bits")
            return value
        case float():
            return value if math.isfinite(value) else None
        case list() | tuple():
            return [clean_json(item, depth + 1) for item in value]
        case Iterator():
            if len(items := list(itertools.islice(value, MAX_YIELDED + 1))) > MAX_YIELDED:
                raise ValueError(f"an iterator yields over {MAX_YIELDED:,} items")
            return clean_json(items, depth)
        case _:
            return clean_json(to_jsonable_python(value, fallback=str), depth + 1)


class UnlessJson:
    """A validator for Python's objects alone. Stored JSON has passed it already, and is read much faster without."""

    def __init__(self, kind: Callable[[Any, CoreSchema], CoreSchema], function: Callable[[Any], Any]) -> None:
        self._kind, self._function = kind, function

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.json_or_python_schema(plain := handler(source), self._kind(self._function, plain))


CleanText = Annotated[str, UnlessJson(core_schema.no_info_after_validator_function, clean_text)]
_CLEANED = UnlessJson(core_schema.no_info_after_validator_function, clean_json)
JsonValue = Annotated[Any, _CLEANED]
JsonObject = Annotated[dict[str, Any], _CLEANED]
