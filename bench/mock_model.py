"""A scripted model server on loopback: Anthropic Messages and OpenAI Chat Completions.

The script is a marker anywhere in a user message:

    BENCH turns=200 deltas=1 [deltas_at=K] [pace_us=0] [id=name]

turns      how many times to call the client's file-reading tool, each on a new file
deltas     text deltas in the final answer, or before tool call K (from 0) with deltas_at
pace_us    pause between those deltas; with 0 they go out in one burst
id         tells concurrent conversations apart

Harness overhead for a turn is `arrived` (whole body received) minus the previous
record's `ended` (taken just before the last write), so server time is left out.
Reported token usage is small and constant, so that no client decides to compact.

Alone: mock_model.py FILES_DIR [--port N] [--log FILE]
"""

import argparse
import gzip
import json
import os
import re
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

READ_TOOLS = ("read", "Read", "read_file")
MARKER = re.compile(rb"BENCH((?: \w+=\w+)+)")
CALL_ID = b"toolu_bench_"
FILE_BYTES = 2048
WORDS = ("word ", "more ", "text ", "here ")  # equally long; litellm rejects a stream that repeats one chunk


def dumps(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def cycle(items, count):
    return (list(items) * (count // len(items) + 1))[:count]


def sentinel(turn):
    return f"end-of-file-{turn:05d}"


def make_files(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for n in range(count):
        lines = "".join(f'value_{n}_{i} = compute("item {i}", scale={n * i}, strict=True)\n' for i in range(60))
        tail = f"\n{sentinel(n)}\n"
        (folder / f"f{n:05d}.txt").write_text(lines[: FILE_BYTES - len(tail)] + tail)


def find_read_tool(tools):
    """Return the reading tool's name and the name of its path parameter."""
    for tool in tools:
        tool = tool.get("function", tool)
        if tool.get("name") in READ_TOOLS:
            schema = tool.get("input_schema") or tool["parameters"]
            return tool["name"], next(p for p in schema["properties"] if "path" in p.lower())
    return None


def canonical(value):
    """Drop cache_control, and spell string content as the one text block it stands for."""
    if isinstance(value, list):
        return [canonical(v) for v in value]
    if not isinstance(value, dict):
        return value
    out = {k: canonical(v) for k, v in value.items() if k != "cache_control"}
    if isinstance(out.get("content"), str):
        out["content"] = [{"type": "text", "text": out["content"]}]
    return out


def first_change(old, new):
    """Where `new` stops being a strict extension of `old`; None if it is one."""
    for key in ("tools", "system"):
        if old.get(key) != new.get(key) and canonical(old.get(key)) != canonical(new.get(key)):
            return key
    if len(new["messages"]) <= len(old["messages"]):
        return "not longer"
    for i, (a, b) in enumerate(zip(old["messages"], new["messages"], strict=False)):
        if a != b and canonical(a) != canonical(b):
            return f"messages[{i}] of {len(old['messages'])}"
    return None


def anthropic_reply(model, serial, deltas, call, stream):
    stop = "tool_use" if call else "end_turn"
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    message = {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": usage,
    }
    if not stream:
        content = [{"type": "text", "text": "".join(cycle(WORDS, deltas))}] if deltas else []
        return {**message, "content": content + ([{"type": "tool_use", **call}] if call else []), "stop_reason": stop}

    def event(kind, **fields):
        return f"event: {kind}\ndata: {dumps({'type': kind, **fields})}\n\n"

    events = [event("message_start", message=message)]
    if deltas:
        events.append(event("content_block_start", index=0, content_block={"type": "text", "text": ""}))
        events += cycle(
            [event("content_block_delta", index=0, delta={"type": "text_delta", "text": w}) for w in WORDS], deltas
        )
        events.append(event("content_block_stop", index=0))
    if call:
        i = 1 if deltas else 0
        events += [
            event("content_block_start", index=i, content_block={"type": "tool_use", **call, "input": {}}),
            event(
                "content_block_delta", index=i, delta={"type": "input_json_delta", "partial_json": dumps(call["input"])}
            ),
            event("content_block_stop", index=i),
        ]
    events.append(
        event("message_delta", delta={"stop_reason": stop, "stop_sequence": None}, usage={"output_tokens": 10})
    )
    return [*events, event("message_stop")]


def openai_reply(model, serial, deltas, call, stream):
    stop = "tool_calls" if call else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    head = {"id": f"chatcmpl-{serial}", "created": 1, "model": model}
    tool_call = call and {
        "id": call["id"],
        "type": "function",
        "function": {"name": call["name"], "arguments": dumps(call["input"])},
    }
    if not stream:
        message = {
            "role": "assistant",
            "content": "".join(cycle(WORDS, deltas)) or None,
            **({"tool_calls": [tool_call]} if call else {}),
        }
        return {
            **head,
            "object": "chat.completion",
            "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        }

    def event(delta, finish=None, **extra):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return f"data: {dumps({**head, 'object': 'chat.completion.chunk', 'choices': choices, **extra})}\n\n"

    events = [event({"role": "assistant"}), *cycle([event({"content": w}) for w in WORDS], deltas)]
    if call:
        events.append(event({"tool_calls": [{"index": 0, **tool_call}]}))
    return [*events, event({}, stop), event(None, usage=usage), "data: [DONE]\n\n"]


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.fresh = True
        try:
            while line := self.rfile.readline():
                headers = {}
                while (header := self.rfile.readline()).strip():
                    name, _, value = header.decode("latin-1").partition(":")
                    headers[name.lower()] = value.strip()
                body = self.read_body(headers)
                arrived = time.monotonic()
                if headers.get("content-encoding") == "gzip":
                    body = gzip.decompress(body)
                method, target, _ = line.decode().split()
                self.route(method, target.partition("?")[0], body, arrived)
                self.fresh = False
        except ConnectionError:
            pass

    def read_body(self, headers):
        if headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(headers.get("content-length", 0)))
        parts = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def route(self, method, path, body, arrived):
        record = {"path": path, "arrived": arrived, "body_bytes": len(body), "new_connection": self.fresh}
        if method == "POST" and path.endswith("/count_tokens"):
            self.send_json(record, {"input_tokens": 100})
        elif method == "POST" and path.endswith(("/messages", "/chat/completions")):
            self.answer(record, body, anthropic_reply if path.endswith("/messages") else openai_reply)
        else:
            record["ended"] = time.monotonic()
            self.connection.sendall(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
        self.server.log(record)

    def answer(self, record, body, build):
        server, request = self.server, json.loads(body)
        marker = MARKER.search(body)
        script = dict(pair.split("=") for pair in marker[1].decode().split()) if marker else {}
        tools = request.get("tools") or []
        reader = find_read_tool(tools)
        deltas, call = int(script.get("deltas", 1)), None
        if marker and (reader or script.get("turns", "0") == "0"):
            at = body.rfind(CALL_ID) + len(CALL_ID)
            turn = int(body[at : at + 5]) + 1 if at >= len(CALL_ID) else 0
            turns, name = int(script.get("turns", 0)), script.get("id", "main")
            if turn < turns:
                path = str(server.files / f"f{turn:05d}.txt")
                call = {"id": f"{CALL_ID.decode()}{turn:05d}", "name": reader[0], "input": {reader[1]: path}}
            if turn != int(script.get("deltas_at", turns)):
                deltas = 0 if call else 1
            system = request.get("system") or [
                m for m in request["messages"][:1] if m["role"] in ("system", "developer")
            ]
            previous, server.previous[name] = server.previous.get(name), request
            change = previous and first_change(previous, request)
            record.update(
                id=name,
                turn=turn,
                final=call is None,
                tools=len(tools),
                system_bytes=len(dumps(system).encode()) if system else 0,
                tools_bytes=len(dumps(tools).encode()),
                extends_previous=None if previous is None else change is None,
                first_change=change,
                result_ok=turn == 0 or body.rfind(sentinel(turn - 1).encode()) >= 0,
                cache_markers=b'"cache_control"' in body,
            )
            server.observe(record, request)
        reply = build(request.get("model"), time.monotonic_ns(), deltas, call, request.get("stream"))
        if isinstance(reply, dict):
            self.send_json(record, reply)
        else:
            self.send_events(record, reply, int(script.get("pace_us", 0)) / 1e6 if deltas > 1 else 0)

    def send_json(self, record, value):
        data = dumps(value).encode()
        record["ended"] = time.monotonic()
        self.connection.sendall(
            b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(data), data)
        )

    def send_events(self, record, events, pause):
        parts = [b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"]
        parts += [b"%x\r\n%s\r\n" % (len(e), e) for e in map(str.encode, events)]
        parts.append(b"0\r\n\r\n")
        early, last = parts[:-10], b"".join(parts[-10:])
        if pause:
            for part in early:
                self.connection.sendall(part)
                time.sleep(pause)
        elif early:
            self.connection.sendall(b"".join(early))
        record["ended"] = time.monotonic()
        self.connection.sendall(last)


class MockModel(socketserver.ThreadingTCPServer):
    """Serves from a thread until it is closed.

    `observe(record, request)` runs before each scripted reply, `log(record)` after every reply.
    """

    daemon_threads = allow_reuse_address = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, files, log, observe=lambda record, request: None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.files, self.log, self.observe, self.previous = files, log, observe, {}
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.thread = threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True)
        self.thread.start()

    def server_close(self):
        if hasattr(self, "thread"):  # a failure to bind closes it too
            self.shutdown()
        super().server_close()

    def environment(self, home):
        """All that `hookhost run` needs to reach this server."""
        return {"PATH": os.defpath, "HOME": str(home), "ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "dummy"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--log", type=argparse.FileType("a"), default=sys.stdout)
    args = parser.parse_args()
    make_files(args.files, 1000)
    mock = MockModel(
        args.files.resolve(), lambda r: print(dumps(r) + "\n", end="", file=args.log, flush=True), port=args.port
    )
    print(mock.url, file=sys.stderr)
    mock.thread.join()
