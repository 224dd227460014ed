import asyncio
import json
import random
import resource
import shutil
import stat
import time
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, Host, RunBlockedError, RunFailedError
from hookhost.events import Deny, PreBranch, RunStart
from hookhost.testing import FakeModel
from support import is_running, rules, wait_until, write_files, written
from support.cli import session_id
from support.streams import Call, Reply, Status, Think

pytestmark = pytest.mark.usefixtures("unchecked")
each_store = pytest.mark.usefixtures("each_store")


def stored(home, id):
    async def read():
        async with Host(store=home / "sessions") as host:
            return list((await host.store.read(id)).entries)

    return asyncio.run(read())


def said(request):
    return [block["text"] for each in request.body["messages"] for block in each["content"] if block["type"] == "text"]


@each_store
def test_continue_resume_and_fork(cli, server, home, project):
    server.reply("One.", "Other.", "Two.", "Forked.", "Three.")
    first, other = session_id(cli("run", "A")), session_id(cli("run", "X"))
    cli("run", "--resume", first[:8], "B")
    before = stored(home, first)
    fork = session_id(cli("run", "--continue", "--fork", "F"))
    assert stored(home, first) == before
    cli("run", "--resume", first, "C")
    assert said(server.requests[3]) == ["A", "One.", "B", "Two.", "F"]
    assert said(server.requests[4]) == ["A", "One.", "B", "Two.", "C"]
    assert stored(home, first)[: len(before)] == before

    listing = cli("sessions").stdout.splitlines()
    assert [line.split()[0] for line in listing] == [first, fork, other]
    assert listing[1].endswith(f"A  (fork of {first})")
    assert cli("sessions", cwd=project.parent).stdout == ""
    assert len(cli("sessions", "--all", cwd=project.parent).stdout.splitlines()) == 3
    assert "This folder has no sessions" in cli.error("run", "--continue", "Go.", cwd=project.parent)
    assert "No session has the id ../x" in cli.error("run", "--resume", "../x", "Go.")


def test_the_file_is_a_private_versioned_tree(cli, server):
    server.reply("Hi.")
    id = session_id(cli("run", "Go."))
    (path,) = cli.session_files()
    header, *entries = map(json.loads, path.read_bytes().splitlines())
    assert (path.name, stat.S_IMODE(path.stat().st_mode), header["version"]) == (f"{id}.jsonl", 0o600, 1)
    assert [entry["parent_id"] for entry in entries] == [None, *(entry["id"] for entry in entries[:-1])]

    path.write_bytes(path.read_bytes().replace(b'"version":1', b'"version":2,"more":true'))
    assert "format version 2, from a newer hookhost" in cli.error("run", "--resume", id, "Go.")


@each_store
async def test_a_run_can_go_back_to_any_entry_and_nothing_is_lost(tmp_path):
    agent = Agent(model=FakeModel(["One.", "Two.", "Other.", "On."]))
    async with Host(store=tmp_path) as host:
        id = (await host.run(agent, "A")).session_id
        point = (await host.store.read(id)).entries[-1].id
        await host.run(agent, "B", session=id)
        await host.run(agent, "C", session=id, from_entry=point)
        result = await host.run(agent, "D", session=id)
        entries = (await host.store.read(id)).entries
    assert [message.text for message in result.messages] == ["A", "One.", "C", "Other.", "D", "On."]
    assert sum(entry.parent_id == point for entry in entries) == 2

    async with Host(store=tmp_path, extra_plugins=[PreBranch.on(lambda: Deny("No."))]) as host:
        with pytest.raises(RunBlockedError):
            await host.run(agent, "E", session=id, from_entry=point)
        assert (await host.store.read(id)).entries == entries


async def test_a_session_stored_in_format_1_opens_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.jsonl"), (tmp_path / "project") / "old.jsonl")
    states, model = [], FakeModel(["Hi."])

    @RunStart.on
    def keeper(ctx):
        states.append(dict(ctx.state))

    async with Host(store=tmp_path, plugins=[keeper]) as host:
        stored = await host.store.read("old")
        await host.run(Agent(model=model), "Next.", session="old")
    assert not stored.damage
    assert {entry.type for entry in stored.entries} == {
        "message",
        "prompt",
        "context",
        "call",
        "state",
        "custom",
        "run",
    }
    *stored_texts, update, prompt = [message.text for message in model.calls[0].messages]
    assert (stored_texts, prompt) == (["Shorter.", "Looking.", "3", "Three."], "Next.")
    assert "no longer available: add" in update
    assert states == [{"runs": 1}]


