"""`ctx`: what a handler or a tool can see and do."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ..contracts.agent import Agent
from ..contracts.data import clean_json
from ..contracts.entries import TITLE, CustomEntry, Entry, LabelEntry, PromptEntry, Status
from ..contracts.messages import Message, ToolResult
from ..contracts.model import Model
from ..contracts.tools import Tool
from ..errors import ConfigError, HookhostError, RunBlockedError, one_line
from ..events import ToolProgress
from ..session.tree import SessionTree
from .assemble import can_append, change_context
from .cascade import Cascade
from .execute import call_for_plugin
from .host_context import HostContext
from .options import check_length
from .request import warm_cache
from .result import Ending, Result, Spent
from .setup.choices import Choices, checked, make_choices
from .setup.models import find_model
from .setup.opening import go_to
from .status import SessionStatus, status_of
from .teams.agents import find_agent, offer
from .teams.starting import start_run

if TYPE_CHECKING:
    from .conversation import Conversation

MAX_RECORDS_IN_A_ROW = 20_000


class Context(HostContext):
    """One plugin's view of the host and of the current run.

    Plain methods work from any thread, but for `start`, `add_spent` and `take_unreported`.
    """

    @property
    def agent(self) -> Agent:
        return self._run.agent

    @property
    def first_agent(self) -> Agent:
        """The agent that the conversation began with, before any handoff."""
        return self._run.first_agent

    @property
    def given_agent(self) -> Agent:
        """The agent that the caller passed, even if the run was told to start with another."""
        return self._run.given_agent

    def find_agent(self, name: str) -> Agent:
        """One that this run's agents lead to, or one of `agents`. Raises `ConfigError` if there is none."""
        return find_agent(self._run, name)

    @property
    def parent(self) -> Context | None:
        """This plugin's view of the run that started this one."""
        return self._run.parent.context_for(self.plugin) if self._run.parent else None

    @property
    def started_by_call(self) -> str | None:
        """The id of the parent's tool call that started this run."""
        return self._run.started_by_call

    @property
    def call_id(self) -> str | None:
        """In a tool, the id of its call."""
        return self._call.id if self._call else None

    @property
    def context(self) -> Any:
        """The caller's own object, given as `context=`."""
        return self._run.options.get("context")

    @property
    def session_id(self) -> str:
        return self._run.session_id

    @property
    def tools(self) -> dict[str, Tool]:
        """The tools that the model sees."""
        return {name: self._run.tools[name].value for name in self._run.visible_tools}

    @property
    def all_tools(self) -> list[Tool]:
        """The agent's tools, whether or not the model sees them."""
        return [each.value for each in self._run.tools.values()]

    def tool(self, name: str) -> Tool | None:
        """One of the agent's tools, or any registered one."""
        found = self._run.find_tool(name)
        return found.value if found else None

    @property
    def aside(self) -> bool:
        """Whether this run is a plugin's own question to a model, such as a judge's, and no part of the work."""
        return self._run.aside

    @property
    def rehearsing(self) -> bool:
        """Whether this is a preview or a replay, in which no request is sent and no tool runs."""
        return self._run.rehearsing

    @property
    def interactive(self) -> bool:
        """Whether a person works with this run at a prompt, as in a terminal."""
        return self._run.root.options.get("interactive", False)

    @property
    def conversation(self) -> Conversation | None:
        """The front end's hold on this run's session, if it keeps the session between runs."""
        return self._run.runtime.conversations.get(self.session_id)

    @property
    def output_folders(self) -> list[Path]:
        """Where the whole output of this session's long results is."""
        return [Path(folder) for folder in self._run.projection.output_folders]

    @property
    def messages(self) -> list[Message]:
        return self._run.projection.history()

    @property
    def context_tokens(self) -> int:
        """About how large the next request is."""
        return self._run.projection.tokens()

    @property
    def window(self) -> int | None:
        """The most tokens that the run's model takes, if that is known."""
        return getattr(getattr(self._run, "model", None), "window", None)

    @property
    def model(self) -> Model:
        """The run's model. A handler of PreModelCall may send a request to another."""
        if not hasattr(self._run, "model"):  # a command runs without one
            raise ConfigError("No model is ready. Set a key, or choose a model with /model.")
        return self._run.model

    @property
    def status(self) -> SessionStatus:
        """The session's model, effort, mode, size and cost."""
        return status_of(self._run)

    @property
    def entries(self) -> Sequence[Entry]:
        """The entries on the session's current branch. Old ones are read on demand, so search from the end."""
        return self._run.session.path[:]

    @property
    def prompt_entry(self) -> PromptEntry | None:
        """The sections and tools in force, without a search through `entries`. None until the prompt is built."""
        return self._run.projection.prompt

    @property
    def tree(self) -> SessionTree:
        """The entries of every branch, with their labels."""
        return self._run.session.tree()

    @property
    def state(self) -> dict[str, Any]:
        """This plugin's own JSON data. Changes are stored in the session, so they follow resumes and forks."""
        return self._run.state_of(self.plugin)

    @property
    def spent(self) -> Spent:
        return Spent(**vars(self._run.spent))

    def add_spent(self, spent: Spent) -> None:
        """Count tokens and cost that no request of this run's accounts for, here and in the runs above."""
        for account in self._run.accounts():
            account.include(spent)

    def take_unreported(self) -> Spent:
        """What was spent after the outermost run had its result, as by a detached child. It is handed out once."""
        root = self._run.root
        if (late := root.unreported) is not None:
            root.unreported = Spent()
        return late or Spent()

    @property
    def root(self) -> Context:
        """This plugin's view of the outermost run, which is this one unless another started it."""
        return self._run.root.context_for(self.plugin)

    def record(self, kind: str, data: Any = None) -> None:
        """Store a custom entry, which the model does not see."""
        run, snapshot = self._run, clean_json(data)
        self._count_record("ctx.record")
        run.outlet.post("ctx.record", lambda: run.append(CustomEntry, plugin=self.plugin, kind=kind, data=snapshot))

    def _count_record(self, what: str) -> None:
        if self._run.records_in_a_row >= MAX_RECORDS_IN_A_ROW:
            raise ConfigError(f"{what} is refused after {MAX_RECORDS_IN_A_ROW:,} records with no other entry.")
        self._run.records_in_a_row += 1

    def progress(self, text: str) -> None:
        """From a tool: show the user how the call is going."""
        if self._call is None:
            raise ConfigError("Only a tool can report progress. Use ctx.notify instead.")
        check_length(text, "The progress")
        self._scope.outlet.post_event(ToolProgress(call_id=self._call.id, tool=self._call.name, text=text))

    def add_env(self, variables: Mapping[str, str]) -> None:
        """Set variables in `ctx.env` for the rest of this run, and for the runs that it starts from now on."""
        self._run.added_env.update(variables)

    def steer(self, text: str) -> None:
        """Queue a message, as the user's own, for as soon as the current turn's tools have finished."""
        self._run.queue_message("steering", text)

    def follow_up(self, text: str) -> None:
        """Queue a message, as the user's own, for when the run would otherwise end."""
        self._run.queue_message("follow_up", text)

    def begin_with(self, text: str) -> None:
        """From a handler of SessionStart: send this first, as the user's own. The run's prompt, if any, follows up."""
        check_length(text)
        self._run.first_message = text.strip()

    @property
    def title(self) -> str:
        """What lists of sessions call this one, in place of its first prompt. It may be set, and may be empty."""
        return str(self._run.state_of(TITLE).get("text", ""))

    @title.setter
    def title(self, text: str) -> None:
        self._run.state_of(TITLE)["text"] = one_line(text, 200)

    def in_background(self, task: asyncio.Task[Any], **about: str) -> None:
        """List work of this session in `background_tasks` until it ends. Give its `id`, `type` and `description`."""
        tasks = self._run.runtime.background
        tasks[task] = self._run.root.session_id, {**about, "status": "running"}
        task.add_done_callback(tasks.pop)

    @property
    def background_tasks(self) -> list[dict[str, str]]:
        return [about for id, about in list(self._run.runtime.background.values()) if id == self._run.root.session_id]

    def refresh_prompt(self) -> None:
        """Choose the tools and compute the prompt's sections again before the next request."""
        self._run.prompt_is_stale = True

    async def find_model(self, name: str) -> Model:
        """The model with this name or alias. Raises `ConfigError` if no provider can supply it."""
        return await find_model(self._run, name)

    def switch_model(self, model: str | Model) -> None:
        """Use another model from the next request on."""
        self._run.model_choice = model

    async def choose(self, **wanted: Unpack[Choices]) -> None:
        """In the user's name, choose the model, effort or mode for the rest of the outermost run's session."""
        await make_choices(self._run.root, await checked(self._run.root, wanted))

    @property
    def chosen(self) -> set[str]:
        """Which of "model", "effort" and "mode" the user has chosen on this branch."""
        return set(self._run.projection.state.get("host", ()))

    def can_add_tool(self, name: str) -> bool:
        """Whether the model can be shown this tool with no loss of the prompt cache."""
        tool, projection = self.tool(name), self._run.projection
        specs = [*projection.declared.values(), *([tool.spec_among((name,))] if tool else ())]
        return projection.model is None or can_append(self._run, specs)

    def hold_reply(
        self, until: Awaitable[object] | None = None, *, shown_as: Callable[[str], Awaitable[str]] | None = None
    ) -> None:
        """From an async handler of TurnStart or PreModelCall: show none of the reply, and run no call, for now.

        `until` is a check of the prompt, which runs beside the request. If it raises, that error ends the run, and
        the prompt is withdrawn. With no `until`, the text is shown once PostModelCall's handlers have passed it,
        or in its place what `shown_as(text)` returns.
        """
        run = self._run
        if until is None:
            run.hold.whole, run.hold.shown_as = True, shown_as or run.hold.shown_as
            return

        def interrupt_on_failure(check: asyncio.Future[object]) -> None:
            if not check.cancelled() and (error := check.exception()):
                run.interrupt(Ending.of(error, self.plugin))

        run.hold.checks.append(asyncio.ensure_future(until))
        run.hold.checks[-1].add_done_callback(interrupt_on_failure)

    def end_run(self, reason: str | HookhostError, status: Status = "blocked") -> None:
        """End the run at once, interrupting any request or tool. An error is raised to the caller as it is."""
        run = self._run
        ending = Ending(status, reason, self.plugin) if isinstance(reason, str) else Ending.of(reason, self.plugin)
        run.outlet.ending = run.outlet.ending or ending
        run.outlet.loop.call_soon_threadsafe(run.interrupt, ending)

    async def add_context(self, text: str, *, pinned: bool = False) -> None:
        """What the reply `AddContext` does, for a tool or a command. During a turn, it follows the results."""
        self._count_record("ctx.add_context")
        await self._run.tell_model(text, self.plugin, pinned=pinned)

    async def replace_messages(self, messages: Sequence[Message], reason: str) -> None:
        """From a command: change what the model sees from here on. During a turn, rewrite TransformContext instead."""
        await change_context(self._run, tuple(messages), self.plugin, reason)

    async def go_to(self, entry: str) -> None:
        """From a command: go on from this entry or label. The branch left behind stays in the log."""
        if self._call or self._run.last_request or self._run.steps:
            raise ConfigError("Only a command can move in the session, before the run's first turn.")
        await go_to(self._run, entry)

    async def label(self, name: str, entry: str | None) -> None:
        """Name an entry. None removes the label."""
        await self._run.append(LabelEntry, name=name, target=self.tree.label(name, entry).target)

    async def warm_cache(self) -> bool:
        """Have the provider keep the latest request in its cache for longer. False means that it cannot."""
        if reply := await warm_cache(self._run):
            self.record("cache warmed", {"usage": reply.usage, "cost": reply.cost})
        return reply is not None

    async def call_tool(self, name: str, input: dict[str, Any], *, ask: bool = True) -> ToolResult:
        """Call one of the agent's tools, or any registered one. The call passes every gate, and is logged.

        Without `ask`, a call that needs approval is denied.
        """
        with Cascade(f"A call to {name}"):
            return await call_for_plugin(self._run, self.plugin, name, input, ask=ask)

    async def hand_off(
        self, agent: str, input: dict[str, Any] | None = None, *, prepare: Callable[[], object] | None = None
    ) -> None:
        """Pass the conversation to the agent of this name, once the current turn is over.

        Raises `ToolError` if PreHandoff, which gets `input`, refuses. `prepare` runs after that, and may raise too.
        """
        await offer(self._run, agent, input or {}, prepare)

    async def run_agent(self, agent: Agent, prompt: str, *, aside: bool = False) -> Result:
        """Run an agent in a session of its own, under this run's gates and budget, by default on its model.

        An `aside` gets no plugin's prompt sections, no Stop handlers and no guardrails. It takes none of the turns,
        and listeners do not see it.
        """
        # The depth of other agents is the user's to choose.
        with Cascade(f"A question to agent {agent.name}") if aside else contextlib.nullcontext():
            result = await start_run(self._run, agent, prompt, {}, aside=aside, call=self._call)
        if not result.done:
            error = RunBlockedError(f"Agent {agent.name} did not finish. {result.reason}")
            error.result = result
            raise error
        return result
