"""Walks a recorded session past today's plugins, with no model call and no tool run, and notes what differs."""

import asyncio
import contextlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...contracts.agent import Agent
from ...contracts.entries import (
    AgentEntry,
    CallEntry,
    Entry,
    MessageEntry,
    PromptEntry,
    RunEntry,
    Section,
    SessionHeader,
    StateEntry,
    StoredSession,
    Verdict,
)
from ...contracts.messages import ToolCall, UserMessage
from ...contracts.tools import ToolSpec
from ...errors import ConfigError, ToolError, one_line
from ...events import InstructionsLoaded, UserPromptSubmit
from ...events.dispatch import strongest
from ...session.tree import SessionTree
from ..assemble import current_prompt, select_tools
from ..calls.judge import judge
from ..options import joined
from ..setup.models import choose_model
from ..state import RunState
from ..teams.agents import find_agent
from .preview import rehearsal
from .relocating import relocated


@dataclass(frozen=True)
class Difference:
    """Something that would go otherwise today. For a section or a tool, empty text means that there is none."""

    kind: Literal["call", "input", "prompt", "section", "tool", "run"]
    subject: str
    then: str
    now: str
    entry_id: str = field(compare=False)


@dataclass
class Replay:
    """`unjudged` names the calls and prompts that a replay cannot judge. `damage` is what could not be read."""

    session_id: str
    calls: int = 0
    differences: list[Difference] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    damage: Sequence[str] = ()


async def replay(run: RunState, stored: StoredSession) -> Replay:
    report = Replay(stored.header.id)
    headers = [each.header for each in await run.runtime.store.summaries(unprompted=True)]
    await _Walk(run, stored, report, sorted(headers, key=lambda each: each.time), {}).to_the_end()
    return report


