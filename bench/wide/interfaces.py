"""A job, and how each interface does it, in a process of its own."""

import functools
import json
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from model import ScriptedModel
from peers import MODEL, environment
from terminal import HOOKHOST, on_terminal, read_until

from support import write_files

MESSAGES, CHAT = f"anthropic/{MODEL}", "openai/mock"
SETTINGS = {"permissions.mode": "bypassPermissions", "limits.max_turns": 100_000}
# The terminal draws no sign that a run has ended, and a prompt that came too soon would steer it.
SIGNAL = """
import itertools
from hookhost.events import RunEnd

runs = itertools.count(1)

@RunEnd.on
def signal(event, ctx) -> None:
    if ctx.agent.name == "hookhost":
        print(f"[run {next(runs)}: {event.status}]", flush=True)
"""


@dataclass
class Job:
    """`command` is a subcommand, for the `run` column. `request` and `keys` come before the prompts, in RPC and the
    terminal. A key is sent, and then its text is awaited. The last request must hold `proof`."""

    replies: list = field(default_factory=lambda: [["Done."]])
    prompts: list = field(default_factory=lambda: ["Go."])
    settings: dict = field(default_factory=dict)
    window: int = 100_000_000
    cwd: Path | None = None
    session: str | None = None
    latest: bool = False
    fork: bool = False
    command: list | None = None
    request: str | None = None
    keys: list = field(default_factory=list)
    proof: str = ""


class Place:
    """A user's folder, a project and a model. `clear` empties the two folders."""

    def __init__(self, scratch):
        self.scratch, self.model = scratch, ScriptedModel()
        self.user, self.project = scratch / "user", scratch / "project"
        self.home = self.user / ".hookhost"
        self.env = {
            name: str(value) for name, value in environment(scratch, "hookhost", self.user, self.model.url).items()
        }
        self.env |= {"TERM": "xterm-256color", "PATH": os.environ["PATH"]}

    def clear(self):
        for folder in (self.user, self.project):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self.user / "tmp", self.project):
            folder.mkdir(parents=True)

    def cpu_seconds(self, interface, job):
        """Of the whole process, with the programs that it ran."""
        windows = {f'providers.windows."{name}"': job.window for name in (MESSAGES, CHAT)}
        settings = SETTINGS | windows | job.settings
        write_files(
            self.home, {"config.toml": "".join(f"{key} = {json.dumps(each)}\n" for key, each in settings.items())}
        )
        self.model.play(job.replies)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        INTERFACES[interface](self, job, job.cwd or self.project)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert not self.model.replies and not self.model.unexpected, "the requests did not match the replies"
        body = self.model.last_body
        assert job.proof.encode() in body and b'"is_error":true' not in body, body[-1000:]
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def session_flags(job):
    return (["--continue"] if job.latest else ["--resume", job.session] if job.session else []) + ["--fork"] * job.fork


def to_end(argv, place, cwd, input):
    with (place.scratch / "stdout").open("wb") as out:
        ended = subprocess.run(argv, cwd=cwd, env=place.env, input=input.encode(), stdout=out, stderr=subprocess.PIPE)
    assert ended.returncode == 0, f"status {ended.returncode}: {ended.stderr[-1000:].decode(errors='replace')}"


def run(place, job, cwd, model=MESSAGES, flags=()):
    if job.command:
        return to_end([HOOKHOST, *job.command], place, cwd, "")
    (prompt,) = job.prompts
    return to_end([HOOKHOST, "run", "--model", model, *flags, *session_flags(job)], place, cwd, prompt)


def library(place, job, cwd):
    given = {"prompts": job.prompts, "model": MESSAGES, "session": job.session, "fork": job.fork}
    to_end([sys.executable, Path(__file__).with_name("library.py")], place, cwd, json.dumps(given))


def rpc(place, job, cwd):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([HOOKHOST, "rpc", "--model", MESSAGES], cwd=cwd, env=place.env, **pipes) as server:

        def ask(method, **params):
            request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            server.stdin.write(f"{request}\n".encode())
            server.stdin.flush()
            response = json.loads(next(line for line in server.stdout if b'"method":"event"' not in line[:50]))
            assert response.get("result", {"status": None}).get("status", "done") == "done", response
            return response["result"]

        if job.request:
            ask(job.request)
        id = ask("session/open", session_id=job.session)["session_id"]
        if job.fork:
            id = ask("session/fork", session_id=id)["session_id"]
        for prompt in job.prompts:
            ask("session/prompt", session_id=id, text=prompt)


def terminal(place, job, cwd):
    write_files(place.home, {"extensions/signal.py": SIGNAL})
    with on_terminal([HOOKHOST, "--model", MESSAGES, *session_flags(job)], cwd, place.env) as tty:

        def send(keys, awaited):
            data = memoryview(keys.encode())
            while data:
                data = data[os.write(tty, data) :]
            read_until(tty, lambda output: awaited.encode() in output)

        send("", "context ")
        for keys, awaited in job.keys:
            send(keys, awaited)
        for number, prompt in enumerate(job.prompts, 1):
            send(f"\x1b[200~{prompt}\x1b[201~\r", f"[run {number}: done]")


INTERFACES = {
    "run": run,
    "run, chat": functools.partial(run, model=CHAT),
    "--json": functools.partial(run, flags=["--json"]),
    "terminal": terminal,
    "rpc": rpc,
    "library": library,
}
