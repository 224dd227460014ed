"""Tools, and how a typed function becomes one."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from ..concurrency import call_off_loop
from ..errors import ConfigError, ToolError
from .data import CleanText, Data, JsonObject
from .signature import Signature

if TYPE_CHECKING:
    from ..loop.context import Context
    from .agent import Agent

TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"

Effect = Literal["read", "write", "execute"]


class ToolSpec(Data):
    """What the model is told about a tool. The model's provider defines and runs a `hosted` one."""

    name: str
    description: CleanText
    input_schema: JsonObject
    hosted: bool = False


@dataclass(frozen=True, kw_only=True)
class Tool:
    """Something that a model can call. `@tool` makes one from a function; build one directly from a JSON Schema.

    Calls whose effect is "read" run side by side; all others run alone, in order. `paths`, `commands` and `urls`
    name the inputs of those kinds, for guards. `in_workspace` promises that the tool acts only through the
    `Workspace`, so that a sandbox holds it. A `deferred` tool stays out of the prompt until the model searches for it.
    `validate` replaces the check against the schema. `screens_files` promises that, in a folder, the tool leaves out
    what a `FileScreen` hides. `shown_with` maps an input to the tool without which the model is not told of it.
    `aliases` are names that it has elsewhere. Whatever restricts one of those restricts the tool. `agent` is the
    one that a call runs, if it is always the same.
    """

    name: str
    description: str
    input_schema: dict[str, Any]
    run: Callable[[dict[str, Any], Context], Awaitable[Any]]
    validate: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    effect: Effect = "execute"
    paths: Sequence[str] = ()
    commands: Sequence[str] = ()
    urls: Sequence[str] = ()
    in_workspace: bool = False
    screens_files: bool = False
    shown_with: Mapping[str, str] = field(default_factory=dict)
    needs_approval: bool = False
    deferred: bool = False
    hosted: bool = False
    aliases: Sequence[str] = ()
    agent: Agent | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(TOOL_NAME, self.name):
            raise ConfigError(f"{self.name!r} cannot name a tool: use 1 to 64 letters, digits, _ or -.")
        if self.effect not in ("read", "write", "execute"):
            raise ConfigError(f"The effect of tool {self.name} must be read, write or execute, not {self.effect!r}.")
        if self.input_schema.get("type") != "object":
            raise ConfigError(f'The input schema of tool {self.name} must have "type": "object".')
        for declared in (*self.paths, *self.commands, *self.urls, *self.shown_with):
            if declared not in self.input_schema.get("properties", ()):
                raise ConfigError(f"Tool {self.name} has no input {declared!r}; give a list of its inputs' names.")

    def validated(self, input: dict[str, Any]) -> dict[str, Any]:
        """The input as the tool will see it. Raises if it is not valid."""
        if self.validate:
            return self.validate(input)
        import jsonschema
        import referencing

        # An empty registry, so that a schema's `$ref` is never fetched.
        validator = jsonschema.Draft202012Validator(self.input_schema, registry=referencing.Registry())
        for error in validator.iter_errors(input):
            raise ToolError(f"{error.json_path}: {error.message[:300]}")
        return input

    @functools.cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(
            name=self.name, description=self.description, input_schema=self.input_schema, hosted=self.hosted
        )

    def spec_among(self, tools: Collection[str]) -> ToolSpec:
        """What the model is told when it sees these tools."""
        if not (unused := {name for name, needed in self.shown_with.items() if needed not in tools}):
            return self.spec
        properties = {name: each for name, each in self.input_schema["properties"].items() if name not in unused}
        return self.spec.model_copy(update={"input_schema": self.spec.input_schema | {"properties": properties}})


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    effect: Effect
    paths: Sequence[str]
    commands: Sequence[str]
    urls: Sequence[str]
    in_workspace: bool
    screens_files: bool
    shown_with: Mapping[str, str]
    needs_approval: bool
    deferred: bool


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a function: its parameters are the inputs, and its docstring the description.

    A parameter named `ctx`, or annotated `Context`, is filled by the host. A sync function runs in a thread.
    """
    if function is None:
        return functools.partial(tool, **options)
    original = function.func if isinstance(function, functools.partial) else function
    named: ToolOptions = {
        "name": getattr(original, "__name__", type(original).__name__),
        "description": inspect.getdoc(original) or "",
        **options,
    }
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"Tool {named['name']} is a generator. Return its result, and use ctx.progress on the way.")
    signature = Signature(function, named["name"])

    async def run(input: dict[str, Any], ctx: Context) -> Any:
        return await call_off_loop(functools.partial(function, **signature.arguments(input, ctx)))

    return Tool(input_schema=signature.schema, run=run, validate=signature.normalise, **named)
