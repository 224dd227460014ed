"""The part of `ctx` that works outside a run too."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from ..contracts.agent import Agent
from ..contracts.commands import Command
from ..contracts.entries import SessionStore, StoredSession
from ..contracts.home import expand_home
from ..contracts.mcp import McpServer
from ..contracts.messages import ToolCall
from ..errors import ConfigError
from ..events import Answer, Event, Notification, UserQuestion
from ..events.dispatch import Outcome, deadline_paused
from ..registry.api import service_kind
from ..registry.contributed import SettingsFile
from ..session.summary import latest_session
from ..trust.folder import Folder
from ..trust.project import Project
from ..trust.shelves import Shelf, part_shelves, project_shelves, read_shelf
from .cascade import Cascade
from .deleting import delete_sessions
from .options import RunOptions, check_length
from .run import Run
from .scope import Scope
from .setup.commands import known_commands
from .state import RunState
from .teams.agents import defined_agents
from .teams.starting import start_run

if TYPE_CHECKING:
    from .context import Context
    from .rehearsal.preview import Preview


class HostContext:
    """One plugin's view of the host."""

    supplied_by_host = True

    def __init__(self, plugin: str, scope: Scope, call: ToolCall | None = None) -> None:
        self.plugin = plugin
        self._scope = scope
        self._call = call

    @property
    def settings(self) -> Any:
        """This plugin's settings, as the model that it gave to `registry.settings`."""
        return self._scope.settings.get(self.plugin)

    @property
    def settings_files(self) -> Sequence[SettingsFile]:
        """What plugins' sources of settings returned when plugins were last loaded, trusted or not."""
        return self._scope.generation.settings_files

    @property
    def cwd(self) -> Path:
        return self._scope.cwd

    def path(self, text: str) -> Path:
        """A path as a model writes it, made absolute. `..` is left in, because a folder before it may be a link."""
        if text == "~" or text.startswith("~/"):
            return Path(self.env.get("HOME") or expand_home("~"), text[2:].lstrip("/"))
        return self.cwd / text

    @property
    def env(self) -> Mapping[str, str]:
        return self._scope.env

    @property
    def home(self) -> Path | None:
        """The user's folder, if the host was given one."""
        return self._scope.generation.home

    @property
    def project(self) -> Project | None:
        return self._scope.generation.project

    @property
    def folders(self) -> Sequence[Folder]:
        """Snapshots of the user's folder and then, if it is trusted, of the project's `.hookhost/`."""
        return self._scope.generation.folders

    @property
    def scratch(self) -> dict[str, Any]:
        """This plugin's own dictionary for this run, or outside one until it is unloaded. It is never stored."""
        return self._scope.scratch_of(self.plugin)

    @property
    def cache(self) -> dict[str, Any]:
        """Like `scratch`, for what follows from settings and files. It is emptied when plugins are reloaded."""
        return self._scope.caches.setdefault(self.plugin, {})

    @property
    def resources(self) -> dict[str, Path]:
        """The folders that plugins ship, by plugin."""
        return {name: each.value for name, each in self._scope.generation.registrations.active("resources").items()}

    @property
    def commands(self) -> dict[str, Command]:
        """What each `/name` does."""
        return {name: each.value for name, each in known_commands(self._scope).items()}

    @property
    def editable_code(self) -> list[Path]:
        """The code of the plugins that are installed as editable. A change to it runs at the next reload."""
        plugins = self._scope.generation.loaded
        return [path for plugin in plugins if plugin.origin != "dev" and (path := plugin.code.path)]

    def describe_plugins(self) -> list[tuple[str, str]]:
        """Each plugin's name, and what `hookhost plugins` says of it."""
        from ..registry.listing import describe_plugin

        generation = self._scope.generation
        return [(plugin.name, describe_plugin(generation, plugin)) for plugin in generation.plugins]

    async def why(self, call: str, agent: Agent | None = None, **options: Unpack[RunOptions]) -> str:
        """Every gate's verdict on a call such as `bash(ls)`: in this run or, given an agent, in a new one."""
        from .rehearsal.explain import explain_in_words

        with deadline_paused():
            return await explain_in_words(self._scope, call, agent, options)

    def watch(self, path: Path) -> None:
        """Have a change at or below this path cause a reload, if the host watches for changes."""
        self._scope.runtime.reloader.watch(path)

    async def reload(self) -> None:
        """Load what has changed. If that fails, it raises `ConfigError`, and everything stays as it was."""
        with deadline_paused():
            await self._scope.runtime.reloader.reload()

    @property
    def shared_cache(self) -> dict[str, Any]:
        """Like `cache`, for a run and all that it starts."""
        root = self._scope.root if isinstance(self._scope, RunState) else self._scope
        return (root if root.generation is self._scope.generation else self._scope).caches.setdefault(
            f"{self.plugin} shared", {}
        )

    @property
    def lasting(self) -> dict[str, Any]:
        """This plugin's own dictionary for all runs, until it is unloaded."""
        return Scope.scratch_of(self._scope, self.plugin)

    def shelves(self, kind: str, *, stop_at: str | None = None, within: Path | None = None) -> list[Shelf]:
        """Every folder named `kind`, such as "skills": the user's, a trusted project's, and then plugins'.

        Of a subfolder that holds the file `stop_at`, only that is read from disk. With `within`, which is a subfolder
        of the project, they are that folder's alone.
        """
        if within:
            return list(part_shelves(self.project, kind, within)) if self.project else []
        claude = self.path(self.env.get("CLAUDE_CONFIG_DIR") or "~/.claude")
        own = [self.home, claude, self.path("~/.agents")] if self.home else []
        for root in (*own, *self.resources.values()):
            self.watch(root / kind)
        sources = self._scope.generation.registrations.active("shelf source").values()
        return [
            *(read_shelf(root, kind, stop_at, self.home) for root in own),
            *(project_shelves(self.project, kind, self.cwd) if self.project else ()),
            *(read_shelf(root, kind, stop_at, self.home, plugin) for plugin, root in self.resources.items()),
            *(shelf for each in sources for shelf in each.value(self._scope.context_for(each.plugin), kind, stop_at)),
        ]

    @property
    def agents(self) -> dict[str, Agent]:
        """The agents that plugins and files define, by name."""
        return defined_agents(self._scope)

    @property
    def tool_names(self) -> list[str]:
        """Of every registered tool, switched on or not."""
        return self._scope.generation.registrations.tool_names()

    @property
    def mcp_servers(self) -> list[McpServer]:
        """Those that the caller gave to the host, to the runs that started this one, and to this run."""
        runs = reversed([*self._scope.lineage()]) if isinstance(self._scope, RunState) else ()
        given = [each for run in runs for each in run.options.get("mcp_servers", ())]
        return [*self._scope.runtime.mcp_servers, *given]

    @property
    def glancing(self) -> bool:
        """Whether a front end is only asking where a session stands. Wait for nothing then; no notice is shown."""
        return self._scope.glancing

    @property
    def store(self) -> SessionStore:
        return self._scope.runtime.store

    async def latest_session(self) -> str:
        """The id of this folder's latest session. Raises `ConfigError` if it has none."""
        return await latest_session(self.store, self.cwd)

    async def read_session(self, id: str | None) -> StoredSession:
        """The session with this id or, with None, this folder's latest."""
        return await self.store.read(await self.latest_session() if id is None else id)

    async def delete_sessions(self, ids: Iterable[str]) -> list[str]:
        """Remove sessions with all that is kept for them, and return the ids. One that is in use is left alone."""
        return await delete_sessions(self._scope, ids)

    async def preview(
        self, agent: Agent | None = None, *, opening: bool = True, **options: Unpack[RunOptions]
    ) -> Preview:
        """What the next request holds: this run's or, given an agent, that of a run with these options.

        Without `opening`, the handlers of SessionStart do not run for it.
        """
        from .rehearsal.preview import preview, preview_of

        if agent is None:
            return preview_of(self._run)
        return await preview(RunState(self._scope.runtime, agent, options, None, False), opening=opening)

    def start(
        self, agent: Agent, prompt: str | None = None, *, aside: bool = False, **options: Unpack[RunOptions]
    ) -> Run:
        """From async code: begin a run and return its handle. Outside a run, this is `host.start`.

        In a run, the new one is its child, as with `run_agent`, and is aborted when that run ends. `aside` is as there.
        """
        return start_run(self._scope, agent, prompt, options, aside=aside, call=self._call)

    @property
    def runs(self) -> list[Run]:
        """The host's runs that are under way, oldest first, without children and asides."""
        runs = list(self._scope.runtime.runs.items())
        return [run for run, state in runs if not (state.parent or state.aside or run.task.done())]

    @property
    def outside(self) -> Context:
        """This plugin's view outside any run, which is what its tasks get."""
        if isinstance(self._scope, RunState):
            self._scope.must_be_live()
        return self._scope.runtime.reloader.scope.context_for(self.plugin)

    def as_plugin(self, plugin: str) -> Self:
        """The same run as another plugin sees it. A service uses this to get from its caller's view to its own."""
        return type(self)(plugin, self._scope, self._call)

    def services[T](self, protocol: Callable[..., T]) -> dict[str, T]:
        """Every implementation of a protocol that plugins provide, by name."""
        active = self._scope.generation.registrations.active(service_kind(protocol))
        return {name: each.value for name, each in active.items()}

    def service[T](self, protocol: Callable[..., T], name: str = "default") -> T:
        kind, registrations = service_kind(protocol), self._scope.generation.registrations
        if (provided := registrations.active(kind).get(name)) is None:
            raise ConfigError(f"No plugin provides the {name} {kind}.")
        service = provided.value
        for wrapper in registrations.active(f"{kind} wrapper").values():
            service = wrapper.value(service, self._scope.context_for(wrapper.plugin))
        return cast(T, service)

    def notify(self, message: str, *, warning: bool = False) -> None:
        """Tell the user something."""
        check_length(message, "The notice")
        notice = Notification(message=message, level="warning" if warning else "info", plugin=self.plugin)
        self._scope.outlet.post_event(notice)

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        """Ask the user. None means that nobody is there. The wait counts against no deadline."""
        with deadline_paused():
            outcome = await self.emit(UserQuestion(question=question, options=tuple(options), plugin=self.plugin))
        return next((answer.text for _, answer in outcome.all(Answer)), None)

    async def emit[E: Event[Any]](self, event: E) -> Outcome[E]:
        """Fire an event, and get what its handlers made of it."""
        with Cascade(type(event).__name__):
            return await self._scope.dispatch(event)

    @functools.cached_property
    def _run(self) -> RunState:
        if not isinstance(self._scope, RunState):
            raise ConfigError("This part of ctx exists only during a run.")
        return self._scope
