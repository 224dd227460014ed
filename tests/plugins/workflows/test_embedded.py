import asyncio
import stat
import subprocess
import sys

import pytest

from hookhost import Agent, ConfigError, Host, Suspend, Workflow, hookimpl, step
from hookhost.testing import FakeModel, call
from support import wait_until, write_files, written
from support.streams import Call

CRASHING = """
import time
from pathlib import Path
from hookhost import Agent, Workflow, hookimpl

def note(text: str) -> str:
    with open("ran", "a") as file:
        file.write(text + "\\n")
    while Path("hold-" + text).exists():
        time.sleep(0.01)
    return text

@hookimpl
def register(registry):
    registry.workflow(Workflow("steps").foreach(note))
    registry.workflow(Workflow("agent").then(Agent(tools=[note])))
"""


def ask(resume: int | None) -> int:
    if resume is None:
        raise Suspend("How many?")
    return resume


def double(number: int) -> int:
    return number * 2


def killed_at_b(cli, home, project, *arguments):
    write_files(home, {"extensions/flows.py": CRASHING})
    (project / "hold-b").touch()
    process = cli.start("workflow", "run", *arguments)
    wait_until(lambda: written(project / "ran")() == "a\nb")
    (journal,) = home.glob("workflows/*.jsonl")
    assert "being run by another process" in cli.error("workflow", "resume", journal.stem)
    process.kill()
    process.wait()
    (project / "hold-b").unlink()
    return journal.stem


def test_after_a_crash_only_the_step_in_flight_runs_again(cli, home, project):
    id = killed_at_b(cli, home, project, "steps", '["a", "b", "c"]')
    assert cli("workflow", "list").stdout.endswith("steps  interrupted\n")
    assert cli("workflow", "resume", id).stdout == '["a", "b", "c"]\n'
    assert (project / "ran").read_text().split() == ["a", "b", "b", "c"]


def test_after_a_crash_an_agent_step_goes_on_in_its_session(cli, home, project, server):
    server.reply(Call("note", {"text": "a"}), Call("note", {"text": "b"}), "Done.")
    assert cli("workflow", "resume", killed_at_b(cli, home, project, "agent", '"Go."')).stdout == "Done.\n"
    assert (project / "ran").read_text().split() == ["a", "b"] and "interrupted" in server.requests[-1]


async def test_a_retry_of_an_agent_step_repeats_no_call():
    calls = []

    def note() -> None:
        calls.append(1)

    model = FakeModel([call("note"), RuntimeError("Down."), "Done."])
    flow = Workflow("retried").then(step(Agent(model=model, tools=[note]), retries=1, retry_delay=0))
    async with Host() as host:
        assert ((await flow.run(host, "Go.")).output, calls) == ("Done.", [1])
    assert [each.role for each in model.calls[-1].messages] == ["user", "assistant", "tool"]


async def test_an_agent_step_waits_for_the_lock_of_an_earlier_try():
    flow = Workflow("locked").then(Agent(model=FakeModel([RuntimeError("Down."), "Done."])))
    async with Host() as host:
        failed = await flow.run(host, "Go.")
        (session,) = (each.header for each in await host.store.summaries(unprompted=True) if each.header.started_by)
        _, writer = await host.store.open(session.id)
        resumed = asyncio.create_task(flow.resume(host, failed.id))
        await asyncio.wait([resumed], timeout=0.3)
        await writer.close()
        assert (await resumed).output == "Done."


async def test_agent_steps_share_one_budget():
    flow = Workflow("many").foreach(Agent(model=FakeModel(["A.", "B.", "C."])))
    async with Host() as host:
        result = await flow.run(host, ["a", "b", "c"], max_turns=2)
        assert result.status == "failed" and "limit of 2 turns" in result.reason
        assert (await flow.resume(host, result.id)).output == ["A.", "B.", "C."]


