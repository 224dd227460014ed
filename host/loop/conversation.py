"""One session as a front end holds it: across its runs, and between them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Literal, Unpack, cast

from ..contracts.agent import Agent
from ..contracts.commands import Command
from ..contracts.entries import Entry
from ..contracts.services import run_hooks
from ..errors import ConfigError
from ..session.tree import SessionTree
from .options import RunOptions
from .rehearsal.preview import rehearsed
from .result import Ending, halts_as_errors
from .run import Run
from .scope import Runtime, Scope
from .setup.begin import take_up
from .setup.choices import Choices, checked, make_choices
from .setup.finish import record_ending
from .setup.opening import open_session, release_session
from .state import RunState
from .status import SessionStatus, status_of
from .teams.agents import record_holder

if TYPE_CHECKING:
    from .host import Host

ONLY_TO_OPEN = ("fork", "from_entry", "summarise", "start_with")


class Conversation:
    """From `await host.conversation(agent, **options)`. It holds nothing open, so it needs no closing."""

    def __init__(self, host: Host, runtime: Callable[[], Runtime], agent: Agent, options: RunOptions) -> None:
        self.host, self.agent, self.options = host, agent, options
        self._runtime = runtime
        self._run: Run | None = None
        self._turn, self._lane = asyncio.Lock(), asyncio.Lock()

    @property
    def id(self) -> str:
        return self.options.get("session") or ""

    @property
    def run(self) -> Run | None:
        """The run that is under way."""
        return self._run if self._run and not self._run.task.done() else None

    @property
    def commands(self) -> dict[str, Command]:
        """What each `/name` does."""
        return Scope(self._runtime(), self.options).context_for("host").commands

    async def open(self) -> None:
        given = self.options
        if given.get("session") and not any(map(given.get, ONLY_TO_OPEN)):  # this needs no writer
            id = (await self._runtime().read(self.id)).header.id
        else:
            async with self._between_runs() as state:
                await record_holder(state)
                if state.branched:
                    await state.emit(state.branched)
                    await state.store_states()
                    await record_ending(state, Ending("done"))
            id = state.session_id
        kept = {name: value for name, value in given.items() if name not in ONLY_TO_OPEN}
        self.options = cast(RunOptions, kept | {"session": id})

    async def start(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Begin the session's next run. These options are for that run alone."""
        async with self._turn:
            if self.run and not self.run.takes_messages:
                await asyncio.wait([self.run.task])
            if self.run:
                raise ConfigError(f"Session {self.id} is at work. Steer it, queue a follow-up, or abort it.")
            self._run = self.host.start(self.agent, prompt, **self.options | options)
            self.options.pop("images", None)
            self._runtime().conversations[self.id] = self
            return self._run

    async def start_in_turn(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Like `start`, after the runs that were asked for earlier. If one of those is aborted, this never begins."""
        over = None if self.run and self.run.takes_messages else self._run
        async with self._lane:
            if (ahead := self._run) and ahead is not over:
                await asyncio.wait([ahead.task])
                if (await ahead.outcome()).status == "aborted":
                    raise ConfigError("The prompt was not run, because the one before it was aborted.")
            return await self.start(prompt, **options)

    async def latest_run(self) -> Run | None:
        """Like `run`, but a `start` that was called earlier, and still waits for its turn, is not missed."""
        if self.run and self.run.takes_messages:
            return self.run
        async with self._turn:
            return self.run

    async def status(self) -> SessionStatus:
        if self.run and (status := self.run.status):
            return status
        async with rehearsed(self._state(), opening=False, quiet=True) as state:
            return status_of(state)

    async def choose(self, **wanted: Unpack[Choices]) -> None:
        """Choose the session's model, effort or mode, whether or not a run is under way."""
        async with self._turn:
            if self.run and await self.run.choose(**wanted):
                return
            async with self._between_runs() as state:
                await make_choices(state, await checked(state, wanted))

    async def leave(self, reason: Literal["clear", "resume", "other"] = "other") -> None:
        """Tell the user's hooks that the front end has done with the session: for a new one, a stored one, or none."""
        runtime = self._runtime()
        runtime.conversations.pop(self.id, None)
        await run_hooks(runtime.reloader.scope.context_for("host"), "SessionEnd", session_id=self.id, reason=reason)

    async def entries(self) -> Sequence[Entry]:
        """Those of the current branch."""
        return SessionTree((await self._runtime().read(self.id)).entries).path()

    def _state(self) -> RunState:
        return RunState(self._runtime(), self.agent, self.options, None, False)

    @contextlib.asynccontextmanager
    async def _between_runs(self) -> AsyncIterator[RunState]:
        state = self._state()
        try:
            with halts_as_errors():
                await open_session(state)
                state.session.drafting = state.session.is_new
                await take_up(state, needs_model=False)
                yield state
                await state.store_states()
        finally:
            await state.outlet.close()
            if state.opened:
                await release_session(state)
