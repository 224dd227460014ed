"""Follows a run's events: what is finished goes to the transcript, and what is under way makes the live rows."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hookhost import (
    AssistantMessage,
    CustomEntry,
    Entry,
    MessageEntry,
    ToolMessage,
    ToolResult,
    UserMessage,
    View,
    call_subject,
    one_line,
)
from hookhost.events import (
    EntryAppended,
    Event,
    Interrupt,
    MessageQueued,
    ModelRetry,
    PermissionDenied,
    PostHandoff,
    PostModelCall,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreModelCall,
    RunEnd,
    RunStart,
    SubagentEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolProgress,
    ToolStart,
    TurnStart,
    UserPromptSubmit,
)

from .cards import Card, live_rows
from .extensions import Extensions
from .paint import fold, plain
from .transcript import Transcript
from .views import usual_view

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
LIVE_LINES, KEPT_LINES = 5, 200
RECALLED_MESSAGES = 60
CUT_SHORT = {"length": "The reply was cut off at the model's output limit.", "refusal": "The model refused to go on."}


@dataclass
class Running:
    card: Card
    output: deque[str] = field(default_factory=lambda: deque(maxlen=KEPT_LINES))


@dataclass
class Child:
    name: str
    calls: int = 0
    latest: str = "starting"


class Activity:
    """`queued` holds messages that wait, as (text, queue). With `tall`, live output takes all the room there is."""

    def __init__(self, transcript: Transcript, extensions: Extensions, cwd: Path) -> None:
        self.transcript, self._extensions, self._cwd = transcript, extensions, cwd
        self.running: dict[str, Running] = {}
        self.queued: list[tuple[str, str]] = []
        self.tall = False
        self.shown_already: set[str] = set()  # calls whose diff or content was printed for approval
        self._children: dict[str, Child] = {}
        self._thoughts: list[str] = []
        self._started: float | None = None
        self._step_started = 0.0  # the request or call that is under way
        self._doing, self._input_size, self._streamed, self.prompted = "", 0, False, False

    def begin(self) -> None:
        self._begin_step("Working")
        self._started, self.prompted = self._step_started, False

    def end(self) -> None:
        self._end_reply()
        self._end_calls()
        self.shown_already.clear()
        self.prompted = False
        self.running, self.queued, self._children, self._started, self.tall = {}, [], {}, None, False

    def follow(self, event: Event[Any]) -> None:
        self._follow_model(event)
        self._follow_tools(event)
        match event:
            case TurnStart():
                self.prompted = True
            case MessageQueued():
                self.queued.append((event.text, event.queue))
            case UserPromptSubmit() if self.prompted:
                self.queued = _without_first(self.queued, event.prompt)
                self.transcript.prompt(event.prompt)
            case EntryAppended(entry=CustomEntry() as entry):
                self._entry(entry)
            case PreCompact():
                self._begin_step("Compacting")
            case PostHandoff():
                self.transcript.note(f"{event.previous} hands off to {event.agent}.", "muted")
            case SubagentEvent():
                self._follow_child(event)

    def recall(self, entries: Sequence[Entry]) -> None:
        """Show the end of a session that is taken up again."""
        recent: list[Entry] = []
        messages = 0
        for entry in reversed(entries):
            recent.append(entry)
            messages += isinstance(entry, MessageEntry)
            if messages >= RECALLED_MESSAGES and not isinstance(getattr(entry, "message", None), ToolMessage):
                self.transcript.note("Earlier messages are not shown. /export saves them all.", "muted")
                break
        inputs: dict[str, dict[str, Any]] = {}
        for entry in reversed(recent):
            match entry:
                case MessageEntry(message=UserMessage(source=None) as prompt):
                    self.transcript.prompt(prompt.text)
                case MessageEntry(message=AssistantMessage() as reply):
                    inputs |= {call.id: call.input for call in reply.tool_calls}
                    self.transcript.stream(reply.text)
                    self.transcript.end_stream()
                case MessageEntry(message=ToolMessage() as result):
                    self.transcript.card(self._card(result.tool, inputs.get(result.call_id, {}), result))
                case CustomEntry():
                    self._entry(entry)

    def start_call(self, id: str, tool: str, input: dict[str, Any]) -> None:
        self.running[id] = Running(self._card(tool, input, None))
        self._begin_step("Running")

    def show_progress(self, id: str, text: str) -> None:
        if call := self.running.get(id):
            lines = text.replace("\r\n", "\n").strip("\r\n").split("\n")[-KEPT_LINES:]
            call.output += (line.rpartition("\r")[2] for line in lines)  # a progress bar's latest state

    def end_call(self, id: str, tool: str, input: dict[str, Any], result: ToolResult, seconds: float = 0) -> None:
        self.running.pop(id, None)
        card = self._card(tool, input, result, f"{seconds:.1f} s" if seconds >= 1 else "")
        if id in self.shown_already and tool in ("edit", "write") and not result.is_error:
            card = replace(card, view=card.view._replace(body=""))
        self.transcript.card(card)

    def end_shell(self, id: str, command: str, result: ToolResult) -> None:
        """The user asked to see this, so it is not folded."""
        self.running.pop(id, None)
        self.transcript.in_full(Card("shell", View(command, result.text), *(("error", "✗") if result.is_error else ())))

    def rows(self, height: int, *, waiting: bool) -> list[str]:
        """`waiting` is for the user."""
        painter, rows = self.transcript.painter, self.transcript.tail()
        if self._thoughts:
            text = plain(" ".join("".join(self._thoughts[-400:])[-4 * painter.width :].split()))
            rows += ["", *live_rows([row.plain for row in fold(text, painter.width - 4)[-3:]], painter, "thinking")]
        rows += [""] * bool(self.running or self._children)
        for call in self.running.values():
            lines = list(call.output)[-max(height - 3, 1) if self.tall else -LIVE_LINES :]
            rows += [call.card.head(painter), *live_rows(lines, painter)]
        for child in self._children.values():
            progress = f" · {child.calls} call{'s' * (child.calls != 1)} · {child.latest}"
            rows.append(painter.clipped(plain(f"  ↳ {child.name}", "accent"), plain(progress, "muted")))
        if self._started is not None and not waiting:
            seconds, before = time.monotonic() - self._step_started, self._step_started - self._started
            timing = f"{seconds:.0f} s" + f", {before + seconds:.0f} s in all" * (before >= 1)
            doing = plain(f"{SPINNER[int(seconds * 10) % len(SPINNER)]} {one_line(self._doing, 60)}", "accent")
            rows += ["", painter.clipped(doing, plain(f" · {timing} · esc interrupts", "muted"))]
        return rows

    def _begin_step(self, doing: str) -> None:
        self._doing, self._step_started = doing, time.monotonic()

    def _follow_model(self, event: Event[Any]) -> None:
        match event:
            case TextDelta():
                self._end_thinking()
                self._doing, self._streamed = "Writing", True
                self.transcript.stream(event.text)
            case ThinkingDelta():
                self.transcript.end_stream()
                self._doing = "Thinking"
                self._thoughts.append(event.text)
            case ToolCallDelta():
                self._end_reply()
                self._input_size += len(event.text)
                self._doing = f"Preparing {event.tool}" + f", {self._input_size // 1000} KB" * (self._input_size > 2000)
            case PreModelCall():
                self._begin_step("Waiting for the model")
                self._input_size, self._streamed = 0, False
            case ModelRetry():
                self._end_reply()
                self._begin_step("Trying again")
                self._streamed = False
                again = f"retry {event.attempt} of {event.max_retries} in {event.delay:.1f} s"
                self.transcript.note(f"{event.error} ({again})", "warning")
            case PostModelCall(message=reply):
                if not self._streamed:
                    self._end_thinking()
                    self.transcript.stream(reply.text)
                self._end_reply()
                if warning := CUT_SHORT.get(reply.stop_reason):
                    self.transcript.note(f"{warning} {reply.stop_detail or ''}".rstrip(), "warning")

    def _follow_tools(self, event: Event[Any]) -> None:
        match event:
            case ToolStart():
                self.start_call(event.call_id, event.tool, event.input)
            case ToolProgress():
                self.show_progress(event.call_id, event.text)
            case PostToolUse() | PostToolUseFailure():
                self.end_call(event.call_id, event.tool, event.input, event.result, event.seconds)
            case PermissionDenied():
                self._denied(event.tool, event)
            case EntryAppended(entry=MessageEntry(message=ToolMessage() as result)):
                if call := self.running.pop(result.call_id, None):  # its result was withheld
                    view = View(call.card.view.title, result.text)
                    self.transcript.card(Card(result.tool, view, "error", "✗"))
            case Interrupt():
                self._end_calls()

    def _follow_child(self, wrapped: SubagentEvent) -> None:
        match wrapped.event:
            case RunStart():
                self._children[wrapped.session_id] = Child(wrapped.agent)
            case RunEnd():
                self._children.pop(wrapped.session_id, None)
            case ToolStart() as call if child := self._children.get(wrapped.session_id):
                child.calls += 1
                child.latest = one_line(f"{call.tool} {call_subject(call.input, self._cwd)}", 200)
            case TextDelta() if child := self._children.get(wrapped.session_id):
                child.latest = "writing"
            case PermissionDenied() as denial:
                self._denied(f"{wrapped.agent}: {denial.tool}", denial)

    def _denied(self, name: str, event: PermissionDenied) -> None:
        verdict = event.verdict
        why = verdict.reason if verdict.plugin == "host" else f"Denied by {verdict.plugin}: {verdict.reason}"
        self.transcript.card(Card(name, View(call_subject(event.input, self._cwd), why), "error", "✗"))

    def _card(self, tool: str, input: dict[str, Any], result: ToolResult | None, note: str = "") -> Card:
        view = self._extensions.tool_view(tool, input, result) or usual_view(tool, input, result, self._cwd)
        view = view._replace(note=", ".join(filter(None, [view.note, note])))
        if result is None:
            return Card(tool, view, "accent", "○")
        return Card(tool, view, "error", "✗") if result.is_error else Card(tool, view)

    def _entry(self, entry: CustomEntry) -> None:
        if view := self._extensions.entry_view(entry):
            self.transcript.card(Card(entry.plugin, view, "accent"))

    def _end_calls(self) -> None:
        for each in self.running.values():
            view = each.card.view._replace(body="\n".join(each.output), format="text", note="interrupted")
            self.transcript.card(Card(each.card.name, view, "warning", "✗"))
        self.running.clear()

    def _end_thinking(self) -> None:
        if self._thoughts:
            text, self._thoughts = "".join(self._thoughts).strip(), []
            if text:
                self.transcript.thought(text)

    def _end_reply(self) -> None:
        self._end_thinking()
        self.transcript.end_stream()


def _without_first(queued: list[tuple[str, str]], text: str) -> list[tuple[str, str]]:
    first = next((each for each in queued if each[0] == text), None)
    return [each for each in queued if each is not first]
