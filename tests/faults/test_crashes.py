"""The real command is killed, or runs out of disk, at seeded points. Nothing finished is lost or done twice."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from support import rules, wait_until
from support.cli import COMMAND
from support.streams import Call, Think

pytestmark = pytest.mark.usefixtures("unchecked")
IN_CI = bool(os.environ.get("CI"))


class Forking:
    def __init__(self, process):
        self.process, self.said = process, []
        self.reader = threading.Thread(target=self.said.extend, args=(process.stderr,))
        self.reader.start()

    def start(self, *arguments, file_limit=None):
        print(json.dumps([arguments, file_limit]), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def wait(self):
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@pytest.fixture
def forking(server, project):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    script = Path(__file__).with_name("forking.py")
    with subprocess.Popen([sys.executable, "-B", script], cwd=project, text=True, **pipes) as process:
        yield (forking := Forking(process))
        process.stdin.close()
        forking.reader.join()
    assert "Traceback" not in "".join(forking.said)


def busy(server, turns=None):
    """Each reply leaves a mark of its own in the file `ran`."""

    def reply(request):
        if turns and json.dumps(request.body).count('"tool_use"') >= 2 * turns:
            return "Done."
        mark = Call("bash", {"command": f"echo {len(server.requests)} >> ran"})
        return [Think("Hm."), "Next.", mark, Call("read", {"file_path": "ran"})]

    return reply


def check_going_on(forking, server, project):
    """The session goes on from all that any request held, and each call that ran is in it, once."""
    server.default = "Done."
    forking.start("run", "--quiet", "--continue", "Finish.")
    assert forking.wait() == 0, forking.said[-5:]
    last = server.requests[-1]
    assert "Finish." in last and all(rules.extends(each.body, last.body) for each in server.requests)
    ran = (project / "ran").read_text().split() if (project / "ran").exists() else []
    assert len(ran) == len(set(ran)) and all(f"echo {mark} >> ran" in last for mark in ran)
    (project / "ran").unlink(missing_ok=True)
    server.requests.clear()


@pytest.mark.parametrize("seed", range(2))
def test_a_session_goes_on_whole_after_each_kill(forking, server, project, seed):
    chance = random.Random(seed)
    for _ in range(10 if IN_CI else 1):
        server.default, to_first_request = busy(server), 0
        for attempt in range(10):
            seen, started = len(server.requests), time.monotonic()
            child = forking.start("run", "--quiet", *(["--continue"] if attempt else ["Go."]))
            if attempt % 3 == 2:  # while it loads, opens and mends the session
                time.sleep(chance.uniform(0, to_first_request))
            else:
                wait_until(lambda: len(server.requests) > seen)  # noqa: B023
                to_first_request = time.monotonic() - started
                time.sleep(chance.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
            assert forking.wait() == -signal.SIGKILL, forking.said[-5:]
        check_going_on(forking, server, project)


def test_a_session_goes_on_whole_wherever_its_file_could_not_grow(forking, server, project, cli):
    chance, rounds = random.Random(0), 15 if IN_CI else 4
    for _ in range(rounds):
        server.default = "Hello."
        forking.start("run", "--quiet", "Hi.")
        assert forking.wait() == 0
        server.default, size = busy(server), cli.session_files()[-1].stat().st_size
        forking.start("run", "--quiet", "--continue", "Go.", file_limit=size + chance.randrange(5000))
        assert forking.wait() == 1
        check_going_on(forking, server, project)
    wait_until(lambda: sum("File too large" in line and ".jsonl" in line for line in forking.said) >= rounds)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="it makes a small disk with bubblewrap")
def test_on_a_full_disk_the_run_says_so_and_goes_on_once_there_is_room(server, project, home):
    server.reply("Hello.")
    server.default = busy(server, turns=12)
    script = f"""
        {COMMAND} run -q Hi. || exit 10
        cat /dev/zero > {home}/filler
        {COMMAND} run -q --continue Go. && exit 11
        {COMMAND} run -q Another. && exit 12
        rm {home}/filler
        {COMMAND} run -q --continue Finish.
    """
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "262144", "--tmpfs", home]
    done = subprocess.run([*small_disk, "sh", "-c", script], cwd=project, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Hello.\nDone.\n"), done.stderr
    assert "Traceback" not in done.stderr
    assert len([line for line in done.stderr.splitlines() if line.startswith("hookhost: ") and "No space" in line]) == 2
    assert all(rules.extends(each.body, server.requests[-1].body) for each in server.requests)
    ran = (project / "ran").read_text().split()
    assert len(ran) == len(set(ran))
