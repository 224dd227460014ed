"""Turning text into vectors: with a local model, through a provider, or by the caller's own function."""

import asyncio
import importlib.util
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hookhost import ConfigError, expand_home

from .database import Vector
from .local import Local

DEFAULT = "local/Xenova/all-MiniLM-L6-v2"
INSTALL = "Install hookhost with its extra `embeddings`, or name a provider's model in memory.embedder."
MAX_CHARACTERS = 2000
PROVIDER_SECONDS = 30
PROBE = "Which 3 trains left Zürich for 北京?"
Choice = str | Callable[[list[str]], Any]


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
    def __init__(self, choice: Choice, env: Mapping[str, str], notify: Callable[[str], object]) -> None:
        self.name = choice if isinstance(choice, str) else getattr(choice, "__qualname__", type(choice).__name__)
        self._probe: Vector | None = None
        self._function: Callable[[list[str]], Any]
        if not isinstance(choice, str):
            self._function = choice
        elif choice.startswith("local/"):
            cache = Path(env.get("XDG_CACHE_HOME") or expand_home("~/.cache"), "hookhost/models")
            self._function = Local(choice.removeprefix("local/"), cache, notify)
        else:
            self._function = lambda texts: _from_provider(choice, texts)

    @property
    def is_loaded(self) -> bool:
        return self._probe is not None

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """The model behind a provider's name or a function can change at any time. A loaded local one cannot."""
        known = self._probe if isinstance(self._function, Local) else None
        given = [*(text[:MAX_CHARACTERS] for text in texts), *[PROBE] * (known is None)]
        if known is not None and not texts:
            return Vectors(known, [])
        made = await asyncio.to_thread(self._function, given)
        vectors = await asyncio.to_thread(self._checked, await made if inspect.isawaitable(made) else made, len(given))
        self._probe = vectors.pop() if known is None else known
        return Vectors(self._probe, vectors)

    def _checked(self, made: Any, count: int) -> list[Vector]:
        import numpy as np

        vectors = np.array(list(made), np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
            raise ConfigError(f"{self.name} did not return one vector of finite numbers for each text.")
        return list(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def _from_provider(model: str, texts: list[str]) -> list[Any]:
    # Without these, importing litellm starts downloads and loads the working folder's .env, which nobody has trusted.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True
    response = litellm.embedding(model=model, input=texts, timeout=PROVIDER_SECONDS, max_retries=0)
    return [each["embedding"] for each in sorted(response.data, key=lambda each: each["index"])]
