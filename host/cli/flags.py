"""The flags of a run, which `hookhost run` and every front end share, and the host and options that they make."""

import asyncio
import functools
import gc
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from ..contracts.model import Effort
from ..errors import ConfigError
from ..loop.host import Host
from ..loop.options import RunOptions
from ..loop.outlet import Listener
from ..session.jsonl import JsonlStore
from ..session.summary import latest_session
from .options import (
    AllowRules,
    AskRules,
    DenyRules,
    Dev,
    Disable,
    Mode,
    ModelName,
    Sandbox,
    Set,
    Tools,
    flag_layers,
    policy,
    user_folder,
)
from .screen import say
from .stores import store_here


@dataclass(repr=False, eq=False)
class Flags:
    words: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]")] = None
    model: ModelName = None
    effort: Annotated[Effort | None, typer.Option(help="How hard the model thinks.")] = None
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Run this agent in place of the usual one.")] = None
    until: Annotated[str | None, typer.Option(metavar="COMMAND", help="Keep working until this command passes.")] = None
    rounds: Annotated[int | None, typer.Option(min=1, metavar="N", help="How often --until is tried.")] = None
    image: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Attach an image.")] = None
    latest: Annotated[bool, typer.Option("--continue", "-c", help="Go on with this folder's latest session.")] = False
    resume: Annotated[str | None, typer.Option("--resume", "-r", metavar="ID", help="Go on with this session.")] = None
    fork: Annotated[bool, typer.Option("--fork", help="Go on in a copy of that session.")] = False
    from_entry: Annotated[
        str | None, typer.Option("--from", metavar="ENTRY", help="Go on from this earlier entry or label.")
    ] = None
    summarise: Annotated[bool, typer.Option("--summarise", help="Tell the model of the branch left behind.")] = False
    thread: Annotated[str | None, typer.Option(metavar="NAME", help="Go on with this thread of memory.")] = None
    resource: Annotated[str | None, typer.Option(metavar="NAME", help="Whose memory to use.")] = None
    tools: Tools = None
    mode: Mode = None
    allow: AllowRules = None
    ask: AskRules = None
    deny: DenyRules = None
    sandbox: Sandbox = False
    max_turns: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many turns.")] = None
    max_cost: Annotated[float | None, typer.Option(metavar="USD", help="Stop once this much is spent.")] = None
    trace: Annotated[bool, typer.Option("--trace", help="Show each handler's reply and time.")] = False
    locked: Annotated[bool, typer.Option("--locked", help="Refuse to run unless hookhost.lock holds.")] = False
    dev: Dev = None
    disable: Disable = None
    assignments: Set = None

    def __post_init__(self) -> None:
        if self.latest and self.resume:
            raise ConfigError("Give either --continue or --resume, not both.")
        if self.from_entry is not None and not self.goes_on:
            raise ConfigError("--from needs a session: add --resume ID or --continue.")
        if self.locked and self.dev:
            raise ConfigError("Give either --locked or --dev, not both.")
        if self.max_cost is not None and not self.max_cost > 0:
            raise ConfigError("--max-cost must be more than 0.")
        assignments = [*(self.assignments or ()), *["trace=true"] * self.trace]
        self._layers = flag_layers(assignments, self.disable, self.model, self.tools)
        self._store = store_here(assignments, self.disable) if self.goes_on else None
        self._began_in = self._folder_of(self.resume) if self.resume and not self.fork else Path()

    @property
    def goes_on(self) -> bool:
        return bool(self.latest or self.resume or self.fork)

    @functools.cached_property
    def cwd(self) -> Path:
        """A session goes on where it began, under that project's guards, unless that folder is gone."""
        folder = self._began_in
        if not folder.is_dir() or folder.samefile("."):
            return Path.cwd()
        say(f"This session belongs to {folder}, and goes on there. To bring a copy of it here, add --fork.")
        return folder

    def host(self, cwd: Path, listener: Listener, plugins: Sequence[object], *, watch: bool | None = None) -> Host:
        return Host(
            home=user_folder(),
            project=cwd,
            store=self._store or user_folder() / "sessions",
            settings=self._layers,
            listener=listener,
            dev=self.dev or (),
            extra_plugins=plugins,
            watch=watch,
        )

    async def options(self) -> RunOptions:
        checks = {"agents.until": self.until, "agents.rounds": self.rounds}
        session = self.resume or (await latest_session(self._store, Path.cwd()) if self._store else None)
        if session and isinstance(self._store, JsonlStore):
            await _read_ahead(self._store, session)
        return RunOptions(
            images=self.image or (),
            session=session,
            start_with=self.agent,
            fork=self.fork,
            from_entry=self.from_entry,
            summarise=self.summarise or None,
            commands=True,
            cwd=self.cwd,
            max_turns=self.max_turns,
            max_cost=self.max_cost,
            thread=self.thread,
            resource=self.resource,
            settings=policy(self.mode, self.allow, self.ask, self.deny, self.sandbox)
            | {key: value for key, value in checks.items() if value is not None},
        )

    def _folder_of(self, id: str) -> Path:
        assert self._store
        if isinstance(self._store, JsonlStore):  # which need not read the whole of a long session
            return Path(self._store.header(id).cwd)
        return Path(asyncio.run(self._store.read(id)).header.cwd)


async def _read_ahead(store: JsonlStore, id: str) -> None:
    """The store keeps what it has read. None of that is garbage, so the collector need never look at it."""
    gc.disable()
    try:
        await store.read(id)
        gc.freeze()
    finally:
        gc.enable()


def taking[F: Flags](kind: type[F]) -> Callable[[Callable[[F], int]], Callable[..., int]]:
    """Make a command whose options are the fields of a dataclass."""

    def decorate(function: Callable[[F], int]) -> Callable[..., int]:
        def command(**given: object) -> int:
            return function(kind(**given))  # type: ignore[arg-type]

        signature = inspect.signature(kind)
        command.__name__, command.__doc__ = function.__name__, function.__doc__
        command.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
        vars(command)["__signature__"] = signature
        return command

    return decorate
