import json
import os
import re
import signal
import sys
import time

import pytest

from support import is_running, picture, rules, wait_until, write_files, written
from support.streams import Call, Reply, Status

pytestmark = pytest.mark.usefixtures("unchecked")


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5", "openai/local"])
def test_an_agent_fixes_a_bug(cli, server, project, model):
    write_files(project, {"calc.py": "def add(a, b):\n    return a - b\n"})
    check = {"command": f"{sys.executable} -B -c 'import calc; assert calc.add(1, 2) == 3; print(\"PASS\")'"}
    server.reply(
        ["Let me look.", Call("bash", check), Call("read", {"file_path": "calc.py"})],
        [Call("edit", {"file_path": "calc.py", "old_string": "a - b", "new_string": "a + b"}), Call("bash", check)],
        "Fixed.",
    )
    done = cli("run", "--model", model, "Fix", "add.")
    assert done.stdout == "Fixed.\n"
    assert "Let me look." in done.stderr and "> edit calc.py" in done.stderr and "[3 turns" in done.stderr
    first, second, third = server.requests
    assert "Fix add." in first and "AssertionError" in second and "return a - b" in second
    assert '"PASS"' in json.dumps(third.body["messages"][-1])
    assert rules.extends(first.body, second.body) and rules.extends(second.body, third.body)
    assert len({request.port for request in server.requests}) == 1


def test_the_fast_path_imports_nothing_heavy_and_the_prompt_is_small(cli, server, monkeypatch):
    server.reply("Hi.")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {line.rpartition("|")[2].strip() for line in cli("run", "Go.").stderr.splitlines()}
    assert "pycurl" in imported
    assert not imported & {
        "anthropic",
        "litellm",
        "openai",
        "httpx2",
        "rich",
        "PIL",
        "psutil",
        "botocore",
        "numpy",
        "mcp",
    }
    body = server.requests[0].body
    assert [tool["name"] for tool in body["tools"]] == ["bash", "edit", "read", "write"]
    assert sum(len(json.dumps(body[key], separators=(",", ":"))) for key in ("system", "tools")) <= 2650


def test_piped_input_and_images_join_the_prompt(cli, server, project):
    server.reply("Hi.", "Hi.")
    write_files(project, {"a.png": picture()})
    cli("run", "Explain.", "--image", "a.png", input="\ufeffa log\r\nline\r\n")
    cli("run", input="Only piped.")
    image, text = server.requests[0].body["messages"][0]["content"]
    assert (image["type"], text["text"]) == ("image", "Explain.\n\na log\nline")
    assert "Only piped." in server.requests[1]
    assert "over 10,000,000 bytes" in cli.error("run", input="x" * 10_000_001)


def test_json_prints_one_event_a_line_whatever_plugins_print(cli, server, home):
    write_files(
        home, {"extensions/noisy.py": "from hookhost.events import *\nprint('a')\n@Stop.on\ndef b(): print('b')"}
    )
    server.reply(Call("bash", {"command": "echo hi"}), "Done.")
    events = cli.events("Go.")
    assert {"RunStart", "PreToolUse", "ToolProgress", "PostToolUse", "TextDelta"} <= {event["type"] for event in events}
    assert (events[-1]["type"], events[-1]["output"], events[-1]["turns"]) == ("RunEnd", "Done.", 2)
    assert "test-key" not in json.dumps(events)


def test_control_sequences_in_progress_are_shown_not_obeyed(cli, server):
    server.reply(["\x1b]0;title\x07", Call("bash", {"command": "echo \x1b[2J"})], "Done.")
    shown = cli("run", "Go.").stderr
    assert "\x1b" not in shown and "\\x1b[2J" in shown


@pytest.mark.parametrize(
    ("handler", "status"),
    [("@UserPromptSubmit.on\ndef f(): return Deny('Why.')", 3), ("@PreToolUse.on\ndef f(): return Defer('Why.')", 5)],
)
def test_the_exit_status_tells_how_the_run_ended(cli, server, home, handler, status):
    write_files(home, {"extensions/guard.py": f"from hookhost.events import *\n{handler}"})
    server.reply(Call("bash", {"command": "true"}))
    assert "by guard: Why." in cli("run", "Go.", status=status).stderr


def test_a_turn_limit_exits_4_and_the_session_goes_on(cli, server):
    server.reply(["Not the answer.", Call("bash", {"command": "true"})], "Done.")
    assert "limit of 1 turns" in cli.error("run", "-q", "--max-turns", "1", "Go.", status=4)
    assert cli("run", "--continue").stdout == "Done.\n"


def test_a_provider_that_always_says_429_is_retried_visibly_and_then_fails(cli, server):
    server.default = Status(429, "Slow down.", "rate_limit_error")
    done = cli("run", "--set", "host.max_retries=2", "Go.", status=1)
    assert len(server.requests) == 3
    assert "retry 2 of 2" in done.stderr
    assert done.stderr.endswith("failed after 3 tries: HTTP 429: Slow down.\n")


def test_a_stream_that_just_closes_fails_and_prints_no_answer(cli, server):
    server.default = Reply(["Hello"], edit=lambda events: events[:4])
    done = cli("run", "Go.", status=1)
    assert done.stdout == "" and "before the reply was complete" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_run_and_its_commands(cli, server, project, number):
    server.reply(Call("bash", {"command": "sleep 300 & echo $! > pid; wait"}), "Back.")
    process = cli.start("run", "Go.")
    pid = wait_until(written(project / "pid"))
    process.send_signal(number)
    assert process.wait() == 130
    assert not is_running(pid)
    assert cli("run", "--continue").stdout == "Back.\n"


