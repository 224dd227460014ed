"""`hookhost mcp serve`, with the official client and with hookhost's own."""

import asyncio
import json
import os
import re
import signal
import subprocess

import httpx2
import psutil
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.shared.exceptions import MCPError

from hookhost import Agent, McpServer
from support import is_running, write_files
from support.cli import COMMAND
from support.streams import Call


def client(project, *flags, **options):
    child = StdioServerParameters(
        command=str(COMMAND), args=["mcp", "serve", *flags], env=dict(os.environ), cwd=project
    )
    return Client(child, **options)


async def said(client, name, **input):
    result = await client.call_tool(name, input)
    return f"{'error: ' * result.is_error}{result.content[0].text}"


async def test_only_what_is_offered_runs_and_only_past_the_gates(cli, project, server, until):
    reviewer = "---\nname: Reviewer\ndescription: Reviews code.\ntools: Read\n---\nBe strict."
    write_files(project, {"a.txt": "Buy milk.", "secret.txt": "x"})
    write_files(cli.home, {"agents/reviewer.md": reviewer, "extensions/loud.py": "print('on standard output')"})
    flags = ["--offer", "read,bash", "--offer", "reviewer", "--deny", "read(secret.txt)", "--allow", "bash(sleep *)"]
    async with client(project, *flags, "--model", "anthropic/claude-sonnet-4-5") as served:
        assert [tool.name for tool in (await served.list_tools()).tools] == ["bash", "read", "reviewer"]
        assert "Buy milk." in await said(served, "read", file_path="a.txt")
        assert (await said(served, "read", file_path="secret.txt")).startswith("error: Denied by permissions")
        assert "Nobody is there to approve it" in await said(served, "bash", command="touch x")
        assert "not valid" in await said(served, "read", path=3)
        with pytest.raises(MCPError, match="No tool is named write"):
            await served.call_tool("write", {"file_path": "x", "content": ""})
        (log,) = cli.session_files()
        entries = [json.loads(line) for line in log.read_text().splitlines()]
        states = [each["state"] for each in entries if each.get("type") == "call" and each["state"] != "finished"]
        assert states == ["started", "denied", "denied"]

        assert await said(served, "reviewer", prompt=" ") == "error: Give a prompt, as text."
        server.reply(Call("read", {"file_path": "secret.txt"}), "It is hidden.")
        assert await said(served, "reviewer", prompt="/mode bypassPermissions") == "It is hidden."
        assert "Denied by permissions" in str(server.requests[1].body)

        def sleepers():
            return [each for each in psutil.Process().children(recursive=True) if each.name() == "sleep"]

        slow = asyncio.create_task(said(served, "bash", command="sleep 600"))
        await until(sleepers)
        assert "Buy milk." in await said(served, "read", file_path="a.txt")
        (sleeper,) = sleepers()
        slow.cancel()
        await until(lambda: not is_running(sleeper.pid))
    assert not (project / "x").exists()


async def refuses_a_yes_that_was_not_asked_for(session):
    """On the stateless protocol, the client brings the answer with a second request."""
    yes = {"question": types.ElicitResult(action="accept", content={"allow": True})}

    def touch(name, state=None):
        options = {"input_responses": yes, "request_state": state, "allow_input_required": True}
        return session.call_tool("bash", {"command": f"touch {name}"}, **options)

    state = (await touch("d")).request_state
    for wrong, why in (("made up", "is unknown"), (state, "belongs to another call")):
        with pytest.raises(MCPError, match=why):
            await touch("e", wrong)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_with_ask_client_only_a_yes_approves(project, mode):
    answers, asked = [("decline", None), ("accept", {"allow": False}), ("accept", {"allow": True})], []

    async def person(context, params):
        asked.append(params.message)
        action, content = answers.pop(0)
        return types.ElicitResult(action=action, content=content)

    async with client(project, "--offer", "bash", "--ask-client", mode=mode, elicitation_callback=person) as served:
        for name in "abc":
            await served.call_tool("bash", {"command": f"touch {name}"})
        if mode == "auto":
            await refuses_a_yes_that_was_not_asked_for(served.session)
    assert [name for name in "abcde" if (project / name).exists()] == ["c"]
    assert "touch a" in asked[0]