@each_store
def test_a_resumed_request_extends_the_earlier_one_exactly(cli, server, home, project):
    hook = "from hookhost.events import *\n@SessionStart.on\ndef greet(event): return AddContext('CONTEXT')"
    write_files(home, {"extensions/start.py": hook})
    server.reply([Think("Hm."), Call("bash", {"command": "echo é"})], [Think("So."), "One."], "Two.")
    cli("run", "Go.")
    write_files(project, {"AGENTS.md": "NEW RULE"})
    cli("run", "--continue", "hi")
    first, second, third = server.requests
    assert rules.extends(first.body, second.body) and rules.extends(second.body, third.body)
    assert said(third).count("CONTEXT") == 1
    assert "NEW RULE" in said(third)[-2] and "So." in third


@each_store
def test_a_call_that_was_killed_is_answered_as_interrupted_and_not_run_again(cli, server, project):
    server.reply(Call("bash", {"command": "echo $$ >> pids; exec sleep 30"}), "Hi.")
    process = cli.start("run", "Go.")
    pid = wait_until(written(project / "pids"))
    process.kill()
    wait_until(lambda: not is_running(pid))
    cli("run", "--continue", "hi")
    (result,) = server.requests[1].body["messages"][2]["content"]
    assert result["is_error"] and "interrupted" in result["content"][0]["text"]
    assert (project / "pids").read_text().split() == [pid]


@each_store
def test_after_kill_9_at_any_moment_every_finished_turn_is_there(cli, server, project):
    def next_step(request):
        return [
            Think("Hm."),
            Call("bash", {"command": f"echo {len(server.requests)} >> ran"}),
            Call("read", {"file_path": "ran"}),
        ]

    server.default, chance = next_step, random.Random(1)
    for attempt in range(6):
        process = cli.start("run", *(["--continue"] if attempt else ["Go."]))
        seen = len(server.requests)
        wait_until(lambda: len(server.requests) > seen + 1)  # noqa: B023
        time.sleep(chance.uniform(0, 0.02))
        process.kill()
        process.wait()
    server.default = "Done."
    assert cli("run", "--continue").stdout == "Done.\n"
    assert all(rules.extends(each.body, server.requests[-1].body) for each in server.requests)
    ran = (project / "ran").read_text().split()
    assert len(ran) == len(set(ran))


@each_store
def test_a_lone_surrogate_is_never_stored_or_sent(cli, server, project):
    server.reply(
        ["x\ud83d", Call("write", '{"file_path": "a", "content": "a\\ud83db"}')], "\ud83d\ude00 \udc00", "Two."
    )
    assert cli.events("Go \udcff.")[-1]["output"] == "😀 \ufffd"
    assert cli("run", "--continue", "hi").stdout == "Two.\n"
    assert (project / "a").read_text() == "a\ufffdb"


@each_store
def test_a_line_separator_in_a_message_comes_back_unchanged(cli, server):
    server.reply("c\u2028\x85d", "Two.")
    id = session_id(cli("run", "a\u2028b"))
    assert cli("sessions").stdout.startswith(id)
    cli("run", "--resume", id, "hi")
    assert said(server.requests[1]) == ["a\u2028b", "c\u2028\x85d", "hi"]


@pytest.mark.parametrize(
    "harm",
    [
        lambda content: content + b'{"type":"mess',
        lambda content: content.removesuffix(b"\n"),
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n"),
        lambda content: content[20:],
    ],
    ids=["torn record", "no final newline", "saved on windows", "damaged header"],
)
async def test_complete_turns_survive_harm_to_the_file(tmp_path, harm):
    agent = Agent(model=FakeModel(["One.", "Two.", "Three."]))
    async with Host(store=tmp_path / "store") as host:
        id = (await host.run(agent, "A")).session_id
        path = host.store.path_of(id)
        path.write_bytes(harm(path.read_bytes()))
        assert [each.header.id for each in await host.store.summaries(Path.cwd())] == [id]
        for prompt in "BC":
            await host.run(agent, prompt, session=id)
    assert [each.text for each in agent.model.calls[2].messages] == ["A", "One.", "B", "Two.", "C"]


