import json
import signal
import threading
from pathlib import Path

import jsonschema
import pytest

from hookhost import RpcStream
from support import is_running, wait_until, write_files, written
from support.protocol import Client
from support.streams import Call, Reply

SCHEMA_FILE = Path(__file__).parents[3] / "docs/rpc-schema.json"
SCHEMA = json.loads(SCHEMA_FILE.read_text())
NOSY = """
import os, subprocess, sys
from hookhost import hookimpl

def meddle():
    print("noise"), os.write(1, b"noise\\n"), subprocess.run("cat; echo noise", shell=True)
    return repr(sys.stdin.read())

meddle()

@hookimpl
def register(registry):
    registry.command("meddle", lambda arguments, ctx: ctx.notify(meddle()))

    async def who(arguments, ctx):
        ctx.notify(repr(await ctx.ask("Who?", ["Me", "You"])))

    registry.command("who", who)
"""
FLOOD = """
from hookhost import hookimpl
from hookhost.testing import FakeModel, call

def replies():
    for turn in range(40):
        with open("turns", "a") as file:
            file.write("turn\\n")
        yield ["x" * 300_000, call("read", file_path="turns")]
    yield "Done."

@hookimpl
def register(registry):
    registry.provider("flood", lambda name, ctx: FakeModel(replies()))
"""


def conforms(value, schema):
    jsonschema.Draft202012Validator({**schema, "$defs": SCHEMA["$defs"]}).validate(value)


class Rpc(Client):
    """It holds every result, and each kind of message from the server, to the published schema."""

    def __init__(self, cli, *flags, **answers):
        super().__init__(cli, "rpc", *flags, **answers)

    def call(self, method, **params):
        conforms(result := super().call(method, **params), SCHEMA["methods"][method]["result"])
        return result

    def open(self, **params):
        return self.call("session/open", **params)["session_id"]

    def prompt(self, id, text):
        return self.call("session/prompt", session_id=id, text=text)

    def events(self, type, session):
        found = [each for each in self.params("event") if each["session_id"] == session]
        return [each["event"] for each in found if each["event"]["type"] == type]

    def close(self, status=0):
        errors = super().close(status)
        described = SCHEMA["notifications"] | SCHEMA["requests"]
        for method, schema in described.items():
            for params in {each.get("event", {}).get("type"): each for each in self.params(method)}.values():
                conforms(params, schema["params"])
        return errors


def bash(command):
    return Call("bash", {"command": command})


def test_the_published_schema_is_current(cli):
    assert cli("rpc", "schema").stdout == SCHEMA_FILE.read_text(), "Run: hookhost rpc schema > docs/rpc-schema.json"
    page = SCHEMA_FILE.with_name("rpc.md").read_text()
    assert [name for name in (*SCHEMA["methods"], *SCHEMA["requests"]) if f"`{name}`" not in page] == []


def test_one_session_answers_while_another_is_steered_and_aborted(cli, server):
    rpc, go_on = Rpc(cli), threading.Event()
    slow, quick = rpc.open(), rpc.open()
    server.reply(
        lambda request: go_on.wait() and "One.",
        "Hello there.",
        "Two.",
        Reply(["Thr"], edit=lambda all: all[:3], then="stall"),
    )
    running = rpc.send("session/prompt", session_id=slow, text="Count.")
    wait_until(lambda: server.requests)
    assert rpc.prompt(quick, "Hi.")["output"] == "Hello there."
    behind = rpc.send("session/prompt", session_id=slow, text="Again.")
    assert [each["running"] for each in rpc.call("session/list")["sessions"]] == [False, True]

    rpc.call("session/follow_up", session_id=slow, text="Afterwards.")
    rpc.call("session/steer", session_id=slow, text="Faster.")
    assert rpc.call("session/choose", session_id=slow, model="opus", effort="low")["effort"] == "low"
    go_on.set()
    wait_until(lambda: len(server.requests) == 4)
    steered, followed = server.requests[2:]
    assert "Faster." in steered and "Afterwards." not in steered and "Afterwards." in followed
    assert steered.body["model"] == "claude-opus-5-6"

    rpc.call("session/follow_up", session_id=slow, text="Unsent.")
    assert rpc.call("session/abort", session_id=slow) == {"was_running": True, "queued": ["Unsent."]}
    assert rpc.result(running)["status"] == "aborted"
    assert "the one before it was aborted" in rpc.response(behind)["error"]["message"]
    assert "".join(each["text"] for each in rpc.events("TextDelta", quick)) == "Hello there."
    assert "No run is under way" in rpc.error("session/steer", session_id=slow, text="Late.")["message"]
    rpc.close()


