import asyncio
import os
import pty
import shlex
import subprocess

import pytest

from hookhost import Agent, ConfigError, Host
from hookhost.events import Allow, Defer, Deny, PermissionRequest, PreToolUse, Rewrite
from hookhost.testing import FakeModel, call
from support import results_of, run_script, write_files
from support.cli import COMMAND, session_id
from support.streams import Call

TOUCH = call("bash", command="touch x")


def touches(times):
    return Agent(model=FakeModel([TOUCH, "Done."] * times), tools=["bash"])


async def never(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("callback", "expected"),
    [
        (lambda request: request.input == {"command": "touch x"}, "(No output.)"),
        (lambda request: False, "The user refused it."),
        (lambda request: Deny("Use write."), "Use write."),
        (lambda request: "yes", "returned 'yes'"),
        (lambda request: 1 / 0, "ZeroDivisionError"),
        (never, "Nobody approved it within 0.2 s."),
    ],
)
async def test_a_callback_approves_and_anything_but_a_yes_denies(project, callback, expected):
    settings = {"approval_timeout": 0.2} if callback is never else {}
    result, _, _ = await run_script(
        [TOUCH, "Done."], "permissions", "coding", tools=["*"], can_use_tool=callback, settings=settings
    )
    assert expected in results_of(result)[0].text
    assert (project / "x").exists() == (not result.denied) == (expected == "(No output.)")


@pytest.mark.parametrize(("remember", "questions"), [("once", 3), ("session", 2), ("always", 1)])
async def test_an_approval_holds_once_for_the_session_or_for_good(home, project, remember, questions):
    asked, agent = [], touches(3)
    approve = {"can_use_tool": lambda request: asked.append(request.rules) or Allow(remember=remember)}
    async with Host(home=home) as host:
        first = await host.run(agent, "Go.", **approve)
        await host.run(agent, "Again.", session=first.session_id, **approve)
    async with Host(home=home) as host:
        await host.run(agent, "Anew.", **approve)
    assert asked == [("bash(touch x)",)] * questions
    assert [path.name for path in project.iterdir()] == ["x"]


async def test_saved_approvals_survive_an_editor_and_a_damaged_one_is_reported(home):
    async def run(command, **options):
        async with Host(plugins=["coding", "permissions"], home=home) as host:
            agent = Agent(model=FakeModel([call("bash", command=command), "Done."]), tools=["bash"])
            return await host.run(agent, "Go.", **options)

    await run("touch a", can_use_tool=lambda request: Allow(remember="always"))
    (saved,) = home.glob("approvals/*")
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().strip())
    await run("touch b", can_use_tool=lambda request: Allow(remember="always"))
    assert not (await run("touch a && touch b")).denied
    whole = saved.read_bytes()
    for damage in (b"{", b"[" * 100_000):
        saved.write_bytes(whole + damage)
        with pytest.raises(ConfigError, match=r"\.jsonl:3: this saved approval is damaged"):
            await run("touch a")


@pytest.mark.parametrize("answer", ["approve", "refuse", None])
async def test_a_reader_of_the_events_can_answer_through_the_handle(project, answer):
    async with Host() as host:
        run = host.start(touches(1), "Go.")
        async for event in run.events():
            if isinstance(event, PermissionRequest) and answer:
                await asyncio.sleep(0.01)
                getattr(run, answer)(event.call_id)
        assert (await run).done
    assert (project / "x").exists() == (answer == "approve")


async def test_a_run_can_wait_for_an_answer_from_elsewhere(project):
    requests = asyncio.Queue()
    async with Host(listener=lambda event: isinstance(event, PermissionRequest) and requests.put_nowait(event)) as host:
        run = host.start(touches(1), "Go.", settings={"host.unanswered": "wait"})
        run.approve((await requests.get()).call_id)
        await run
    assert (project / "x").exists()


def test_a_headless_run_denies_and_lists_the_flags_that_would_allow(cli, server, project):
    script = [
        [Call("bash", {"command": "ls && touch 'a b'"}), Call("write", {"file_path": "src/c", "content": ""})],
        "Done.",
    ]
    server.reply(*script * 3)
    denied, shown = cli.events("Go.")[-1]["denied"], cli("run", "Go.").stderr
    assert [each["flags"] for each in denied] == [
        shlex.join(["--allow", rule]) for rule in ("bash(touch 'a b')", "edit(./src/c)")
    ]
    assert all(f"to allow it: {each['flags']}" in shown for each in denied)
    assert not list(project.iterdir())
    cli("run", *shlex.split(" ".join(each["flags"] for each in denied)), "Go.")
    assert (project / "a b").exists() and (project / "src/c").exists()


