"""Typed settings, layered from files, the environment and flags. Each value remembers where it was set."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_origin

from pydantic import BaseModel, Field, ValidationError

from ..contracts.data import MAX_JSON_DEPTH, Data
from ..contracts.toml import parse_toml
from ..errors import ConfigError, choices, nearest, one_line, place
from ..trust.folder import Folder

KeyPath = tuple[str, ...]


class SettingError(ConfigError):
    """A wrong setting. Its message starts with where it was set."""


class Joined:
    """Marks a list setting to which each layer adds, as in `Annotated[list[str], Joined]`."""


class Tightens:
    """Marks a list setting that can only restrict a run. It is joined, and an untrusted project may add to it."""


class Placed(Data):
    """An item of a joined list, as in `Annotated[tuple[Placed, ...], Joined]`, with where it was set.

    `folder` holds the file that it is from, and is None for a flag, a variable or code.
    """

    text: str
    place: str
    folder: Path | None = None


class HostSettings(Data):
    model: str | None = None
    disable: Annotated[tuple[str, ...], Joined] = ()
    require: Annotated[tuple[str, ...], Tightens] = ()
    tools: Annotated[tuple[str, ...], Joined] = ()
    prefer: dict[str, str] = Field(default_factory=dict)
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], str] = Field(default_factory=dict)
    max_retries: int = Field(5, ge=0)
    retry_delay: float = Field(0.5, ge=0)
    handler_deadline: float = Field(30, gt=0)
    load_deadline: float = Field(30, gt=0)
    approval_timeout: float = Field(600, gt=0)
    unanswered: Literal["deny", "defer", "wait"] = "deny"
    store: str | None = None
    max_runs: int | None = Field(None, gt=0)
    trace: bool = False
    max_tool_output: int = Field(50_000, ge=1000)


def canonical(name: str) -> str:
    """A plugin's name as it is compared: letter case, and - against _, make no difference."""
    return name.casefold().replace("-", "_")


class Layer(NamedTuple):
    tables: dict[str, dict[str, Any]]
    locate: Callable[[KeyPath], str]
    trusted: bool = True
    folder: Path | None = None
    text: str = ""

    def placed(self, path: KeyPath, items: Sequence[Any]) -> Iterator[Placed]:
        file, line, position = self.locate(path), 1, 0
        if self.text and (first := _line_of(self.text, path)):
            file, line = file.rpartition(":")[0], first
            position = sum(len(each) + 1 for each in self.text.split("\n")[: first - 1])
        for item in items:
            if isinstance(item, Placed):
                yield item
                continue
            if not isinstance(item, str):
                raise SettingError(f"{self.locate(path)}: {'.'.join(path)} takes text, not {item!r:.60}.")
            # Up to its first quote or backslash, an item is spelt in the file as it is here.
            if (found := self.text.find(start := re.split(r"[\"\\]", item)[0], position)) >= 0:
                line, position = line + self.text.count("\n", position, found), found + len(start)
            yield Placed(text=item, place=f"{file}:{line}" if self.text else file, folder=self.folder)

    def holds(self, path: KeyPath) -> int:
        """How many leading parts of a key path this layer has."""
        value: Any = self.tables
        for depth, key in enumerate(path):
            if not isinstance(value, dict) or key not in value:
                return depth
            value = value[key]
        return len(path)


def file_layer(folder: Folder, *, trusted: bool) -> Layer:
    path, text = folder.root / (folder.find("config.toml") or "config.toml"), folder.text("config.toml") or ""
    try:
        values = parse_toml(text) if text else {}
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise ConfigError(f"{place(path, int(line[1]) if line else None)}: this is not valid TOML: {error}.") from None
    return Layer(_as_tables(values), lambda keys: place(path, _line_of(text, keys)), trusted, folder.root, text)


def pair_layers(pairs: Mapping[str, Any], origin: str) -> list[Layer]:
    """Layers for `{"TABLE.KEY": value}` pairs, given in code or with a flag."""
    return [_pair_layer(_key_path(key), value, f"{origin} {key}") for key, value in pairs.items()]


def environment_layers(env: Mapping[str, str]) -> list[Layer]:
    """Layers for HOOKHOST_MODEL and each HOOKHOST_TABLE__KEY."""
    layers = []
    for name in sorted(name for name in env if name.startswith("HOOKHOST_") and env[name]):
        if name == "HOOKHOST_MODEL" or "__" in name:
            keys = name.removeprefix("HOOKHOST_").lower().split("__")
            layers.append(_pair_layer(keys, parse_value(env[name], name), name))
    return layers


def parse_value(text: str, where: str) -> Any:
    """A list, table or quoted string is TOML. Anything else stays text, for its setting's type to interpret."""
    try:
        return parse_toml(f"value = {text}")["value"] if text.startswith(("[", "{", '"')) else text
    except ValueError:
        raise ConfigError(f'{where}: {one_line(text, 80)} is not a TOML value. Write a list as ["a", "b"].') from None


