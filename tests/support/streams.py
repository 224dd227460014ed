"""Scripted replies, and their streams in each wire format."""

import itertools
import json
from dataclasses import dataclass, field

from . import rules

_ids = itertools.count()


@dataclass
class Call:
    """`input` is a dictionary, or the raw text of the arguments."""

    name: str
    input: dict | str
    id: str = field(default_factory=lambda: f"toolu_{next(_ids)}")

    @property
    def arguments(self):
        return self.input if isinstance(self.input, str) else json.dumps(self.input)


@dataclass
class Think:
    text: str
    signed: bool = True


@dataclass
class Reply:
    """`edit` changes the list of events before they are sent. `then` is "end", "cut", "stall" or "ping"."""

    blocks: list
    stop: str | None = None
    edit: object = list
    then: str = "end"

    @property
    def calls(self):
        return [block for block in self.blocks if isinstance(block, Call)]


@dataclass
class Status:
    code: int
    message: str = "Try again later."
    type: str = "api_error"
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)


def halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def messages_events(reply, body):
    usage = {
        "input_tokens": 100,
        "output_tokens": 1,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 10,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body.get("model", ""), "content": []}
    events = [{"type": "message_start", "message": message | {"usage": usage}}, {"type": "ping"}]
    for index, block in enumerate(reply.blocks):
        match block:
            case str():
                start, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in halves(block)]
            case Think():
                start = {"type": "thinking", "thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": text} for text in halves(block.text)]
                if block.signed:
                    deltas.append({"type": "signature_delta", "signature": rules.signature(body, body["messages"])})
            case Call():
                start = {"type": "tool_use", "id": block.id, "name": block.name, "input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": text} for text in halves(block.arguments)]
            case _:
                start, deltas = block, []
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"length": "max_tokens"}.get(reply.stop, reply.stop) or ("tool_use" if reply.calls else "end_turn")
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}})
    return [*events, {"type": "message_stop"}]


def chat_events(reply, body):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {
            "id": "c1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": body["model"],
            "choices": [choice],
        }

    events = [chunk({"role": "assistant"})]
    for block in reply.blocks:
        match block:
            case str():
                events += [chunk({"content": text}) for text in halves(block)]
            case Think():
                events += [chunk({"reasoning_content": text}) for text in halves(block.text)]
            case Call():
                index = reply.calls.index(block)
                start = {"index": index, "id": block.id, "type": "function", "function": {"name": block.name}}
                pieces = [{"index": index, "function": {"arguments": text}} for text in halves(block.arguments)]
                events += [chunk({"tool_calls": [piece]}) for piece in (start, *pieces)]
    events.append(chunk({}, reply.stop or ("tool_calls" if reply.calls else "stop")))
    usage = {"prompt_tokens": 1100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 1000}}
    return [*events, chunk({}) | {"choices": [], "usage": usage | {"total_tokens": 1120}}, "[DONE]"]


def responses_events(reply, body):
    events, items = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}], []
    for index, block in enumerate(reply.blocks):
        match block:
            case str():
                phase = "commentary" if reply.calls else "final_answer"
                start = {"type": "message", "role": "assistant", "phase": phase, "content": []}
                rest = {"content": [{"type": "output_text", "text": block, "annotations": []}]}
                kind, text = "output_text", block
            case Think():
                start, kind, text = {"type": "reasoning", "summary": []}, "reasoning_summary_text", block.text
                sealed = body["model"] if block.signed else None
                rest = {"summary": [{"type": "summary_text", "text": text}], "encrypted_content": sealed}
            case Call():
                start = {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": ""}
                kind, text, rest = "function_call_arguments", block.arguments, {"arguments": block.arguments}
            case _:
                start, kind, text, rest = block, "", "", {}
        start, place = start | {"id": f"item_{next(_ids)}", "status": "in_progress"}, {"output_index": index}
        items.append(start | rest | {"status": "completed"})
        events.append({"type": "response.output_item.added", "item": start} | place)
        events += [{"type": f"response.{kind}.delta", "delta": piece} | place for piece in halves(text)]
        events.append({"type": "response.output_item.done", "item": items[-1]} | place)
    status = "incomplete" if reply.stop else "completed"
    details = reply.stop and {"reason": {"length": "max_output_tokens"}.get(reply.stop, reply.stop)}
    usage = {"input_tokens": 1100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 1000}}
    response = {"status": status, "incomplete_details": details, "output": items, "usage": usage}
    return [*events, {"type": f"response.{status}", "response": response}]