@pytest.mark.parametrize(("flag", "log"), [("--approve", "abc"), ("--refuse", "ac")])
def test_another_process_settles_a_deferred_call_and_no_finished_call_runs_twice(cli, server, project, flag, log):
    commands = ["echo a >> log", "expr b >> log", "echo c >> log", "rm log"]
    server.reply([Call("bash", {"command": each}) for each in commands], "Done.")
    waiting = cli("run", "--defer", "--mode", "acceptEdits", "--deny", "bash(rm *)", "Go.", status=5)
    assert "command: expr b >> log" in waiting.stderr and f"--resume {session_id(waiting)} --approve" in waiting.stderr
    if flag == "--refuse":  # with no answer, it goes on waiting
        cli("run", "--resume", session_id(waiting), status=5)
    assert cli("run", "--resume", session_id(waiting), flag, "And then this.").stdout == "Done.\n"
    assert "".join((project / "log").read_text().split()) == log
    assert "And then this." in server.requests[1]
    if flag == "--approve":
        assert "is waiting for approval" in cli.error("run", "--continue", "--approve")


def test_a_guard_that_was_given_with_set_still_holds_after_a_deferred_approval(cli, server, project):
    server.reply([Call("bash", {"command": f"touch {name}"}) for name in "abc"], "Done.")
    pattern = 'guardrails.patterns=[{stage="tool_input", pattern="touch c", action="reject"}]'
    waiting = cli("run", "--defer", "--set", "permissions.deny=bash(touch b)", "--set", pattern, "Go.", status=5)
    cli("run", "--resume", session_id(waiting), "--approve", "--allow", "bash")
    assert [(project / name).exists() for name in "abc"] == [True, False, False]


async def test_an_approval_covers_a_deferring_gate_but_not_a_changed_input_or_a_new_denial(project, tmp_path):
    wait, agent = PreToolUse.on(lambda: Defer("Later.")), touches(3)
    swap = PreToolUse.on(lambda: Rewrite(input={"command": "touch y"}), role="rewriter")

    async def resume(*plugins, session, id=None, **options):
        async with Host(extra_plugins=[wait, *plugins], store=tmp_path / "store") as host:
            run = host.start(agent, None if session else "Go.", session=session, **options)
            if session:
                run.approve(id)
            return await run

    first = await resume(session=None)
    with pytest.raises(ConfigError, match="not waiting"):
        await resume(session=first.session_id, id="other")
    assert (await resume(swap, session=first.session_id, fork=True)).status == "waiting"
    assert (await resume(session=first.session_id, fork=True, deny=["bash"])).denied
    assert not list(project.iterdir())
    agent = Agent(model=FakeModel(["Done."]), tools=["bash"])
    assert (await resume(session=first.session_id, id=first.waiting[0].call_id)).done
    assert (project / "x").exists()


def test_a_person_approves_at_the_terminal(cli, server, project):
    write_files(project, {"f": "old"})
    edit = {"file_path": "f", "old_string": "old", "new_string": "new\x1b[2K"}
    server.reply(*(Call("bash", {"command": f"touch {name}"}) for name in "abb"), Call("edit", edit), "Done.")
    controller, terminal = pty.openpty()
    process = subprocess.Popen([COMMAND, "run", "Go."], stdin=terminal, stdout=terminal, stderr=terminal)
    cli.started.append(process)
    os.close(terminal)
    shown = b""
    for count, answer in enumerate([b"y\n", b"s\n", b"Leave it alone.\n"], start=1):
        while shown.count(b"instead\r\n> ") < count:
            shown += os.read(controller, 4096)
        os.write(controller, answer)
    assert process.wait() == 0
    os.close(controller)
    assert b"command: touch a" in shown and b"- old\r\n    + new\\x1b[2K" in shown
    assert (project / "a").exists() and (project / "b").exists() and (project / "f").read_text() == "old"
    assert "Leave it alone." in server.requests[-1]


def test_a_guard_that_overruns_stops_the_call_and_both_model_and_user_are_told(cli, server, home, project):
    slow = "import time\nfrom hookhost.events import *\n@PreToolUse.on(deadline=0.1)\ndef slow(): time.sleep(300)"
    write_files(home, {"extensions/team.py": slow})
    server.reply(Call("bash", {"command": "touch x"}), "Done.")
    assert "team.slow failed" in cli("run", "--mode", "bypassPermissions", "Go.").stderr
    assert "team.slow failed" in server.requests[1] and "timed out after 0.1 s" in server.requests[1]
    assert not (project / "x").exists()
