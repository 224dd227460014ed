"""Turns the events of one run into spans.

A span is the current one in its task while it is open. So a child's run, and any span that a tool or an HTTP client
makes, nests where it began. Each run has tasks of its own, so nothing of this reaches the caller's context.
"""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import Any

from opentelemetry import context, trace

from hookhost import AssistantMessage, CallEntry, Context, Message, MessageEntry, Redaction, ToolMessage, ToolResult
from hookhost import events as on

from . import conventions

FAILURES = ("failed", "invalid", "blocked", "limit", "aborted")


@dataclass
class Open:
    """`outer` was current before it. `ended` is set if it is over, and only waits for its content."""

    span: trace.Span
    outer: context.Context
    ended: int | None = None
    failed: bool = False


class RunSpans:
    def __init__(self, tracer: trace.Tracer, ctx: Context) -> None:
        self._tracer, self._ctx = tracer, ctx
        self._open: dict[object, Open] = {}
        self._unsent: list[Message] = []
        self._redact = ctx.services(Redaction).get("default") if ctx.settings.content else None
        if ctx.settings.content and not self._redact and not ctx.parent:
            ctx.notify("Traces hold no content, because no plugin redacts it. Load guardrails.", warning=True)
        self._start("run", f"invoke_agent {ctx.agent.name}", {"gen_ai.operation.name": "invoke_agent"})
        self._in_run = context.get_current()

    def follow(self, event: on.Event[Any]) -> None:
        match event:
            case on.RunStart():
                self._set("run", conventions.of_model(self._ctx.model.name))
            case on.TurnStart():
                self._start("turn", "turn", {"hookhost.turn": event.turn, "hookhost.turn.reason": event.reason})
            case on.RequestStart():
                self._start_request(event)
            case on.RequestEnd():
                self._end_request(event)
            case on.PreToolUse():
                self._start_call(event.call_id, event.tool)
            case on.ToolStart():
                self._set_content(("call", event.call_id), "gen_ai.tool.call.arguments", event.input)
            case on.PermissionDenied():
                self._set(("call", event.call_id), {"hookhost.denied_by": event.verdict.plugin})
                self._fail(("call", event.call_id), "denied", event.verdict.reason)
            case on.Interrupt():  # before the calls that it cut short get their results
                self._fail_all("aborted", "")
            case on.EntryAppended(entry=MessageEntry(message=message)):
                self._stored(message)
            case on.EntryAppended(entry=CallEntry(result=ToolResult() as result) as call):
                self._end_call(call.call_id, call.tool, result)
            case on.GuardrailStart():
                about = {"hookhost.guardrail.name": event.guardrail, "hookhost.guardrail.stage": event.stage}
                self._start(asyncio.current_task(), f"guardrail {event.guardrail}", about)
            case on.GuardrailEnd():
                self._set(asyncio.current_task(), {"hookhost.guardrail.verdict": event.verdict})
                self._end(asyncio.current_task())
            case on.PreHandoff():
                self._start_handoff(event.agent, event.target)
            case on.PostHandoff():
                if "handoff" not in self._open:  # an earlier run offered it
                    self._start_handoff(event.previous, event.agent)
                self._end("handoff")
            case on.TurnEnd():
                self._end("turn")
            case on.RunEnd():
                self._end_run(event)

    def hand_over(self) -> None:
        """A reload has replaced the tracer. The next one goes on in a span under this run's."""
        self._end_all("reloaded")

    def _start_request(self, event: on.RequestStart) -> None:
        about = conventions.of_model(event.model) | {"gen_ai.operation.name": "chat", "hookhost.effort": event.effort}
        self._start("request", f"chat {about['gen_ai.request.model']}", about, trace.SpanKind.CLIENT)

    def _end_request(self, event: on.RequestEnd) -> None:
        reasons = event.stop_reason and [conventions.finish_reason(event.stop_reason)]
        about = {"gen_ai.response.time_to_first_chunk": event.first_token, "gen_ai.response.finish_reasons": reasons}
        self._set("request", about | conventions.of_spending(event.usage, event.cost))
        if event.error:
            self._fail("request", event.error)
        if event.error or not self._redact:
            self._end("request")
        else:  # its content is what gets stored, once the guardrails have passed the prompt and the reply
            self._open["request"].ended = time.time_ns()
            context.attach(self._open["request"].outer)

    def _stored(self, message: Message) -> None:
        if isinstance(message, ToolMessage):
            self._end_call(message.call_id, message.tool, message)
        if not self._redact:
            return
        if not isinstance(message, AssistantMessage):
            self._unsent.append(message)
            return
        self._set_content("request", "gen_ai.input.messages", conventions.as_input(self._unsent))
        self._set_content("request", "gen_ai.output.messages", conventions.as_output(message))
        self._end("request")
        self._unsent.clear()

    def _start_call(self, id: str, tool: str) -> None:
        about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.id": id}
        self._start(("call", id), f"execute_tool {tool}", about | {"gen_ai.tool.type": "function"})

    def _end_call(self, id: str, tool: str, result: ToolResult) -> None:
        if (key := ("call", id)) not in self._open:  # it never reached the gates, and its name may be any text
            self._start_call(id, tool if self._ctx.tool(tool) else "unknown")
        self._set_content(key, "gen_ai.tool.call.result", result.text)
        if result.is_error:
            self._fail(key, "tool_error", result.text)
            if (handoff := self._open.get("handoff")) and trace.get_current_span(handoff.outer) is self._open[key].span:
                self._fail("handoff", "refused", result.text)
                self._end("handoff")
        self._end(key)

    def _start_handoff(self, agent: str, target: str) -> None:
        """It lasts from the call until the other agent takes over, so it is neither in that call nor in its turn."""
        if "handoff" not in self._open:
            about = {"hookhost.handoff.from": agent, "hookhost.handoff.to": target}
            span = self._tracer.start_span(f"handoff {target}", self._in_run, attributes=self._common() | about)
            self._open["handoff"] = Open(span, context.get_current())

    def _end_run(self, event: on.RunEnd) -> None:
        self._set("run", {"hookhost.turns": event.turns} | conventions.of_spending(event.usage, event.cost))
        if event.status in FAILURES:
            self._fail_all(event.status, event.reason)
        self._end_all(event.status)

    def _fail_all(self, kind: str, text: str) -> None:
        for key, each in self._open.items():
            if each.ended is None:
                self._fail(key, kind, text)

    def _end_all(self, status: str) -> None:
        for key in reversed(list(self._open)):
            self._set(key, {"hookhost.status": status})
            self._end(key)

    def _common(self) -> dict[str, Any]:
        return {"gen_ai.agent.name": self._ctx.agent.name, "gen_ai.conversation.id": self._ctx.session_id}

    def _start(
        self, key: object, name: str, about: dict[str, Any], kind: trace.SpanKind = trace.SpanKind.INTERNAL
    ) -> None:
        span = self._tracer.start_span(name, kind=kind, attributes=_known(self._common() | about))
        self._open[key] = Open(span, context.get_current())
        context.attach(trace.set_span_in_context(span))

    def _set(self, key: object, about: dict[str, Any]) -> None:
        if key in self._open:
            self._open[key].span.set_attributes(_known(about))

    def _set_content(self, key: object, name: str, value: object) -> None:
        if self._redact:
            clean = self._redact(value, self._ctx)
            self._set(key, {name: clean if isinstance(clean, str) else json.dumps(clean, ensure_ascii=False)})

    def _fail(self, key: object, kind: str, text: str = "") -> None:
        """An error's text may quote anything, so it counts as content. The first failure is the cause."""
        if key in self._open and not self._open[key].failed:
            self._open[key].failed = True
            self._set(key, {"error.type": kind})
            description = self._redact(text, self._ctx) if self._redact and text else None
            self._open[key].span.set_status(trace.StatusCode.ERROR, description)

    def _end(self, key: object) -> None:
        if ending := self._open.pop(key, None):
            ending.span.end(ending.ended)
            if trace.get_current_span() is ending.span:
                context.attach(ending.outer)


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