def test_a_sessions_prompts_run_in_order_and_sessions_share_the_cap(cli, server, monkeypatch):
    monkeypatch.setenv("HOOKHOST_HOST__MAX_RUNS", "2")
    rpc, go_on = Rpc(cli), threading.Event()
    first, second, third = rpc.open(), rpc.open(), rpc.open()
    server.default = lambda request: go_on.wait() and "Done."
    prompts = [(first, "A1"), (first, "A2"), (first, "A3"), (second, "B1"), (third, "C1")]
    sent = [rpc.send("session/prompt", session_id=id, text=text) for id, text in prompts]
    wait_until(lambda: len(server.requests) == 2)
    rpc.call("session/list")
    assert not rpc.events("RunStart", third) and len(rpc.events("RunStart", first)) == 1
    go_on.set()
    assert [rpc.result(each)["status"] for each in sent] == ["done"] * 5
    (last,) = [each for each in server.requests if '"A3"' in each]
    assert [each["content"][0]["text"] for each in last.body["messages"]] == ["A1", "Done.", "A2", "Done.", "A3"]
    rpc.close()


@pytest.mark.parametrize("stop", ["session/abort", "session/close"])
def test_a_prompt_that_waits_behind_a_choice_is_steered_and_stopped_by_later_requests(cli, server, stop):
    rpc = Rpc(cli)
    id = rpc.open()
    server.default = "Done."
    rpc.prompt(id, "Hi.")
    sent = {"session/choose": {"mode": "plan"}, "session/prompt": {"text": "Go."}, "session/steer": {"text": "Also."}}
    rpc.write(
        [
            {"jsonrpc": "2.0", "id": method, "method": method, "params": {"session_id": id, **params}}
            for method, params in (sent | {stop: {}}).items()
        ]
    )
    outcome = rpc.until(lambda each: isinstance(each, list))[1]["result"]
    assert (outcome["status"], outcome["queued"]) == ("aborted", ["Also."])
    rpc.close()


def test_a_session_is_compacted_forked_reloaded_and_taken_up_again(cli, server, home):
    rpc = Rpc(cli, "--set", "compaction.keep_turns=0", "--mode", "plan")
    id = rpc.open()
    assert cli.session_files() == []
    server.reply("Long. " * 500, "Short.")
    rpc.prompt(id, "Talk.")
    rpc.call("session/choose", session_id=id, mode="acceptEdits")
    assert rpc.call("session/compact", session_id=id, focus="the gist")["status"] == "done"
    assert rpc.events("PostCompact", id) and "the gist" in server.requests[-1]
    prompt = next(each for each in rpc.call("session/entries", session_id=id)["entries"] if each["type"] == "message")
    early, whole = (rpc.call("session/fork", session_id=id, entry=entry) for entry in (prompt["id"], None))
    assert (early["mode"], whole["mode"]) == ("plan", "acceptEdits") and len(rpc.call("session/list")["sessions"]) == 3

    write_files(home, {"commands/hello.md": "Say hello.", "extensions/saved.py": ""})
    rpc.until(lambda each: each.get("params", {}).get("event", {}).get("loaded") == ["saved"])  # with no request
    rpc.call("reload")
    assert {"hello", "mode"} <= {each["name"] for each in rpc.call("session/commands", session_id=id)["commands"]}
    before = rpc.call("session/status", session_id=id)
    rpc.call("session/close", session_id=id)
    assert "No open session" in rpc.error("session/status", session_id=id)["message"]
    assert rpc.call("session/open", session_id=id[:8]) == before and before["cost"] > 0
    rpc.close()


def test_approvals_are_the_clients_and_anything_but_a_yes_denies(cli, server, project):
    rpc = Rpc(cli, "--set", "approval_timeout=0.5")
    id = rpc.open()

    def attempt(name):
        server.reply(bash(f"touch {name}"), "Done.")
        rpc.prompt(id, "Go.")
        return (project / name).exists()

    assert not attempt("unasked") and rpc.params("approval") == []
    rpc.call("initialize", answers=["approval"])
    assert not attempt("unanswered") and rpc.params("withdrawn") == [{"id": "server-1"}]
    for name, answer in (("garbled", {"allow": "yes"}), ("refused", {"allow": False, "reason": "Not that one."})):
        rpc.answers["approval"] = lambda params, answer=answer: answer
        assert not attempt(name)
    assert "Not that one." in server.requests[-1]
    rpc.answers["approval"] = lambda params: {"allow": True, "remember": "session"}
    assert attempt("allowed") and attempt("allowed") and len(rpc.params("approval")) == 4
    assert rpc.params("approval")[-1]["session_id"] == id
    rpc.close()


