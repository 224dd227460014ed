"""The fields at the top of a Markdown file, read as their writer meant them.

One real file in ten is not valid YAML, and others parse to the wrong thing: `name: no`, `description: Fix bug #12`.
So the block is split into fields by line, and the caller says what kind of value each is. One bad field loses no other.
"""

import functools
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import ConfigError, one_line
from .data import clean_json

if TYPE_CHECKING:
    from ..loop.context import Context

MAX_CHARACTERS = 100_000
MAX_DEPTH = 32
MAX_VALUES = 10_000  # in one nested field, with its aliases written out

_OPENING = re.compile(r"\s*---+[^\S\n]*\n")
_CLOSING = re.compile(r"\n(?:---+|\.\.\.)[^\S\n]*(?:\n|\Z)")
_KEY = re.compile(r"""\n["']?([A-Za-z_][\w.-]*)["']?[ \t]*[:\uff1a](?!//)""")
_STRAY_LINE = re.compile(r"\n[^\s#\]}-]")
_BLOCK = re.compile(r"([|>])[-+\d]*[ \t]*(?:#.*)?\n")
_QUOTED = re.compile(r"""("(?:[^"\\]++|\\.)*+"|'(?:[^']++|'')*+')(?:\s+#.*)?""", re.DOTALL)
_TOKEN = re.compile(r"""(?<![^\s,])(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|.""", re.DOTALL)
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
# Only these end a description that runs on over unindented lines, in which `user: ...` is no field.
_WELL_KNOWN = frozenset({
    "agent", "allowedtools", "argumenthint", "arguments", "author", "background", "color", "compatibility", "context",
    "description", "disablemodelinvocation", "disallowedtools", "effort", "hooks", "initialprompt", "isolation",
    "license", "maxturns", "mcpservers", "memory", "metadata", "model", "name", "paths", "permissionmode", "shell",
    "skills", "tags", "tools", "userinvocable", "version", "whentouse",
})  # fmt: skip


class FrontMatter:
    """`fields` holds each value as it is written. Letter case, `-` and `_` make no difference to a key.

    A value that is not of the kind asked for raises `ConfigError`, so that a restriction is never dropped unnoticed.
    """

    def __init__(self, fields: Mapping[str, str], body: str = "") -> None:
        self.fields, self.body = fields, body
        self._values = {_plain(key): value for key, value in fields.items()}

    def __contains__(self, key: str) -> bool:
        return _plain(key) in self._values

    def text(self, key: str) -> str:
        """Free text, in which `#`, `:` and brackets are themselves. Empty if the field is absent."""
        written = self._values.get(_plain(key))
        return _scalar(written.strip()) if written else ""

    def word(self, key: str) -> str:
        """A name or a choice, which a comment may follow."""
        text = self.text(key)
        return re.split(r"(?:^|\s)#", text)[0].strip() if "#" in text else text

    def flag(self, key: str, default: bool) -> bool:
        if not (word := self.word(key)):
            return default
        if word.casefold() not in _FLAGS:
            raise ConfigError(f"{key} is {word!r:.60}. Write true or false.")
        return _FLAGS[word.casefold()]

    def items(self, key: str, *, spaces: bool = True) -> list[str]:
        """A list, or text split at commas and, with `spaces`, at spaces. Nothing is split inside brackets."""
        if not (text := self.text(key)):
            return []
        flow = re.fullmatch(r"\[(.*)\](?:\s+#.*)?", text, re.DOTALL)
        entries = _split(flow[1] if flow else re.sub(r"(?m)^[ \t]*+-\s", "", text), spaces)
        return [item for entry in entries for item in _split(_scalar(entry), spaces)]

    def value(self, key: str) -> Any:
        """A nested field, such as `hooks`, or a number, as YAML reads it. None if the field is absent."""
        try:
            return _yaml(self._values[_plain(key)]) if key in self else None
        except ValueError as error:
            raise ConfigError(f"{key} is not valid YAML: {error}.") from None


class HookChecker(Protocol):
    """Provided by the plugin that runs the `hooks` of front matter. It has a sentence for each that it cannot run."""

    def __call__(self, header: FrontMatter, ctx: Context, /) -> list[str]: ...


def hook_problems(header: FrontMatter, ctx: Context) -> list[str]:
    if "hooks" not in header:
        return []
    check = ctx.services(HookChecker).get("default")
    return [f"hooks: {each}" for each in (check(header, ctx) if check else ["no plugin that runs them is loaded."])]


