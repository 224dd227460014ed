"""Time the resume of a 50 MB session, and checkpoints of small and large trees: python bench/sessions.py [resume|trees]

A resume is the real command, from its start until a loopback server has the whole request. Times are the best of 5.
"""

import asyncio
import collections
import gc
import io
import itertools
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from PIL import Image as Pillow
from pydantic import TypeAdapter
from steady import wait_for_full_speed

from hookhost import Agent, AssistantMessage, Entry, Host, ToolCall, Usage, UserMessage
from hookhost.events import Rewrite, ToolStart, TransformContext
from hookhost.testing import FakeModel, call

SIZE = 50_000_000
LIVE = 4_500_000  # bytes since the last compaction: as text, about what a window of a million tokens lets pile up
TRIES = 5
# Bytes in each result (None for an image), and turns between compactions.
SHAPES = {"2 KB results": (2000, 200), "20 KB results": (20_000, 20), "1 MB images": (None, 5)}
# By whether it was compacted as it grew: whether the resume may compact it. No real model takes that much text.
HISTORIES = {True: {"compacted": True}, False: {"compacted by the resume": True, "sent whole": False}}
REPLY = [
    {"type": "message_start", "message": {"usage": {"input_tokens": 1, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Done."}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    {"type": "message_stop"},
]


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        left = int(self.headers["content-length"])
        while left:
            left -= len(self.rfile.read(min(left, 1 << 20)))
        self.server.received = time.perf_counter()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in REPLY).encode())

    def log_message(self, *_):
        pass


def source(chance, size):
    line = '    value_{:06x} = compute("{:010x}", limit)\n'
    return "".join(line.format(chance.getrandbits(24), chance.getrandbits(40)) for _ in range(size // 48))


def picture(chance):
    Pillow.frombytes("RGB", (500, 500), chance.randbytes(750_000)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


async def write_session(home, project, result_size, compact_every):
    """By the coding agent, with the default plugins and real files, so that the log holds all that a real one does."""
    chance = random.Random(1)

    def new_file(turn):
        path = project / f"src/part_{turn // 100}" / (f"module_{turn}.py" if result_size else f"screen_{turn}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source(chance, result_size).encode() if result_size else picture(chance))
        return str(path.relative_to(project))

    def written():
        return sum(each.stat().st_size for each in home.glob("sessions/*/*.jsonl"))

    def replies():
        turn = 0
        while written() < SIZE:
            for _ in range(9 if result_size else 1):
                turn += 1
                input = {"file_path": new_file(turn)}
                yield ["I will read the next file.", ToolCall(id=f"toolu_{turn:024}", name="read", input=input)]
            run.follow_up("Go on with the next part.")
            yield "That part is done."
        # Only now does the model say how large the context is, so that it is the resume that finds it too large.
        yield (
            "All done." if compact_every else AssistantMessage(content="All done.", usage=Usage(input_tokens=SIZE // 4))
        )

    @TransformContext.on
    def compact(event):
        if compact_every and len(event.messages) > 2 * compact_every and written() < SIZE - LIVE:
            return Rewrite(messages=[UserMessage(content=source(chance, 4000), source="compact"), *event.messages[-2:]])
        return None

    model = FakeModel(replies())
    model.calls = collections.deque(maxlen=1)
    async with Host(home=home, project=project, store=home / "sessions", extra_plugins=[compact]) as host:
        agent = Agent(name="hookhost", model=model, preset="coding", tools=["*"])
        run = host.start(agent, "Read the code.", cwd=project, max_turns=SIZE)
        await run


def session_file(home):
    """A summary has a small session of its own."""
    return max(home.glob("sessions/*/*.jsonl"), key=os.path.getsize)


def resume(home, project, server, may_compact):
    """Seconds until the request, CPU seconds, and the peak of resident memory in MB."""
    env = {"HOOKHOST_HOME": str(home), "ANTHROPIC_API_KEY": "none", "HOME": str(home)}
    env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
    command = [Path(sysconfig.get_path("scripts"), "hookhost"), "run", "-cq", "-m", "sonnet", "Go on."]
    command += [] if may_compact else ["--set", "compaction.auto=false"]
    file = session_file(home)
    size = file.stat().st_size
    wait_for_full_speed()
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    os.truncate(file, size)  # or the next try would find it compacted
    return server.received - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def floor(home):
    """What no resume that needs every message can do without: validating the lines, and holding their text."""
    lines = session_file(home).read_bytes().splitlines()[1:]
    adapter = TypeAdapter(Entry)
    gc.disable()
    wait_for_full_speed()
    started = time.process_time()
    entries = list(map(adapter.validate_json, lines))
    seconds = time.process_time() - started
    text = sum(len(each.message.text) for each in entries if each.type == "message")
    print(f"| only validating its lines | {len(entries):,} | | {seconds:.2f} | {text / 1e6:.0f} of text |")


def resumes():
    server = HTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("| 50 MB session | entries | to the request, s | whole run, CPU s | peak memory, MB |\n|---|---|---|---|---|")
    for (shape, (size, every)), compacted in itertools.product(SHAPES.items(), (True, False)):
        with tempfile.TemporaryDirectory() as folder:
            home, project = Path(folder, "home"), Path(folder).resolve()
            # In another process, since a child's peak memory starts from its parent's.
            apart("write", home, project, json.dumps([size, every if compacted else None]))
            with session_file(home).open("rb") as file:
                entries = sum(1 for _ in file) - 1
            for history, may_compact in HISTORIES[compacted].items():
                tries = [resume(home, project, server, may_compact) for _ in range(TRIES)]
                seconds, cpu, memory = map(min, zip(*tries, strict=True))
                print(f"| {shape}, {history} | {entries:,} | {seconds:.2f} | {cpu:.2f} | {memory:.0f} |", flush=True)
            if not compacted:
                apart("floor", home)


def apart(*arguments):
    subprocess.run([sys.executable, __file__, *arguments], check=True)


async def time_tree(home, project, files):
    chance, marks = random.Random(1), []
    for number in range(files):
        (path := project / f"package_{number // 500}/part_{number // 20}/{number}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(source(chance, 4000))
    subprocess.run(["git", "init", "-q", project], check=True)
    await asyncio.sleep(2.5)  # a file that has only just changed is read again by the next checkpoint

    def edit(turn: int) -> None:
        marks[-1] = time.perf_counter() - marks[-1]
        (project / "edited.py").write_text(str(turn))

    @ToolStart.on(priority=1000)
    def before() -> None:
        marks.append(time.perf_counter())

    wait_for_full_speed()
    agent = Agent(model=FakeModel([*(call("edit", turn=turn) for turn in range(TRIES + 1)), "Done."]), tools=[edit])
    async with Host(home=home, extra_plugins=[before]) as host:
        id = (await host.run(agent, "Go.", cwd=project, interactive=True)).session_id
        rewinds = []
        for prompt in ["/rewind", *["/rewind undo"] * (TRIES - 1)]:
            started = time.perf_counter()
            await host.run(agent, prompt, session=id, commands=True)
            rewinds.append(time.perf_counter() - started)
    return marks[0], min(marks[1:]), min(rewinds)


def trees():
    print("| files of 4 KB | first checkpoint, ms | each later one, ms | rewind, ms |\n|---|---|---|---|")
    for files in (100, 5000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            times = asyncio.run(time_tree(Path(folder, "home"), Path(folder, "project").resolve(), files))
            print(f"| {files:,} | {' | '.join(f'{each * 1000:,.0f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", home, project, shape]:
            asyncio.run(write_session(Path(home), Path(project), *json.loads(shape)))
        case ["floor", home]:
            floor(Path(home))
        case chosen:
            for part in chosen or ("resume", "trees"):
                {"resume": resumes, "trees": trees}[part]()