@pytest.mark.parametrize("line", range(2, 11))
async def test_a_damaged_line_costs_only_its_record_and_is_named(server, tmp_path, line):
    server.reply([Think("Hm."), Call("len", {})], [Think("So."), "One."], "Two.", "Three.")
    agent, events = Agent(instructions="Be brief."), []
    async with Host(store=tmp_path / "store", listener=events.append) as host:
        id = (await host.run(agent, "A")).session_id
        await host.run(agent, "B", session=id)
        path = host.store.path_of(id)
        lines = path.read_bytes().splitlines(keepends=True)
        assert len(lines) == 10
        lines[line - 1] = lines[line - 1][: len(lines[line - 1]) // 2] + b"\n"
        path.write_bytes(b"".join(lines))
        assert len((await host.store.read(id)).entries) == 8
        assert (await host.run(agent, "C", session=id)).output == "Three."
    assert [event.message for event in events if type(event).__name__ == "Notification"] == [
        f"{path}: line {line} is damaged and was skipped."
    ]
    lost = json.dumps(None) if line not in (3, 6, 8, 9) else {3: "A", 6: "One.", 8: "B", 9: "Two."}[line]
    assert [text for text in said(server.requests[-1]) if "left out" not in text] == [
        text for text in ["A", "One.", "B", "Two.", "C"] if text != lost
    ]
    # The thinking after a lost message no longer matches its signature. That costs one refused request, once.
    assert all("different conversation" in refusal for refusal in server.refusals) and len(server.refusals) <= 1
    server.refusals.clear()


@each_store
def test_a_second_writer_is_refused_but_may_fork_and_a_dead_one_blocks_nothing(cli, server):
    server.reply("One.", Reply([], edit=lambda events: [], then="stall"), "Forked.", "Two.")
    id = session_id(cli("run", "A"))
    holder = cli.start("run", "--continue", "B")
    wait_until(lambda: len(server.requests) == 2)
    assert "in use by another run" in cli.error("run", "--resume", id, "C")
    cli("run", "--resume", id, "--fork", "F")
    holder.kill()
    holder.wait()
    cli("run", "--resume", id, "D")
    assert said(server.requests[-1]) == ["A", "One.", "B", "D"]


def test_a_full_disk_stops_the_run_before_an_unrecorded_call_and_the_session_goes_on(cli, server, project):
    server.reply("One.", ["x" * 50_000, Call("bash", {"command": "touch ran"})], "Two.")
    cli("run", "A")
    limit = (20_000, 20_000)
    done = cli("run", "-c", "B", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert "File too large" in done.stderr and ".jsonl" in done.stderr
    assert not (project / "ran").exists()
    cli("run", "-c", "C")
    assert said(server.requests[-1]) == ["A", "One.", "B", "C"]


async def test_a_finished_session_needs_a_prompt():
    agent = Agent(model=FakeModel(["One."]))
    async with Host() as host:
        id = (await host.run(agent, "A")).session_id
        with pytest.raises(ConfigError, match="Give a prompt"):
            await host.run(agent, session=id)


@each_store
def test_a_session_goes_on_in_its_own_folder_and_a_fork_elsewhere_runs_none_of_its_calls(cli, server, home, project):
    guard = "from hookhost.events import *\n@PreToolUse.on\ndef wait(): return Defer()"
    write_files(home, {"extensions/wait.py": guard})
    (elsewhere := project.parent / "elsewhere").mkdir()
    server.reply(Call("bash", {"command": "touch ran"}), "Forked.", "Done.")
    id = session_id(cli("run", "Go.", status=5))
    cli("run", "--resume", id, "--fork", "--disable", "wait", cwd=elsewhere)
    assert not (project / "ran").exists()
    assert f"belongs to {project}" in cli("run", "--resume", id, "--disable", "wait", cwd=elsewhere).stderr
    assert (project / "ran").exists() and not (elsewhere / "ran").exists()


@each_store
async def test_a_run_that_never_began_changes_no_session(tmp_path):
    agent = Agent(model=FakeModel(["One.", "Two."]))
    async with Host(store=tmp_path / "store") as host:
        id = (await host.run(agent, "A")).session_id
        early = (await host.store.read(id)).entries[-1].id
        await host.run(agent, "B", session=id)
        before = await host.store.read(id)
        for branching in ({"from_entry": early}, {"fork": True}):
            with pytest.raises(ConfigError):
                await host.run(agent, "C", session=id, model="sonet", **branching)
        assert await host.store.read(id) == before
        assert len(await host.store.summaries()) == 1


@each_store
async def test_a_prompt_that_is_too_long_does_not_end_the_session(server, tmp_path):
    server.reply("One.", Status(400, "prompt is too long: 9 tokens > 8 maximum"), "Two.")
    agent = Agent(instructions="These words alone are too many for the window.")
    async with Host(store=tmp_path / "store") as host:
        id = (await host.run(agent, "A")).session_id
        with pytest.raises(RunFailedError, match="goes on without that prompt"):
            await host.run(agent, "HUGE", session=id)
        await host.run(agent, "B", session=id)
        assert "HUGE" in repr(list((await host.store.read(id)).entries))
    assert said(server.requests[-1]) == ["A", "One.", "B"]


async def test_a_host_with_no_store_says_why_it_knows_no_earlier_session(home):
    agent = Agent(model=FakeModel(["Hi."]))
    async with Host(home=home) as host:
        first = await host.run(agent, "Hello.")
    async with Host(home=home) as host:
        with pytest.raises(ConfigError, match="With no `store`, a Host forgets its sessions"):
            await host.run(agent, "Again.", session=first.session_id)
