"""Makes a server's input schema one that providers take. They refuse a whole request for one bad schema."""

import functools
import json
import operator
import re
from typing import Any

import jsonschema

MAX_CHARACTERS = 200_000
MAX_DEPTH = 50
_COMBINERS = ("allOf", "anyOf", "oneOf")
_HOLD_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_HOLD_SCHEMAS = (*_COMBINERS, "prefixItems", "items", "additionalProperties", "not", "if", "then", "else", "contains")
_DRAFT = jsonschema.Draft202012Validator
_CHECKER = _DRAFT(_DRAFT.META_SCHEMA)


def object_schema(schema: Any) -> dict[str, Any]:
    """A plain object at the root, in the 2020-12 dialect. Raises `ValueError` if there is no such form."""
    if not isinstance(schema := {} if schema is None else schema, dict):
        raise ValueError("its input schema is not an object.")
    if _depth(schema) > MAX_DEPTH or len(json.dumps(schema)) > MAX_CHARACTERS:
        raise ValueError("its input schema is too deep or too large.")
    try:
        root = _flattened(modern := _modern(schema), modern)
    except AttributeError, LookupError, TypeError, RecursionError:
        raise ValueError("its input schema is malformed.") from None
    if root.get("type", "object") not in ("object", ["object"]):
        raise ValueError("its input is not an object.")
    if bad := [name for name in root["properties"] if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name)]:
        raise ValueError(f"providers refuse an input named {bad[0]:.70}.")
    if root.get("$schema", _DRAFT.META_SCHEMA["$id"]) != _DRAFT.META_SCHEMA["$id"]:
        del root["$schema"]
    return root | {"type": "object"}


def check_schema(schema: dict[str, Any]) -> None:
    for error in _CHECKER.iter_errors(schema):
        raise ValueError(f"its input schema is not valid at {error.json_path}.")


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for each in level if isinstance(each, dict | list) for item in _items(each)]:
        depth += 1
    return depth


def _items(value: dict[str, Any] | list[Any]) -> Any:
    return value.values() if isinstance(value, dict) else value


def _modern(schema: Any) -> Any:
    """Respells what earlier drafts allowed, and leaves out the nulls that some generators write."""
    if isinstance(schema, list):
        return [_modern(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    new = {key: value for key, value in schema.items() if value is not None or key in ("default", "const")}
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.pop("additionalItems", {})
    if new.get("type") == "array":
        new.setdefault("items", {})
    if isinstance(new.get("required"), bool):
        del new["required"]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    for key, value in new.items():
        if key in _HOLD_SCHEMAS_BY_NAME:
            new[key] = {name: _modern(each) for name, each in value.items()}
        elif key in _HOLD_SCHEMAS:
            new[key] = _modern(value)
    return new


def _flattened(schema: dict[str, Any], whole: dict[str, Any], budget: list[int] | None = None) -> dict[str, Any]:
    """One object that takes whatever any alternative takes. The server still checks the input against its own."""
    budget = [200] if budget is None else budget  # references can form a cycle, or double at each step
    budget[0] -= 1
    if budget[0] < 0:
        raise RecursionError
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "$ref", "not", "enum")}
    groups = [(key == "allOf", schema.get(key, [])) for key in _COMBINERS]
    if reference := schema.get("$ref"):
        groups.append((True, [functools.reduce(operator.getitem, reference.removeprefix("#/").split("/"), whole)]))
    properties, required = dict(flat.get("properties", {})), list(flat.get("required", ()))
    for all_hold, members in groups:
        parts = [_flattened(each, whole, budget) for each in members]
        for name in dict.fromkeys(name for part in parts for name in part["properties"]):
            forms = [part["properties"][name] for part in parts if name in part["properties"]]
            forms = [form for index, form in enumerate(forms) if form not in forms[:index]]
            properties.setdefault(name, forms[0] if len(forms) == 1 else {"allOf" if all_hold else "anyOf": forms})
        needs = [part.get("required", ()) for part in parts]
        required += [name for each in needs for name in each if all_hold or all(name in other for other in needs)]
    return flat | {"properties": properties} | ({"required": list(dict.fromkeys(required))} if required else {})
