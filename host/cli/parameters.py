"""The arguments and options of a plugin's function, as typer reads them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import typer

from ..contracts.annotations import parameters_of, typed_signature
from ..contracts.command_line import Argument, Option


def own_parameters(function: Callable[..., Any], *, supplied: int) -> list[inspect.Parameter]:
    """Those after the first few, which the host supplies."""
    own = list(parameters_of(function))[supplied:]
    parameters = list(typed_signature(function, needed=own.__contains__).parameters.values())[supplied:]
    return [each.replace(annotation=_for_typer(each.annotation), kind=each.KEYWORD_ONLY) for each in parameters]


def declare(command: Callable[..., Any], parameters: list[inspect.Parameter]) -> None:
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}


def _for_typer(annotation: Any) -> Any:
    match get_args(annotation) if get_origin(annotation) is Annotated else ():
        case (kind, Argument() as argument):
            return Annotated[kind, typer.Argument(**argument.details)]
        case (kind, Option() as option):
            return Annotated[kind, typer.Option(*option.names, **option.details)]
        case _:
            return str if annotation is inspect.Parameter.empty else annotation
