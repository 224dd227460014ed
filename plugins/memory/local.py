"""A local embedding model, and its download."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hookhost import ConfigError, expand_home

ONNX_FILE = "onnx/model.onnx"
SMALL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
BAR = "{percentage:3.0f}% |{bar:20}| {n_fmt}B of {total_fmt}B"
BAR_STEPS = 5
LEAST_SHOWN_BYTES = 10_000_000  # the total grows as files begin, and the small ones would fill the bar at once
Notify = Callable[[str], object]
_listing = threading.Lock()  # fastembed's list of models belongs to the process

# Mirrors advise a timeout of decades. The hub's client reads it on import, and cannot connect with one over 24 days.
DAY = 86_400
if (_timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal() and int(_timeout) > DAY:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(DAY)


class Local:
    """One of fastembed's models; or a folder or a Hugging Face repository with `onnx/model.onnx` and mean pooling."""

    def __init__(self, name: str, cache: Path, notify: Notify) -> None:
        self._name, self._cache, self._notify = name, cache, notify
        self._is_folder = name.startswith(("/", "~", "."))
        self._loading = threading.Lock()
        self._model: Any = None

    def __call__(self, texts: list[str]) -> list[Any]:
        with self._loading:
            self._model = self._model or self._load()
        return list(self._model.embed(texts, batch_size=1))  # on a CPU, padding costs more than batches save

    def warm_up(self) -> None:
        """Load it, unless that needs a download."""
        if self._is_folder or self._is_downloaded():
            self([])

    def _is_downloaded(self) -> bool:
        repository, files = _source(self._name)
        return self._size(repository, files[0]) is not None

    def _load(self) -> Any:
        from fastembed import TextEmbedding

        name, source = self._name, _source(self._name)
        options: dict[str, Any] = {"cache_dir": str(self._cache), "threads": 1, "local_files_only": True}
        if self._is_folder:
            return TextEmbedding(name, specific_model_path=str(expand_home(name)), **options)
        if self._is_downloaded():  # otherwise fastembed would log errors
            with contextlib.suppress(Exception):  # a file may be missing, or cut short
                return TextEmbedding(name, **options)
        self._download(*source)
        return TextEmbedding(name, **options)

    def _download(self, repository: str, files: list[str]) -> None:
        """fastembed would do it too, but shows progress only if standard error is a terminal."""
        from huggingface_hub import RepoFile, constants, list_repo_tree, model_info, snapshot_download

        model_info(repository, timeout=constants.HF_HUB_ETAG_TIMEOUT)  # the other calls would wait for ever
        tree = list_repo_tree(repository, recursive=True)
        sizes = {each.path: each.size for each in tree if isinstance(each, RepoFile) and each.path in files}
        if files[0] not in sizes:
            raise ConfigError(f"The repository {repository} has no {files[0]}.")
        found = {file: self._size(repository, file) for file in sizes}
        if found != sizes:
            self._notify(f"Downloading the embedding model {self._name} into {self._cache}. This happens once.")
            snapshot_download(
                repository,
                allow_patterns=list(sizes),
                cache_dir=self._cache,
                force_download=any(found[file] not in (None, sizes[file]) for file in sizes),
                tqdm_class=None if sys.stderr.isatty() else _bar_in_notices(self._notify),
            )

    def _size(self, repository: str, file: str) -> int | None:
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(repository, file, self._cache)
        return Path(path).stat().st_size if isinstance(path, str) else None


def _source(name: str) -> tuple[str, list[str]]:
    """The model's repository and files, its own first. One that fastembed does not know is added to its list."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    with _listing:
        for each in TextEmbedding.list_supported_models():
            if each["model"].lower() == name.lower():
                return each["sources"]["hf"], [each["model_file"], *each["additional_files"], *SMALL_FILES]
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0, model_file=ONNX_FILE)
    return name, [ONNX_FILE, *SMALL_FILES]


def _bar_in_notices(notify: Notify) -> Any:
    """For a front end that draws the screen itself, or has none."""
    from tqdm import tqdm

    shown: set[int] = set()

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"mininterval": 0, "miniters": 1, "leave": False})

        def display(self, *_: Any, **__: Any) -> None:
            if (self.total or 0) >= LEAST_SHOWN_BYTES and (step := self.n * BAR_STEPS // self.total) not in shown:
                shown.add(step)
                notify(self.format_meter(self.n, self.total, 0, unit_scale=True, bar_format=BAR))

    return Bar
