"""Turning text into vectors: with a local model, through a provider, or by the caller's own function."""

import asyncio
import contextlib
import importlib.util
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hookhost import ConfigError, Spent, expand_home

from .database import Vector
from .local import Local
from .settings import Settings

DEFAULT = "local/Xenova/all-MiniLM-L6-v2"
INSTALL = "Install hookhost with its extra `embeddings` on Python 3.14, or name a provider's model in memory.embedder."
MAX_CHARACTERS = 2000
PROVIDER_SECONDS = 30
PROBE = "Which 3 trains left Zürich for 北京?"
Choice = str | Callable[[list[str]], Any]
Pay = Callable[[Spent], None]


def unpaid(spent: Spent) -> None:
    """For a caller that keeps no account."""


def chosen(setting: Choice | None) -> Choice | None:
    """None means keywords alone."""
    if setting is None:
        return DEFAULT if importlib.util.find_spec("fastembed") else None
    if isinstance(setting, str) and setting != "none" and not setting.partition("/")[2]:
        raise ConfigError(f"memory.embedder is none, local/NAME or PROVIDER/NAME, and not {setting}.")
    if isinstance(setting, str) and setting.startswith("local/") and not importlib.util.find_spec("fastembed"):
        raise ConfigError(f"memory.embedder: a local model needs fastembed. {INSTALL}")
    return None if setting == "none" else setting


class Vectors(NamedTuple):
    """All of length one. `probe` is that of a fixed text, and identifies the model that made the others."""

    probe: Vector
    of_texts: list[Vector]


class Embedder:
    def __init__(self, settings: Settings, env: Mapping[str, str], notify: Callable[[str], object]) -> None:
        choice = chosen(settings.embedder)
        assert choice is not None
        self.name = choice if isinstance(choice, str) else getattr(choice, "__qualname__", type(choice).__name__)
        self._probe: Vector | None = None
        self._function: Callable[[list[str]], Any] | _Provider
        if not isinstance(choice, str):
            self._function = choice
        elif choice.startswith("local/"):
            cache = Path(env.get("XDG_CACHE_HOME") or expand_home("~/.cache"), "hookhost/models")
            self._function = Local(choice.removeprefix("local/"), cache, notify)
        else:
            self._function = _Provider(choice, settings.embedder_url, settings.embedder_price)

    @property
    def is_loaded(self) -> bool:
        return self._probe is not None

    async def warm_up(self) -> None:
        """Imports and loading, which take seconds on a slow machine. A download is left to `embed`."""
        if not self.is_loaded and isinstance(self._function, Local | _Provider):
            await asyncio.to_thread(self._function.warm_up)

    async def embed(self, texts: Sequence[str], pay: Pay = unpaid) -> Vectors:
        """The model behind a provider's name or a function can change at any time. A loaded local one cannot."""
        known = self._probe if isinstance(self._function, Local) else None
        given = [*(text[:MAX_CHARACTERS] for text in texts), *[PROBE] * (known is None)]
        if known is not None and not texts:
            return Vectors(known, [])
        made = await self._call(given, pay)
        vectors = await asyncio.to_thread(self._checked, await made if inspect.isawaitable(made) else made, len(given))
        self._probe = vectors.pop() if known is None else known
        return Vectors(self._probe, vectors)

    async def _call(self, texts: list[str], pay: Pay) -> Any:
        if not isinstance(self._function, _Provider):
            return await asyncio.to_thread(self._function, texts)
        loop = asyncio.get_running_loop()

        def pay_in_loop(spent: Spent) -> None:  # from the thread, since a call that nobody waits for still costs
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(pay, spent)

        return await asyncio.to_thread(self._function, texts, pay_in_loop)

    def _checked(self, made: Any, count: int) -> list[Vector]:
        import numpy as np

        vectors = np.array(list(made), np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
            raise ConfigError(f"{self.name} did not return one vector of finite numbers for each text.")
        return list(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


@dataclass
class _Provider:
    """`price` is in US dollars for a million tokens."""

    model: str
    url: str | None
    price: float | None

    def warm_up(self) -> None:
        # Without these, importing litellm starts downloads and loads the working folder's .env, which nobody trusted.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        import litellm

        litellm.suppress_debug_info = True

    def __call__(self, texts: list[str], pay: Pay) -> list[Any]:
        self.warm_up()
        import litellm

        response = litellm.embedding(self.model, texts, api_base=self.url, timeout=PROVIDER_SECONDS, max_retries=0)
        cost = self._cost(response)
        pay(Spent(known_cost=cost or 0, all_priced=cost is not None))
        return [each["embedding"] for each in sorted(response.data, key=lambda each: each["index"])]

    def _cost(self, response: Any) -> float | None:
        import litellm

        if self.price is not None:
            tokens: int = response.usage.prompt_tokens if response.usage else 0
            return tokens * self.price / 1e6 if tokens or not self.price else None
        try:
            return litellm.completion_cost(response, self.model, call_type="embedding")
        except Exception:  # that is what it raises for a model with no price
            return None
