"""Signing in to a remote server. Only `hookhost mcp login` opens a browser; a run uses and refreshes its tokens."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import httpx2
from mcp.client.oauth import (
    AuthContext,
    AuthorizationHandler,
    Challenge,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
    client_credentials,
)

from hookhost import ConfigError, RunFailedError

from .connection import Connection
from .entry import Entry
from .limited import limit_body

STORE = "mcp/oauth-v1"  # the folder's name holds the version of the format
MAX_ANSWER_BYTES = 250_000  # just short of where the package would cut one off and say nothing


def authorization(entry: Entry, home: Path | None, handler: AuthorizationHandler | None = None) -> UserAuth | None:
    if entry.transport not in ("http", "sse"):
        return None
    url, given = entry.fields.url, entry.fields.oauth
    scopes = given.scopes.split() if isinstance(given.scopes, str) else given.scopes
    settings = ServerSettings(issuer=given.issuer, scopes=scopes)
    if given.callback_port:
        fixed = f"http://localhost:{given.callback_port}/callback"
        settings = replace(settings, redirect_uri=fixed, allow_fixed_redirect_uri=True)

    async def look_up(context: AuthContext) -> ServerSettings:
        nonlocal settings
        if given.client_id and not settings.client:
            issuer = given.issuer or await _issuer_of(url)
            client = RegisteredClient(issuer=issuer, client_id=given.client_id, client_secret=given.client_secret)
            machine = given.grant == "client_credentials"
            grant, wanted = (client_credentials, scopes or []) if machine else (None, scopes)
            settings = replace(settings, client=client, grant=grant, scopes=wanted)
        return settings

    app = OAuthApp(
        "hookhost",
        store=FileOAuthStore(home / STORE, encryption_key=None) if home else InMemoryOAuthStore(),
        authorization_handler=handler,
        client_metadata_url=given.client_metadata_url,
        server_settings=look_up,
        http_client_factory=_http_client,
    )
    return app.auth(url, user_id="local")


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(event_hooks={"response": [functools.partial(limit_body, MAX_ANSWER_BYTES)]})


async def _issuer_of(url: str) -> str:
    app = OAuthApp("hookhost", store=InMemoryOAuthStore(), http_client_factory=_http_client)
    found = await app.auth(url, user_id="local").discover()
    return found.authorization_server.issuer


async def sign_in(connection: Connection, scopes: Sequence[str]) -> None:
    """Connects, because the server's refusal says where to sign in, and for what."""
    from .client import Link

    entry, asked = connection.entry, False

    async def in_browser(auth: UserAuth, challenge: Challenge | None) -> None:
        nonlocal asked
        asked = True
        if scopes:
            params = dict(challenge.params if challenge else {})
            wanted = " ".join([*params.get("scope", "").split(), *scopes])
            params |= {"error": "insufficient_scope", "scope": wanted}
            challenge = Challenge(server_url=entry.fields.url, params=params)
        await authorize_in_browser(auth, challenge)

    auth = _remote(connection, in_browser)
    link = Link(connection, auth)
    try:
        async with link.opened(timed=False):
            pass
        if not asked and entry.fields.oauth.grant == "authorization_code":
            await auth.authorize()
    except Exception as error:
        raise RunFailedError(f"Signing in to {entry.name} failed. {link.explain(error)}") from None


async def sign_out(connection: Connection) -> bool:
    """Whether there were tokens."""
    auth = _remote(connection)
    try:
        had_tokens = await auth.get_tokens() is not None
    except OAuthError:  # its settings could not be looked up, which does not stop the deletion
        had_tokens = True
    await auth.delete_tokens()
    return had_tokens


def _remote(connection: Connection, handler: AuthorizationHandler | None = None) -> UserAuth:
    if (auth := authorization(connection.entry, connection.home, handler)) is None:
        raise ConfigError(f"{connection.entry.name} runs on this machine, so there is nothing to sign in to.")
    return auth
