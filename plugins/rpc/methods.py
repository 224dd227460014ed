"""What a client can call. A method's types and docstring go into the schema."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, get_type_hints

from pydantic import BaseModel

from hookhost import ConfigError, Conversation, Launch, RpcStream, Run, RunOptions, Server, SessionStatus, did_you_mean
from hookhost.events import Event, ToolProgress

from . import protocol as p
from .peer import Method, Peer
from .questions import Questions

METHODS: dict[str, Callable[..., Any]] = {}


def method[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    def listed(function: F) -> F:
        METHODS[name] = function
        return function

    return listed


def types_of(function: Callable[..., Any]) -> tuple[type[BaseModel], type[BaseModel]]:
    hints = get_type_hints(function)
    return hints["params"], hints["return"]


async def serve(launch: Launch) -> int:
    async with Server(launch) as server:
        peer = Peer(server.stream)
        service = Service(server, peer)
        launch.listener = functools.partial(service.tell, None)
        await peer.listen(
            {name: Method(types_of(each)[0], functools.partial(each, service)) for name, each in METHODS.items()}
        )
        # Every request that came in time gets its response. A run goes on for as long as somebody waits for that.
        while peer.working:
            for chat in server.sessions.values():
                if server.stream.ended and chat.run and chat.run.takes_messages:
                    chat.run.abort()
            await asyncio.wait(peer.working, timeout=0.05)
    return server.exit_status


class Service:
    def __init__(self, server: Server, peer: Peer) -> None:
        self._server, self._peer = server, peer
        self._questions = Questions(server, peer)
        self._client = p.Hello()

    def tell(self, session_id: str | None, event: Event[Any]) -> None:
        if not (self._server.stream.congested and type(getattr(event, "event", event)) is ToolProgress):
            self._peer.notify("event", {"session_id": session_id, "event": event.as_line()})

    @method("initialize")
    async def initialize(self, params: p.Hello) -> p.Welcome:
        """Say what the client can do. Without this, it is asked nothing."""
        self._client, launch = params, self._server.launch
        launch.answer = self._questions.answer if "question" in params.answers else None
        launch.trust = self._questions.trust if "trust" in params.answers else None
        return p.Welcome(protocol=p.VERSION, max_line_bytes=RpcStream.MAX_LINE)

    @method("session/open")
    async def open(self, params: p.Opening) -> SessionStatus:
        """Begin a session, or take up a stored one."""
        return await (await self._open(params)).status()

    @method("session/prompt")
    async def prompt(self, params: p.Prompt) -> p.Outcome:
        """Run a prompt or a slash command. The response comes when the run ends, however it does."""
        id, approves = params.session_id, "approval" in self._client.answers
        chat = self._server.sessions.get(id or "") or await self._open(p.Opening(session_id=id))
        run = await chat.start_in_turn(
            params.text,
            images=params.images,
            commands=params.commands,
            interactive=self._client.interactive,
            can_use_tool=functools.partial(self._questions.approve, chat.id) if approves else None,
        )
        result = await run.outcome()
        return p.Outcome(**{name: getattr(result, name) for name in p.Outcome.model_fields})

    @method("session/steer")
    async def steer(self, params: p.Queued) -> p.Nothing:
        """Queue a message for as soon as the current turn's tools have finished."""
        (await self._run(params)).steer(params.text)
        return p.Nothing()

    @method("session/follow_up")
    async def follow_up(self, params: p.Queued) -> p.Nothing:
        """Queue a message for when the run would otherwise end."""
        (await self._run(params)).follow_up(params.text)
        return p.Nothing()

    @method("session/abort")
    async def abort(self, params: p.InSession) -> p.Aborted:
        """Stop the run, if there is one, and get back the messages that were queued. It has ended by the response."""
        if (run := await self._chat(params).latest_run()) is None:
            return p.Aborted(was_running=False, queued=())
        queued = run.abort()
        await asyncio.wait([run.task])
        return p.Aborted(was_running=True, queued=tuple(queued))

    @method("session/choose")
    async def choose(self, params: p.Choice) -> SessionStatus:
        """Change the model, effort or mode for the rest of the session, during a run or between two."""
        chat = self._chat(params)
        if not (wanted := params.model_dump(exclude={"session_id"}, exclude_none=True)):
            raise ConfigError("Give a model, an effort or a mode.")
        await chat.choose(**wanted)
        return await chat.status()

    @method("session/compact")
    async def compact(self, params: p.Compacting) -> p.Outcome:
        """Summarise the older messages, between two runs."""
        if "compact" not in self._chat(params).commands:
            raise ConfigError("The compaction plugin is not loaded.")
        return await self.prompt(p.Prompt(session_id=params.session_id, text=f"/compact {params.focus}"))

    @method("session/fork")
    async def fork(self, params: p.Forking) -> SessionStatus:
        """Open a copy of the session."""
        id = self._chat(params).id
        folder = await self._server.folder_of(id)
        copy = await self._server.open(folder, session=id, fork=True, from_entry=params.entry)
        return await self._adopt(copy).status()

    @method("session/status")
    async def status(self, params: p.InSession) -> SessionStatus:
        """The session's model, effort, mode, size and cost."""
        return await self._chat(params).status()

    @method("session/entries")
    async def entries(self, params: p.InSession) -> p.Entries:
        """The log of the current branch, with its messages."""
        return p.Entries(entries=tuple(await self._chat(params).entries()))

    @method("session/commands")
    async def commands(self, params: p.InSession) -> p.Commands:
        """The slash commands that a prompt can name."""
        return p.Commands(
            commands=tuple(
                p.CommandInfo(name=name, description=each.description, argument_hint=each.argument_hint)
                for name, each in sorted(self._chat(params).commands.items())
            )
        )

    @method("session/list")
    async def sessions(self, params: p.Listing) -> p.Sessions:
        """Stored sessions, the latest first."""
        folder = self._server.folder(params.cwd) if params.cwd else None
        running = {id for id, chat in self._server.sessions.items() if chat.run}
        return p.Sessions(
            sessions=tuple(
                p.SessionInfo(
                    session_id=each.header.id,
                    cwd=each.header.cwd,
                    updated=each.updated,
                    first_prompt=each.first_prompt,
                    title=each.title,
                    running=each.header.id in running,
                )
                for each in await self._server.launch.host.store.summaries(folder, params.limit)
            )
        )

    @method("session/close")
    async def close(self, params: p.InSession) -> p.Nothing:
        """Abort any run, and let go of the session. It stays stored."""
        await self._server.close(self._chat(params).id)
        return p.Nothing()

    @method("reload")
    async def reload(self, params: p.Nothing) -> p.Nothing:
        """Load what has changed, in every open project. One in which that fails stays as it was."""
        outcomes = await asyncio.gather(*(host.reload() for host in self._server.hosts), return_exceptions=True)
        for failure in filter(None, outcomes):
            raise failure
        return p.Nothing()

    async def _open(self, params: p.Opening) -> Conversation:
        server, id = self._server, params.session_id
        folder = server.folder(params.cwd) if id is None else await server.folder_of(id, params.cwd)
        await server.offer_trust(folder)
        options: RunOptions = {"start_with": params.agent} if params.agent else {}
        return self._adopt(await server.open(folder, **options | {"session": id}))

    def _adopt(self, chat: Conversation) -> Conversation:
        chat.options["listener"] = functools.partial(self.tell, chat.id)
        return chat

    def _chat(self, params: p.InSession) -> Conversation:
        id, open = params.session_id, self._server.sessions
        if id not in open:
            raise ConfigError(f"No open session has the id {id}.{did_you_mean(id, open) or ' Call session/open.'}")
        return open[id]

    async def _run(self, params: p.InSession) -> Run:
        if (run := await self._chat(params).latest_run()) is None:
            raise ConfigError("No run is under way. Send the message with session/prompt.")
        return run