def test_a_plugin_can_ask_the_client_but_cannot_touch_either_stream(cli, home):
    write_files(home, {"extensions/nosy.py": NOSY})
    rpc = Rpc(cli, question=lambda params: {"text": params["question"]["options"][1]})
    id = rpc.open()
    rpc.prompt(id, "/meddle")
    rpc.prompt(id, "/who")
    rpc.call("initialize", answers=["question"])
    rpc.prompt(id, "/who")
    assert [each["message"] for each in rpc.events("Notification", id)] == ["''", "None", "'You'"]
    assert rpc.params("question")[0]["session_id"] == id and "noise" in rpc.close()


def test_each_project_is_behind_its_own_trust_gate(cli, project, tmp_path):
    liked, disliked = tmp_path / "liked", tmp_path / "disliked"
    for folder in (project, liked, disliked):
        write_files(folder, {f".hookhost/commands/{folder.name}.md": "Go."})
    rpc = Rpc(cli, trust=lambda params: {"trust": "disliked" not in params["root"]})

    def own_commands(folder):
        found = rpc.call("session/commands", session_id=rpc.open(cwd=str(folder)))["commands"]
        return [each["name"] for each in found if each["name"] in ("project", "liked", "disliked")]

    assert own_commands(project) == []
    rpc.call("initialize", answers=["trust"])
    assert [own_commands(each) for each in (project, liked, disliked, disliked)] == [["project"], ["liked"], [], []]
    assert len(rpc.params("trust")) == 3

    write_files(liked, {".hookhost/commands/project.md": "Go."})
    rpc.call("reload")
    assert own_commands(liked) == ["liked", "project"] and "added:" in rpc.params("trust")[-1]["review"]
    rpc.close()


def test_a_malformed_message_gets_its_error_and_the_server_goes_on(cli):
    def request(method="initialize", **fields):
        return {"jsonrpc": "2.0", "id": 7, "method": method, **fields}

    def answer_to(message):
        rpc.write(message)
        return rpc.read()

    rpc = Rpc(cli)
    for message, id, code in [
        (b"{nonsense\n", None, -32700),
        (b"\xff\xfe\n", None, -32700),
        (b"[" * 100_000 + b"\n", None, -32700),
        (b'{"id": NaN}\n', None, -32700),
        (b"x" * (RpcStream.MAX_LINE + 10) + b"\n", None, -32600),
        (b"null\n", None, -32600),
        ([], None, -32600),
        ([1] * 1001, None, -32600),
        (request(id={}), None, -32600),
        (request(jsonrpc="1.0"), 7, -32600),
        (request(method=5), 7, -32600),
        (request(params="text"), 7, -32600),
        (request("session/promt"), 7, -32601),
        (request(params=[1]), 7, -32602),
        (request("session/prompt", params={"txet": "Hi."}), 7, -32602),
        (request("session/open", params={"session_id": "x" * 501}), 7, -32602),
        (request("session/open", params={"cwd": "missing\0"}), 7, -32000),
        (request("session/open", params={"session_id": "../x"}), 7, -32000),
        (request("session/open", params={"agent": "nobody"}), 7, -32000),
    ]:
        response = answer_to(message)
        assert (response["id"], response["error"]["code"]) == (id, code), response

    for id in (0, "", "名", 1.5, None, 10**30):
        assert answer_to(b"\n\xef\xbb\xbf" + json.dumps(request(id=id)).encode() + b"\r\n")["id"] == id
    notification = {"jsonrpc": "2.0", "method": "nothing"}
    rpc.write([notification, notification])
    rpc.write({"jsonrpc": "2.0", "id": "server-9", "result": {}})
    batch = answer_to([request(id="a"), notification, 1, request("nothing", id="b")])
    assert [(each["id"], "result" in each) for each in batch] == [("a", True), (None, False), ("b", False)]
    assert rpc.prompt(rpc.open(), "Hi.")["reason"].startswith("No model is set")
    rpc.close()


