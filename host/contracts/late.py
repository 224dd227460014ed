"""A plugin's function that is not imported until it is used, so that registering it costs a start nothing."""

import functools
import importlib
from collections.abc import Callable
from typing import Any


class Late:
    # As in `Late(__name__, "commands.login")`. It has no docstring, since it answers with its function's.

    def __init__(self, package: str, path: str) -> None:
        self._package, self.__qualname__ = package, path
        self._module, _, self.__name__ = path.rpartition(".")

    @functools.cached_property
    def __wrapped__(self) -> Callable[..., Any]:
        found: Callable[..., Any] = self.load()
        return found

    def load(self) -> Any:
        """What the path names, which need not be a function."""
        return getattr(importlib.import_module(f".{self._module}", self._package), self.__name__)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.__wrapped__.__doc__

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.__wrapped__(*arguments, **named)
