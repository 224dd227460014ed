"""The handle of a run in progress."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import Any, Unpack

from ..contracts.entries import Remember
from ..contracts.model import Model
from ..errors import ConfigError
from ..events import Allow, Deny, Event
from .backlog import Backlog
from .result import ERRORS, Ending, Result
from .setup.choices import Choices, checked, make_choices
from .setup.finish import ending_of, finish
from .state import RunState
from .status import SessionStatus, status_of
from .turns import take_turns


class Run:
    """Await it for its `Result`. Cancelling that wait aborts the run."""

    def __init__(self, state: RunState, prompt: str | None, *, just_one_turn: bool = False) -> None:
        self._state = state
        self._handed_back: list[str] = []
        # Only the inner task is ever cancelled, so the outer one can always leave the session in order.
        state.work = asyncio.create_task(take_turns(state, prompt, just_one=just_one_turn))
        self.task = asyncio.create_task(self._supervise(state.work))
        if parent := state.parent:
            parent.children.add(self)
            self.task.add_done_callback(lambda _: parent.children.discard(self))

    @property
    def session_id(self) -> str:
        return self._state.session_id

    @property
    def takes_messages(self) -> bool:
        """Whether `steer` and `follow_up` still work. They stop a moment before the run ends."""
        return self._state.takes_messages

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings in force, by table."""
        return self._state.settings

    def steer(self, text: str) -> None:
        """Queue a message for as soon as the current turn's tools have finished."""
        self._state.queue_message("steering", text)

    def follow_up(self, text: str) -> None:
        """Queue a message for when the run would otherwise end."""
        self._state.queue_message("follow_up", text)

    def switch_model(self, model: str | Model) -> None:
        """Use another model from the next request on."""
        self._state.model_choice = model

    @property
    def status(self) -> SessionStatus | None:
        """Where the session stands. It is None until the run has opened it."""
        return status_of(self._state) if self._state.taken_up.is_set() else None

    async def choose(self, **wanted: Unpack[Choices]) -> bool:
        """Choose the session's model, effort or mode. False means that the run has ended, and nothing was chosen."""
        opened = asyncio.create_task(self._state.taken_up.wait())
        try:
            await asyncio.wait([opened, self.task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            opened.cancel()
        chosen = await checked(self._state, wanted)
        if not self.takes_messages:
            await asyncio.wait([self.task])
            return False
        await make_choices(self._state, chosen)
        return True

    def approve(self, call_id: str | None = None, *, remember: Remember = "once") -> None:
        """Approve a call that is being asked about. Straight after resuming a waiting session, no id means them all."""
        self._answer(call_id, Allow("Approved.", remember=remember))

    def refuse(self, call_id: str | None = None, *, reason: str = "The user refused it.") -> None:
        """The opposite of `approve`. The model gets the reason."""
        self._answer(call_id, Deny(reason))

    def abort(self) -> list[str]:
        """Stop now, and get back the queued messages that were not sent."""
        queued = self._state.take_queued()
        self._handed_back += queued
        self._state.interrupt(Ending("aborted", "Interrupted."))
        return queued

    def detach(self) -> None:
        """Let a child go on after the run that started it has ended. It stays under that run's gates and budget."""
        if parent := self._state.parent:
            parent.children.discard(self)

    def events(self) -> AsyncGenerator[Event[Any]]:
        """The run's events from this call on. On a PermissionRequest, the run waits until you read the next one."""
        backlog = Backlog(self._state)
        self._state.outlet.listeners.append(backlog.add)
        self.task.add_done_callback(lambda _: backlog.end())
        return backlog.read()

    def __await__(self) -> Generator[Any, None, Result]:
        return self._result().__await__()

    async def outcome(self) -> Result:
        """The result, whatever its status. Unlike awaiting the run, this raises for none."""
        try:
            return (await asyncio.shield(self.task))[1]
        except asyncio.CancelledError:
            self.abort()
            await asyncio.wait([self.task])
            raise

    async def _result(self) -> Result:
        result = await self.outcome()
        ending = self.task.result()[0]
        if kind := ERRORS.get(ending.status):
            if isinstance(ending.cause, kind):
                ending.cause.result = result
                raise ending.cause
            error = kind(ending.reason)
            error.result = result
            raise error from ending.cause
        return result

    async def _supervise(self, work: asyncio.Task[Ending]) -> tuple[Ending, Result]:
        while not work.done():
            try:
                await asyncio.wait([work])
            except asyncio.CancelledError:  # the event loop is shutting down
                self.abort()
        self._state.takes_messages = False
        await self._end_children()  # first, so that the result counts what they spent
        try:
            return await finish(self._state, ending_of(self._state, work), self._handed_back)
        finally:
            await self._end_children()  # any that the last handlers started
            await self._state.held.aclose()

    async def _end_children(self) -> None:
        while children := [run for run in self._state.children if not run.task.done()]:
            for child in children:
                child.abort()
            await asyncio.wait([child.task for child in children])

    def _answer(self, call_id: str | None, answer: Allow | Deny) -> None:
        if call_id is None and self._state.registrations_seen is not None:
            raise ConfigError("The run is under way, so give the call's id.")
        self._state.answers[call_id] = answer
        self._state.nudge.set()