def test_a_closed_pipe_ends_the_run_quietly(cli, server):
    server.default = lambda request: Call("bash", {"command": f"echo {len(server.requests)}"})
    process = cli.start("run", "--json", "Go.")
    wait_until(lambda: server.requests)
    process.stdout.close()
    assert process.wait() != 0
    assert "Traceback" not in process.stderr.read()


LONG = "A long answer. " * 20_000


@pytest.mark.parametrize("flags", [["--json"], []])
def test_a_reader_that_never_reads_does_not_stall_the_time_limit(cli, server, project, flags):
    server.reply([LONG, Call("bash", {"command": "echo $$ > pid; exec sleep 600"})])
    process = cli.start("run", "--set", "limits.max_seconds=3", *flags, "Go.")
    assert process.wait(60) == 4
    assert not is_running(int((project / "pid").read_text()))
    assert "limits.max_seconds" in cli.session_files()[0].read_text()


def test_a_signal_ends_the_wait_for_a_reader_of_the_answer(cli, server):
    server.reply(LONG)
    process = cli.start("run", "Go.")
    assert "[1 turn" in process.stderr.readline()
    process.terminate()
    assert process.wait(60) == 130
    assert "its reader has stopped reading" in process.stderr.read()


def test_a_run_waits_for_a_late_reader_who_then_gets_every_event(cli, server, project):
    server.reply([LONG, Call("bash", {"command": "echo > done"})], LONG)
    process = cli.start("run", "--json", "Go.")
    wait_until((project / "done").exists)
    time.sleep(0.3)
    assert len(server.requests) == 1
    events = [json.loads(line) for line in process.stdout]
    assert "".join(each["text"] for each in events if each["type"] == "TextDelta") == LONG * 2
    assert (events[-1]["type"], process.wait()) == ("RunEnd", 0)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "--modle", "x", "Go."], "--model"),
        (["rnu"], "Did you mean run?"),
        (["run"], "Give a prompt"),
        (["run", " "], "The prompt is empty."),
        (["run", "--max-turns", "many", "Go."], "--max-turns"),
        (["run", "--effort", "hihg", "Go."], "high"),
        (
            ["run", "--set", "host.max_retrys=1", "Go."],
            "--set host.max_retrys: there is no setting host.max_retrys. Did you mean host.max_retries?",
        ),
        (["run", "--set", "provider.cache=off", "Go."], "Did you mean providers?"),
        (["run", "--set", "oops", "Go."], "write it as TABLE.KEY=VALUE"),
        (
            ["run", "--model", "claude-sonet-5", "Go."],
            "--model: The model claude-sonet-5 is not of the form PROVIDER/NAME. "
            "Did you mean anthropic/claude-sonnet-5?",
        ),
        (
            ["run", "--model", "antropic/claude-sonnet-5", "Go."],
            "No provider is named antropic, in the model antropic/claude-sonnet-5. Did you mean anthropic?",
        ),
        (["run", "--model", "anthropic/claude-sonnet-5", "Go."], "set ANTHROPIC_API_KEY"),
        (["run", "--model", "openai/gpt-6-sol", "Go."], "set OPENAI_API_KEY"),
        (["run", "Go."], "No model is set. Export ANTHROPIC_API_KEY"),
        (["run", "--disable", "limits", "--max-turns", "3", "Go."], "no loaded plugin has settings named limits"),
        (["run", "--continue", "--resume", "x", "Go."], "not both"),
    ],
)
def test_wrong_usage_gets_one_line_and_leaves_no_session(cli, arguments, expected):
    assert expected in cli.error(*arguments)
    assert cli.session_files() == []


def test_a_model_that_the_provider_lacks_gets_the_nearest_name(cli, server):
    server.reply(Status(404, "model: claude-sonet-5", "not_found_error"))
    assert cli.error("run", "--model", "anthropic/claude-sonet-5", "Go.").endswith(
        "Did you mean anthropic/claude-sonnet-5?"
    )


def test_the_demo_needs_no_key_and_leaves_nothing(cli, home, project):
    shown = cli("demo").stderr
    assert (
        "The model is scripted" in shown and "denied by house_rules" in shown and shown.endswith("All checks pass.\n")
    )
    assert not home.exists() and not list(project.iterdir())


def test_the_demo_uses_the_users_model_and_checks_its_work(cli, server, monkeypatch):
    monkeypatch.setenv("HOOKHOST_MODEL", "openai/local")
    server.reply("I did nothing.")
    assert "10% off 2000 should be 1800" in cli("demo", status=1).stderr
    assert "whole cents" in server.requests[0]


def test_a_second_signal_ends_a_run_that_a_plugin_blocks(cli, server, home, project):
    blocker = "from hookhost.events import *\nimport time\n@Stop.on\ndef f(): open('stuck', 'w'); time.sleep(300)"
    write_files(home, {"extensions/blocker.py": blocker})
    server.reply("Done.")
    process = cli.start("run", "Go.")
    wait_until((project / "stuck").exists)
    wait_until(lambda: process.send_signal(signal.SIGINT) or process.poll())
    assert process.returncode == 130


def test_a_trace_shows_each_handlers_reply_and_time(cli, server):
    server.reply(Call("bash", {"command": "rm a"}), "Done.")
    shown = cli("run", "--trace", "--deny", "bash(rm *)", "Go.").stderr
    assert re.search(r"trace: PreToolUse +permissions\.check_call +\d+\.\d\d ms  Deny: It matches", shown)


@pytest.mark.parametrize(("closed", "answer"), [(1, ""), (2, "Done.\n")])
def test_a_run_needs_neither_of_its_output_streams(cli, server, closed, answer):
    server.reply("Done.")
    assert cli("run", "Go.", preexec_fn=lambda: os.close(closed)).stdout == answer
