import base64
import signal

import pytest

from support import is_running, picture, wait_until, write_files, written
from support.protocol import Client
from support.streams import Call, Reply, Status

ASK = "session/request_permission"


class Editor(Client):
    def __init__(self, cli, *flags):
        super().__init__(cli, "acp", *flags)
        self.call("initialize", protocolVersion=1)
        self.id = self.open(cli.cwd)

    def open(self, folder):
        return self.call("session/new", cwd=str(folder), mcpServers=[])["sessionId"]

    def start(self, *blocks, session=None):
        prompt = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
        return self.send("session/prompt", sessionId=session or self.id, prompt=prompt)

    def prompt(self, *blocks, session=None):
        return self.result(self.start(*blocks, session=session))["stopReason"]

    def picks(self, option):
        self.answers[ASK] = lambda params: {"outcome": {"outcome": "selected", "optionId": option}}

    def updates(self, kind):
        return [each["update"] for each in self.params("session/update") if each["update"]["sessionUpdate"] == kind]

    def said(self):
        return "".join(each["content"]["text"] for each in self.updates("agent_message_chunk"))


def test_a_prompt_holds_files_and_images_and_each_ending_has_its_reason(cli, server):
    editor = Editor(cli, "--max-turns", "1")
    server.reply(
        "Seen.",
        Reply(["No."], stop="refusal"),
        Reply(["Cut"], stop="max_tokens"),
        Call("read", {"file_path": "none"}),
        Status(401, "Bad key."),
    )
    link = {"type": "resource_link", "name": "a b.py", "uri": "file:///src/a%20b.py"}
    file = {"type": "resource", "resource": {"uri": "file:///src/c.md", "text": "```\ncode\n```"}}
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(picture()).decode()}
    assert editor.prompt("Compare ", link, " with", file, image) == "end_turn"
    sent = server.requests[0].body["messages"][0]["content"]
    assert sent[0]["type"] == "image"
    assert sent[1]["text"] == "Compare /src/a b.py with /src/c.md\n\n/src/c.md:\n````\n```\ncode\n```\n````"
    assert [editor.prompt("More.") for _ in range(3)] == ["refusal", "max_tokens", "max_turn_requests"]
    assert "Bad key." in editor.response(editor.start("Fail."))["error"]["message"]
    methods = [each.get("method") for each in editor.seen]
    assert methods[:3] == [None, None, "session/update"], "news of a session follows the response that names it"
    editor.close()


def test_only_an_offered_yes_approves_and_the_user_sees_what_is_at_stake(cli, server, project):
    write_files(project, {"old.txt": "precious\n"})
    editor = Editor(cli, "--tool", "agent", "--tool", "ask_user_question")
    for answer in ({"outcome": {"outcome": "cancelled"}}, {"outcome": {"outcome": "selected", "optionId": "x"}}, 5):
        editor.answers[ASK] = lambda params, answer=answer: answer
        server.reply(Call("write", {"file_path": "old.txt", "content": "new\n"}), "Done.")
        assert editor.prompt("Go.") == "end_turn" and (project / "old.txt").read_text() == "precious\n"
    assert editor.params(ASK)[0]["toolCall"]["content"][0]["oldText"] == "precious\n"

    editor.picks("session")
    command = f"touch made # {'long ' * 100}\n``` the end"
    server.reply(Call("agent", {"prompt": "Make it."}), Call("bash", {"command": "touch made"}), "Made.", "Done.")
    editor.prompt("Delegate.")
    assert (project / "made").exists() and "The subagent" in str(editor.params(ASK)[-1])
    assert any("touch made" in str(each.get("content")) for each in editor.updates("tool_call_update"))

    editor.picks("reject")
    server.reply(Call("bash", {"command": command}), "Done.")
    editor.prompt("Go.")
    assert editor.params(ASK)[-1]["toolCall"]["content"][0]["content"]["text"].endswith(f"{command}\n````")

    editor.picks("1")
    question = {"question": "Which?", "options": [{"label": "Red"}, {"label": "Blue"}]}
    server.reply(Call("ask_user_question", {"questions": [question]}), "Done.")
    editor.prompt("Ask.")
    assert "The user answered: Blue" in server.requests[-1]
    editor.close()


def test_another_project_loads_nothing_until_it_is_trusted(cli, server, tmp_path):
    editor = Editor(cli)
    for option in ("reject", "trust"):
        write_files(tmp_path / option, {".hookhost/APPEND_SYSTEM.md": "Speak like a pirate."})
        editor.picks(option)
        session = editor.open(tmp_path / option)
        server.reply("One.", "Two.")
        for _ in range(2):
            editor.prompt("Hi.", session=session)
            assert ("pirate" in server.requests[-1]) == (option == "trust")
    assert len(editor.params(ASK)) == 2 and editor.said().count("are not loaded") == 1

    write_files(tmp_path / "trust", {".hookhost/APPEND_SYSTEM.md": "Speak like a parrot."})
    server.reply("Three.")
    editor.prompt("Hi.", session=session)
    assert "+Speak like a parrot." in str(editor.params(ASK)[-1]) and "parrot" in server.requests[-1]

    write_files(tmp_path / "broken", {".hookhost/extensions/guard.py": "1 / 0"})
    session = editor.open(tmp_path / "broken")
    for _ in range(2):
        assert "guard.py" in editor.response(editor.start("Hi.", session=session))["error"]["message"]
    editor.close()


def test_bad_messages_get_errors_and_a_cancel_ends_an_open_question(cli, server):
    editor = Editor(cli)
    for line, code in ((b"{oops\n", -32700), (b"[1]\n", -32600), (b'{"jsonrpc":"2.0","id":0,"error":1}\n', -32600)):
        editor.seen.clear()
        editor.write(line)
        assert editor.until(lambda each: "error" in each)["error"]["code"] == code
    assert editor.error("session/nothing")["code"] == -32601
    assert editor.error("session/prompt", sessionId=editor.id)["code"] == -32602
    assert editor.error("session/new", cwd="here", mcpServers=[])["code"] == -32602
    assert "No open session" in editor.response(editor.start("Hi.", session="none"))["error"]["message"]
    assert "No session has" in editor.error("session/load", sessionId="none", cwd="/", mcpServers=[])["message"]
    assert "Did you mean plan" in editor.error("session/set_mode", sessionId=editor.id, modeId="plna")["message"]

    server.reply(Call("bash", {"command": "touch a"}), "Fine.")
    running = editor.start("Go.")
    editor.until(lambda each: each.get("method") == ASK)
    editor.write({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": editor.id}})
    again = editor.start("Never mind.")
    assert [editor.result(each)["stopReason"] for each in (running, again)] == ["cancelled", "end_turn"]
    assert editor.updates("tool_call_update")[-1]["status"] == "failed"
    editor.call("session/close", sessionId=editor.id)
    assert editor.call("session/resume", sessionId=editor.id, cwd="/")["modes"]["currentModeId"] == "default"
    editor.close()


@pytest.mark.parametrize("status", [0, 130])
def test_a_closed_pipe_or_a_signal_leaves_no_child_and_a_whole_log(cli, server, project, unchecked, status):
    editor = Editor(cli)
    server.reply(Call("bash", {"command": "echo $$ > pid; sleep 100"}))
    editor.start("Wait.")
    pid = wait_until(written(project / "pid"))
    if status:
        editor.process.send_signal(signal.SIGHUP)
        editor.process.wait(30)
    editor.close(status)
    assert not is_running(pid) and '"status":"aborted"' in cli.session_files()[0].read_text().splitlines()[-1]
