"""What the command line shows of a run."""

import os
import sys
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from ..contracts.entries import HeldCall
from ..contracts.printable import printable
from ..contracts.subjects import call_subject
from ..errors import one_line
from ..events import (
    EntryAppended,
    Event,
    HandlerReturned,
    HostShutdown,
    ModelRetry,
    ModelSwitch,
    Notification,
    PermissionDenied,
    PluginFailed,
    PluginsReloaded,
    PostHandoff,
    PostModelCall,
    PostToolBatch,
    PostToolUse,
    PostToolUseFailure,
    PreModelCall,
    PreToolUse,
    ProviderRequest,
    SubagentEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolProgress,
    ToolStart,
    TransformContext,
    TurnEnd,
    TurnStart,
)
from ..loop.result import Result
from .approval import described
from .output import Output
from .screen import encoded, say
from .ticker import Ticker

WIDTH = 110
PATIENCE_SECONDS = 2
# Every turn has these, so they are spared the search for a line to show.
NEVER_SHOWN = frozenset(
    {
        TurnStart,
        TransformContext,
        PreModelCall,
        ProviderRequest,
        TextDelta,
        ThinkingDelta,
        ToolCallDelta,
        EntryAppended,
        PreToolUse,
        PostToolUse,
        PostToolBatch,
        TurnEnd,
    }
)


class Report:
    """Warnings and progress, on standard error."""

    def __init__(self, *, json: bool = False, quiet: bool = False) -> None:
        self._json, self._quiet = json, quiet or json
        self._live_output = sys.stderr.isatty()
        self._say: Callable[[str], None] = say
        self.ticker = Ticker()
        self._ticks = self._live_output and not self._quiet and os.environ.get("TERM") != "dumb"

    def event(self, event: Event[Any]) -> None:
        if self._ticks:
            self.ticker.follow(event)
        if type(event) not in NEVER_SHOWN and (text := self._line(event)):
            self.ticker.erase()
            self._say(text)

    def _line(self, event: Event[Any]) -> str | None:
        match event:
            case Notification(level="warning") | PluginFailed():
                return f"warning: {event.message}"
            case ModelRetry():
                return f"warning: {event.error} (retry {event.attempt} of {event.max_retries} in {event.delay:.1f} s)"
            case HandlerReturned() if not self._json:
                name, reply = f"{event.plugin}.{event.handler}", one_line(event.reply, WIDTH)
                return f"trace: {event.event:<18} {name:<40} {event.seconds * 1000:8.2f} ms  {reply}"
            case SubagentEvent() if text := self._line(event.event):
                return "\n".join(f"{'  ' * event.depth}[{event.agent}] {line}" for line in text.split("\n"))
            case _ if self._quiet:
                return None
            case Notification():
                return event.message
            case PluginsReloaded():
                changes = [*event.loaded, *(f"without {name}" for name in event.removed)]
                return f"Reloaded {', '.join(changes) or 'prompts and settings'}."
            case PostHandoff():
                return f"{event.previous} hands off to {event.agent}."
            case ModelSwitch():
                return f"Switching from {event.previous} to {event.model}."
            case PostModelCall(message=reply) if reply.tool_calls:
                return (reply.text if event.shown is None else event.shown).strip()
            case ToolStart():
                return f"> {_call(event.tool, event.input)}"
            case ToolProgress() if self._live_output:
                return "\n".join(f"  | {line[:WIDTH]}" for line in event.text.strip("\n").split("\n")[-8:])
            case PostToolUseFailure():
                return f"  {event.tool} failed: {one_line(event.result.text.partition(chr(10))[0], WIDTH)}"
            case PermissionDenied(verdict=verdict):
                return f"x {_call(event.tool, event.input)}\n  denied by {verdict.plugin}: {verdict.reason}"
        return None


class RunReport(Report):
    """Also the answer or the events, on standard output. No reader of either stream can hold up the event loop."""

    def __init__(self, *, json: bool = False, quiet: bool = False, stdout: int = 1) -> None:
        super().__init__(json=json, quiet=quiet)
        self.on_closed_pipe: Callable[[], object] = lambda: None
        self.lost_output = False
        self._shown: dict[str, str] = {}  # for the latest reply's text, what a plugin put in its place
        self._to_terminal = os.isatty(stdout)
        self.output = Output(stdout, self._lose_output)
        # With 2>&1, one backlog keeps the lines whole and in order.
        self._errors = self.output if os.path.sameopenfile(stdout, 2) else Output(2, lambda reason: None)
        if self._errors.is_pipe:
            self._say = lambda text: self._errors.send(encoded(f"{text}\n", sys.stderr))

    def event(self, event: Event[Any]) -> None:
        if self._json and type(event) is not HostShutdown:  # so that RunEnd is the last line
            send = self.output.send_soon if type(event) is TextDelta else self.output.send
            send(to_json(event.as_line(), fallback=str, inf_nan_mode="null") + b"\n")
        if type(event) is PostModelCall:
            self._shown = {} if event.shown is None else {event.message.text: event.shown}
        if self._ticks or type(event) not in NEVER_SHOWN:
            super().event(event)

    def ending(self, result: Result) -> None:
        answered = result.done or (result.status == "limit" and result.steps and not result.steps[-1].results)
        if not self._json and result.output and answered:
            text = self._shown.get(output := str(result.output), output).rstrip("\n")
            self.output.send(f"{printable(text) if self._to_terminal else text}\n".encode())
        if not self._quiet and result.turns:
            cost = "cost unknown" if result.cost is None else f"${result.cost:.4f}"
            turns = f"{result.turns} turn{'s' * (result.turns != 1)}"
            self._say(f"[{turns}, {result.usage.total_tokens:,} tokens, {cost}, session {result.session_id}]")
        if result.denied:
            self._say("\n".join(["Denied calls:", *dict.fromkeys(map(_denial, result.denied))]))
        if result.reason:
            self._say(f"hookhost: {result.reason}")
        for call in result.waiting:
            self._say(f"Waiting for approval: {call.tool}\n{described(call.input)}")
        if result.waiting:
            self._say(f"Go on with: hookhost run --resume {result.session_id} --approve   (or --refuse)")

    async def flush(self, must_end: Callable[[], bool]) -> bool:
        """A slow reader gets everything. False means that one stood still when the command had to end."""
        complete = True
        for each in (self.output, self._errors):
            while each.backlog:
                try:
                    await each.drain(PATIENCE_SECONDS)
                except TimeoutError:
                    if must_end():
                        each.give_up("its reader has stopped reading")
                        complete = False
        return complete

    def _lose_output(self, reason: str | None) -> None:
        self.lost_output = True
        if reason:
            self._say(f"hookhost: cannot write to standard output: {reason}.")
        self.on_closed_pipe()


def _denial(call: HeldCall) -> str:
    return f"  {_call(call.tool, call.input)}\n    {f'to allow it: {call.flags}' if call.flags else call.reason}"


def _call(tool: str, input: dict[str, Any]) -> str:
    return one_line(f"{tool} {call_subject(input)}", WIDTH)
