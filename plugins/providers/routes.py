"""Which codec and transport a model's name leads to."""

import asyncio
import importlib
import re
from collections.abc import Mapping
from pathlib import Path

from hookhost import ConfigError, Model, did_you_mean, nearest

from .catalogue import Facts, facts_of, known_names, price_of
from .clients import Clients
from .commands import ALIASES
from .http_transport import HttpTransport
from .messages_codec import API_VERSION, MessagesCodec
from .model import MessagesModel, MessagesTransport, Transport, WireModel
from .settings import Settings

Env = Mapping[str, str]

DEFAULTS = {
    "ANTHROPIC_API_KEY": ALIASES["sonnet"],
    "ANTHROPIC_AUTH_TOKEN": ALIASES["sonnet"],
    "OPENAI_API_KEY": "openai/gpt-6.2-sol",
    "GEMINI_API_KEY": "gemini/gemini-pro-latest",
    "DEEPSEEK_API_KEY": "deepseek/deepseek-v4-flash",
}
CLOUDS = {"bedrock": "bedrock", "vertex": "vertex", "vertex_ai": "vertex", "foundry": "foundry"}


async def route(name: str, settings: Settings, env: Env, clients: Clients) -> Model | str:
    if alias := settings.aliases.get(name) or ALIASES.get(name):
        return alias
    if name == "default":
        return _default(env)
    prefix, _, bare = name.partition("/")
    if not bare:
        raise ConfigError(f"The model {name} is not of the form PROVIDER/NAME.{_full_name(prefix, settings)}")

    price = price_of(name, settings.prices.get(name), long_cache=settings.cache == "1h")
    facts = facts_of(name)
    terms = price, settings.windows.get(name, facts.window), settings.stream_timeout
    if prefix not in settings.servers and (
        prefix in ("anthropic", "foundry") or (prefix in CLOUDS and "claude" in bare)
    ):
        transport = await _messages_transport(name, env, clients)
        return MessagesModel(name, MessagesCodec(name, facts, settings), transport, *terms)
    if prefix == "openai" and prefix not in settings.servers and _needs_responses(bare, facts):
        from .responses_codec import ResponsesCodec

        server = _compatible_server(prefix, "responses", settings, env, clients)
        return WireModel(name, ResponsesCodec(name, facts, settings), server, *terms)
    from .chat_codec import ChatCodec

    return WireModel(
        name, ChatCodec(name, facts, settings), await _chat_transport(name, settings, env, clients), *terms
    )


def _needs_responses(bare: str, facts: Facts) -> bool:
    """From GPT-5.4 on, Chat Completions refuses tools whenever the model reasons. Some models it does not serve."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?\b", bare)
    return facts.row.get("mode") == "responses" or bool(version and tuple(map(int, version.groups("0"))) >= (5, 4))


async def _messages_transport(name: str, env: Env, clients: Clients) -> MessagesTransport:
    prefix = name.partition("/")[0]
    if prefix == "anthropic" and (key := _key(env, "ANTHROPIC_API_KEY") or _key(env, "ANTHROPIC_AUTH_TOKEN")):
        return _anthropic_with_key(key, env, clients)
    if prefix == "anthropic" and not _has_login(env):
        raise ConfigError(f"The model {name} needs a key: set ANTHROPIC_API_KEY.")
    await _import_in_thread("sdk_transport")
    from .sdk_transport import SdkTransport

    return SdkTransport(clients, CLOUDS.get(prefix, prefix))


async def _chat_transport(name: str, settings: Settings, env: Env, clients: Clients) -> Transport:
    prefix = name.partition("/")[0]
    if prefix in settings.servers or prefix in ("openai", "ollama"):
        return _compatible_server(prefix, "chat/completions", settings, env, clients)
    await _import_in_thread("litellm_transport")
    from .litellm_transport import LitellmTransport

    return LitellmTransport(name, [*settings.servers, *CLOUDS])


def _default(env: Env) -> str:
    for variable, model in DEFAULTS.items():
        if env.get(variable, "").strip():
            return model
    if _has_login(env):
        return ALIASES["sonnet"]
    raise ConfigError(
        "No model is set. Export ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or name a model with "
        "--model PROVIDER/NAME or HOOKHOST_MODEL, such as ollama/qwen3. `hookhost demo` needs no key."
    )


def _full_name(bare: str, settings: Settings) -> str:
    if hint := did_you_mean(bare, [*ALIASES, *settings.aliases]):
        return hint
    makers_first = sorted(known_names(), key=lambda name: name.startswith(("anthropic/", "openai/", "gemini/")))
    full_names = {name.partition("/")[2]: name for name in makers_first}
    near = nearest(bare, full_names)
    return f" Did you mean {full_names[near]}?" if near else ""


def _anthropic_with_key(key: str, env: Env, clients: Clients) -> HttpTransport:
    custom = (line.partition(":") for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    headers = {"accept": "application/json", "anthropic-version": API_VERSION, "authorization": f"Bearer {key}"}
    headers |= {header.strip().lower(): value.strip() for header, colon, value in custom if colon}
    url = _joined(env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com", "v1/messages")
    return HttpTransport(clients, url, "ANTHROPIC_BASE_URL", headers, env)


def _compatible_server(prefix: str, path: str, settings: Settings, env: Env, clients: Clients) -> Transport:
    if server := settings.servers.get(prefix):
        base, source, variable = server.base_url, f"providers.servers.{prefix}.base_url", server.api_key_env
        needs_key = variable is not None
    elif prefix == "ollama":
        base, source, variable, needs_key = _ollama_url(env), "OLLAMA_HOST", "OLLAMA_API_KEY", False
    else:
        base, source, variable = (
            env.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            "OPENAI_BASE_URL",
            "OPENAI_API_KEY",
        )
        needs_key = not env.get("OPENAI_BASE_URL")
    key = _key(env, variable) if variable else None
    if needs_key and not key:
        raise ConfigError(f"Models of {prefix} need a key: set {variable}.")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return HttpTransport(clients, _joined(base, path), source, headers, env)


def _ollama_url(env: Env) -> str:
    """As in Ollama's own tools, the scheme and the port may be left out."""
    host = env.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return _joined(host.removesuffix("/v1"), "v1")


def _joined(base: str, path: str) -> str:
    start, mark, query = base.strip().partition("?")
    return f"{start.rstrip('/')}/{path}{mark}{query}"


def _key(env: Env, variable: str) -> str | None:
    key = env.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds a character that no key has. Copy the key again.")
    return key or None


def _has_login(env: Env) -> bool:
    """Whether the SDK has somewhere to look for credentials other than a key."""
    folder = Path(env.get("ANTHROPIC_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".config", "anthropic"))
    return (
        bool(env.get("ANTHROPIC_PROFILE") or env.get("ANTHROPIC_FEDERATION_RULE_ID")) or (folder / "configs").is_dir()
    )


async def _import_in_thread(module: str) -> None:
    """These imports take seconds, during which other runs must go on."""
    await asyncio.to_thread(importlib.import_module, f".{module}", __package__)
