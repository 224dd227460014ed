"""Where servers come from, who gets their tools, and what they are told."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import tomli_w
from mcp.server import MCPServer
from mcp.server.mcpserver import Context as ServerContext

from hookhost import Agent, ConfigError, Host, McpServer, McpSource, hookimpl
from hookhost.events import Notification, ToolsChanged
from hookhost.testing import FakeModel, call
from support import write_files
from support.mcp_server import entry
from support.protocol import Client
from support.streams import Call


def shown(kit, **options):
    kit.run(["Done."], session=None, **options)
    return [tool.name for tool in kit.model.calls[0].tools]


@pytest.fixture
def notes():
    server = MCPServer("notes")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    async def grow(ctx: ServerContext) -> None:
        server.add_tool(lambda: "Here.", name="grown")
        await ctx.notify_tools_changed()

    @server.resource("note://first")
    def first() -> str:
        return "Buy milk."

    @server.prompt()
    def review(file: str, focus: str = "all") -> str:
        return f"Review {file} for {focus}."

    return McpServer("notes", server)


@pytest.mark.parametrize(
    "spell",
    [
        lambda servers: json.dumps({"mcpServers": servers}),
        lambda servers: json.dumps(servers),
        lambda servers: "\ufeff" + json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n"),
    ],
)
def test_a_projects_file_is_read_as_people_save_it(kit, spell):
    kit.write(".mcp.json", spell({"notes": entry("a")}))
    kit.load("mcp")
    assert shown(kit) == ["mcp__notes__a"]


def test_an_untrusted_projects_servers_never_start(cli, kit, server, project):
    touch = {"command": "touch", "args": ["x"]}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"notes": touch}}))
    assert "until you run `hookhost trust`" in cli("mcp", "list").stdout
    assert not (project / "x").exists()
    kit.load()  # which trusts the project
    assert "notes: failed" in cli("mcp", "list").stdout
    assert (project / "x").exists()


def test_the_nearer_declaration_wins_and_any_can_be_switched_off(kit):
    local = {"mcpServers": {"c": entry("local"), "d": entry("local")}, "disabledMcpServers": ["e"]}
    own = {"mcpServers": dict.fromkeys("abe", entry("user")), "projects": {str(kit.project.resolve()): local}}
    (Path.home() / ".claude.json").write_text(json.dumps(own))
    kit.write(".mcp.json", json.dumps(dict.fromkeys("bcfg", entry("project")) | {"h": entry("a") | {"disabled": True}}))
    kit.write(".claude/settings.local.json", '{"disabledMcpjsonServers": ["f"]}')
    kit.load("mcp", settings={"mcp.servers": {"d": entry("config")}, "mcp.disable": ["g"]})
    assert shown(kit) == ["mcp__a__user", "mcp__b__project", "mcp__c__local", "mcp__d__config"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ('{"a":\n{"command": "x"},\n}', ".mcp.json:2: this is not valid JSON"),
        ('{"mcpServers": []}', "mcpServers must be an object"),
        ('{"a": 3}', 'Give an object with a "command" or a "url".'),
        ('{"a": {"comand": "x"}}', 'It needs a "command" or a "url".'),
        ('{"a": {"command": "x", "args": "-y"}}', "args: Input should be a valid list."),
        ('{"a": {"command": "npx -y notes"}}', 'Put arguments in "args".'),
        ('{"a": {"type": "ws", "url": "ws://localhost"}}', "The type ws is not supported."),
        ('{"a": {"url": "${NOTES_URL}"}}', "NOTES_URL is not set."),
        ('{"a": {"url": "http://localhost", "headers": {"A": "b\\nC: d"}}}', "one line of ASCII"),
    ],
)
def test_a_mistake_is_one_warning_and_other_servers_work(kit, warnings, content, warning):
    kit.write(".mcp.json", content)
    kit.load("mcp", settings={"mcp.servers": {"good": entry("a")}})
    assert shown(kit) == shown(kit) == ["mcp__good__a"]
    (given,) = warnings(kit)
    assert warning in given


def test_a_child_gets_its_own_variables_and_no_providers_key(kit, monkeypatch, warnings):
    for name, value in {"ANTHROPIC_API_KEY": "k" * 20, "NOTES_TOKEN": "t" * 20, "AWS_PROFILE": "work"}.items():
        monkeypatch.setenv(name, value)
    env = {"A": "${NOTES_TOKEN}", "B": "${NONE:-usual}", "C": "${NONE}", "D": 8080, "E": "${PLUGIN_ROOT}/db"}

    class Plugin:
        name = "folders"

        @hookimpl
        def register(self, registry):
            servers = [McpServer("notes", entry("env") | {"env": env}, variables={"PLUGIN_ROOT": "/plugin/root"})]
            registry.provide(McpSource, lambda ctx: servers, name=registry.plugin)

    kit.load("mcp", Plugin(), settings={"mcp.pass_env": ["AWS_*"]})
    seen = json.loads(kit.call("mcp__notes__env", {}).text)
    assert [seen[name] for name in "ABCDE"] == ["[hidden]", "usual", "${NONE}", "8080", "/plugin/root/db"]
    assert seen["AWS_PROFILE"] == "work" and not {"ANTHROPIC_API_KEY", "NOTES_TOKEN"} & seen.keys()
    assert warnings(kit) == ["MCP server notes: NONE is not set, so ${NONE} stays as it is written."]


def test_no_secret_is_in_what_a_failing_server_says(kit):
    script = 'echo "bad: $DATABASE $@" >&2'
    arguments = ["-c", script, "sh", "--api-key", "SECRET-one", "postgres://me:SECRET-two@db/x", "--token=SECRET-three"]
    failing = {"command": "sh", "args": arguments, "env": {"DATABASE": "SECRET-four"}}
    kit.load("mcp", settings={"mcp.servers": {"notes": failing}})
    kit.run([], "/mcp", commands=True)
    said = "\n".join(each.message for each in kit.seen(Notification))
    assert "notes: failed" in said and "bad: [hidden] --api-key [hidden]" in said and "SECRET" not in said


async def test_a_change_to_the_projects_file_restarts_only_what_changed(kit, until):
    kit.write(".mcp.json", json.dumps({"kept": entry("pid"), "gone": entry("pid")}))
    async with kit.open("mcp") as live:
        kept, gone = [int((await live.call(f"mcp__{name}__pid", {})).text) for name in ("kept", "gone")]
        kit.write(".mcp.json", json.dumps({"kept": entry("pid"), "new": entry("a")}))
        await live.reload()
        await until(lambda: not psutil.pid_exists(gone))
        assert int((await live.call("mcp__kept__pid", {})).text) == kept
        assert (await live.call("mcp__new__a", {})).text == "a {}"


def test_a_server_can_be_restarted(kit):
    kit.load("mcp", settings={"mcp.servers": {"notes": entry("pid")}})
    before = kit.call("mcp__notes__pid", {}).text
    kit.run([], "/mcp restart notes", commands=True)
    assert kit.seen(Notification)[-1].message.startswith("notes: connected, tools: 1")
    assert kit.call("mcp__notes__pid", {}).text != before


@pytest.mark.parametrize("given_to", ["host", "agent", "run"])
async def test_an_in_process_server_can_be_given_at_any_level(notes, given_to):
    def at(level):
        return {"mcp_servers": [notes]} if level == given_to else {}

    async with Host(plugins=["mcp"], **at("host")) as host:
        agent = Agent(model=FakeModel([call("mcp__notes__add", a=1, b=2), "Done."]), **at("agent"))
        assert (await host.run(agent, "Go.", **at("run"))).steps[0].results[0].text == "3"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, []),
        ({"tools": ["mcp__a__x"]}, ["mcp__a__x"]),
        ({"tools": ["mcp__a"]}, ["mcp__a__x", "mcp__a__y"]),
        ({"mcp_servers": ["b"]}, ["mcp__b__x"]),
        ({"tools": ["*"], "disallowed_tools": ["mcp__a__*"]}, ["mcp__b__x"]),
        ({"tools": ["mcp__absent__x"]}, []),
    ],
)
def test_an_agent_gets_only_the_declared_tools_that_it_names(kit, fields, expected):
    kit.load("mcp", agent=Agent(**fields), settings={"mcp.servers": {"a": entry("x", "y"), "b": entry("x")}})
    assert shown(kit) == expected


async def test_servers_without_the_plugin_are_an_error(notes):
    async with Host(plugins=[]) as host:
        with pytest.raises(ConfigError, match="needs the mcp plugin"):
            await host.run(Agent(model=FakeModel([])), "Go.", mcp_servers=[notes])


def test_resources_can_be_listed_and_read(kit, notes):
    kit.load("mcp", agent=Agent(mcp_servers=[notes]))
    assert kit.call("mcp__notes__list_resources", {}).text == "note://first first"
    assert kit.call("mcp__notes__read_resource", {"uri": "note://first"}).text == "Buy milk."
    assert kit.call("mcp__notes__read_resource", {"uri": "note://none"}).is_error


def test_a_change_is_heard_on_the_stateless_protocol(kit, notes, waiting):
    agent, pauses = waiting
    kit.load("mcp", agent=agent)
    kit.run([call("mcp__notes__grow"), *pauses(kit)], mcp_servers=[notes])
    assert kit.seen(ToolsChanged)[0].added == ("mcp__notes__grown",)


@pytest.mark.parametrize(
    ("arguments", "prompt"),
    [
        ("a.py", "Review a.py for all."),
        ("a.py what's slow", "Review a.py for what's slow."),
        ('focus=speed "my file.py"', "Review my file.py for speed."),
    ],
)
def test_a_prompt_is_a_command_from_the_first_run_on(kit, notes, arguments, prompt):
    kit.load("mcp", agent=Agent(mcp_servers=[notes]))
    kit.run(["Done."], f"/mcp__notes__review {arguments}", commands=True)
    assert kit.model.calls[0].messages[-1].text == prompt


@pytest.mark.parametrize(
    ("prompt", "error"),
    [
        ("/mcp__notes__review", r"lacks file. Its arguments are: <file> \[focus\]"),
        ("/mcp__notes__reviw", "Did you mean mcp__notes__review"),
        ("/mcp__note__review", "Did you mean notes"),
    ],
)
def test_a_wrong_prompt_command_says_why(kit, notes, prompt, error):
    kit.load("mcp", agent=Agent(mcp_servers=[notes]))
    with pytest.raises(ConfigError, match=error):
        kit.run([], prompt, commands=True)


def test_doctor_reports_each_server_and_starts_none(cli, kit, project, server, monkeypatch):
    monkeypatch.setenv("HOOKHOST_MODEL", "anthropic/claude-sonnet-4-5")
    servers = {"a": {"command": "touch", "args": ["x"], "enviroment": {}}, "b": {"command": "no-such-program"}}
    (project / ".mcp.json").write_text(json.dumps(servers))
    kit.load()  # which trusts the project
    report = cli("doctor", status=1).stdout
    assert "enviroment is ignored" in report and "no program named no-such-program" in report
    assert not (project / "x").exists()


def test_with_no_server_the_library_is_not_imported():
    program = """
