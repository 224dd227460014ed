"""Hooks as they are declared: in JSON, in front matter and in config.toml."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from hookhost import ConfigError, Context, Finding, FrontMatter, RuleChecker, did_you_mean, nearest, one_line

GUARD = "PreToolUse"
STOPS = ("Stop", "SubagentStop")
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PermissionDenied", "PostToolUse", "PostToolUseFailure")
OUTSIDE_RUNS = ("SessionEnd", "ConfigChange", "Notification", "Interrupt", "StopFailure")
WITHOUT_MODEL = (
    *OUTSIDE_RUNS, "WorktreeCreate", "WorktreeRemove", "Elicitation", "ElicitationResult", "PreModelSwitch",
    "MessageDisplay",
)  # fmt: skip
EVENTS = (
    *TOOL_EVENTS, *WITHOUT_MODEL, "PostToolBatch", "SessionStart", "UserPromptSubmit", "UserPromptExpansion", "Stop",
    "SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "InstructionsLoaded", "PostModelSwitch",
    "PreSkillShellCommand", "TaskCreated", "TaskCompleted", "FileChanged",
)  # fmt: skip
NO_COUNTERPART = {
    "Setup": "hookhost has no --init or --maintenance",
    "CwdChanged": "each command starts in the working folder, which never changes",
    "DirectoryAdded": "hookhost has no /add-dir",
    "TeammateIdle": "hookhost has subagents, but no teams",
}
# All that a matcher is ever tried on, where Claude Code has more.
OCCASIONS = {
    "SessionEnd": ("clear", "resume", "prompt_input_exit", "other"),
    "Notification": ("permission_prompt", "idle_prompt", "elicitation_dialog"),
    "ConfigChange": ("user_settings", "project_settings", "local_settings"),
    "InstructionsLoaded": ("session_start", "nested_traversal", "path_glob_match", "include"),
    "StopFailure": ("rate_limit", "authentication_failed", "server_error", "unknown"),
}
NEEDS = {
    "command": ["command"],
    "http": ["url"],
    "mcp_tool": ["server", "tool"],
    "prompt": ["prompt"],
    "agent": ["prompt"],
}
SECONDS = {"prompt": 30, "agent": 60, "UserPromptSubmit": 30, "MessageDisplay": 10, "SessionEnd": 1.5}
USUAL_SECONDS, MOST_AT_END = 600, 60
_RULE = r"(Bash|Read|Edit|Write|WebFetch)\([^|]+\)"


class Handler(BaseModel):
    """Keys are spelt as Claude does, or with underscores."""

    model_config = ConfigDict(
        frozen=True, extra="allow", alias_generator=to_camel, populate_by_name=True, defer_build=True
    )

    type: Literal["command", "http", "mcp_tool", "prompt", "agent"] = "command"
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    condition: str | None = Field(None, alias="if")
    on_failure: Literal["continue", "block"] = "continue"
    once: bool = False
    status_message: str = ""
    command: str = ""
    args: list[str] | None = None
    shell: Literal["bash", "powershell"] = "bash"
    background: bool = Field(False, alias="async")
    async_rewake: bool = False
    rewake_message: str = ""
    rewake_summary: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    allowed_env_vars: list[str] = []
    server: str = ""
    tool: str = ""
    input: dict[str, Any] = {}
    prompt: str = ""
    model: str | None = None
    continue_on_block: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for name in (name for name in NEEDS[self.type] if not getattr(self, name).strip()):
            raise ValueError(f"a hook of the type {self.type} needs `{name}`")
        return self


@dataclass(frozen=True, eq=False)
class Hook:
    """`variables` are those of the plugin folder that it is from. One with a `fault` is a guard that cannot start."""

    event: str
    matcher: str
    handler: Handler
    place: str
    variables: Mapping[str, str] = field(default_factory=dict)
    fault: str = ""

    def __str__(self) -> str:
        return f"{self.event} hook at {self.place}"

    @functools.cached_property
    def identity(self) -> str:
        """A handler that is declared twice runs once."""
        return f"{self.event} {self.variables.get('CLAUDE_PLUGIN_ROOT')} {self.handler!r}"

    @property
    def in_background(self) -> bool:
        return self.handler.type == "command" and (self.handler.background or self.handler.async_rewake)

    @property
    def needs_run(self) -> bool:
        return self.handler.type not in ("command", "http")

    @property
    def seconds(self) -> float:
        seconds = self.handler.timeout or SECONDS.get(self.handler.type) or SECONDS.get(self.event, USUAL_SECONDS)
        return min(seconds, MOST_AT_END) if self.event == "SessionEnd" else seconds

    def matches(self, names: Sequence[str]) -> bool:
        return not names or _matches(self.matcher, names)


class Declared:
    """The hooks of one file, and `findings` about them. One that is not valid is skipped, unless it is a guard."""

    def __init__(self, ctx: Context | None, variables: Mapping[str, str] | None = None) -> None:
        self.hooks: list[Hook] = []
        self.findings: list[Finding] = []
        self._variables = variables or {}
        self._check = ctx.services(RuleChecker).get("default") if ctx else None

    def read(self, events: Any, place: Callable[..., str]) -> Self:
        """`place(*keys)` says where something is."""
        if not isinstance(events or {}, dict):
            self.unreadable(events, place(), "hooks must map each event to a list")
            return self
        for event, groups in (events or {}).items():
            for index, group in enumerate(_listed(groups)):
                if not isinstance(group, dict):
                    self._reject({"event": event}, place(event, index), "it must be an object with `hooks`")
                elif "hooks" not in group:  # a handler with no group around it
                    self.add({**group, "event": event}, place(event, index))
                else:
                    self._note_unknown(group.keys() - {"matcher", "hooks", "description"}, place(event, index), "group")
                    for number, handler in enumerate(_listed(group["hooks"])):
                        fields = handler if isinstance(handler, dict) else {"command": handler}
                        where = place(event, index, "hooks", number)
                        self.add({"matcher": group.get("matcher"), **fields, "event": event}, where)
        return self

    def read_front_matter(self, header: FrontMatter, where: str) -> Self:
        try:
            return self.read(header.value("hooks"), lambda *_: where)
        except ConfigError as error:
            self.unreadable(header.text("hooks"), where, str(error))
            return self

    def add(self, given: Mapping[str, Any], where: str) -> None:
        fields = {key: value for key, value in given.items() if value is not None}
        event, matcher = str(fields.pop("event", "")), fields.pop("matcher", None) or ""
        if event in NO_COUNTERPART:
            self.findings.append(Finding("note", f"{where}: a {event} hook never runs: {NO_COUNTERPART[event]}."))
            return
        try:
            hook = Hook(event, matcher, Handler.model_validate(fields), where, self._variables)
        except ValidationError as error:
            problem = error.errors()[0]
            why = ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
            self._reject(given, where, why)
            return
        if objection := next(self._objections(hook), None):
            self._reject(given, where, objection)
            return
        self.hooks.append(hook)
        if event in OCCASIONS and not any(hook.matches([each]) for each in OCCASIONS[event]):
            known = ", ".join(OCCASIONS[event])
            self.findings.append(Finding("note", f"{where}: a {event} hook never runs: here it has only {known}."))
        self._note_unknown(hook.handler.model_extra or (), where, "hook")

    def unreadable(self, written: object, where: str, why: str) -> None:
        """What is written there cannot be taken apart, so it is a guard if it so much as names their event."""
        self._reject({"event": GUARD if GUARD.casefold() in str(written).casefold() else ""}, where, why)

    def _objections(self, hook: Hook) -> Iterator[str]:
        if hook.event not in EVENTS:
            yield f"no event is named {hook.event!r:.60}.{did_you_mean(hook.event, EVENTS)}"
        if not _can_match(hook.matcher):
            yield f"the matcher {hook.matcher!r:.60} is neither a list of names nor a regular expression"
        if _is_rule(hook.matcher):
            yield f"the matcher {hook.matcher!r:.60} can match no tool's name. A rule belongs in `if`"
        if hook.needs_run and hook.event in WITHOUT_MODEL:
            yield f"{hook.event} takes only command and http hooks"
        if hook.handler.args is None and "${user_config." in hook.handler.command:
            yield "an option cannot go into a shell line. Use `args`, or $CLAUDE_PLUGIN_OPTION_NAME"
        if condition := hook.handler.condition:
            if hook.event not in TOOL_EVENTS:
                yield "`if` works only on events about a tool"
            if self._check and (problem := self._check(condition, restricts=True)):
                yield problem

    def _reject(self, fields: Mapping[str, Any], where: str, why: str) -> None:
        why = one_line(why, 300).rstrip(".") + "." * (why[-1] != "?")
        if guard := self._guard_meant(fields, where, why):
            self.hooks.append(guard)
        effect = "refuses all that it may cover until it is corrected" if guard else "is skipped"
        self.findings.append(Finding("fault", f"{where}: a hook {effect}: {why}"))

    def _guard_meant(self, fields: Mapping[str, Any], where: str, why: str) -> Hook | None:
        """It covers as little as the parts that can be read allow."""
        event = nearest(str(fields.get("event")), (*EVENTS, *NO_COUNTERPART))
        blocks = str(fields.get("onFailure")).casefold() == "block" and event in EVENTS and event not in STOPS
        if not (event and (event == GUARD or blocks)) or True in (fields.get("async"), fields.get("asyncRewake")):
            return None
        matcher, condition = fields.get("matcher") or "", fields.get("if")
        if not _can_match(matcher):
            matcher = ""
        elif _is_rule(matcher):
            matcher, condition = matcher.partition("(")[0], matcher
        if not (isinstance(condition, str) and self._check) or self._check(condition, restricts=True):
            condition = None
        return Hook(event, matcher, Handler.model_construct(condition=condition, on_failure="block"), where, fault=why)

    def _note_unknown(self, keys: Iterable[object], where: str, owner: str) -> None:
        self.findings += [
            Finding("note", f"{where}: a {owner} has no field {key}, so it is ignored.")
            for key in sorted(map(str, keys))
        ]


def own_hooks(tables: Sequence[Any], ctx: Context | None) -> Declared:
    """Those of config.toml, each of which is one flat table."""
    declared = Declared(ctx)
    for number, table in enumerate(tables, 1):
        declared.add(dict(table) if isinstance(table, dict) else {}, f"claude.hooks, number {number}")
    return declared


def checked(table: Any) -> Any:
    """Our own format is strict, as all settings are."""
    for finding in own_hooks([table], None).findings:
        why = finding.text.split(": ", 1 + (finding.level == "fault"))[-1].replace(", so it is ignored", "")
        raise PydanticCustomError("hook", "{why}", {"why": why.rstrip(".")})
    return table


def problems_in(header: FrontMatter, ctx: Context) -> list[str]:
    return [each.text.removeprefix(": ") for each in Declared(ctx).read_front_matter(header, "").findings]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _matches(matcher: str, names: Sequence[str]) -> bool:
    """A list may use any of the names. A regular expression sees the first, or all of an MCP tool's."""
    if matcher.strip() in ("", "*"):
        return True
    if re.fullmatch(r"[\w ,|-]+", matcher, re.ASCII):
        return any(each.strip() in names for each in re.split("[|,]", matcher))
    pattern = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", matcher))  # JavaScript names a group without the P
    return any(map(pattern.search, names if names[0].startswith("mcp__") else names[:1]))


def _can_match(matcher: Any) -> bool:
    try:
        _matches(matcher, ["any"])
    except re.error, AttributeError, RecursionError, OverflowError:
        return False
    return True


def _is_rule(matcher: str) -> bool:
    return bool((rule := re.fullmatch(_RULE, matcher)) and not _matches(matcher, [rule[1]]))
