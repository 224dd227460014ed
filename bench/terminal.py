"""Measure the terminal of the hookhost that is installed beside this Python.

    terminal.py [WORK] [--reps 11]

With WORK, a folder that install.sh has filled, Pi is measured too. It prints:
  - the time from launch until a key that is typed shows in the editor, on a pseudo-terminal
  - `hookhost --help`, against `hookhost run` from launch to its first request
  - the whole process's CPU time for a line at the start and at the end of a streamed answer of 5,000 lines
"""

import argparse
import contextlib
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path
from statistics import median

from mock_model import MockModel
from peers import MODEL, command, environment
from steady import wait_for_full_speed

HOOKHOST = Path(sys.executable).with_name("hookhost")
KEY = "Ж".encode()
QUERIES = {b"\x1b[c": b"\x1b[?62;22c", b"\x1b[6n": b"\x1b[1;1R"}  # answered, so that nobody waits for a time-out
SHAPES = {  # name: (what comes first, each line)
    "paragraphs": ("", "Some **bold** words and `code` in line {0}, with a few more to fill it.\n\n"),
    "one code block": ("```python\n", "    value_{0} = compute({0}, name='text')  # a comment\n"),
    "one list": ("", "- Item {0} has **bold** words and `code`, with a few more to fill it.\n"),
    "one paragraph": ("", "Some **bold** words and `code` in part {0}, with a few more to fill it. "),
    "one table": ("| a | b |\n|---|---|\n", "| row {0} | some **bold** words |\n"),
}
# The first reply only loads the libraries. In the second, the first and last 200 lines come 5 ms apart, and are timed.
STREAMER = """
import asyncio, json, os, time
from hookhost import AssistantMessage, hookimpl
from hookhost.events import TextDelta

OPENING, LINE = json.loads(os.environ["SHAPE"])


class Streamer:
    name = "streamer/streamer"

    async def respond(self, request, emit):
        async def lines(start, stop, pause):
            began = time.process_time()
            for number in range(start, stop):
                await emit(TextDelta(text=LINE.format(number)))
                await asyncio.sleep(pause)
            await asyncio.sleep(0.1)
            return (time.process_time() - began) / (stop - start)

        await emit(TextDelta(text=OPENING))
        if len(request.messages) == 1:
            await lines(0, 50, 0.005)
            await emit(TextDelta(text="\\n```\\nWARM\\n"))
        else:
            costs = [await lines(0, 200, 0.005), await lines(200, 4800, 0), await lines(4800, 5000, 0.005)]
            with open("costs.json", "w") as file:
                json.dump(costs, file)
            await emit(TextDelta(text="\\n```\\nMEASURED\\n"))
        return AssistantMessage(content="Done.")


@hookimpl
def register(registry):
    registry.provider("streamer", lambda name, ctx: Streamer())
"""


@contextlib.contextmanager
def on_terminal(argv, cwd, env):
    master, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    process = subprocess.Popen(argv, cwd=cwd, env=env, start_new_session=True, **streams)
    try:
        yield master
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(device)


def read_until(master, done):
    output, deadline = b"", time.monotonic() + 120
    while not done(output):
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting. The terminal ended with: {output[-500:]!r}")
        if select.select([master], [], [], 0.001)[0]:
            output = output[-100:] + (data := os.read(master, 1 << 16))
            os.write(master, b"".join(answer for query, answer in QUERIES.items() if query in data))


def first_key(argv, cwd, env):
    """The key is typed as soon as the terminal has stopped echoing, so only the program can show it."""
    started = time.monotonic()
    with on_terminal(argv, cwd, env) as master:
        read_until(master, lambda _: not termios.tcgetattr(master)[3] & termios.ECHO)
        os.write(master, KEY)
        read_until(master, lambda output: KEY in output)
        return time.monotonic() - started


def to_exit(argv, cwd, env):
    started = time.monotonic()
    subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.monotonic() - started


def line_costs(shape, cwd, env):
    wait_for_full_speed()
    argv = [HOOKHOST, "--dev", cwd.parent / "streamer.py", "--model", "streamer/streamer", "Warm up."]
    with on_terminal(argv, cwd, env | {"SHAPE": json.dumps(shape)}) as master:
        read_until(master, lambda output: b"WARM" in output)
        os.write(master, b"Measure.\r")
        read_until(master, lambda output: b"MEASURED" in output)
    first, _, last = json.loads((cwd / "costs.json").read_text())
    return first, last


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, nargs="?", default=os.environ.get("PEERS_WORK"))
    parser.add_argument("--reps", type=int, default=11)
    parser.add_argument("--only", choices=["launch", "lines"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, records = Path(scratch), []
        for folder in (project := home / "project", home / "tmp"):
            folder.mkdir()
        (home / "streamer.py").write_text(STREAMER)
        mock = MockModel(project, records.append, lambda record, request: None)
        env = {name: str(value) for name, value in environment(args.work or home, "hookhost", home, mock.url).items()}
        env["TERM"] = "xterm-256color"
        model = ["--model", f"anthropic/{MODEL}"]

        def first_request():
            started = time.monotonic()
            to_exit([HOOKHOST, "run", *model, "BENCH turns=0 deltas=1"], project, env)
            return records[-1]["arrived"] - started

        launches = {
            "hookhost: the editor takes a key": lambda: first_key([HOOKHOST, *model], project, env),
            "hookhost --help": lambda: to_exit([HOOKHOST, "--help"], project, env),
            "hookhost run: first request": first_request,
        }
        if args.work:
            pi = [each for each in command(args.work.resolve(), "pi", home, mock.url) if each != "-p"]
            launches["Pi: the editor takes a key"] = lambda: first_key(pi, project, env)
        if args.only != "lines":
            rounds = [[launch() for launch in launches.values()] for _ in range(args.reps + 1)][1:]  # in turns
            for name, times in zip(launches, zip(*rounds, strict=True), strict=True):
                print(f"{name:<36} best {min(times) * 1e3:5.0f} ms   median {median(times) * 1e3:5.0f} ms")
        for name, shape in SHAPES.items() if args.only != "launch" else ():
            first, last = (min(each) for each in zip(*(line_costs(shape, project, env) for _ in range(3)), strict=True))
            print(
                f"{name:<16} lines 1 to 200: {first * 1e3:.2f} ms each   lines 4,801 to 5,000: {last * 1e3:.2f} ms each"
            )


if __name__ == "__main__":
    main()