class _Walk:
    """One session's branch. `folders` maps each folder that it was recorded in to the one that stands for it now."""

    def __init__(
        self,
        run: RunState,
        stored: StoredSession,
        report: Replay,
        sessions: Sequence[SessionHeader],
        folders: Mapping[str, str],
    ) -> None:
        self._run, self._report, self._sessions, self._given = run, report, sessions, run.own_settings
        self._path = SessionTree(stored.entries).path()
        self._folders = {**folders, stored.header.cwd: str(run.cwd)}
        self._set_up_for: object = None
        self._whose = f" of the subagent {run.agent.name}" if run.parent else ""
        parents = {stored.header.id, stored.header.forked_from} - {None}
        self._tools_called = {each.call_id: each.tool for each in self._path if isinstance(each, CallEntry)}
        calls = {None, *self._tools_called}
        self._children = [each for each in sessions if each.started_by in parents and each.started_by_call in calls]
        report.damage = [*report.damage, *stored.damage]

    async def to_the_end(self) -> None:
        run = self._run
        # A plugin that stored no state then, such as a new one, keeps its own from call to call.
        with_state = {each.plugin for each in self._path if isinstance(each, StateEntry)}
        async with rehearsal(run, []):
            await self._set_up({})
            if not run.parent:
                await current_prompt(run)  # a fault in today's set-up is an error, and no difference
            for entries, policy in _runs(self._path):
                run.scratch.clear()
                for entry in entries:
                    await self._walk_children(started_before=entry.time)
                    await self._compare(entry, policy)
                    run.session.follow(entry)
                    run.forget_states(with_state)
            await self._walk_children(started_before=math.inf)

    async def _walk_children(self, started_before: float) -> None:
        parent = self._run
        while self._children and self._children[0].time <= started_before:
            stored = await parent.runtime.store.read(self._children.pop(0).id)
            cwd = self._folders.get(stored.header.cwd, stored.header.cwd)
            agent = self._agent_of(stored)
            child = RunState(parent.runtime, agent, {"settings": self._given, "env": parent.env}, parent, False)
            child.cwd = Path(cwd) if Path(cwd).is_dir() else parent.cwd  # a worktree has gone
            await _Walk(child, stored, self._report, self._sessions, self._folders).to_the_end()

    def _agent_of(self, child: StoredSession) -> Agent:
        name, call = _first_agent_of(child), self._tools_called.get(child.header.started_by_call or "")
        tool = self._run.find_tool(call) if call else None
        own = tool.value.agent if tool else None
        return own if own and own.name == name else _agent_or_stand_in(self._run, name)

    async def _set_up(self, policy: Mapping[str, Any]) -> None:
        """Give the run the flags that it had at this point, and the agent that held it."""
        run, holder = self._run, self._run.projection.holder
        # A handoff's prompt is stored before the entry that completes it.
        name = holder and ((holder.offered_by if run.projection.open_calls else None) or holder.agent)
        if self._set_up_for == (policy, name):
            return
        self._set_up_for = None
        known = {key: value for key, value in policy.items() if key.partition(".")[0] in run.settings}
        run.use_settings(joined(known | {"host.tools": _still_there(run, known.get("host.tools", ()))}, self._given))
        # An observer has no say, and may act on the world. But those that hear of an instruction file build on it.
        run.outlet.chains = {
            event: [each for each in chain if each.stage != "observer" or event == InstructionsLoaded.__name__]
            for event, chain in run.outlet.chains.items()
        }
        if holder and name:
            find = _agent_or_stand_in if run.parent else find_agent
            run.first_agent, run.agent = find(run, holder.first), find(run, name)
        with contextlib.suppress(ConfigError):  # it needs no key
            run.model = run.parent.model if run.parent and hasattr(run.parent, "model") else await choose_model(run)
        await select_tools(run)
        self._set_up_for = policy, name

    async def _compare(self, entry: Entry, policy: Mapping[str, Any]) -> None:
        run, found = self._run, []
        if run.outlet.ending:
            await asyncio.sleep(0)  # `ctx.end_run` takes effect a moment later, which must not be on this entry
        run.outlet.ending, run.wanted_live = None, False
        try:
            match entry:
                case PromptEntry() if not run.parent:  # a child's is made by whatever started it
                    await self._set_up(policy)
                    found = await self._compare_definitions(entry)
                case MessageEntry(message=UserMessage(source=None) as prompt) if not run.parent:
                    await self._set_up(policy)
                    found = await self._compare_prompt(prompt.text, entry)
                case CallEntry(state="started" | "denied" | "waiting") if entry.call_id not in run.projection.waiting:
                    await self._set_up(policy)
                    found = await self._compare_call(entry)
        except ConfigError as error:
            found = [Difference("run", f"as recorded{self._whose}", "starts", f"cannot start: {error}", entry.id)]
        known = self._report.differences
        known += [each for each in found if each.kind in ("call", "input") or each not in known]

    async def _compare_definitions(self, entry: PromptEntry) -> list[Difference]:
        self._folders[entry.cwd] = str(self._run.cwd)
        sections, tools, _ = await current_prompt(self._run)
        return [
            *_changed("section", relocated(_texts(entry.sections), self._folders), _texts(sections), entry),
            *_changed("tool", _definitions(entry.tools), _definitions(tools), entry),
        ]

    async def _compare_prompt(self, text: str, entry: Entry) -> list[Difference]:
        verdict = (await self._run.dispatch(UserPromptSubmit(prompt=text))).verdict
        if self._run.wanted_live:
            self._report.unjudged.append(f"prompt {one_line(text, 80)}")
        elif verdict and verdict.decision == "deny":
            return [Difference("prompt", one_line(text, 80), "allow", _worded(verdict), entry.id)]
        return []

    async def _compare_call(self, entry: CallEntry) -> list[Difference]:
        run = self._run
        proposed = run.projection.open_calls.get(entry.call_id)
        input = relocated(proposed.input if proposed else entry.input or {}, self._folders)
        call = ToolCall(id=entry.call_id, name=entry.tool, input=input)
        self._report.calls += 1
        # A child may have had a tool of its own that no name leads to.
        if not (run.parent and run.find_tool(call.name) is None):
            found = await self._judge_again(call, entry)
            # What a stand-in lacks could only have been stricter, so it can vouch for a new denial and nothing else.
            unsure = isinstance(run.agent, _StandIn) and any(not each.now.startswith("deny") for each in found)
            if not (run.wanted_live or unsure):
                return found
        self._report.unjudged.append(f"call {self._named(call)}")
        return []

    async def _judge_again(self, call: ToolCall, entry: CallEntry) -> list[Difference]:
        run, subject = self._run, self._named(call)
        judged = len(entry.verdicts) - entry.answers
        then = strongest(entry.verdicts[:judged])
        try:
            if (tool := run.find_tool(call.name)) is None:
                raise ToolError(f"There is no tool named {call.name}.")
            now = await judge(run, call, tool)
            ran_with = relocated(entry.input, self._folders) if entry.rewritten_by else tool.value.validated(call.input)
        except ToolError as error:
            return [Difference("call", subject, _worded(then), f"fails: {error}", entry.id)]
        if ending := run.outlet.ending:
            return [Difference("call", subject, _worded(then), f"ends the run: {ending.reason}", entry.id)]
        if (then.decision if then else "allow") != (now.verdict.decision if now.verdict else "allow"):
            return [Difference("call", subject, _worded(then), _worded(now.verdict), entry.id)]
        # An answer that is a question changed the input, and a replay asks for no answers.
        changed_later = any(each.decision == "ask" for each in entry.verdicts[judged:])
        if ran_with != now.input and not changed_later:
            return [Difference("input", subject, json.dumps(ran_with), json.dumps(now.input), entry.id)]
        return []

    def _named(self, call: ToolCall) -> str:
        return one_line(f"{call.name} {json.dumps(call.input, ensure_ascii=False)}", 120) + self._whose


