"""As much of Hugging Face as a download needs. Every repository has the same files."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0" * 20


@contextlib.contextmanager
def hub(files, second_half):
    """Yields its URL. The second half of an ONNX file is sent once that event is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.begin()

        def do_GET(self):
            body = self.begin()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2])
                if self.path.endswith(".onnx"):
                    second_half.wait(120)
                self.wfile.write(body[len(body) // 2 :])

        def begin(self):
            if "/resolve/" in self.path:
                body = files[self.path.partition(f"/resolve/{COMMIT}/")[2]]
            elif "/tree/" in self.path:
                tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": name} for name in files]
                body = json.dumps(tree).encode()
            else:
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "x", "sha": COMMIT, "siblings": siblings}).encode()
            self.send_response(200)
            self.send_header("content-length", len(body))
            self.send_header("etag", hashlib.sha1(body).hexdigest())
            self.send_header("x-repo-commit", COMMIT)
            self.end_headers()
            return body

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            second_half.set()
            server.shutdown()
