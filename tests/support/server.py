"""A model server on loopback that follows a script, and refuses what the hosted APIs refuse."""

import base64
import contextlib
import json
import struct
import threading
import zlib
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import rules
from .streams import Reply, Status, chat_events, messages_events, responses_events

FORMATS = {
    "completions": (rules.check_chat, chat_events),
    "responses": (rules.check_responses, responses_events),
}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    port: int

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    def __contains__(self, text):
        return text in self.text


class ModelServer(ThreadingHTTPServer):
    """A script's item is text, a block, a list of those, a `Reply`, a `Status`, or a function of the request."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script, self.requests, self.refusals = deque(), [], []
        self.default = Status(400, "The script has run out.")
        self.closing = threading.Event()

    def reply(self, *items):
        self.script.extend(items)

    def handle_error(self, request, client_address):
        """Clients that are killed in mid-request are part of the tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(content := self.rfile.read(length)) < length:
            return
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        check, events_of = FORMATS.get(endpoint, (rules.check_messages, messages_events))
        headers = {k.lower(): v for k, v in self.headers.items()}
        try:
            request = Request(self.path, headers, rules.parse(content), self.client_address[1])
            self.server.requests.append(request)
            check(request.body, headers)
        except (rules.Refused, LookupError, TypeError, ValueError) as refusal:
            self.server.refusals.append(repr(refusal))
            self.send_status(Status(400, str(refusal), "invalid_request_error"))
            return
        if request.body.get("max_tokens") == 0:
            self.send_json(200, {"content": [], "usage": {"input_tokens": 0, "cache_read_input_tokens": 1000}})
            return
        item = self.server.script.popleft() if self.server.script else self.server.default
        item = item(request) if callable(item) else item
        if isinstance(item, Status):
            self.send_status(item)
        else:
            reply = item if isinstance(item, Reply) else Reply(item if isinstance(item, list) else [item])
            self.send_stream(reply, reply.edit(events_of(reply, request.body)), endpoint == "completions")

    def send_status(self, status):
        error = {"type": status.type, "message": status.message, **status.extra}
        self.send_json(status.code, {"type": "error", "error": error}, **status.headers)

    def send_json(self, code, value, **headers):
        content = json.dumps(value).encode()
        self.start(code, {"content-type": "application/json", "content-length": len(content), **headers})
        self.wfile.write(content)

    def send_stream(self, reply, events, chat):
        bedrock = self.path.endswith("/invoke-with-response-stream")
        kind = "application/vnd.amazon.eventstream" if bedrock else "text/event-stream"
        self.start(200, {"content-type": kind, "transfer-encoding": "chunked"})
        with contextlib.suppress(OSError):
            for event in events:
                if callable(event):
                    event()
                else:
                    self.send_chunk(_aws_frame(event) if bedrock else _sse(event, chat))
            while reply.then in ("stall", "ping") and not self.server.closing.wait(0.02):
                if reply.then == "ping":
                    self.send_chunk(b": alive\n\n" + (b"" if chat else _sse({"type": "ping"}, chat)))
            if reply.then == "end":
                self.send_chunk(b"")
        self.close_connection = reply.then != "end"

    def start(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _sse(event, chat):
    name = "" if chat or isinstance(event, str) else f"event: {event['type']}\n"
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def _aws_frame(event):
    fields = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f"!B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode()) for k, v in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack("!I", zlib.crc32(frame))