class Settings:
    """Layers in rising order of precedence."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers

    def table[M: BaseModel](self, name: str, model: type[M]) -> M:
        """One plugin's table, merged and validated."""
        table = canonical(name)
        if any(layer.tables.get(table) for layer in self.layers):
            model.model_rebuild()  # a field that names a later class has no marks until then
        merged: dict[str, Any] = {}
        for layer in self.layers:
            for key, value in layer.tables.get(table, {}).items():
                marks = model.model_fields[key].metadata if key in model.model_fields else None
                if not layer.trusted and Tightens not in (marks or ()):
                    continue
                if marks is None:
                    near = nearest(key, model.model_fields)
                    hint = f" Did you mean {name}.{near}?" if near else choices(key, model.model_fields)
                    raise SettingError(f"{layer.locate((table, key))}: there is no setting {name}.{key}.{hint}")
                if Joined in marks or Tightens in marks:
                    items = value if isinstance(value, list | tuple) else [value]
                    placed = model.model_fields[key].annotation == tuple[Placed, ...]
                    merged[key] = [*merged.get(key, ()), *(layer.placed((table, key), items) if placed else items)]
                else:
                    merged[key] = _merge(merged.get(key), value)
        if not merged and _needs_no_check(model):
            return model.model_construct()
        try:
            return model.model_validate(merged, by_name=True)
        except ValidationError as error:
            problem = error.errors()[0]
            path = (table, *map(str, problem["loc"]))
            # What stands under a wrong name, or inside a table, may be a key.
            unsaid = problem["type"] == "extra_forbidden" or isinstance(problem["input"], dict)
            given = "" if unsaid else f", not {problem['input']!r:.60}"
            said = f"{problem['msg']}{given}.".replace("?.", "?")
            raise SettingError(f"{self.locate(path)}: {'.'.join(path)}: {said}") from None

    def locate(self, path: KeyPath) -> str:
        """Where the value in force was set."""
        layer = self.source_of(path)
        return layer.locate(path) if layer else "config.toml"

    def source_of(self, path: KeyPath) -> Layer | None:
        layers = [layer for layer in reversed(self.layers) if layer.trusted and layer.holds(path) > 1]
        return max(layers, key=lambda layer: layer.holds(path), default=None)

    def check_tables(self, known: Collection[str], ignored: Collection[str] = ()) -> None:
        """Refuse a table that nothing reads: it is a typing mistake, or a plugin is missing."""
        for layer in self.layers:
            for table in layer.tables.keys() - {*map(canonical, known), *map(canonical, ignored)}:
                if layer.trusted:
                    hint = choices(table, known)
                    raise ConfigError(f"{layer.locate((table,))}: no loaded plugin has settings named {table}.{hint}")


def _needs_no_check(model: type[BaseModel]) -> bool:
    """Whether its defaults are all there is to an empty table. Building a validator would cost every start."""
    return not (
        model.__pydantic_decorators__.model_validators
        or model.__pydantic_custom_init__
        or model.model_config.get("validate_default")
        or any(field.is_required() or field.validate_default for field in model.model_fields.values())
    )


def _key_path(key: str) -> list[str]:
    """As in TOML, a part that holds a dot goes in quotes."""
    return [part.strip('"') for part in re.findall(r'"[^"]*"|[^."]+', key)] or [key]


def _pair_layer(keys: Sequence[str], value: Any, where: str) -> Layer:
    if len(keys) > MAX_JSON_DEPTH:
        raise ConfigError(f"{one_line(where, 80)}: a key may have {MAX_JSON_DEPTH} parts.")
    for key in reversed(keys):
        value = {key: value}
    return Layer(_as_tables(value), lambda _: where)


def _as_tables(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A key outside any table belongs to the host, so that a file can simply say `require = [...]`."""
    tables: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        # `tools = [...]` is the host's, and `[tools]` a plugin's.
        own = HostSettings.model_fields.get(key)
        is_table = isinstance(value, dict) and not (own and get_origin(own.annotation) is dict)
        table, content = (canonical(key), value) if is_table else ("host", {key: value})
        merged = tables.setdefault(table, {})
        merged |= {name: _merge(merged.get(name), each) for name, each in content.items()}
    return tables


def _merge(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge(old.get(key), value) for key, value in new.items()}
    return new


def _line_of(text: str, keys: KeyPath) -> int | None:
    """The line of the deepest of these nested keys that can be found. tomllib keeps no positions."""
    lines, found = [canonical(line.partition("=")[0].partition("#")[0]) for line in text.split("\n")], None
    for key in keys:
        pattern = re.compile(rf"(?<!\w){re.escape(canonical(key))}(?!\w)")
        found = next((index for index in range(found or 0, len(lines)) if pattern.search(lines[index])), found)
    return None if found is None else found + 1
