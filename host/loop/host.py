"""The host: plugins, loaded once, and the runs that share them."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from ..contracts.agent import Agent
from ..contracts.entries import SessionStore, StoredSession
from ..contracts.home import expand_home
from ..contracts.mcp import McpServer, check_servers
from ..contracts.messages import Message
from ..contracts.tools import Tool
from ..errors import ConfigError
from ..events import Event, HostShutdown, Notification
from ..registry.dev import dev_parts
from ..registry.generation import Generation, Sources
from ..registry.settings import Layer, environment_layers, pair_layers
from ..session.jsonl import JsonlStore
from ..session.memory import MemoryStore
from ..trust.project import Project, open_project
from .context import Context
from .deleting import delete_sessions
from .options import RunOptions, check_options
from .outlet import Listener, Outlet, log_problems
from .reloading.lifetime import close_generation, start_plugins
from .reloading.reload import Reloader
from .result import Result
from .run import Run
from .scope import Runtime, Scope
from .state import RunState
from .teams.lanes import Lanes

if TYPE_CHECKING:
    from .calls.judge import Judgement
    from .conversation import Conversation
    from .rehearsal.replay import Replay


class Host:
    """Use it with `async with`. docs/library.md describes each argument."""

    def __init__(
        self,
        *,
        plugins: Sequence[object] | None = None,
        extra_plugins: Sequence[object] = (),
        disable: Sequence[str] = (),
        settings: Mapping[str, Any] | Sequence[Layer] = (),
        home: str | Path | None = None,
        project: str | Path | Project | None = None,
        store: SessionStore | str | Path | None = None,
        listener: Listener = log_problems,
        watch: bool | None = None,
        dev: Sequence[str | Path] = (),
        mcp_servers: Sequence[McpServer] = (),
    ) -> None:
        home = None if home is None else expand_home(home).absolute()
        if isinstance(dev, str | Path):
            raise ConfigError("Give dev as a list of paths.")
        check_servers(mcp_servers)
        self._mcp_servers = [dataclasses.replace(each, lasting=True) for each in mcp_servers]
        paths = [expand_home(path).resolve() for path in dev]
        self._project_start = (
            project.root if isinstance(project, Project) else Path(project).resolve() if project else None
        )
        if isinstance(project, str | Path):
            project = open_project(Path(project), home, [part for path in paths for part in dev_parts(path)])
        overrides = [
            *environment_layers(os.environ),
            *(pair_layers(settings, "settings") if isinstance(settings, Mapping) else settings),
            *pair_layers({"disable": disable}, "settings"),
        ]
        self._sources = Sources(plugins, extra_plugins, home, project, overrides, paths)
        self._own_store = MemoryStore()
        self.store: SessionStore = JsonlStore(store) if isinstance(store, str | Path) else store or self._own_store
        self._store_is_default = isinstance(store, str | Path | None)
        self._listener = listener
        self._scope: Scope | None = None
        self._loaded: Generation | None = None
        self._runs: dict[Run, RunState] = {}
        self._watch = bool(dev) if watch is None else watch

    def taking_over(self, loaded: Generation | None) -> Self:
        """For the command line, which has to load the plugins to learn what a command is. They need not load twice."""
        self._loaded = loaded
        return self

    async def __aenter__(self) -> Self:
        if self._scope:
            raise ConfigError("This host is open already.")
        loaded, self._loaded = self._loaded, None
        generation, outlet = Generation(self._sources, loaded), Outlet(str, [self._listener])
        try:
            if loaded:
                await close_generation(outlet.emit, loaded, [generation])
            for warning in generation.warnings():
                await outlet.emit(Notification(message=warning, level="warning"))
            generation.check()
            if self._store_is_default:
                self.store = generation.chosen_store() or self.store
            reloader = Reloader(
                self._sources, self._project_start, lambda: [run.generation for run in self._runs.values()]
            )
            runtime = Runtime(
                generation,
                self.store,
                [self._listener],
                Context,
                self._start,
                self._runs,
                reloader,
                Lanes(generation.host_settings.max_runs),
                mcp_servers=self._mcp_servers,
            )
            self._scope = reloader.scope = Scope(runtime, {})
        except BaseException:
            await close_generation(outlet.emit, generation)
            raise
        await start_plugins(self._scope, list(generation.instances), first=True)
        if self._watch:
            reloader.start_watching()
        return self

    async def __aexit__(self, *exception: object) -> None:
        scope, self._scope = self._open_scope(), None
        try:
            for run in self._runs:
                run.abort()
            await asyncio.gather(*(run.task for run in self._runs), return_exceptions=True)
            await scope.runtime.reloader.close()
            await scope.emit(HostShutdown())
        finally:
            await close_generation(scope.emit, scope.generation)
            await scope.outlet.close()
            self._own_store.clear()

    async def reload(self) -> None:
        """Load what has changed. If that fails, it raises `ConfigError`, and everything stays as it was."""
        await self._open_scope().runtime.reloader.reload()

    def start(self, agent: Agent, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Begin a run and return its handle. With no prompt, the run goes on where its session stopped."""
        return self._start(agent, prompt, options)

    async def run(self, agent: Agent, prompt: str | None = None, **options: Unpack[RunOptions]) -> Result:
        return await self.start(agent, prompt, **options)

    async def stream(
        self, agent: Agent, prompt: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Event[Any]]:
        """A run's events, of which RunEnd is the last. It then raises as `run` would. Closing it aborts the run."""
        run = self.start(agent, prompt, **options)
        try:
            async with contextlib.aclosing(run.events()) as events:
                async for event in events:
                    yield event
        finally:
            run.abort()
            await asyncio.wait([run.task])
        await run

    async def conversation(self, agent: Agent, **options: Unpack[RunOptions]) -> Conversation:
        """A new session, or the one that the options name or fork, to hold across its runs."""
        from .conversation import Conversation

        check_options(options)
        opened = Conversation(self, lambda: self._open_scope().runtime, agent, options)
        await opened.open()
        return opened

    async def step(
        self,
        agent: Agent,
        history: Sequence[Message | Mapping[str, Any]],
        prompt: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Take one turn on the caller's own messages. Pass `result.messages` back in while it is unfinished."""
        return await self._start(agent, prompt, {**options, "messages": history}, just_one_turn=True)

    async def why(self, agent: Agent, tool: str, input: dict[str, Any], **options: Unpack[RunOptions]) -> Judgement:
        """Every gate's verdict on a call. The call does not run, nobody is asked, and nothing is stored."""
        from .rehearsal.explain import explain

        check_options(options)
        return await explain(
            RunState(self._open_scope().runtime, agent, {**options, "messages": ()}, None, False), tool, input
        )

    async def delete_sessions(self, ids: Iterable[str]) -> list[str]:
        """Remove sessions with all that is kept for them, and return the ids. One that is in use is left alone."""
        return await delete_sessions(self._open_scope(), ids)

    async def replay(self, agent: Agent, recorded: str | StoredSession, **options: Unpack[RunOptions]) -> Replay:
        """What today's plugins would make of a session. No model is called, no tool runs and nothing is stored."""
        from .rehearsal.replay import replay

        check_options(options)
        stored = await self.store.read(recorded) if isinstance(recorded, str) else recorded
        if not options.get("cwd") and Path(stored.header.cwd).is_dir():
            options["cwd"] = stored.header.cwd
        return await replay(RunState(self._open_scope().runtime, agent, options, None, False), stored)

    @property
    def tools(self) -> dict[str, Tool]:
        """The tools that plugins have registered, with those that are off."""
        registrations = self.generation.registrations
        return {name: found.value for name in registrations.tool_names() if (found := registrations.tool(name))}

    def tool(self, name: str) -> Tool | None:
        """One of `tools`, with none of the others made."""
        return found.value if (found := self.generation.registrations.tool(name)) else None

    @property
    def generation(self) -> Generation:
        return self._open_scope().generation

    def context_for(self, plugin: str) -> Context:
        """A plugin's `ctx` outside any run."""
        return self._open_scope().context_for(plugin)

    def _start(
        self,
        agent: Agent,
        prompt: str | None,
        options: RunOptions,
        parent: RunState | None = None,
        aside: bool = False,
        call_id: str | None = None,
        *,
        just_one_turn: bool = False,
    ) -> Run:
        if not isinstance(agent, Agent) or not isinstance(prompt, str | None):
            raise ConfigError("A run takes an Agent and then a prompt, as text. Give a history as messages=[...].")
        check_options(options)
        if parent:
            parent.must_be_live()
            if parent.outlet.closed:
                raise ConfigError("The run of this ctx has ended. To start one of its own, use ctx.outside.start.")
        state = RunState(self._open_scope().runtime, agent, options, parent, aside)
        state.started_by_call = call_id
        run = Run(state, prompt, just_one_turn=just_one_turn)
        self._runs[run] = state
        run.task.add_done_callback(lambda _: self._runs.pop(run).runtime.reloader.sweep_soon())
        return run

    def _open_scope(self) -> Scope:
        if self._scope is None:
            raise ConfigError("The host is not open. Use it as `async with Host() as host:`.")
        return self._scope


def run(agent: Agent, prompt: str | None = None, **options: Unpack[RunOptions]) -> Result:
    """Run an agent from synchronous code, in a host of its own with the installed plugins."""

    async def in_own_host() -> Result:
        async with Host() as host:
            return await host.run(agent, prompt, **options)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise ConfigError("hookhost.run cannot be called from async code. Use `await host.run(...)` there.")
    return asyncio.run(in_own_host())
