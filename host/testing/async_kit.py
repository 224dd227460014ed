"""The test kit's logic. `Kit` gives the same to sync tests."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypedDict, TypeGuard, Unpack

from ..contracts.agent import Agent
from ..contracts.messages import ToolCall, ToolMessage
from ..contracts.tools import Tool
from ..errors import ConfigError
from ..events import EntryAppended, Event, PluginFailed
from ..events.dispatch import Outcome
from ..loop.host import Host
from ..loop.options import RunOptions
from ..loop.rehearsal.replay import Replay
from ..loop.result import Result
from ..loop.state import RunState
from ..session.jsonl import read_session
from ..trust.project import open_project
from .firing import fire_alone
from .model import FakeModel, ScriptedReply


class KitOptions(TypedDict, total=False):
    """docs/testing.md describes each."""

    settings: Mapping[str, Any]
    agent: Agent
    tools: Sequence[Tool | Callable[..., Any] | str]
    installed: bool
    watch: bool
    trusted: bool
    allow_failures: bool


class AsyncKit:
    """A host with these plugins, and one session that its calls share. Use it with `async with`.

    A plugin is an installed one's name, a path as `--dev` takes it, or a module, class, object or handler.
    Relative paths of plugins and of recorded sessions start at `sources`.
    """

    def __init__(
        self,
        *plugins: object,
        project: Path | None = None,
        home: Path | None = None,
        sources: Path | None = None,
        **options: Unpack[KitOptions],
    ) -> None:
        for name in options.keys() - KitOptions.__optional_keys__:
            raise ConfigError(
                f"The kit has no option {name}. It has {', '.join(sorted(KitOptions.__optional_keys__))}."
            )
        self.project, self.home, self._options = project, home, options
        self.sources = sources or Path.cwd()
        agent = options.get("agent", Agent(tools=["*"]))
        self.agent = replace(agent, tools=[*agent.tools, *options.get("tools", ())])
        self.model = FakeModel([])
        self.events: list[Event[Any]] = []
        self.session: str | None = None
        self._checked = 0
        self._awaited: set[int] = set()
        self._news = asyncio.Event()
        self._trust()
        self.host = Host(
            plugins=None if options.get("installed") else [],
            extra_plugins=[each for each in plugins if not _is_path(each)],
            dev=[self.sources / each for each in plugins if _is_path(each)],
            watch=options.get("watch", False),
            settings={"retry_delay": 0, **options.get("settings", {})},
            home=home,
            project=project,
            store=home and home / "sessions",
            listener=self._record,
        )

    async def __aenter__(self) -> Self:
        await self.host.__aenter__()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        await self.host.__aexit__(kind, *exception)
        if kind is None:
            self._check()

    async def run(
        self,
        script: Iterable[ScriptedReply] | FakeModel | None = ("Done.",),
        prompt: str | None = "Go.",
        **options: Unpack[RunOptions],
    ) -> Result:
        """Run the agent on a model that gives these replies. With None, the model is chosen as in any run."""
        if script is not None:
            self.model = script if isinstance(script, FakeModel) else FakeModel(script)
        agent = self.agent if script is None else replace(self.agent, model=self.model)
        run = self.host.start(agent, prompt, **self._with_defaults(options))
        with self._following(run.session_id, options):
            return await run

    async def call(self, tool: str, input: Mapping[str, Any] = {}, **options: Unpack[RunOptions]) -> ToolMessage:
        """One turn, in which the model calls this tool. The call passes every gate, and this is what the model gets."""
        self.model = FakeModel([ToolCall(name=tool, input=dict(input))])
        switched_on = [tool] if tool in self.host.tools and "*" in self.agent.tools else []
        agent = replace(self.agent, model=self.model, tools=[*self.agent.tools, *switched_on])
        run = self.host._start(agent, "Go.", self._with_defaults(options), just_one_turn=True)
        with self._following(run.session_id, options):
            result = await run
        if not (result.steps and result.steps[0].results):
            raise AssertionError(f"The call to {tool} got no result: the run is {result.status}. {result.reason}")
        return result.steps[0].results[0]

    async def fire[E: Event[Any]](self, event: E | type[E], /, **fields: Any) -> Outcome[E]:
        """Fire one event and no other, with a run's `ctx`. Given a class, it fills in ids and counters."""
        if fields and isinstance(event, Event):
            raise ConfigError("Give fire either an event, or its class and fields.")
        agent = replace(self.agent, model=self.model)
        run = RunState(self.host._open_scope().runtime, agent, self._with_defaults({}), None, False)
        with self._following(run.session_id, {}):
            return await fire_alone(run, event, fields)

    async def reload(self) -> None:
        """Load what has changed. If that fails, it raises `ConfigError`, and everything stays as it was."""
        self._trust()
        await self.host.reload()
        self._check()

    async def replay(self, recorded: Path | str, **options: Unpack[RunOptions]) -> Replay:
        """What these plugins would make of a session's file, or of one of the kit's own sessions, given by its id."""
        if isinstance(recorded, str) and not recorded.endswith(".jsonl"):
            stored = await self.host.store.read(recorded)
        else:
            stored = read_session(self.sources / recorded)
        options.setdefault("cwd", self.project)
        report = await self.host.replay(self.agent, stored, **options)
        self._check()
        return report

    async def wait_for[E: Event[Any]](self, kind: type[E], *, seconds: float = 10) -> E:
        """The first event of this kind that no earlier wait returned. Plugins' background tasks run meanwhile."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    for event in self.seen(kind):
                        if id(event) not in self._awaited:
                            self._awaited.add(id(event))
                            return event
                    self._check()
                    self._news.clear()
                    await self._news.wait()
        raise AssertionError(f"No {kind.__name__} fired within {seconds:g} s.")

    def seen[E: Event[Any]](self, kind: type[E]) -> list[E]:
        """The events of this kind so far. Like handlers, it goes by name, so a plugin's own events match too."""
        return [each for each in self.events if _is_a(each, kind)]

    def _record(self, event: Event[Any]) -> None:
        self.events.append(event)
        self._news.set()

    def _with_defaults(self, options: RunOptions) -> RunOptions:
        session = self.session if options.get("messages") is None else None
        return {"cwd": self.project, "commands": True, "session": session, **options}

    @contextlib.contextmanager
    def _following(self, session: str, options: RunOptions) -> Iterator[None]:
        """Makes this the kit's session, if anything gets stored in it."""
        start = len(self.events)
        try:
            yield
        finally:
            if options.get("messages") is None and any(type(each) is EntryAppended for each in self.events[start:]):
                self.session = session
            self._check()

    def _check(self) -> None:
        """The host goes on when a handler raises, and a broken gate denies. Neither should pass for success."""
        fresh, self._checked = self.events[self._checked :], len(self.events)
        failures = [each.message for each in fresh if isinstance(each, PluginFailed)]
        if failures and not self._options.get("allow_failures"):
            raise AssertionError("\n".join([*failures, "If the test expects this, load with allow_failures=True."]))

    def _trust(self) -> None:
        if self.project and self._options.get("trusted", True):
            found = open_project(self.project, self.home)
            if found.approvals and not found.trusted and found.root == self.project.resolve():
                found.approvals.grant(found.snapshot)


def _is_a[E: Event[Any]](event: Event[Any], kind: type[E]) -> TypeGuard[E]:
    return isinstance(event, kind) or type(event).__name__ == kind.__name__


def _is_path(plugin: object) -> TypeGuard[str | Path]:
    return isinstance(plugin, Path) or (isinstance(plugin, str) and (plugin.endswith(".py") or "/" in plugin))