def test_http_needs_the_token_its_own_host_and_no_foreign_origin(cli, kit, project, warnings):
    write_files(project, {"a.txt": "Buy milk."})
    process = cli.start("mcp", "serve", "--offer", "read,bash", "--ask-client", "--http", "0")
    url, token = re.search(r"(http\S+) .* (Bearer \S+)", process.stderr.readline()).groups()
    assert [each.laddr.ip for each in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]

    def status(**headers):
        return httpx2.post(url, json={}, headers=headers).status_code

    assert (status(), status(Authorization="Bearer wrong")) == (401, 401)
    assert status(Authorization=token, Origin="http://localhost:1") == 403
    assert status(Authorization=token, Host="site.example") == 421

    no_forms = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in no_forms.items()}
    touch = {"name": "bash", "arguments": {"command": "touch x"}, "_meta": meta}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "bash"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": touch}
    refused = httpx2.post(url, json=request, headers=headers | {"Authorization": token}, timeout=30)
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, -32021)
    assert list(refused.json()["error"]["data"]["requiredCapabilities"]) == ["elicitation"]

    servers = [
        McpServer("good", {"url": url, "headers": {"Authorization": token}}),
        McpServer("wrong", {"url": f"{url}?key=SECRET-one", "headers": {"Authorization": "Bearer SECRET-two"}}),
        McpServer("none", url),
    ]
    kit.load("mcp", agent=Agent(mcp_servers=servers))
    assert "Buy milk." in kit.call("mcp__good__read", {"file_path": "a.txt"}).text
    assert warnings(kit) == [
        "MCP server wrong: Server returned an error response (HTTP 401).",
        "MCP server none: It needs you to sign in: hookhost mcp login none",
    ]
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 130 and "Traceback" not in process.stderr.read()


def test_each_request_is_answered_nothing_else_is_and_forms_suit_the_revision(cli):
    process = cli.start("mcp", "serve", "--offer", "ask_user_question", stdin=subprocess.PIPE)

    def exchange(*messages):
        process.stdin.writelines(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
        process.stdin.flush()
        return json.loads(process.stdout.readline())

    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "a", "version": "1"},
    }
    exchange({"id": 0, "method": "initialize", "params": hello})
    unanswered = [
        {"id": None, "method": "notifications/initialized"},
        {"method": "a", "params": []},
        {"id": 9, "result": 3},
    ]
    assert exchange(*unanswered, {"id": 1, "method": "ping"}) == {"jsonrpc": "2.0", "id": 1, "result": {}}
    for id in (None, 1.5):
        assert exchange({"id": id, "method": "ping"}, {"id": 1, "method": "ping"})["error"]["code"] == -32600
        assert exchange()["id"] == 1
    assert exchange({"id": 2, "method": "tools/list", "params": {"cursor": "a"}})["error"]["code"] == -32602

    options = [{"label": each, "description": each} for each in "ab"]
    input = {"questions": [{"question": "Which?", "header": "Pick", "options": options, "multiSelect": True}]}
    asked = exchange({"id": 3, "method": "tools/call", "params": {"name": "ask_user_question", "arguments": input}})
    assert asked["params"]["requestedSchema"]["properties"]["answer"]["type"] == "string"  # lists came later
    answered = exchange({"id": asked["id"], "result": {"action": "accept", "content": {"answer": "a, b"}}})
    assert "a, b" in answered["result"]["content"][0]["text"]
    process.communicate(timeout=30)
    assert process.returncode == 0


def test_a_wrong_command_line_says_why(cli):
    assert "--offer read,grep" in cli.error("mcp", "serve")
    assert "Did you mean read?" in cli.error("mcp", "serve", "--offer", "raed")
    assert "mcp serve" in cli("mcp", "--help").stdout