def read_front_matter(text: str) -> FrontMatter:
    """A file with no front matter has no fields, and is all body. Raises `ConfigError` if it cannot be told apart."""
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (opening := _OPENING.match(text)) is None:
        if re.match(r"(?:(?!```).*\n){1,3}?---\s*\n(?i:name|description|[a-z-]*tools|disable-model-invocation):", text):
            raise ConfigError("There is text above the front matter. Make --- the first line.")
        return FrontMatter({}, text.strip())
    start = opening.end() - 1
    if (closing := _CLOSING.search(text, start)) is None:
        if _KEY.match("\n" + text[start:].lstrip()):
            raise ConfigError("The front matter has no end. Add a line of --- after its last field.")
        return FrontMatter({}, text.strip())
    block = text[start : closing.start()]
    if len(block) > MAX_CHARACTERS:
        raise ConfigError(f"The front matter is over {MAX_CHARACTERS:,} characters. Move the detail below it.")
    fields = _fields(textwrap.dedent(block) if block.lstrip("\n")[:1] in " \t" else block)
    if not fields and _STRAY_LINE.search(block):  # prose between two rules
        return FrontMatter({}, text.strip())
    return FrontMatter(fields, text[closing.end() :].strip())


def _fields(block: str) -> dict[str, str]:
    _, *parts = _KEY.split(block)
    runs_on = _STRAY_LINE.search(" ".join(parts[1::2]))
    fields: dict[str, str] = {}
    keys: dict[str, str] = {}
    last = ""
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        plain = _plain(key)
        # "Context: ..." starts a line of many an example, so there a key counts only in its usual case.
        if runs_on and _plain(last) in ("description", "whentouse") and (plain not in _WELL_KNOWN or key == "Context"):
            fields[last] += f"\n{key}:{value}"
        elif plain in keys and fields[keys[plain]].strip() != value.strip():
            raise ConfigError(f"The front matter gives {key} twice. Keep one.")
        else:
            last = keys.setdefault(plain, key)
            fields[last] = value
    if "\n#" in block:
        return {key: _without_last_comments(value) for key, value in fields.items()}
    return fields


def _without_last_comments(value: str) -> str:
    first, *lines = value.rstrip().split("\n")
    while lines and lines[-1][:1] in "#":
        lines.pop()
    return "\n".join([first, *lines])


@functools.lru_cache(maxsize=256)
def _plain(key: str) -> str:
    return key.casefold().replace("-", "").replace("_", "")


def _scalar(text: str) -> str:
    """The usual forms are read here, because YAML takes too long over thousands of files."""
    if text[:1] in "|>" and (block := _BLOCK.match(f"{text}\n")):
        lines = text[block.end() :]
        if block[1] == "|":
            return textwrap.dedent(lines).strip()
        return "\n".join([" ".join(paragraph.split()) for paragraph in lines.split("\n\n")]).strip()
    if text[:1] in "\"'" and (quoted := _QUOTED.fullmatch(text)):
        inner = quoted[1][1:-1]
        if "\\" not in inner and "\n" not in inner:
            return inner.replace("''", "'") if text[0] == "'" else inner
        try:
            return str(_yaml(quoted[1]))
        except ValueError:  # such as "C:\path"
            return inner
    return "\n".join([line.strip() for line in text.split("\n")]) if "\n" in text else text


def _split(text: str, spaces: bool) -> Iterator[str]:
    entry, depth, in_comment = "", 0, False
    for token in _TOKEN.findall(text):
        in_comment = token != "\n" and (in_comment or (token == "#" and not depth and not entry[-1:].strip()))
        if in_comment:
            continue
        depth = max(depth + (token in "({") - (token in ")}"), 0)
        if depth or not (token in ",\n" or (spaces and token.isspace())):
            entry += token
        elif entry.strip():
            yield entry.strip()
            entry = ""
    if entry.strip():
        yield entry.strip()


def _yaml(written: str) -> Any:
    import yaml

    try:
        loader = yaml.SafeLoader(f"value: {written}")
        nodes: list[tuple[Any, int]] = [(loader.get_single_node(), 0)]
        for node, depth in nodes:  # before anything is built, as aliases can make much of little
            if depth > MAX_DEPTH:
                raise RecursionError
            if len(nodes) > MAX_VALUES:
                raise ValueError(f"it holds over {MAX_VALUES:,} values")
            if isinstance(node, yaml.CollectionNode):
                nodes += [
                    (each, depth + 1) for item in node.value for each in (item if type(item) is tuple else [item])
                ]
        value = clean_json(loader.construct_document(nodes[0][0])["value"])
        json.dumps(value)  # Python will not write a number of thousands of digits
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
    except Exception as error:  # a tag or a date can fail in any way
        raise ValueError(one_line(getattr(error, "problem", None) or str(error), 200)) from None
    return value
