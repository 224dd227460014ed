"""The base class of events, and the markers that make a function a handler."""

import contextvars
import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Collection
from types import GenericAlias, NoneType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

import pluggy

from ..contracts.data import Data
from ..contracts.tools import TOOL_NAME
from ..errors import ConfigError, choices
from .replies import Deny

if TYPE_CHECKING:
    from ..loop.context import Context

R = TypeVar("R")  # `class Event[R]` would inherit from Generic: see Replying
Role = Literal["rewriter", "gate", "observer"]
type Reply[R] = R | Awaitable[R | None] | None
type MethodOf[E, R] = Callable[[Any, E], Reply[R]] | Callable[[Any, E, Context], Reply[R]]
type HandlerOf[E, R] = (
    Callable[[E], Reply[R]] | MethodOf[E, R] | Callable[[E, Context], Reply[R]] | Callable[[Context], Reply[R]]
)

hookimpl = pluggy.HookimplMarker("hookhost")

# While a plugin loads, this gathers each function that is marked, since a module's attributes may not lead to all.
marked_while_loading: contextvars.ContextVar[list[Callable[..., Any]]] = contextvars.ContextVar("marked_while_loading")


class HandlerOptions(TypedDict, total=False):
    tool: str | Collection[str]
    priority: int
    deadline: float
    role: Role
    when: Callable[[Context], object]


class Mark(NamedTuple):
    """One use of `@Event.on`."""

    event: type[Event[Any]]
    options: HandlerOptions


if TYPE_CHECKING:

    class Replying[R]: ...

else:

    class Replying:
        """In place of `Generic`, for which pydantic would build one more model for each kind of reply."""

        __class_getitem__ = classmethod(GenericAlias)


class Event(Replying[R], Data):
    """Something that happened, or is about to. The type argument lists the replies that it accepts besides None.

    The docstring of a subclass is its contract.
    """

    rewritable: ClassVar[tuple[str, ...]] = ()
    """The fields that `Rewrite` may change."""
    bulky: ClassVar[frozenset[str]] = frozenset()
    """Fields that repeat the whole conversation, which a stream of events leaves out."""
    waits_for_person: ClassVar[bool] = False
    """Whether handlers have no deadline unless they set one."""
    withdrawn_by_rewrite: ClassVar[bool] = False
    """Whether a rewrite that changes something keeps the event from later handlers, and from listeners."""

    @overload
    @classmethod
    def on(cls, handler: HandlerOf[Self, R], /, **options: Unpack[HandlerOptions]) -> Callable[..., Any]: ...
    @overload
    @classmethod
    def on(cls, /, **options: Unpack[HandlerOptions]) -> Callable[[HandlerOf[Self, R]], Callable[..., Any]]: ...
    @classmethod
    def on(cls, handler: Any = None, /, **options: Unpack[HandlerOptions]) -> Any:
        """Mark a function as a handler of this event. It may take `event` and `ctx`, and be sync or async.

        `tool` limits it to calls of those tools. A higher `priority` runs earlier. `deadline` is in seconds.
        With `when`, the handler is called only while that quick function of `ctx` returns something true.
        """
        if handler is None:
            return lambda function: cls.on(function, **options)
        cls._check(handler, options)
        handler.hookhost_marks = (Mark(cls, options), *getattr(handler, "hookhost_marks", ()))
        marked_while_loading.get([]).append(handler)
        return hookimpl(specname=hook_name(cls.__name__))(handler)

    @classmethod
    def _check(cls, handler: object, options: HandlerOptions) -> None:
        marker = f"{cls.__name__}.on"
        if not callable(handler):
            raise ConfigError(f"{marker} takes its options by name, as in tool={handler!r}.")
        for option in options.keys() - (known := HandlerOptions.__optional_keys__):
            raise ConfigError(f"{marker} has no option {option}.{choices(option, sorted(known))}")
        for option in ("priority", "deadline"):
            if not isinstance(options.get(option, 0), int | float):
                raise ConfigError(f"In {marker}, {option} must be a number.")
        if "when" in options and (not callable(options["when"]) or inspect.iscoroutinefunction(options["when"])):
            raise ConfigError(f"In {marker}, when must be a function of ctx, and not async.")
        if (role := options.get("role", "observer")) not in get_args(Role):
            raise ConfigError(f"No role is named {role}.{choices(role, get_args(Role))}")
        if (role == "gate" and not cls.deniable()) or (role == "rewriter" and not cls.rewritable):
            raise ConfigError(f"{cls.__name__} cannot have a {role}.")
        if "tool" in options and "tool" not in cls.model_fields:
            raise ConfigError(f"{marker} cannot filter by tool, because the event is not about one.")

        tools = options.get("tool", ())
        for name in [tools] if isinstance(tools, str) else tools:
            if not re.fullmatch(TOOL_NAME, name):
                raise ConfigError(f'No tool can be named {name!r}. For several, write tool=["bash", "write"].')

    @classmethod
    def replies(cls) -> tuple[type, ...]:
        """The classes of reply that this event accepts."""
        given = (get_args(base) for each in cls.__mro__ for base in vars(each).get("__orig_bases__", ()))
        accepted = next(filter(None, given))[0]
        return tuple(
            each for each in get_args(accepted) or (accepted,) if isinstance(each, type) and each is not NoneType
        )

    @classmethod
    def deniable(cls) -> bool:
        return Deny in cls.replies()

    def as_line(self) -> dict[str, Any]:
        """The event for a JSON stream: its class's name as `type`, and all but its bulky fields."""
        fields = {name: value for name, value in vars(self).items() if name not in self.bulky}
        nested = {name: value.as_line() for name, value in fields.items() if isinstance(value, Event)}
        return {"type": type(self).__name__, **fields, **nested}

    def isolated(self) -> Self:
        """A copy for one handler, which can then change nothing that the next one sees."""
        return self


@functools.cache
def hook_name(event_name: str) -> str:
    """The name of an event's pluggy hook: `PreToolUse` is `pre_tool_use`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", event_name).lower()
