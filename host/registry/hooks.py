"""Hands plugins' functions to pluggy, and turns what it lists into the dispatcher's chains."""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import pluggy

from .. import events
from ..contracts.annotations import parameters_of
from ..errors import ConfigError, did_you_mean, place
from ..events.base import Event, HandlerOptions, Mark, hook_name
from ..events.dispatch import STAGES, Handler, Stage
from ..events.replies import Deny, Rewrite
from .discovery import Plugin

Function = Callable[..., Any]
UNUSUAL = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
hookspec = pluggy.HookspecMarker("hookhost")


def marked_functions(plugin: object) -> list[Function]:
    """The plugin's handlers and its `register`, in the order that they were defined."""
    if inspect.isroutine(plugin):
        if not _is_marked(plugin):
            raise ConfigError(f"{where(plugin)}: {plugin.__name__} needs a marker, such as @PreToolUse.on.")
        return [plugin]
    scopes = [plugin] if isinstance(plugin, ModuleType) else [*reversed(type(plugin).__mro__), plugin]
    members = {name: value for scope in scopes for name, value in getattr(scope, "__dict__", {}).items()}
    unmarked = members.get("register")
    if inspect.isfunction(unmarked) and not _is_marked(unmarked) and "registry" in parameters_of(unmarked):
        raise ConfigError(f"{where(unmarked)}: register needs the @hookimpl marker.")
    return list(dict.fromkeys(getattr(plugin, name) for name, value in members.items() if _is_marked(value)))


def is_register(function: Function) -> bool:
    return (_pluggy_options(function)["specname"] or function.__name__) == "register"


def takes_only(function: Function, names: Collection[str]) -> bool:
    """A quick yes for an ordinary function with plain parameters of these names. After a no, ask `inspect`."""
    if not isinstance(function, FunctionType) or vars(function).keys() & {"__wrapped__", "__signature__"}:
        return False
    code = function.__code__
    unusual = code.co_flags & UNUSUAL or code.co_kwonlyargcount or function.__defaults__
    return not unusual and all(name in names for name in code.co_varnames[: code.co_argcount])


def where(function: Any) -> str:
    code = inspect.unwrap(function).__code__
    return place(code.co_filename, code.co_firstlineno)


def _is_marked(value: object) -> bool:
    if not callable(value) or isinstance(value, type):  # most of a module, and quicker to tell than a routine
        return False
    return inspect.isroutine(value) and hasattr(getattr(value, "__func__", value), "hookhost_impl")


def _pluggy_options(function: Any) -> dict[str, Any]:
    return dict(function.hookhost_impl)


class Uses:
    """Handlers or a specification, as attributes. pluggy inspects all that `dir` lists, so that is nothing else."""

    def __init__(self) -> None:
        self.options: dict[str, dict[str, Any]] = {}

    def __dir__(self) -> Iterable[str]:
        return self.options


