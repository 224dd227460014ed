"""One attempt at talking to a server, from the handshake to its end."""

import asyncio
import contextlib
import logging
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from hookhost import Context, HookhostError, ToolError, describe, one_line, printable

from .connection import Connection
from .elicitation import Questions
from .listing import Listing
from .oauth import authorization
from .transports import Transport

RELIST_SECONDS = 0.2  # between two listings, however often a server announces changes
CATCH_UP_SECONDS = 1
RELISTEN_SECONDS = 5
CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)

# With no handler of their own, these would print a server's raw text, with a traceback, on the user's screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Link:
    """`forgotten` means that the server refused a request because it no longer knows this session."""

    def __init__(self, connection: Connection, auth: httpx2.Auth | None = None) -> None:
        self._connection, self._entry = connection, connection.entry
        self._transport = Transport(self._entry, auth or authorization(self._entry, connection.home), self._end)
        self._questions, self._listing = Questions(self._entry.name), Listing(connection)
        self._news, self._up_to_date = asyncio.Event(), asyncio.Event()
        self._up_to_date.set()
        self._ended = self.forgotten = False

    @contextlib.asynccontextmanager
    async def opened(self, *, timed: bool = True) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(self._connection.settings.start_timeout if timed else None):
                self._client = await self._shake_hands(stack)
                await self._subscribe(stack)
                self._connection.publish(await self._listing.fetch(self._client))
            yield

    async def follow(self) -> None:
        """Keep the lists up to date, until the server goes away."""
        while True:
            await self._news.wait()
            self._news.clear()
            if self._ended:
                await self._questions.idle()  # the calls under way get their own answers, or errors
                return
            with contextlib.suppress(Exception):  # the lists stay as they were
                async with asyncio.timeout(self._connection.settings.start_timeout):
                    self._connection.publish(await self._listing.fetch(self._client))
            if not self._news.is_set():
                self._up_to_date.set()
            await asyncio.sleep(RELIST_SECONDS)

    async def request[T](self, ctx: Context, send: Callable[[Client], Awaitable[T]]) -> T:
        name, milliseconds = self._entry.name, self._entry.fields.timeout
        seconds = milliseconds / 1000 if milliseconds else self._connection.settings.call_timeout
        try:
            async with asyncio.timeout(seconds) as clock:
                with self._questions.asked_of(ctx, clock):
                    answer = await send(self._client)
        except TimeoutError:
            raise ToolError(f"The MCP server {name} gave no answer within {seconds:g} s.") from None
        except Exception as error:
            if isinstance(error, SessionNotFoundError):
                self.forgotten = True
                self._end()
            lost = isinstance(error, ConnectionClosedError)
            doubt = " The call may or may not have taken effect." if lost else ""
            raise ToolError(f"MCP server {name}: {self.explain(error)}{doubt}") from None
        with contextlib.suppress(TimeoutError):  # a call that adds tools is usually followed by a call to one of them
            await asyncio.wait_for(self._up_to_date.wait(), CATCH_UP_SECONDS)
        return answer

    def explain(self, error: BaseException) -> str:
        """One line that is safe to show and to store."""
        if isinstance(error, BaseExceptionGroup):  # a closed connection only follows from whatever else went wrong
            error = error.split(ConnectionClosedError)[1] or error
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = self._entry.secrets.from_error(self._reason(error))
        return printable(one_line(text, 600))

    def _reason(self, error: BaseException) -> str:
        match error:
            case AuthorizationRequiredError():
                more = error.challenge.scopes if error.challenge and error.challenge.insufficient_scope else ()
                scopes = "".join(f" --scope {shlex.quote(each)}" for each in more)
                return f"It needs you to sign in: hookhost mcp login {self._entry.name}{scopes}"
            case TimeoutError():
                seconds = self._connection.settings.start_timeout
                return f"It did not start within {seconds:g} s (mcp.start_timeout).{self._last_words()}"
            case ConnectionClosedError(__cause__=httpx2.HTTPError() as cause):
                return self._reason(cause)
            case OAuthError(__cause__=OAuthError(__cause__=httpx2.DecodingError()) as reworded):
                return self._reason(reworded)
            case OAuthError(__cause__=httpx2.DecodingError() as cause):
                return f"{error}. {self._reason(cause)}"
            case ConnectionClosedError() if self._transport.status >= 400:
                return f"It answered with HTTP {self._transport.status}."
            case ConnectionClosedError():
                return f"It stopped.{self._last_words()}"
            case httpx2.HTTPStatusError():
                return f"It answered with HTTP {error.response.status_code}."
            case httpx2.DecodingError():
                return f"Its answer cannot be read: {error}."
            case httpx2.HTTPError():
                return f"{self._entry.target} cannot be reached: {describe(error)}."
            case MCPError() if self._transport.status >= 400:
                return f"{error} (HTTP {self._transport.status})."
            case MCPError() | OAuthError() | HookhostError():
                return str(error)
        return describe(error)

    def _last_words(self) -> str:
        # Hidden before it is cut, or half of a secret could be left.
        said = " ".join(self._entry.secrets.from_error(self._transport.errors.decode(errors="replace")).split())
        return f" Its standard error ends: {said[-400:]}" if said else ""

    def _note_change(self) -> None:
        self._up_to_date.clear()
        self._news.set()

    def _end(self) -> None:
        self._ended = True
        self._connection.lose(self, self.explain(ConnectionClosedError(types.CONNECTION_CLOSED, "")))
        self._news.set()

    async def _shake_hands(self, stack: contextlib.AsyncExitStack) -> Client:
        """On a stream, the handshake goes first: some older servers ignore, or die of, any other first request."""
        if self._entry.transport in ("stdio", "sse"):
            try:
                return await stack.enter_async_context(self._new_client("legacy"))
            except* MCPError as errors:
                if errors.subgroup(ConnectionClosedError):
                    raise
            self._ended = False
        return await stack.enter_async_context(self._new_client("auto"))

    def _new_client(self, mode: str) -> Client:
        async def notice(message: Any) -> None:
            if isinstance(message, CHANGES):
                self._note_change()

        return Client(
            self._transport.open(),
            mode=mode,
            client_info=types.Implementation(name="hookhost", version=version("hookhost")),
            message_handler=notice,
            elicitation_callback=self._questions.answer,
            elicitation_capabilities=types.ElicitationCapability(
                form=types.FormElicitationCapability(), url=types.UrlElicitationCapability()
            ),
            middleware=[self._listing.repair],
            validate_tool_results=False,  # by then the tool has run, and its text is still of use
            cache=None,
        )

    async def _subscribe(self, stack: contextlib.AsyncExitStack) -> None:
        """From 2026-07-28 on, a server announces changes only to a client that listens."""
        has = self._client.server_capabilities
        wanted = [bool(each and each.list_changed) for each in (has.tools, has.prompts, has.resources)]
        if self._client.protocol_version < "2026-07-28" or not any(wanted):
            return

        async def listen() -> None:
            with contextlib.suppress(MCPError):  # it refuses after all
                while True:
                    # Once it has agreed, an error is an outage.
                    with contextlib.suppress(Exception if listening.is_set() else SubscriptionLost):
                        async with self._client.listen(
                            tools_list_changed=wanted[0],
                            prompts_list_changed=wanted[1],
                            resources_list_changed=wanted[2],
                        ) as changes:
                            if listening.is_set():  # something may have changed in the gap
                                self._note_change()
                            listening.set()
                            async for _ in changes:
                                self._note_change()
                    await asyncio.sleep(RELISTEN_SECONDS)

        listening = asyncio.Event()
        task = asyncio.create_task(listen())
        stack.push_async_callback(lambda: asyncio.gather(task, return_exceptions=True))
        stack.callback(task.cancel)
        task.add_done_callback(lambda _: listening.set())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(listening.wait(), 1)
