"""A session's log as a tree of runs, turns, requests and calls, with the sessions that it started.

The log holds no start of a request, so one is timed from the entry before its reply.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hookhost import (
    AgentEntry,
    AssistantMessage,
    CallEntry,
    ConfigError,
    Context,
    CustomEntry,
    Entry,
    MessageEntry,
    RunEntry,
    SessionHeader,
    Spent,
    StoredSession,
    ToolCall,
    ToolMessage,
    ToolResult,
    Usage,
    UserMessage,
    call_subject,
    one_line,
)

WIDTH, SUBJECT_WIDTH = 50, 30


@dataclass
class Node:
    label: str
    start: float
    end: float
    note: str = ""
    reply: AssistantMessage | None = None
    children: list[Node] = field(default_factory=list)
    holds_runs: bool = False

    def add(self, child: Node) -> Node:
        self.children.append(child)
        return child

    def covers(self, other: Node) -> bool:
        return self.start <= other.start <= self.end

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def spent(self) -> Spent | None:
        """None if nothing in it made a request."""
        total, replies = Spent(), [each.reply for each in self.walk() if each.reply]
        for reply in replies:
            total.add(reply)
        return total if replies else None


async def read_timeline(ctx: Context, id: str | None) -> Node:
    stored = await ctx.read_session(id)
    started: dict[str | None, list[SessionHeader]] = {}
    for summary in await ctx.store.summaries(unprompted=True):
        started.setdefault(summary.header.started_by, []).append(summary.header)
    runs = await _runs_of(stored, started, ctx)
    label = f"session {stored.header.id}"
    note = f"since its fork from {stored.header.forked_from}" if stored.header.forked_from else ""
    return Node(label, 0, sum(run.end - run.start for run in runs), note, children=runs)


async def _runs_of(stored: StoredSession, started: dict[str | None, list[SessionHeader]], ctx: Context) -> list[Node]:
    for problem in stored.damage:
        ctx.notify(problem, warning=True)
    reader = Reader(
        [each for each in stored.entries if not stored.header.forked_from or each.time >= stored.header.time],
        Path(stored.header.cwd),
    )
    for header in started.pop(stored.header.id, ()):
        try:
            runs = await _runs_of(await ctx.store.read(header.id), started, ctx)
        except ConfigError as error:
            ctx.notify(str(error), warning=True)
            continue
        for run in runs:
            run.label += f" ({header.id})"
            reader.adopt(run, header.started_by_call if run is runs[0] else None)
    return reader.runs


class Reader:
    """Goes through entries in the order that they were written, so the work of every branch counts."""

    def __init__(self, entries: Sequence[Entry], cwd: Path) -> None:
        self._cwd = cwd
        self.runs: list[Node] = []
        self._run: Node | None = None
        self._turn: Node | None = None
        self._calls: dict[str, Node] = {}
        self._asked: list[ToolCall] = []  # the latest reply's calls that have no row yet
        self._checks: list[tuple[Node, Node]] = []
        self._turns, self._previous = 0, 0.0
        for entry in entries:
            if entry.time and entry.type != "label":  # a damaged entry has no time, and a label needs no run
                self._read(entry)
        for run, check in self._checks:
            next((turn for turn in run.children if turn.label.startswith("turn") and turn.covers(check)), run).add(
                check
            )

    def adopt(self, child: Node, call_id: str | None) -> None:
        """Put a child's run under the call that started it, or else under the latest that was then under way."""
        nodes = [node for run in self.runs for node in run.walk()]
        around = [node for node in nodes if node.holds_runs and node.covers(child)]
        parent = self._calls.get(call_id or "") or (around[-1] if around else None)
        _sealed(child)
        (parent.children if parent else self.runs).append(child)

    def _read(self, entry: Entry) -> None:
        if self._run is None:
            self._run = Node("run", entry.time, entry.time, "not ended", holds_runs=True)
            self.runs.append(self._run)
            self._turn, self._turns, self._previous = None, 0, entry.time
        run = self._run
        run.end = entry.time
        match entry:
            case MessageEntry(message=AssistantMessage() as reply):
                self._reply(run, reply, entry.time)
            case MessageEntry(message=ToolMessage() as result):
                self._result(result.call_id, result.tool, result, entry.time)
            case MessageEntry(message=UserMessage(source=None) as prompt):
                run.add(Node("prompt", entry.time, entry.time, one_line(prompt.text, WIDTH)))
            case CallEntry(result=ToolResult() as outcome):
                self._result(entry.call_id, entry.tool, outcome, entry.time)
            case CallEntry():
                self._call(
                    entry.call_id, entry.tool, entry.time, entry.input if entry.caller else None
                ).note = _standing(entry)
            case AgentEntry(offered_by=str(previous)):
                run.add(Node(f"handoff {previous} > {entry.agent}", entry.time, entry.time))
                run.label = f"run {previous}" if run.label == "run" else run.label
            case CustomEntry(kind="checked", data={"began": float(began), "seconds": float(seconds), **check}):
                label, verdict = f"guardrail {check.get('guardrail')}", str(check.get("verdict"))
                self._checks.append((run, Node(label, began, began + seconds, verdict, holds_runs=True)))
                return  # it is stored a little later, perhaps in the middle of a request
            case CustomEntry(kind="cache warmed", data=dict(data)):
                run.add(Node("cache warmed", entry.time, entry.time, reply=_warming(data)))
            case RunEntry():
                run.label = f"run {entry.agent}" if run.label == "run" else run.label
                run.note = f"{entry.status}: {one_line(entry.reason, WIDTH)}" if entry.reason else entry.status
                self._run = None
        self._previous = entry.time

    def _reply(self, run: Node, reply: AssistantMessage, time: float) -> None:
        self._turns += 1
        self._asked = list(reply.tool_calls)
        self._turn = run.add(Node(f"turn {self._turns}", self._previous, time))
        self._turn.add(Node(f"chat {reply.model}", self._previous, time, one_line(reply.text, WIDTH), reply))

    def _call(self, id: str, tool: str, time: float, input: dict[str, Any] | None = None) -> Node:
        """Only a plugin's call comes with its `input`. The model's is found by name if the host changed its id."""
        if input is None and (named := [call for call in self._asked if call.name == tool]):
            self._asked.remove(asked := next((call for call in named if call.id == id), named[0]))
            input = asked.input
        parent = self._turn or self.runs[-1]
        label = f"tool {tool} {one_line(call_subject(input or {}, self._cwd), SUBJECT_WIDTH)}".rstrip()
        self._calls[id] = parent.add(Node(label, time, time, holds_runs=True))
        parent.end = time
        return self._calls[id]

    def _result(self, id: str, tool: str, result: ToolResult, time: float) -> None:
        call = self._calls.get(id) or self._call(id, tool, time)
        if call.note in ("", "not ended"):
            call.end, call.note = time, f"failed: {one_line(result.text, WIDTH)}" if result.is_error else ""
        if self._turn:
            self._turn.end = time


def _standing(call: CallEntry) -> str:
    deniers = [each.plugin for each in call.verdicts if each.decision == "deny"]
    return "not ended" if call.state == "started" else f"denied by {deniers[0]}" if deniers else call.state


def _warming(data: dict[str, Any]) -> AssistantMessage:
    return AssistantMessage(content=(), usage=Usage(**data.get("usage") or {}), cost=data.get("cost"))


def _sealed(run: Node) -> None:
    """A child has taken in its own children, and must not be given its parent's."""
    for node in run.walk():
        node.holds_runs = False
