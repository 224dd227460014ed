"""Real `hookhost worker` processes, with a real Temporal and a real PostgreSQL."""

import json
import signal
import uuid

import pytest

from support import wait_until, write_files, written
from support.streams import Call

EXTENSION = """
import os, time
from pathlib import Path
from hookhost import Agent, Workflow, hookimpl

def note(text: str) -> str:
    with open("ran", "a") as file:
        file.write(f"{text} {os.getpid()}\\n")
    while Path("hold-" + text).exists():
        time.sleep(0.01)
    return "noted " + text

def fill(size: int) -> str:
    return "x" * size

@hookimpl
def register(registry):
    registry.tool(note)
    registry.workflow(Workflow("steps").foreach(note))
    registry.workflow(Workflow("large").foreach(fill))
"""


@pytest.fixture
def start_workers(cli, home, project, server, in_postgres, temporal_address, unchecked):
    settings = f'temporal = "{temporal_address}"\ntask_queue = "{uuid.uuid4().hex}"\ntakeover_seconds = 3'
    write_files(home, {"extensions/flows.py": EXTENSION, "config.toml": f"[workflows]\n{settings}"})
    (project / "hold-b").touch()

    def start(count):
        started = [cli.start("worker") for _ in range(count)]
        for each in started:
            assert "Working on the queue" in each.stderr.readline()
        return {str(each.pid): each for each in started}

    return start


def ran(project):
    return [line.split() for line in (written(project / "ran")() or "").splitlines()]


def end_the_worker_at_b(workers, project, how):
    """Returns the process id of the other."""
    wait_until(lambda: len(ran(project)) == 2)
    (victim := workers.pop(ran(project)[1][1])).send_signal(how)
    victim.wait()
    (project / "hold-b").unlink()
    return next(iter(workers))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_the_other_worker_finishes_an_agents_run_and_no_call_runs_twice(start_workers, cli, project, server, how):
    workers = start_workers(2)
    server.reply(*(Call("note", {"text": text}) for text in "abc"), "Done.")
    client = cli.start("submit", "Take notes.")
    survivor = end_the_worker_at_b(workers, project, how)
    assert (client.communicate(timeout=60)[0], client.returncode) == ("Done.\n", 0)
    assert [text for text, _ in ran(project)] == ["a", "b", "c"] and ran(project)[2][1] == survivor
    last = json.dumps(server.requests[-1].body["messages"])
    assert (last.count("Take notes."), last.count("noted a"), last.count("was interrupted")) == (1, 1, 1)


def test_the_other_worker_finishes_a_workflow_and_no_finished_step_runs_again(start_workers, cli, project):
    workers = start_workers(2)
    client = cli.start("workflow", "run", "steps", '["a", "b", "c"]')
    end_the_worker_at_b(workers, project, signal.SIGKILL)
    assert json.loads(client.communicate(timeout=60)[0]) == ["noted a", "noted b", "noted c"]
    assert [text for text, _ in ran(project)] == ["a", "b", "b", "c"]


def test_a_worker_needs_temporal_and_a_shared_store(cli, temporal_address):
    assert "Set workflows.temporal" in cli.error("worker")
    assert "Set host.store" in cli.error("worker", "--set", f"workflows.temporal={temporal_address}")


def test_a_worker_in_an_unknown_namespace_says_so(start_workers, cli):
    said = cli("worker", "--set", "workflows.namespace=nope", status=1).stderr
    assert "Namespace nope was not found" in said and "Traceback" not in said


def test_a_run_whose_output_is_too_large_for_temporal_is_ended_with_no_hint_to_resume(start_workers, cli):
    start_workers(1)
    client = cli.start("workflow", "run", "large", "[900000, 900000, 900000]")
    said = client.communicate(timeout=60)[1]
    assert "exceeds size limit" in said and "workflow resume" not in said and client.returncode == 1


def test_a_run_can_be_detached_and_resumed_and_one_that_cannot_begin_says_why(start_workers, cli, server):
    start_workers(1)
    server.reply("Unattended.", "Again.")
    id = cli("submit", "--detach", "Go.").stdout.strip()
    assert "nobody" in cli("submit", "--agent", "nobody", "Go.", status=2).stderr
    wait_until(lambda: "Again." in cli.start("submit", "--resume", id, "More.").communicate(timeout=60)[0])
    assert "Unattended." in server.requests[-1] and len(server.requests) == 2
