"""Reads the signature of a user's function, whose annotations may name what only a type checker imports."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_type_hints


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """For their names, kinds and defaults."""
    return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def typed_signature(function: Callable[..., Any], *, needed: Callable[[str], bool]) -> inspect.Signature:
    """With real types for the parameters that are `needed`, among which "return" counts. Raises NameError for those."""
    try:
        return inspect.signature(function, eval_str=True)
    except NameError:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    written = {name: each.annotation for name, each in signature.parameters.items()}
    written["return"] = signature.return_annotation
    holder = SimpleNamespace(__annotations__={name: each for name, each in written.items() if needed(name)})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    types = written | get_type_hints(holder, scope, include_extras=True)
    parameters = [each.replace(annotation=types[name]) for name, each in signature.parameters.items()]
    return signature.replace(parameters=parameters, return_annotation=types["return"])
