"""One server's life: starting it, following its lists, and starting it again."""

import asyncio
import contextlib
import contextvars
import functools
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hookhost import Command, Context, Tool, ToolError, describe

from .entry import Entry

if TYPE_CHECKING:
    from mcp import Client

    from .client import Link


CLOSE_SECONDS = 8  # the mcp package gives a child 2 s to exit, and 2 s more after SIGTERM
RETRY_SECONDS = (5, 15, 60, 300)


@dataclass(frozen=True)
class Offer:
    """What a server has. `tokens` is the size of each tool's definition. `problems` say what was left out."""

    tools: list[Tool] = field(default_factory=list)
    tokens: dict[str, int] = field(default_factory=dict)
    prompts: dict[str, Command] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class Connection:
    """One task owns the client, because it has to be closed where it was opened. Calls come from any task.

    A server that stops keeps its offer, so the prompt does not change, and the next call starts it again.
    """

    def __init__(self, entry: Entry, settings: Any, home: Path | None, changed: Callable[[Connection], None]) -> None:
        self.entry, self.settings, self.home, self._changed = entry, settings, home, changed
        self.state: Literal["not started", "starting", "connected", "stopped", "failed", "closed"] = "not started"
        self.problem = ""
        self.offer = Offer()
        self._link: Link | None = None
        self._owners: set[asyncio.Task[None]] = set()
        self._attempt_over, self._wait_over = asyncio.Event(), asyncio.Event()
        self._failures, self._retry_at, self._quick_failure = 0, 0.0, False

    def start_if_due(self) -> None:
        if self.state == "not started" or (self.state == "failed" and time.monotonic() >= self._retry_at):
            self._start()

    async def settled(self) -> None:
        """Until the server is up or has failed, or `start_wait` has passed since its first start."""
        await self._wait_over.wait()

    async def ready(self) -> Link:
        """Starts the server if need be. Raises `ToolError` if it does not come up."""
        if self.state in ("not started", "stopped", "failed"):
            self._start()
        await self._attempt_over.wait()
        if self._link is None:
            raise ToolError(f"The MCP server {self.entry.name} is not available. {self.problem}".strip())
        return self._link

    async def request[T](self, ctx: Context, send: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `ToolError`. A request is sent again only if the server said that it no longer knows the session."""
        link = await self.ready()
        try:
            return await link.request(ctx, send)
        except ToolError:
            if not link.forgotten:
                raise
        return await (await self.ready()).request(ctx, send)

    async def restart(self) -> None:
        self.state, self.problem = "stopped", "It is being restarted."
        await self._stop()
        with contextlib.suppress(ToolError):  # `state` says how it went
            await self.ready()

    async def close(self) -> None:
        self.state, self.problem = "closed", "It was closed."
        await self._stop()

    def publish(self, offer: Offer) -> None:
        self.offer = offer
        self._changed(self)

    def lose(self, link: Link, problem: str) -> None:
        if self._link is link:
            self._link, self.state, self.problem = None, "stopped", problem

    def warnings(self) -> Iterator[str]:
        yield from (f"{name} is not set, so ${{{name}}} stays as it is written." for name in self.entry.unset)
        yield from self.offer.problems
        if self.state == "failed":
            yield self.problem
        elif self.state == "starting" and not self.offer.tools and not self._failures:
            yield f"It is not up after {self.settings.start_wait:g} s (mcp.start_wait). Its tools come when it is."

    def _start(self) -> None:
        if self.state == "failed" and self._quick_failure:  # one that was slow is not waited for again
            self._wait_over = asyncio.Event()
        self.state, self._attempt_over = "starting", asyncio.Event()
        # In a context of its own: the server outlives the run, with its trace and deadlines, that happened to start it.
        owner = asyncio.create_task(self._own(self._attempt_over, self._wait_over), context=contextvars.Context())
        self._owners.add(owner)
        owner.add_done_callback(functools.partial(self._owner_ended, self._attempt_over, self._wait_over))

    def _owner_ended(self, attempt_over: asyncio.Event, wait_over: asyncio.Event, owner: asyncio.Task[None]) -> None:
        self._owners.discard(owner)
        attempt_over.set()
        wait_over.set()

    async def _own(self, attempt_over: asyncio.Event, wait_over: asyncio.Event) -> None:
        link = None
        try:
            link = (await asyncio.to_thread(_import_link))(self)
            timer = asyncio.get_running_loop().call_later(self.settings.start_wait, wait_over.set)
            async with link.opened():
                timer.cancel()
                if self.state == "starting":
                    self._link, self.state, self.problem, self._failures = link, "connected", "", 0
                attempt_over.set()
                wait_over.set()
                await link.follow()
                self.lose(link, "It stopped.")
        except Exception as error:
            problem = link.explain(error) if link else describe(error)
            if attempt_over.is_set() and link:
                self.lose(link, problem)
            elif self.state == "starting":
                self.state, self.problem, self._quick_failure = "failed", problem, not wait_over.is_set()
                self._retry_at = time.monotonic() + RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
                self._failures += 1
                self._changed(self)

    async def _stop(self) -> None:
        self._link, owners = None, set(self._owners)
        # The second round is for a remote server that does not answer the end of its session.
        for _ in range(2):
            for owner in owners:
                owner.cancel()
            if owners:
                _, owners = await asyncio.wait(owners, timeout=CLOSE_SECONDS)


def _import_link() -> type[Link]:
    """Importing `mcp` takes about a second, so a thread does it."""
    from .client import Link

    return Link