def _runs(path: Sequence[Entry]) -> Iterator[tuple[Sequence[Entry], Mapping[str, Any]]]:
    """A run that died left no record of its flags, and is taken to have had those of the next, or else the last."""
    start, policy = 0, dict[str, Any]()
    earlier: list[tuple[Sequence[Entry], dict[str, Any]]] = []  # the parts of a run before each choice of mode
    chosen = None
    for end, entry in enumerate(path, 1):
        match entry:
            case StateEntry(plugin="host", data={"mode": mode}) if mode != chosen:
                earlier.append((path[start:end], {"permissions.mode": mode["before"]}))
                start, chosen = end, mode
            case RunEntry(policy=policy):
                yield from ((part, policy | own) for part, own in [*earlier, (path[start:end], {})])
                start, earlier = end, []
    last = {"permissions.mode": chosen["value"]} if chosen and earlier else {}
    yield from ((part, policy | own) for part, own in [*earlier, (path[start:], last)])


def _first_agent_of(stored: StoredSession) -> str:
    named = (each for each in stored.entries if isinstance(each, AgentEntry | RunEntry))
    return next((each.first if isinstance(each, AgentEntry) else each.agent for each in named), "agent")


class _StandIn(Agent):
    """Code can start a child with an agent that no name and no tool leads to."""


def _agent_or_stand_in(run: RunState, name: str) -> Agent:
    try:
        return find_agent(run, name)
    except ConfigError:
        return _StandIn(name=name)


def _still_there(run: RunState, tools: str | Sequence[str]) -> list[str]:
    return [name for name in ([tools] if isinstance(tools, str) else tools) if run.find_tool(name)]


def _changed(
    kind: Literal["section", "tool"], then: Mapping[str, str], now: Mapping[str, str], entry: Entry
) -> list[Difference]:
    names = (name for name in {**then, **now} if then.get(name) != now.get(name))
    return [Difference(kind, name, then.get(name, ""), now.get(name, ""), entry.id) for name in names]


def _texts(sections: Sequence[Section]) -> dict[str, str]:
    return {section.name: section.text for section in sections}


def _definitions(tools: Sequence[ToolSpec]) -> dict[str, str]:
    return {tool.name: f"{tool.description}\n{json.dumps(tool.input_schema, indent=1)}" for tool in tools}


def _worded(verdict: Verdict | None) -> str:
    if verdict is None:
        return "allow"
    return f"{verdict.decision}, by {verdict.plugin}.{verdict.handler}{': ' * bool(verdict.reason)}{verdict.reason}"