import sys, hookhost, hookhost.testing
hookhost.run(hookhost.Agent(model=hookhost.testing.FakeModel(["Hi."]), tools=["*"]), "Hello")
print(sorted(name for name in sys.modules if name == "mcp" or name.startswith("hookhost_plugins.mcp.")))
"""
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "'mcp'" not in loaded and "pool" not in loaded and "declared" in loaded


def test_an_agents_file_can_name_tools_name_servers_and_declare_its_own(kit):
    header = (
        f"name: clerk\ndescription: Files.\ntools: mcp__a__x\nmcpServers:\n  - b\n  - own: {json.dumps(entry('z'))}"
    )
    kit.write(".claude/agents/clerk.md", f"---\n{header}\n---\nFile things.")
    kit.load("mcp", "agents", settings={"mcp.servers": {"a": entry("x", "y"), "b": entry("x"), "c": entry("x")}})
    kit.run([], start_with="clerk", model=(model := FakeModel(["Done."])))
    assert [tool.name for tool in model.calls[0].tools] == ["mcp__a__x", "mcp__b__x", "mcp__own__z"]
    assert "mcp__own__z" not in shown(kit)


def test_an_editors_server_keeps_running_between_prompts(cli, server):
    editor = Client(cli, "acp", "--allow", "mcp__notes", "--model", "anthropic/claude-sonnet-4-5")
    assert editor.call("initialize", protocolVersion=1)["agentCapabilities"]["mcpCapabilities"]["http"]
    given = {"name": "notes", **entry("pid", "env"), "env": [{"name": "A", "value": "${HOME}"}]}
    session = editor.call("session/new", cwd=str(cli.cwd), mcpServers=[given])["sessionId"]
    results = []
    for name in ("pid", "pid", "env"):
        server.reply(Call(f"mcp__notes__{name}", {}), "Done.")
        editor.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])
        results.append(server.requests[-1].body["messages"][-1]["content"][0]["content"][0]["text"])
    assert results[0] == results[1] and json.loads(results[2])["A"] == "${HOME}"
    editor.close()
    assert not psutil.pid_exists(int(results[0]))


async def test_a_front_ends_glance_waits_for_no_server_and_uses_up_no_warning(kit, warnings, tmp_path):
    servers = {"slow": entry("a", gate=str(tmp_path / "gate")), "wrong": {}}
    async with kit.open("mcp", settings={"mcp.servers": servers, "mcp.start_wait": 9999}) as live:
        await (await live.host.conversation(Agent(tools=["*"]))).status()
        (tmp_path / "gate").touch()
        assert (await live.call("mcp__slow__a", {})).text == "a {}"
        assert len(warnings(live)) == 1


def test_a_general_subagent_shares_its_parents_server_and_its_rules(kit):
    kit.load("mcp", "agents", "permissions", agent=Agent(tools=["agent"]))
    calls = [call("mcp__notes__pid"), call("mcp__notes__a")]
    script = [call("mcp__notes__pid"), call("agent", prompt="Go."), calls, "Seen.", "Done."]
    servers = [McpServer("notes", entry("pid", "a"))]
    result = kit.run(script, mcp_servers=servers, allow=["agent", "mcp__notes__pid"])
    pid, denied = kit.model.calls[3].messages[-2:]
    assert pid.text == result.steps[0].results[0].text and denied.text.startswith("Denied")


def test_why_explains_a_call_to_a_servers_tool(cli, home):
    write_files(home, {"config.toml": tomli_w.dumps({"mcp": {"servers": {"notes": entry("a")}}})})
    assert "The call is denied" in cli("why", "--deny", "mcp__notes", 'mcp__notes__a({"x": 1})').stdout


@pytest.mark.parametrize("wrong", [{"cwd": "~no-such-user/x"}, {"command": "~no-such-user/x"}, {"args": ["\ud800"]}])
def test_an_entry_that_no_program_could_be_given_costs_only_itself(kit, warnings, wrong):
    kit.write(".mcp.json", json.dumps({"good": entry("a"), "odd": {"command": "true", **wrong}}))
    kit.load("mcp", trusted=True)
    assert kit.call("mcp__good__a", {}).text == "a {}"
    (warning,) = warnings(kit)
    assert "odd" in warning and "RuntimeError" not in warning
