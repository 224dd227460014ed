"""The methods that an editor calls."""

import datetime
import functools
import importlib.metadata
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

from hookhost import Context, HookhostError, Launch, RpcStream, Server, describe, one_line
from hookhost.events import Event, Notification, PluginFailed, PluginsReloaded, TrustRequest, UserQuestion

from .content import read_prompt
from .session import Session

INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR, NOT_FOUND = -32600, -32602, -32603, -32002


async def serve(launch: Launch) -> int:
    async with Server(launch) as server:
        agent = Agent(server)
        launch.listener, launch.answer, launch.trust = agent.tell, agent.answer, agent.trust
        await acp.run_agent(cast(acp.Agent, agent), Transport(server.stream, agent.introduce))
    return server.exit_status


class Transport:
    """The package's connection, on the host's stream."""

    def __init__(self, stream: RpcStream, introduced: Callable[[str], None]) -> None:
        self._stream, self._introduced = stream, introduced

    async def send(self, message: dict[str, Any]) -> None:
        self._stream.send(message)
        if id := (message.get("result") or {}).get("sessionId"):  # an editor drops news of a session that it lacks
            self._introduced(id)

    async def receive(self) -> dict[str, Any] | None:
        while isinstance(message := await self._stream.receive(), list):
            self._stream.send(RpcStream.error(None, INVALID_REQUEST, "This protocol has no batches."))
        return message

    async def close(self) -> None:
        self._stream.end()


def _explained[**P, T](method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """An editor shows an error's message, which would otherwise be only "Internal error"."""

    @functools.wraps(method)
    async def explained(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return await method(*arguments, **options)
        except (HookhostError, OSError) as error:
            raise acp.RequestError(INTERNAL_ERROR, describe(error)) from error

    return explained


class Agent:
    _editor: acp.Client

    def __init__(self, server: Server) -> None:
        self._server = server
        self._sessions: dict[str, Session] = {}
        self._log = server.launch.listener

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="hookhost", version=importlib.metadata.version("hookhost")),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                ),
            ),
        )

    @_explained
    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session = await self._open(self._folder(cwd), None, mcp_servers)
        return schema.NewSessionResponse(session_id=session.id, modes=await session.modes())

    @_explained
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        session = await self._open(await self._server.folder_of(session_id, cwd), session_id, mcp_servers)
        session.updates.retell(await session.chat.entries())
        session.introduce()
        return schema.LoadSessionResponse(modes=await session.modes())

    @_explained
    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        session = await self._open(await self._server.folder_of(session_id, cwd), session_id, mcp_servers)
        session.introduce()
        return schema.ResumeSessionResponse(modes=await session.modes())

    @_explained
    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        found = await self._server.launch.host.store.summaries(self._folder(cwd) if cwd else None)
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=each.header.id,
                    cwd=each.header.cwd,
                    title=one_line(each.name, 100),
                    updated_at=datetime.datetime.fromtimestamp(each.updated, datetime.UTC).isoformat(),
                )
                for each in found
            ]
        )

    async def close_session(self, session_id: str, **_: Any) -> None:
        self._session(session_id).cancel()
        del self._sessions[session_id]
        await self._server.close(session_id)

    @_explained
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self._session(session_id).chat.choose(mode=mode_id)

    @_explained
    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> schema.PromptResponse:
        return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(*read_prompt(prompt)))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    def introduce(self, session_id: str) -> None:
        if session := self._sessions.get(session_id):
            session.introduce()

    def tell(self, event: Event[Any]) -> None:
        """An event of a host, and of no session. It goes to the editor's log, and to the sessions at work."""
        self._log(event)
        for session in self._sessions.values():
            if isinstance(event, PluginsReloaded):
                session.list_commands()
            if session.chat.run and isinstance(event, Notification | PluginFailed | PluginsReloaded):
                session.updates.show(event)

    async def answer(self, question: UserQuestion, ctx: Context) -> str | None:
        session = self._sessions.get(self._server.session_of(ctx) or "")
        return await session.dialogs.answer(question) if session else None

    async def trust(self, request: TrustRequest) -> bool:
        """An editor takes questions only while a prompt is under way."""
        asked = (each for each in self._sessions.values() if each.is_prompted and each.project == Path(request.root))
        session = next(asked, None)
        return session is not None and await session.dialogs.trust(request)

    def _folder(self, cwd: str) -> Path:
        if not Path(cwd).is_absolute():
            raise acp.RequestError(INVALID_PARAMS, "cwd must be an absolute path.")
        return self._server.folder(cwd)

    async def _open(self, folder: Path, id: str | None, mcp_servers: Sequence[Any] | None) -> Session:
        chat = await self._server.open(folder, session=id, interactive=True)
        if chat.id not in self._sessions:
            self._sessions[chat.id] = Session(chat, folder, self._server, self._editor)
        self._sessions[chat.id].use_mcp_servers(mcp_servers or ())
        return self._sessions[chat.id]

    def _session(self, id: str) -> Session:
        if id not in self._sessions:
            raise acp.RequestError(NOT_FOUND, f"No open session has the id {id[:100]}.")
        return self._sessions[id]
