"""Runs one plugin's code, and words its failure."""

import contextlib
import inspect
import re
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ..contracts.annotations import parameters_of
from ..errors import ConfigError, describe, did_you_mean, place, raised_at
from ..events.base import marked_while_loading
from .api import Registry
from .code import Extension
from .discovery import Plugin
from .hooks import Function, is_register, marked_functions, takes_only, where
from .settings import SettingError

API_VERSION = 1


class Overdue(BaseException):
    """It passes through a plugin's `except Exception`."""


def load_plugin(plugin: Plugin, registry: Registry) -> list[Function]:
    """Import the plugin, call its `register`, and return its handlers."""
    with _gathering() as on_import, _importing_at_once():
        loaded = plugin.code.load()
    if (declared := getattr(loaded, "HOOKHOST_API", API_VERSION)) != API_VERSION:
        raise ConfigError(f"It is written for plugin API {declared!r}, and this hookhost has API {API_VERSION}.")
    functions = marked_functions(loaded)
    if isinstance(loaded, ModuleType):
        # A module is imported only once, so what it marked is kept on it for the next host.
        functions = vars(loaded).setdefault("__hookhost_marked__", _own(loaded, on_import)) + functions
    with _gathering() as on_register:
        for register in filter(is_register, functions):
            plain = takes_only(register, ["registry"]) and register.__code__.co_argcount
            named = plain or list(parameters_of(register)) == ["registry"]
            if not named or inspect.iscoroutinefunction(register):
                raise ConfigError(f"{where(register)}: write it as `def register(registry)`.")
            register(registry)
    handlers = dict.fromkeys([*functions, *_own(loaded, on_register)])
    methods = {getattr(each, "__func__", None) for each in handlers}
    return [each for each in handlers if not is_register(each) and each not in methods]


@contextlib.contextmanager
def _gathering() -> Iterator[list[Function]]:
    token = marked_while_loading.set([])
    try:
        yield marked_while_loading.get()
    finally:
        marked_while_loading.reset(token)


@contextlib.contextmanager
def _importing_at_once() -> Iterator[None]:
    """Under PYTHON_LAZY_IMPORTS=all, `from . import guards` would not run that module, and nothing would be guarded."""
    with contextlib.ExitStack() as stack:
        if sys.version_info >= (3, 15):
            stack.callback(sys.set_lazy_imports, sys.get_lazy_imports())
            sys.set_lazy_imports("normal")
        yield


def _own(plugin: object, marked: list[Function]) -> list[Function]:
    """Leaves out what a helper outside the plugin merely defines: that counts once the plugin imports it by name."""
    package = f"{getattr(plugin, '__name__', '')}."
    return [each for each in marked if f"{each.__module__}.".startswith(package) or "<locals>" in each.__qualname__]


@contextlib.contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """Only a signal can stop code that hangs and say at which line, and only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread() or any(signal.getitimer(signal.ITIMER_REAL)):
        yield
        return

    def interrupt(*_: object) -> None:
        raise Overdue(f"it was still loading after {seconds:g} s. Move slow work to registry.task")

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@contextlib.contextmanager
def failure_noted(plugin: Plugin) -> Iterator[None]:
    """Mark the plugin as broken if the block fails, with one line that says where and why."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        plugin.standing, plugin.note, plugin.error = "broken", _explain(plugin, error), error


def _explain(plugin: Plugin, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{place(error.filename, error.lineno)}: SyntaxError: {error.msg}."
    message = str(error) if isinstance(error, Overdue) else _wrong_name(error) or describe(error)
    if not message.endswith((".", "?")):
        message += "."
    # A message about a handler or a setting starts with its own place.
    if isinstance(error, SettingError) or (isinstance(error, ConfigError) and re.match(r"[^:]+:\d+: ", message)):
        return message
    file = _file_of(plugin, error)
    at = raised_at(error, file.parent if file.name == "__init__.py" else file)
    return f"{at}: {message}"


def _file_of(plugin: Plugin, error: BaseException) -> Path:
    """An extension's file; for any other plugin, the first file outside the host that the error passed through."""
    if isinstance(plugin.code, Extension):
        return Path(plugin.location)
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_globals.get("__name__") == plugin.location.partition(":")[0]:
            return Path(trace.tb_frame.f_code.co_filename)
        trace = trace.tb_next
    return Path(plugin.location)


def _wrong_name(error: BaseException) -> str | None:
    match error:
        case ImportError(name=str(module)) if found := re.match(r"cannot import name '(\w+)'", str(error)):
            name, owner = found[1], sys.modules.get(module)
        case AttributeError(name=str(name), obj=owner):
            pass
        case _:
            return None
    hint = did_you_mean(name, (each for each in getattr(owner, "__all__", dir(owner)) if not each.startswith("_")))
    if getattr(owner, "__name__", None) == "hookhost.events":
        return f"no event is named {name}.{hint}"
    return f"{describe(error).partition(' (')[0]}.{hint}"