@pytest.mark.parametrize(
    ("harm", "refusal"),
    [
        (lambda content: content + b'{"type":"resu', None),
        (lambda content: content.removesuffix(b"\n"), None),
        (lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n"), None),
        (lambda content: content.replace(b'"state"', b'"st'), "line 3 is damaged"),
        (lambda content: content.replace(b'"state"', b'"deep":' + b"[" * 100_000), "line 3 is damaged"),
        (lambda content: content.replace(b'"version":1', b'"version":2,"more":1'), "format version 2"),
        (lambda content: b"", "no header"),
    ],
)
async def test_the_journal_is_private_and_is_never_misread(home, harm, refusal):
    flow = Workflow("asking").then(ask).then(double)
    async with Host(home=home) as host:
        id = (await flow.run(host)).id
        path = home / f"workflows/{id}.jsonl"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        path.write_bytes(harmed := harm(path.read_bytes()))
        if not refusal:
            assert (await flow.resume(host, id, 4)).output == 8
        with pytest.raises(ConfigError, match=refusal or "is done"):
            await flow.resume(host, id, 4)
        assert not refusal or path.read_bytes() == harmed


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda flow: flow, "has no steps"),
        (lambda flow: flow.then(double).then(double), "two steps are named double"),
        (lambda flow: flow.then(double).after("doubel"), "Did you mean double"),
        (lambda flow: flow.foreach(double).after(double), "no earlier step outside a loop"),
        (lambda flow: flow.then(5), "A step is a function"),
        (lambda flow: flow.then(lambda a, b: 0), "cannot take `b`"),
        (lambda flow: flow.branch(double), "pairs"),
        (lambda flow: flow.foreach(double, concurrency=0), "1 or more"),
        (lambda flow: flow.then(step(double, output=Host)), "no JSON form"),
    ],
)
async def test_a_faulty_definition_is_named(make, message):
    async with Host(plugins=["workflows"]) as host:
        with pytest.raises(ConfigError, match=message):
            await make(Workflow("faulty")).run(host, 1)


async def test_a_graph_keeps_names_as_text():
    flow = Workflow("g").then(step(double, name='a"; click\n<b>')).branch((lambda number: True, ask))

    class Defines:
        @hookimpl
        def register(self, registry):
            registry.workflow(flow)

    async with Host(extra_plugins=[Defines()]) as host:
        graph = host.generation.registrations.active("CLI command")["workflow graph"].value
        tree, mermaid = (graph(host.context_for("workflows"), "g", each).splitlines() for each in (False, True))
    assert tree == ["g", '├─ a"; click <b>', "└─ branch", "   └─ if lambda", "      └─ ask (can suspend)"]
    assert mermaid[2].strip() == 'n2["a#34;#59; click#10;#60;b#62;"]'
    assert [line.strip() for line in mermaid if "-->" in line] == [
        *("n1 --> n2", "n2 --> n3", "n3 -->|yes| n4", "n4 --> n5", "n3 -->|no| n5")
    ]


def test_a_start_imports_no_engine():
    code = "import asyncio, sys, hookhost; asyncio.run(hookhost.Host().__aenter__()); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hookhost_plugins.workflows" in loaded
    assert not loaded & {"hookhost.contracts.workflows", "hookhost_plugins.workflows.plan", "temporalio", "psycopg"}


def test_a_value_after_two_dashes_is_no_option(cli, home):
    write_files(home, {"extensions/flows.py": CRASHING})
    assert "The input of steps has the wrong type" in cli.error("workflow", "run", "steps", "--json", "--", "-5")


async def test_a_resume_stays_under_the_rules_that_the_run_began_with(project):
    model = FakeModel([call("write", file_path="a", content=""), call("write", file_path="b", content=""), "Done."])
    flow = Workflow("guarded").then(ask).then(Agent(model=model, tools=["write"]))
    async with Host() as host:
        run = await flow.run(host, mode="acceptEdits", deny=["edit(a)"])
        assert (await flow.resume(host, run.id, 1)).output == "Done."
    assert [each.name for each in project.iterdir()] == ["b"]


async def test_a_host_with_no_folder_for_runs_says_why_it_knows_no_earlier_one(tmp_path):
    def ask(value: int, resume: bool | None) -> bool:
        raise Suspend("Go on?")

    flow = Workflow("flow").then(ask)
    async with Host(store=tmp_path) as host:
        run = await flow.run(host, 1)
    async with Host(store=tmp_path) as host:
        with pytest.raises(ConfigError, match="forgets its runs when it closes, unless it has a `home`"):
            await flow.resume(host, run.id, True)
