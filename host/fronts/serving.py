"""What every protocol server on standard input and output needs: its stream, its sessions, and their projects."""

import asyncio
import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

from ..errors import ConfigError, HookhostError
from ..events import TrustRequest
from ..loop.context import Context
from ..loop.conversation import Conversation
from ..loop.host import Host
from ..loop.options import RunOptions
from ..trust.project import locate_project, open_project
from ..trust.review import review
from .launch import Launch
from .signals import INTERRUPTED, stop_on_signals
from .stream import RpcStream


class Server:
    """Use it with `async with`. A signal or a closed pipe ends the stream, and leaving the block aborts every run.

    Each project gets one host, which stays open to the end. While the stream is congested, no run begins a turn.
    """

    def __init__(self, launch: Launch) -> None:
        if launch.prompt or launch.options.get("session") or launch.options.get("images"):
            raise ConfigError("This server takes its prompts, images and sessions from its client, not as arguments.")
        self.launch = launch
        self.sessions: dict[str, Conversation] = {}
        self.stream = RpcStream(launch.stdin.fileno(), launch.stdout.fileno())
        self._ctx = launch.host.context_for("host")
        self._hosts = {self._root_of(self.folder()): launch.host}
        self._open = contextlib.AsyncExitStack()
        self._opening, self._asking = asyncio.Lock(), asyncio.Lock()
        self._asked: dict[Path, object] = {}

    async def __aenter__(self) -> Self:
        self.launch.drain = self.stream.drain
        stop_on_signals(self.stream.interrupt)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.stream.end()
        await asyncio.gather(*map(self.close, list(self.sessions)))
        await self._open.aclose()
        await self.stream.flush()
        if self.stream.failure:
            raise HookhostError(f"Cannot write to standard output: {self.stream.failure}.")

    @property
    def exit_status(self) -> int:
        return INTERRUPTED if self.stream.interrupted else 0

    @property
    def hosts(self) -> list[Host]:
        return list(self._hosts.values())

    @property
    def patience(self) -> float:
        """How many seconds the client has to answer a question."""
        return float(self._ctx.settings.approval_timeout)

    def folder(self, given: str | None = None) -> Path:
        """A working folder as a client names it. By default, and for a relative one, it is the server's own."""
        try:
            if (folder := Path(self.launch.options.get("cwd") or ".", given or ".")).is_dir():
                return folder.resolve()
        except OSError:
            pass
        raise ConfigError(f"The working folder {given!r:.300} does not exist.")

    async def folder_of(self, session: str, otherwise: str | None = None) -> Path:
        """A session goes on where it began, under that project's guards, unless that folder is gone."""
        known = self.sessions.get(session)
        began = Path(str(known.options["cwd"]) if known else (await self._ctx.store.read(session)).header.cwd)
        return began if began.is_dir() else self.folder(otherwise)

    async def open(self, folder: Path, **options: Unpack[RunOptions]) -> Conversation:
        """A new session, or the one that the options name, in the host of the folder's project."""
        async with self._opening:
            if (root := self._root_of(folder)) not in self._hosts:
                self._hosts[root] = await self._open.enter_async_context(self.launch.host_for(folder))
        # `--agent` is for new sessions. Another goes on with the agent that holds it.
        given = self.launch.options | {"cwd": folder} | ({"start_with": None} if options.get("session") else {})
        opened = await self._hosts[root].conversation(self.launch.agent, **given | options)
        return self.sessions.setdefault(opened.id, opened)

    async def close(self, id: str) -> None:
        """Abort a session's run, and let go of the session."""
        closing = self.sessions.pop(id, None)
        while closing and (run := await closing.latest_run()):  # one that ended by itself lets the next begin
            run.abort()
            await asyncio.wait([run.task])
        if closing:
            await closing.leave()

    async def offer_trust(self, folder: Path) -> bool:
        """Ask, through `launch.trust`, about files that the project would load. False means that they stay out."""
        async with self._asking:
            project = open_project(folder, self._ctx.home)
            host = self._hosts.get(project.root)
            loaded = host.generation.project if host else None
            if not (project.snapshot.files or project.trust == "changed"):
                return True
            if not project.trusted and self.launch.trust and self._asked.get(project.root) != project.snapshot:
                if host and loaded and loaded.trusted:
                    await host.reload()  # this asks, and shows what changed
                elif await self.launch.trust(TrustRequest(root=str(project.root), review=review(project))):
                    assert project.approvals
                    project.approvals.grant(project.snapshot)
                    project = replace(project, trust="trusted")
                self._asked[project.root] = project.snapshot
            if host and loaded and project.trusted and not loaded.trusted:
                await host.reload()  # if that fails, so does the caller: a guard may be missing
            now = host.generation.project if host else project
            return project.trusted or (now is not None and now.trusted and now.snapshot == project.snapshot)

    @staticmethod
    def session_of(ctx: Context) -> str | None:
        """The id of the session in whose name a plugin asks. It is None outside a run."""
        with contextlib.suppress(ConfigError):
            return ctx.root.session_id
        return None

    def _root_of(self, folder: Path) -> Path:
        return locate_project(folder, self._ctx.home)[0]
