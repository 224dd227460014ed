"""What belongs to one run."""

import asyncio
import contextlib
import copy
import functools
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

from ..contracts.agent import Agent
from ..contracts.data import clean_json, unchecked
from ..contracts.entries import (
    CustomEntry,
    Entry,
    HeldCall,
    MessageEntry,
    SessionHeader,
    StateEntry,
)
from ..contracts.messages import Message, UserMessage
from ..contracts.model import Effort, Model, ModelRequest
from ..errors import ConfigError
from ..events import (
    AddContext,
    Allow,
    Continue,
    Deny,
    EntryAppended,
    Event,
    MessageQueued,
    ModelRetry,
    Notification,
    PermissionRequest,
    PluginFailed,
    PostBranch,
    PreAddContext,
    SubagentEvent,
)
from ..events.dispatch import Handler, Outcome
from ..events.input import Queue
from ..registry.generation import Generation
from ..registry.registrations import Registration
from ..session.memory import MemorySession
from ..session.projection import Projection
from ..session.session import Session
from ..session.tree import new_id
from .holding import Hold
from .options import RunOptions, check_length
from .result import Ending, Halt, Spent, Step
from .scope import Runtime, Scope

if TYPE_CHECKING:
    from .run import Run

MAX_QUEUED = 1000


class RunState(Scope):
    """A run's own facts. Whatever must outlive it is in the session instead."""

    model: Model

    def __init__(
        self, runtime: Runtime, agent: Agent, options: RunOptions, parent: RunState | None, aside: bool
    ) -> None:
        super().__init__(runtime, options)
        if parent:
            self.outlet.listeners = [self._tell_parent]
        elif "listener" in options:
            self.outlet.listeners = [options["listener"]]
        self.given_agent = self.first_agent = agent
        self.started_by_call: str | None = None
        self.children: set[Run] = set()
        self.held = contextlib.AsyncExitStack()
        self.agent, self.options, self.parent, self.aside = agent, options, parent, aside
        self.root: RunState = parent.root if parent else self
        resumed = None if options.get("fork") else options.get("session")
        self.session_id = resumed or options.get("new_session") or new_id()
        self.opened: Session | None = None
        self.branched: PostBranch | None = None  # announced once the run has begun
        self.model_choice = options.get("model") or agent.model
        self.effort_choice: str | None = None
        self.unchosen: tuple[dict[str, Any], str | Model | None] | None = None  # the settings and model before choices
        self.taken_up = asyncio.Event()
        self.usual_model: str | Model | None = None  # for an agent that is handed the conversation and has none
        self.models: dict[str, Model] = {}
        self.provided_models: dict[int, tuple[Model, weakref.ref[Generation]]] = {}  # by id, in the root
        self.reload_problem = runtime.reloader.problem
        self.last_request: tuple[Model, ModelRequest] | None = None
        self.tools: dict[str, Registration] = {}
        self.visible_tools: tuple[str, ...] = ()
        self.registrations_seen: int | None = None
        self.prompt_is_stale = self.rehearsing = self.wanted_live = False
        self.queues: dict[Queue, deque[str]] = {"steering": deque(), "follow_up": deque()}
        self.takes_messages = True
        self.first_message = ""
        self.spent = Spent()
        self.unreported: Spent | None = None  # what has been spent since the result was made
        self.steps: list[Step] = []
        self.returned: dict[str, Any] = {}
        self.continuations = self.records_in_a_row = 0
        self.wishes: list[tuple[Handler, Continue]] = []
        self.hold = Hold(self.outlet)
        self.denied: list[HeldCall] = []
        self.deferred: list[HeldCall] = []
        # Approval through the handle: its answers, the requests that each reader has yet to pass, and news of either.
        self.answers: dict[str | None, Allow | Deny] = {}
        self.unread: dict[object, int] = {}
        self.nudge = asyncio.Event()
        self.asking = asyncio.Lock()
        self.work: asyncio.Task[Ending] | None = None
        self._states: dict[str, dict[str, Any]] = {}
        self.scratch: dict[str, dict[str, Any]] = {}

    @property
    def session(self) -> Session:
        return self.opened or self._unopened

    @session.setter
    def session(self, session: Session) -> None:
        self.opened = session
        self.forget_states()

    @functools.cached_property
    def _unopened(self) -> Session:
        """What handlers see of a run that ends before it has a session: an empty one, which is stored nowhere."""
        header = SessionHeader(id=self.session_id, cwd=str(self.cwd), time=time.time())
        return Session(header, MemorySession(header, keeps_output=False))

    @property
    def projection(self) -> Projection:
        return self.session.projection

    @property
    def effort(self) -> Effort | None:
        chosen = self.effort_choice or self.agent.effort
        return None if chosen == "default" else cast("Effort | None", chosen)

    def lineage(self) -> Iterator[RunState]:
        """This run, the one that started it, and so on."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def accounts(self) -> list[Spent]:
        """All that this run's spending counts in."""
        return [each.spent for each in self.lineage()] + ([self.root.unreported] if self.root.unreported else [])

    def _tell_parent(self, event: Event[Any]) -> None:
        assert self.parent
        if self.aside:  # a judge's run holds the very text that is not to be shown yet
            if isinstance(event, ModelRetry):
                event = Notification(message=f"{event.error} (retry {event.attempt})", level="warning")
            elif not isinstance(event, Notification | PluginFailed | PermissionRequest):
                return
        elif not isinstance(event, Notification | PluginFailed | PermissionRequest | SubagentEvent):
            depth = sum(1 for _ in self.parent.lineage())
            event = SubagentEvent(
                agent=self.agent.name,
                session_id=self.session_id,
                call_id=self.started_by_call,
                depth=depth,
                event=event,
            )
        self.parent.outlet.tell(event)

    def checkpoint(self) -> None:
        """Stop here if the run was asked to end."""
        if self.outlet.ending:
            raise Halt(self.outlet.ending)

    def must_be_live(self) -> None:
        if self.rehearsing:
            self.wanted_live = True
            raise ConfigError("No model is called and no tool runs in a preview or a replay.")

    def interrupt(self, ending: Ending) -> None:
        """End the run now, whatever it is waiting for."""
        self.outlet.ending = self.outlet.ending or ending
        self.takes_messages = False
        if self.work and not self.work.cancelling():
            self.work.cancel()

    def queue_message(self, queue: Queue, text: str) -> None:
        check_length(text)
        if not text.strip():
            raise ConfigError("The message is empty.")
        if not self.takes_messages:
            raise ConfigError("The run has ended. Send the message as the prompt of a new run in the same session.")
        if len(self.queues[queue]) >= MAX_QUEUED:
            raise ConfigError(f"{MAX_QUEUED:,} messages are queued already.")
        self.outlet.post_event(MessageQueued(text=text, queue=queue))
        self.queues[queue].append(text)

    def take_queued(self) -> list[str]:
        taken = [text for queue in self.queues.values() for text in queue]
        for queue in self.queues.values():
            queue.clear()
        return taken

    async def append(self, kind: type[Entry], /, **fields: Any) -> None:
        if kind is not CustomEntry and not _is_added_context(fields.get("message")):
            self.records_in_a_row = 0
        await self.emit(unchecked(EntryAppended, entry=await self.session.append(kind, **fields)))

    async def record(self, message: Message) -> None:
        await self.append(MessageEntry, message=message)

    async def add_context(self, outcome: Outcome[Any], *, standing: bool = False) -> None:
        for handler, reply in outcome.all(AddContext):
            if reply.text.strip():
                await self.tell_model(reply.text, handler.plugin, pinned=standing or reply.pinned)

    async def tell_model(self, text: str, plugin: str, *, pinned: bool = False) -> None:
        check_length(text, f"The context that {plugin} adds")
        text = (await self.emit(PreAddContext(text=text, plugin=plugin))).text
        message = UserMessage(content=text, source=plugin, pinned=pinned)
        if not (pinned and message in self.projection.history()):
            await self.record(message)

    def find_tool(self, name: str) -> Registration | None:
        """One of the agent's tools, or else any registered one."""
        return self.tools.get(name) or self.generation.registrations.tool(name)

    def scratch_of(self, plugin: str) -> dict[str, Any]:
        return self.scratch.setdefault(plugin, {})

    def state_of(self, plugin: str) -> dict[str, Any]:
        if plugin not in self._states:
            self._states[plugin] = copy.deepcopy(self.projection.state.get(plugin, {}))
        return self._states[plugin]

    def forget_states(self, plugins: Iterable[str] | None = None) -> None:
        for plugin in list(self._states) if plugins is None else plugins:
            self._states.pop(plugin, None)

    async def store_states(self) -> None:
        await self.outlet.flush()
        stored = self.projection.state
        for plugin, state in list(self._states.items()):
            # Most plugins only look at theirs.
            if (state or plugin in stored) and clean_json(state) != stored.get(plugin, {}):
                await self.append(StateEntry, plugin=plugin, data=state)


def _is_added_context(message: Message | None) -> bool:
    return message is not None and message.role == "user" and message.source is not None
