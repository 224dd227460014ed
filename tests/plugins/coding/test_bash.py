import resource
import sys
from pathlib import Path

import pytest

from hookhost import Agent, Host
from hookhost.events import ToolProgress
from hookhost.testing import FakeModel, call
from support import is_running, of_type, results_of, run_script, wait_until, written
from support.streams import Call

pytestmark = pytest.mark.usefixtures("unchecked")

# Each of these gets away from one way of finding a command's children.
ESCAPES = {
    "background": "sleep 300 & echo $! > pid",
    "own group": "set -m; sleep 300 & echo $! > pid",
    "own session": f"{sys.executable} -c 'import os,time; os.setsid(); "
    "print(os.getpid(), flush=True); time.sleep(300)' > pid &",
    "no environment": "env -i sleep 300 & echo $! > pid",
}


async def test_output_and_errors_come_together_with_the_exit_code(use, project):
    result = await use("bash", command="[[ -d . ]] && pwd; echo oops >&2; printf '\\xff'; exit 3")
    assert (result.text, result.is_error, result.details["exit_code"]) == (
        f"Exit code 3\n{project}\noops\n\ufffd",
        True,
        3,
    )


async def test_output_streams_while_the_command_runs(project):
    answer = ToolProgress.on(lambda event: (project / "seen").touch())
    script = [call("bash", command="echo first; until [ -e seen ]; do sleep 0.01; done; echo second"), "Done."]
    _, _, events = await run_script(script, "coding", answer, tools=["*"])
    assert [event.text for event in of_type(events, ToolProgress)] == ["first\n", "second\n"]


async def test_a_background_job_does_not_hold_up_the_call_and_lives_until_the_host_closes(project):
    ticker = "(while :; do echo tick; sleep 0.01; done) & echo $! > pid; echo done"
    model = FakeModel([call("bash", command=ticker), call("bash", command="sleep 0.1; kill -0 $(<pid)"), "Done."])
    async with Host() as host:
        started, checked = results_of(await host.run(Agent(model=model, tools=["bash"]), "Go."))
        assert "done" in started.text and not checked.is_error
        assert is_running(pid := (project / "pid").read_text())
    assert not is_running(pid)


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
async def test_a_timeout_kills_all_that_the_command_started_and_keeps_its_output(project, escape):
    command = f"trap '' TERM; {escape}\nuntil [ -s pid ]; do sleep 0.01; done; echo so far; sleep 300"
    async with Host() as host:
        model = FakeModel([call("bash", command=command, timeout=1000), "Done."])
        (result,) = results_of(await host.run(Agent(model=model, tools=["bash"]), "Go."))
        assert result.text == "The command timed out after 1,000 ms, and was killed.\nso far"
        assert not is_running((project / "pid").read_text())


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_nothing_outlives_a_host_that_is_killed(cli, server, project, escape):
    server.reply(Call("bash", {"command": escape}), Call("bash", {"command": "echo > waiting; sleep 300"}))
    process = cli.start("run", "Go.")
    pid = wait_until(written(project / "pid"))
    wait_until((project / "waiting").exists)
    assert is_running(pid)
    process.kill()
    wait_until(lambda: not is_running(pid))


async def test_nothing_waits_for_input_or_an_editor(use, monkeypatch):
    for name in ("EDITOR", "GIT_EDITOR"):
        monkeypatch.setenv(name, "sleep 300;")
    conflict = """
        git init -qb main; git config user.name t; git config user.email t@example.com
        echo a > f; git add f; git commit -qm a
        git checkout -qb side; echo b > f; git commit -qam b
        git checkout -q main; echo c > f; git commit -qam c
        git rebase side; echo d > f; git add f"""
    await use("bash", command=conflict)
    assert "Successfully rebased" in (await use("bash", command="git rebase --continue", timeout=30_000)).text
    assert (await use("bash", command="cat; read -r line || echo no input", timeout=30_000)).text == "no input"


def test_long_output_is_cut_for_the_model_and_whole_in_a_private_file(cli, server):
    server.reply(Call("bash", {"command": "seq 100000"}), "Done.")
    (result,) = (event["result"] for event in cli.events("Go.") if event["type"] == "PostToolUse")
    text, saved = result["content"][0]["text"], Path(result["full_output"])
    assert text.startswith("1\n2\n") and text.endswith("\n100000") and len(text) < 51_000 and str(saved) in text
    assert saved.read_text().split() == [str(n) for n in range(1, 100_001)]
    assert saved.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("file_limit", [resource.RLIM_INFINITY, 500_000], ids=["writable", "unwritable"])
def test_endless_output_stays_within_memory_and_disk(cli, server, home, file_limit):
    def confine():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (300_000_000, 300_000_000))

    server.reply(Call("bash", {"command": "yes | head -c 600000000"}), "Done.")
    assert cli("run", "Go.", preexec_fn=confine).stdout == "Done.\n"
    assert "Output cut" in server.requests[1]
    assert ("The rest was not kept" in server.requests[1]) == (file_limit != resource.RLIM_INFINITY)
    assert sum(path.stat().st_size for path in home.rglob("*")) < 10_000_000