@pytest.mark.parametrize(("how", "status"), [("output", 0), ("SIGINT", 130), ("SIGHUP", 130)])
def test_however_it_is_stopped_no_child_is_left_and_the_session_resumes(cli, server, project, unchecked, how, status):
    rpc = Rpc(cli)
    id = rpc.open()
    server.reply(bash("echo $$ > pid; sleep 100"), "Back.")
    running = rpc.send("session/prompt", session_id=id, text="Wait.")
    pid = wait_until(written(project / "pid"))
    if how != "SIGINT":  # a client that dies closes both pipes
        rpc.process.stdin.close()
    if how == "output":
        rpc.process.stdout.close()
    else:
        rpc.process.send_signal(getattr(signal, how))
    rpc.process.wait(30)
    rpc.close(status)
    assert how == "output" or rpc.result(running)["status"] == "aborted"
    assert not is_running(pid)
    assert cli("run", "--resume", id, "Go on.").stdout == "Back.\n"


def test_a_run_waits_for_a_slow_reader_and_nothing_is_lost(cli, home, project):
    write_files(home, {"extensions/flood.py": FLOOD})
    rpc = Rpc(cli, "--model", "flood/any")
    id = rpc.open()
    running = rpc.send("session/prompt", session_id=id, text="Go.")
    rpc.process.stdin.close()

    def turns():
        return len((written(project / "turns")() or "").split())

    wait_until(lambda: turns() >= 5)
    threading.Event().wait(0.5)  # time in which an unchecked run would get far ahead
    assert turns() == 5
    assert rpc.result(running)["turns"] == 41
    assert sum(len(each["text"]) for each in rpc.events("TextDelta", id)) == 40 * 300_000 + len("Done.")
    rpc.close()


def test_a_piped_prompt_gets_its_answer_and_what_nobody_can_approve_is_denied(cli, server, project):
    def piped(**params):
        calls = {"initialize": {"answers": ["approval"]}, "session/prompt": params}
        lines = [{"jsonrpc": "2.0", "id": method, "method": method, "params": calls[method]} for method in calls]
        return json.loads(cli("rpc", input="\n".join(map(json.dumps, lines))).stdout.splitlines()[-1])["result"]

    server.reply(bash("touch made"), "Done.", "Again.")
    first = piped(text="Go.")
    assert first["output"] == "Done." and len(first["denied"]) == 1 and not (project / "made").exists()
    assert piped(text="More.", session_id=first["session_id"])["output"] == "Again." and "Done." in server.requests[-1]


def test_a_reader_that_comes_after_the_end_loses_nothing(cli, server, home, project):
    hasty = """
import pathlib, hookhost.events
hookhost.RpcStream.SECONDS_TO_FLUSH = 0
ended = hookhost.events.RunEnd.on(lambda: pathlib.Path("ended").touch())
"""
    write_files(home, {"extensions/hasty.py": hasty})
    server.reply("x" * 200_000)
    rpc = Rpc(cli)
    running = rpc.send("session/prompt", text="Go.")
    rpc.process.stdin.close()
    wait_until((project / "ended").exists)
    threading.Event().wait(0.3)  # time in which a server that did not wait would exit
    rpc.close()
    assert len(rpc.result(running)["output"]) == 200_000


def test_a_prompt_or_session_as_an_argument_is_refused(cli):
    assert "from its client" in cli.error("rpc", "hello")


def test_a_deferred_call_is_asked_about_when_the_session_goes_on(cli, server, project):
    rpc = Rpc(cli, "--set", "unanswered=defer", approval=lambda params: {"allow": True})
    id = rpc.open()
    server.reply(bash("touch made"), "Done.")
    assert rpc.prompt(id, "Go.")["waiting"][0]["tool"] == "bash"
    rpc.call("initialize", answers=["approval"])
    assert rpc.prompt(id, None)["output"] == "Done." and (project / "made").exists()
    rpc.close()


def test_hooks_see_a_file_change_between_prompts_and_the_close_of_a_session(cli, server, home, project):
    hook = "[[claude.hooks]]\nevent = '{0}'\nmatcher = 'other'\ncommand = 'cat >> {0}'\n"
    write_files(home, {"config.toml": hook.format("FileChanged") + hook.format("SessionEnd")})
    server.reply("Done.")
    rpc = Rpc(cli)
    rpc.call("session/prompt", session_id=(id := rpc.open()), text="Go.")
    (project / "other").touch()
    assert json.loads(wait_until(written(project / "FileChanged")))["event"] == "add"
    rpc.call("session/close", session_id=id)
    assert json.loads((project / "SessionEnd").read_text())["session_id"] == id
    rpc.close()
