"""Parsing rules."""

import fnmatch
import functools
import re
from collections.abc import Sequence

from hookhost import Placed, SettingError

from .index import Index
from .limits import MAX_BYTES, MAX_PATTERN
from .names import claude_spelling, plain_name
from .patterns import CommandPattern, PathPattern

PATH_TOOLS = ("read", "edit", "write", "multiedit", "notebookedit")
_RULE = re.compile(r"""((?i:mcp__)[^\s(),;|'"]+|[A-Za-z0-9_*-]+)(?:\((.*)\))?""", re.DOTALL)


class Rule:
    """`spec` is what stands in the brackets. It is empty if the rule covers every call."""

    def __init__(self, tool: str, spec: str, source: Placed, position: int, restricts: bool) -> None:
        self.tool, self.spec, self.source, self.position = tool, spec, source, position
        self.folder, self._restricts = source.folder, restricts

    def __str__(self) -> str:
        return f"the rule {self.source.text} ({self.source.place})"

    @functools.cached_property
    def command(self) -> CommandPattern:
        return CommandPattern(self.spec)

    @functools.cached_property
    def path(self) -> PathPattern:
        return PathPattern(self.spec, restricts=self._restricts)


def parse(source: Placed, position: int, *, restricts: bool) -> Rule:
    try:
        return Rule(*_split(source.text, restricts), source, position, restricts)
    except ValueError as problem:
        raise SettingError(f"{source.place}: {problem}") from None


def problem_with(text: str, /, *, restricts: bool) -> str | None:
    try:
        _split(text, restricts)
    except ValueError as problem:
        return str(problem)
    return None


def _split(text: str, restricts: bool) -> tuple[str, str]:
    """The tool's name and the pattern."""
    if (match := _RULE.fullmatch(text.strip())) is None:
        raise ValueError(f"{text!r:.200} is not a rule. Write TOOL or TOOL(PATTERN), one in each rule.")
    tool, spec = plain_name(claude_spelling(match[1]) if restricts else match[1]), match[2] and match[2].strip()
    if restricts and tool == "bash" and spec:
        spec = re.sub(" +", " ", spec)
    if problem := _problem(tool, spec, restricts):
        raise ValueError(f"{text!r:.200} is not a rule. {problem}")
    return tool, "" if spec is None or (spec == "*" and tool not in PATH_TOOLS) else spec


def _problem(tool: str, spec: str | None, restricts: bool) -> str:
    if len(tool) + len(spec or "") > (longest := MAX_BYTES if tool == "bash" else MAX_PATTERN):
        return f"It is longer than {longest:,} characters."
    if "*" in tool and not restricts and not re.match(r"mcp__[^*]+__", tool):
        return "An allow rule can use * in a tool's name only after mcp__SERVER__."
    if not tool.isascii() and any(not (part.isascii() or re.search("[a-z0-9]", part)) for part in tool.split("__")):
        return "Other names are spelt alike here. Use the one that `hookhost mcp list --tools` shows."
    if spec is None:
        return ""
    if "*" in tool:
        return "A rule with * in the tool's name takes no pattern."
    if spec in ("", ":*"):
        return "Its brackets are empty. To cover every call, leave them out."
    if ")" in spec and re.match(r"[^('\"\n]*\)[\s,]+\w+\(", spec):
        return "It looks like two rules. Give each on its own."
    if tool in PATH_TOOLS and (spec[0] in "'\"$" or "," in spec.partition("{")[2].rpartition("}")[0]):
        return "A path takes no quotes, variables or braces. Write ~/ for home, and a rule for each name."
    if ":" in spec and re.match(r"(command|file_path|path|url):(?!\*$)", spec):
        return "Leave out the name of the tool's main input."
    if tool == "webfetch" and not re.fullmatch(r"\w+:[^/\s]+", spec):
        return "Write it as WebFetch(domain:example.com)."
    if tool in PATH_TOOLS and spec.startswith("!") and not restricts:
        return "Only deny and ask rules can make an exception with !."
    return ""


class RuleList:
    """The rules of one decision. Those that restrict match more widely than those that allow."""

    def __init__(self, sources: Sequence[Placed], *, restricts: bool) -> None:
        self.rules = [parse(source, position, restricts=restricts) for position, source in enumerate(sources)]
        self._restricts = restricts
        self._whole = {rule.tool: rule for rule in reversed(self.rules) if not rule.spec}
        self._globs = [rule for rule in self.rules if "*" in rule.tool]
        self.for_servers = [rule for rule in self.rules if rule.tool.startswith("mcp__")]
        self._indexes: dict[tuple[str, ...], Index] = {}

    def whole(self, tools: tuple[str, ...]) -> Rule | None:
        """A rule that covers every call to a tool with one of these plain names."""
        for name in tools if self._whole else ():
            if rule := self._whole.get(name) or (name.startswith("mcp__") and self._for_server(name)):
                return rule
            for rule in self._globs:
                if fnmatch.fnmatchcase(name, rule.tool):
                    return rule
        return None

    def among(self, tools: tuple[str, ...]) -> Index:
        """The rules with patterns for these plain names."""
        if (index := self._indexes.get(tools)) is None:
            rules = [rule for rule in self.rules if rule.spec and rule.tool in tools]
            index = self._indexes[tools] = Index(rules, restricts=self._restricts)
        return index

    def _for_server(self, name: str) -> Rule | None:
        """In an alias, the server's own name may hold `__`."""
        servers = [name[: end.start()] for end in re.compile("(?=__)").finditer(name, 6)]
        return next(filter(None, map(self._whole.get, servers if self._restricts else servers[:1])), None)
