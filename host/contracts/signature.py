"""A function's parameters as a JSON Schema, and back from JSON to arguments."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from ..errors import ConfigError
from .annotations import typed_signature

PLAIN_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class TerseSchema(GenerateJsonSchema):
    """Leaves out titles that only repeat a field's name, since every byte is paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._context_names: list[str] = []
        # With an alias, a parameter can have a name that a model class reserves, such as `schema` or `_id`.
        self._fields: dict[str, inspect.Parameter] = {}
        try:
            signature = typed_signature(function, needed=lambda name: name not in ("ctx", "return"))
            for parameter in signature.parameters.values():
                if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                    raise ConfigError(f"Tool {name} cannot take `{parameter}`: a model passes inputs by name.")
                if parameter.name == "ctx" or getattr(parameter.annotation, "supplied_by_host", False):
                    self._context_names.append(parameter.name)
                else:
                    self._fields[f"field_{len(self._fields)}"] = parameter
            plain = _plain_schema(self._fields.values())
            self.schema: dict[str, Any] = plain or self._model.model_json_schema(schema_generator=TerseSchema)
        except (PydanticUserError, NameError) as error:
            cause = str(error).split(". ")[0].splitlines()[0]
            raise ConfigError(f"Tool {name} has a parameter that a model cannot fill from JSON: {cause}.") from error
        self.schema.pop("title", None)

    @functools.cached_property
    def _model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            field: (
                Annotated[Any if each.annotation is each.empty else each.annotation, Field(alias=each.name)],
                ... if each.default is each.empty else each.default,
            )
            for field, each in self._fields.items()
        }
        return create_model(self._name, __config__=ConfigDict(extra="forbid"), **fields)

    def normalise(self, input: dict[str, Any]) -> dict[str, Any]:
        """Validate, and spell plain values as the function will get them, so that a guard sees `False`, not `"no"`."""
        spelled: dict[str, Any] = _as_parsed(input, self.arguments(input, None))
        return spelled

    def arguments(self, input: dict[str, Any], ctx: object) -> dict[str, Any]:
        parsed = vars(self._model.model_validate(input))
        given = {each.name: parsed[field] for field, each in self._fields.items()}
        return given | dict.fromkeys(self._context_names, ctx)


def _plain_schema(parameters: Collection[inspect.Parameter]) -> dict[str, Any] | None:
    """What pydantic would say of the commonest signatures. Asking it takes a millisecond for each tool at the start."""
    properties = {}
    for each in parameters:
        kind = _plain_type(each.annotation)
        if kind is None or (each.default is not each.empty and type(each.default) not in (str, int, bool)):
            return None
        properties[each.name] = ({} if each.default is each.empty else {"default": each.default}) | kind
    names = [each.name for each in parameters if each.default is each.empty]
    required = {"required": names} if names else {}
    return {"additionalProperties": False, "properties": properties, **required, "type": "object"}


def _plain_type(annotation: Any) -> dict[str, Any] | None:
    if get_origin(annotation) is list and len(inner := get_args(annotation)) == 1:
        return {"items": items, "type": "array"} if (items := _plain_type(inner[0])) else None
    return {"type": PLAIN_TYPES[annotation]} if type(annotation) is type and annotation in PLAIN_TYPES else None


def _as_parsed(given: Any, parsed: Any) -> Any:
    """The JSON that was given, with each plain value that validation converted replaced by what it became."""
    match given:
        case dict():
            fields = parsed if isinstance(parsed, dict) else getattr(parsed, "__dict__", {})
            return {key: _as_parsed(value, fields.get(key, value)) for key, value in given.items()}
        case list() if isinstance(parsed, list | tuple) and len(parsed) == len(given):
            return list(map(_as_parsed, given, parsed, strict=True))
        case _:
            return parsed if type(parsed) in (int, float, bool) and type(parsed) is not type(given) else given
