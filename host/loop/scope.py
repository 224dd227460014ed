"""What belongs to a host, and what it has in common with a run."""

import asyncio
import os
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..contracts.agent import Agent
from ..contracts.entries import (
    SessionStore,
    StoredSession,
)
from ..contracts.mcp import McpServer
from ..registry.generation import Generation
from ..registry.settings import pair_layers
from ..session.recent import keep_latest
from ..session.session import Session
from .options import RunOptions, own_settings
from .outlet import Listener, Outlet
from .teams.lanes import Lanes

if TYPE_CHECKING:
    from .context import Context
    from .conversation import Conversation
    from .reloading.reload import Reloader
    from .run import Run
    from .state import RunState


@dataclass(eq=False, repr=False)
class Runtime:
    """The parts of a host that its runs use. `generation` is the latest.

    `drafts` are sessions yet to be written. `ended` are those of the last few runs, for the next prompt to go on from.
    """

    generation: Generation
    store: SessionStore
    listeners: Sequence[Listener]
    make_context: type[Context]
    start: Callable[[Agent, str | None, RunOptions, RunState | None, bool, str | None], Run]
    runs: Mapping[Run, RunState]
    reloader: Reloader
    lanes: Lanes = field(default_factory=Lanes)
    mcp_servers: Sequence[McpServer] = ()
    drafts: dict[str, StoredSession] = field(default_factory=dict)
    ended: dict[str, Session] = field(default_factory=dict)
    background: dict[asyncio.Task[Any], tuple[str, dict[str, str]]] = field(default_factory=dict)
    conversations: MutableMapping[str, Conversation] = field(default_factory=weakref.WeakValueDictionary)

    async def read(self, id: str) -> StoredSession:
        return self.drafts.get(id) or await self.store.read(id)

    def keep(self, session: Session) -> None:
        keep_latest(self.ended, session.header.id, session)

    def kept(self, stored: StoredSession) -> Session | None:
        session = self.ended.get(stored.header.id)
        return session if session and session.matches(stored) else None


class Scope:
    """Where an event happens: in the host at large, or in a run."""

    glancing = False

    def __init__(self, runtime: Runtime, options: RunOptions, generation: Generation | None = None) -> None:
        self.runtime = runtime
        self.own_settings = own_settings(options)
        self.cwd = Path(options.get("cwd") or ".").resolve()
        env = options.get("env")
        self._given_env: Mapping[str, str] = os.environ if env is None else env
        self.added_env: dict[str, str] = {}
        self.context_for = _Contexts(self).__getitem__
        self.outlet = Outlet(self.context_for, runtime.listeners)
        self.emit, self.dispatch = self.outlet.emit, self.outlet.dispatch
        self.use(generation or runtime.generation)

    def use(self, generation: Generation) -> None:
        self.settings = _tables(generation, self.own_settings)
        self.generation, self.outlet.chains = generation, generation.chains
        self.outlet.traced = self.settings["host"].trace
        self.caches: dict[str, dict[str, Any]] = {}

    @property
    def env(self) -> Mapping[str, str]:
        extra, given = self.settings["host"].env, self._given_env
        return ChainMap(self.added_env, extra, cast("dict[str, str]", given)) if extra or self.added_env else given

    def use_settings(self, own: dict[str, Any]) -> None:
        self.own_settings = own
        self.use(self.generation)

    def scratch_of(self, plugin: str) -> dict[str, Any]:
        instance = self.generation.instances.get(plugin)
        return instance.scratch if instance else {}


class _Contexts(dict[str, "Context"]):
    """Each plugin's view of a scope, made on first use."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __missing__(self, plugin: str) -> Context:
        return self.setdefault(plugin, self._scope.runtime.make_context(plugin, self._scope))


def _tables(generation: Generation, own: dict[str, Any]) -> Mapping[str, Any]:
    return generation.tables(pair_layers(own, "this run's")) if own else generation.defaults
