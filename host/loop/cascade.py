"""Stops a plugin that sets itself off without end, as a handler of Notification does if it calls `ctx.notify`."""

import contextvars

from ..errors import ConfigError

MAX_DEPTH = 12

_current: contextvars.ContextVar[Cascade | None] = contextvars.ContextVar("cascade", default=None)


class Cascade:
    """Something that a plugin set off. What plugins set off while it is entered is one level deeper.

    Past the limit, all that stems from the same beginning is refused, or a handler that fires twice would still
    run thousands of times.
    """

    def __init__(self, what: str) -> None:
        cause = _current.get()
        cause = cause if cause and cause._entered else None  # a task that a handler started can outlive it
        self._entered: bool = False
        self._depth: int = cause._depth + 1 if cause else 1
        self._endless: list[str] = cause._endless if cause else []
        if self._depth > MAX_DEPTH:
            self._endless.append(what)
        if self._endless:
            raise ConfigError(f"{self._endless[0]} sets itself off without end, and was stopped at {MAX_DEPTH} levels.")

    @property
    def stopped(self) -> bool:
        return bool(self._endless)

    def __enter__(self) -> None:
        self._entered, self._token = True, _current.set(self)

    def __exit__(self, *exception: object) -> None:
        self._entered = False
        _current.reset(self._token)