class Hooks(pluggy.PluginManager):
    """One host's plugin manager. A function can handle several events, so each use is registered under its own name."""

    def __init__(self) -> None:
        super().__init__("hookhost")
        built_in = (getattr(events, name) for name in events.__all__)
        self.events = {hook_name(each.__name__): each for each in built_in if issubclass(each, Event) and each != Event}

    def define(self, event: type[Event[Any]]) -> None:
        known = self.events.setdefault(hook_name(event.__name__), event)
        if known is not event and known.__name__ in events.__all__:
            raise ConfigError(f"The host already has an event named {event.__name__}. Give yours another name.")

    def add(self, plugin: Plugin, functions: Iterable[Function]) -> None:
        uses = [(function, mark) for function in functions for mark in self._marks(function)]
        namespace = Uses()
        for position, (function, mark) in enumerate(uses):
            name = self._specify(mark.event)
            order = (-mark.options.get("priority", 0), plugin.order, position)
            namespace.options[f"use_{position}"] = {"specname": name, "mark": mark, "order": order}
            setattr(namespace, f"use_{position}", function)
            _check_signature(function)
        if uses:
            self.register(namespace, plugin.name)

    def parse_hookimpl_opts(self, plugin: Any, name: str) -> Any:
        return plugin.options.get(name)

    def chains(self, default_deadline: float) -> dict[str, tuple[Handler, ...]]:
        """Each event's handlers in calling order, by the event's name."""
        chains = {}
        for name, event in self.events.items():
            if caller := getattr(self.hook, name, None):
                listed: Sequence[Any] = sorted(caller.get_hookimpls(), key=lambda each: dict(each.opts)["order"])
                handlers = [_handler(each, each.opts["mark"], default_deadline) for each in listed]
                chains[event.__name__] = tuple(sorted(handlers, key=lambda handler: STAGES.index(handler.stage)))
        return chains

    def _marks(self, function: Function) -> Sequence[Mark]:
        if marks := getattr(function, "hookhost_marks", ()):
            for mark in marks:
                self.define(mark.event)
            return tuple(marks)
        options = _pluggy_options(function)
        name = hook_name(options["specname"] or function.__name__)
        if name in self.events:
            return [Mark(self.events[name], HandlerOptions(priority=options["tryfirst"] - options["trylast"]))]
        if options["optionalhook"]:
            return []
        raise ConfigError(
            f"{where(function)}: no event is named {name}.{did_you_mean(name, [*self.events, 'register'])}"
        )

    def _specify(self, event: type[Event[Any]]) -> str:
        """Derive an event's hook specification, the first time that something handles it."""
        name = hook_name(event.__name__)
        if not hasattr(self.hook, name):

            @hookspec
            def specification(event: object, ctx: object) -> None: ...

            specification.__doc__ = event.__doc__
            holder: Any = Uses()
            holder.options[name] = {}
            setattr(holder, name, specification)
            self.add_hookspecs(holder)
        return name


def _check_signature(function: Function) -> None:
    """pluggy checks names too, but not these cases, and its message has neither the line nor the fix."""
    if takes_only(function, ("event", "ctx")):
        return
    problem = None
    if not isinstance(function, FunctionType | MethodType):
        problem = "has a decorator that makes it an object, not a function. Call it from a plain handler."
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        problem = "is a generator. A handler returns its reply, and cannot wrap others."
    for name, parameter in parameters_of(function).items():
        if parameter.default is not parameter.empty and name not in ("event", "ctx"):
            continue
        if name == "self":
            problem = "is in a class. Move it to the top of the module."
        elif name not in ("event", "ctx"):
            problem = f"takes `{parameter}`, but a handler may take only `event` and `ctx`."
            problem += did_you_mean(name, ["event", "ctx"])
        elif parameter.kind == parameter.KEYWORD_ONLY or parameter.default is not parameter.empty:
            problem = f"must take `{name}` as a plain parameter, with no default."
    if problem:
        raise ConfigError(f"{where(function)}: {function.__name__} {problem}")


def _handler(implementation: pluggy.HookImpl, mark: Mark, default_deadline: float) -> Handler:
    event, options, function = mark.event, mark.options, implementation.function
    replies = event.replies()
    unmarked: Stage = "gate" if Deny in replies else "responder" if replies else "observer"
    stage = options.get("role", unmarked)
    accepts = {"observer": (), "gate": tuple(kind for kind in replies if kind is not Rewrite)}
    is_async = inspect.iscoroutinefunction(function)
    # A thread costs a hundred times more than a call, so only code that can hold up a verdict gets one.
    threaded = not is_async and (
        "deadline" in options or (Deny in replies and stage != "observer") or event.waits_for_person
    )
    timed = (is_async or threaded) and not event.waits_for_person
    tools = options.get("tool")
    return Handler(
        plugin=implementation.plugin_name,
        function=function,
        parameters=tuple(implementation.argnames),
        stage=stage,
        accepts=accepts.get(stage, replies),
        tools=None if tools is None else frozenset(map(str.casefold, [tools] if isinstance(tools, str) else tools)),
        when=options.get("when"),
        deadline=options.get("deadline", default_deadline if timed else None),
        threaded=threaded,
    )
