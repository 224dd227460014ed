"""A server's tools, and all that a server can do wrong."""

import asyncio
import base64
import io
import json

import psutil
import pytest
from PIL import Image as Pillow

from hookhost import Agent, Host, McpServer, estimate_tokens
from hookhost.events import Answer, ToolProgress, ToolsChanged, UserQuestion
from hookhost.testing import FakeModel, call
from support import written
from support.mcp_server import entry


def load(kit, *plugins, settings=None, **servers):
    kit.load("mcp", *plugins, settings={"mcp.servers": servers, **(settings or {})})


def shown(kit):
    kit.run(["Done."], session=None)
    return {tool.name: tool for tool in kit.model.calls[0].tools}


def test_the_first_request_has_every_page_of_tools(kit):
    load(kit, notes=entry("a", "b", "c", page=2))
    assert list(shown(kit)) == ["mcp__notes__a", "mcp__notes__b", "mcp__notes__c"]
    assert kit.call("mcp__notes__c", {"x": 1}).text == 'c {"x": 1}'


def test_a_list_with_no_end_is_cut(kit, warnings):
    load(kit, notes=entry("a", endless=True))
    assert list(shown(kit)) == ["mcp__notes__a"]
    assert "has no end" in warnings(kit)[0]


def test_a_tool_that_calls_itself_read_only_still_needs_approval(kit):
    tool = {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    load(kit, "permissions", notes=entry(tools=[tool]))
    assert "Denied" in kit.call("mcp__notes__look", {}).text
    assert kit.call("mcp__notes__look", {}, allow=["mcp__notes"]).text == "look {}"


def test_a_rule_for_one_server_does_not_cover_another_whose_name_starts_alike(kit):
    load(kit, "permissions", notes__admin=entry("wipe"))
    assert "Denied" in kit.call("mcp__notes_admin__wipe", {}, allow=["mcp__notes"]).text


@pytest.mark.parametrize("names", [("x" * 57 + "a", "x" * 57 + "b"), ("get.item", "get_item"), ("查询", "删除")])
def test_names_that_would_clash_are_distinct_and_stable(kit, names):
    found = []
    for order in (names, names[::-1]):
        load(kit, notes=entry(*order))
        found.append({name: kit.call(name, {}).text for name in shown(kit)})
        kit.unload()
    assert found[0] == found[1]
    assert sorted(found[0].values()) == sorted(f"{name} {{}}" for name in names)
    assert all(len(name) <= 64 for name in found[0])


def test_alternatives_at_a_schemas_root_become_one_object(kit):
    by_id = {"properties": {"id": {"type": "integer"}, "kind": {"const": "id"}}, "required": ["id", "kind"]}
    by_name = {"properties": {"name": {"type": "string"}, "kind": {"const": "name"}}, "required": ["name", "kind"]}
    schema = {"anyOf": [by_id, {"$ref": "#/$defs/name"}], "$defs": {"name": by_name}}
    load(kit, notes=entry(tools=[{"name": "find", "inputSchema": schema}]))
    made = shown(kit)["mcp__notes__find"].input_schema
    assert (made["type"], list(made["properties"]), made["required"]) == ("object", ["id", "kind", "name"], ["kind"])
    assert "anyOf" not in made
    assert not kit.call("mcp__notes__find", {"kind": "id", "id": 1}).is_error
    assert "lacks kind" in kit.call("mcp__notes__find", {"id": 1}).text


def test_an_older_dialect_is_respelt(kit):
    properties = {"pair": {"type": "array", "items": [{"type": "string"}]}, "word": {"pattern": r"\p{L}+"}}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties, "required": None}
    load(kit, notes=entry(tools=[{"name": "old", "inputSchema": schema}, {"name": "bare"}]))
    tools = shown(kit)
    assert tools["mcp__notes__old"].input_schema["properties"]["pair"]["prefixItems"] == [{"type": "string"}]
    assert tools["mcp__notes__bare"].input_schema == {"type": "object", "properties": {}}
    assert not kit.call("mcp__notes__old", {"word": "é"}).is_error


def test_a_bad_tool_or_list_costs_only_itself(kit, warnings):
    schemas = [
        {"type": "string"},
        {"properties": {"a": {"type": "text"}}},
        {"properties": {"a b": {}}},
        {"properties": []},
        {"$ref": "#"},
        json.loads('{"properties": {"a": ' * 40 + "{}" + "}}" * 40),
    ]
    bad = [{"name": f"bad{index}", "inputSchema": each} for index, each in enumerate(schemas)]
    load(kit, notes=entry(tools=[*bad, 7, {"name": "good", "annotations": 3}], has={"prompts": {}}))
    assert list(shown(kit)) == ["mcp__notes__good"]
    assert len(warnings(kit)) == len(schemas) + 2


def test_a_call_with_no_answer_times_out_and_is_cancelled(kit, tmp_path):
    load(kit, notes=entry("hang", "a", log=str(tmp_path / "log")) | {"timeout": 500})
    result = kit.run([call("mcp__notes__hang"), call("mcp__notes__a"), "Done."])
    assert [step.results[0].text for step in result.steps[:2]] == [
        "The MCP server notes gave no answer within 0.5 s.",
        "a {}",
    ]
    assert "notifications/cancelled" in (tmp_path / "log").read_text()


async def test_an_abort_cancels_the_call(kit, tmp_path, until):
    (log := tmp_path / "log").touch()
    async with Host(plugins=["mcp"], mcp_servers=[McpServer("notes", entry("hang", log=str(log)))]) as host:
        run = host.start(Agent(model=FakeModel([call("mcp__notes__hang")])), "Go.")
        await until(lambda: "tools/call" in log.read_text())
        run.abort()
        assert (await run).status == "aborted"
        await until(lambda: "notifications/cancelled" in log.read_text())


def test_a_server_that_dies_costs_one_call_and_starts_again(kit):
    load(kit, notes=entry("die", "pid"))
    first, failed = kit.call("mcp__notes__pid", {}), kit.call("mcp__notes__die", {})
    assert failed.is_error and "out of memory" in failed.text and "\x1b" not in failed.text
    assert int(kit.call("mcp__notes__pid", {}).text) != int(first.text)


async def test_a_server_that_died_between_calls_costs_none(kit, until):
    async with kit.open("mcp", settings={"mcp.servers": {"notes": entry("pid")}}) as live:
        first = psutil.Process(int((await live.call("mcp__notes__pid", {})).text))
        first.kill()
        await until(lambda: not first.is_running())
        await asyncio.sleep(0.05)
        assert int((await live.call("mcp__notes__pid", {})).text) != first.pid


def test_noise_on_either_stream_reaches_no_screen(kit, capfd):
    load(kit, notes=entry("noisy"))
    assert kit.call("mcp__notes__noisy", {}).text == "noisy {}"
    assert capfd.readouterr() == ("", "")


async def test_a_slow_server_holds_up_no_other_and_its_tools_come_later(kit, tmp_path, warnings, waiting):
    servers = {"slow": entry("late", gate=str(tmp_path / "gate")), "gone": {"command": "no-such-program"}}
    agent, pauses = waiting
    async with kit.open("mcp", agent=agent, settings={"mcp.servers": servers, "mcp.start_wait": 0.1}) as live:
        await live.run([lambda request: (tmp_path / "gate").touch() or call("pause"), *pauses(live)])
        assert [each.added for each in live.seen(ToolsChanged)] == [("mcp__slow__late",)]
        assert warnings(live) == [
            "MCP server slow: It is not up after 0.1 s (mcp.start_wait). Its tools come when it is.",
            "MCP server gone: There is no program named no-such-program that can be run.",
        ]


def test_a_server_that_never_starts_is_given_up(kit, warnings):
    load(kit, settings={"mcp.start_timeout": 0.1}, mute={"command": "sh", "args": ["-c", "cat >/dev/null"]})
    assert shown(kit) == {}
    assert warnings(kit) == ["MCP server mute: It did not start within 0.1 s (mcp.start_timeout)."]


def test_a_tool_that_a_call_adds_is_there_for_the_next_turn(kit):
    load(kit, notes=entry("grow"))
    result = kit.run([call("mcp__notes__grow"), call("mcp__notes__grown"), "Done."])
    assert result.steps[1].results[0].text == "grown {}"
    assert kit.seen(ToolsChanged)[0].removed == ("mcp__notes__grow",)


async def test_two_runs_share_a_server_that_stops_after_the_last(until):
    first_may_end, second_may_go_on, pids = asyncio.Event(), asyncio.Event(), []

    def start(host, event):
        async def wait():
            """Wait."""
            pids.append(None)
            await event.wait()

        model = FakeModel([call("wait"), call("mcp__notes__pid"), "Done."])
        return host.start(Agent(model=model, tools=[wait], mcp_servers=[McpServer("notes", entry("pid"))]), "Go.")

    async with Host(plugins=["mcp"]) as host:
        first, second = start(host, first_may_end), start(host, second_may_go_on)
        await until(lambda: len(pids) == 2)
        first_may_end.set()
        pid = (await first).steps[1].results[0].text
        second_may_go_on.set()
        assert (await second).steps[1].results[0].text == pid
        await until(lambda: not psutil.pid_exists(int(pid)))


def test_closing_the_host_leaves_no_process(kit):
    load(kit, notes=entry("pid"))
    pid = int(kit.call("mcp__notes__pid", {}).text)
    assert int(kit.call("mcp__notes__pid", {}).text) == pid
    kit.unload()
    assert not psutil.pid_exists(pid)


def test_progress_is_shown(kit):
    load(kit, notes=entry("slow"))
    kit.call("mcp__notes__slow", {})
    assert [each.text for each in kit.seen(ToolProgress)] == ["1/2 half\n"]


def test_each_kind_of_content_arrives_or_is_said_to_be_left_out(kit):
    Pillow.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    whole = picture.getvalue()
    with_damaged_extra = whole[:33] + b"\0\0\0\1tEXtx????" + whole[33:]
    content = [
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(with_damaged_extra).decode()},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "Buy milk."}},
        {"type": "resource_link", "uri": "note://2", "name": "second"},
    ]
    load(kit, notes=entry("reply"))
    result = kit.call("mcp__notes__reply", {"content": content})
    assert [each.type for each in result.content] == ["image", "text"]
    assert result.text.splitlines()[1:] == [
        "[Left out: 3 bytes of audio/wav content]",
        "[Resource note://1]",
        "Buy milk.",
        "[Resource note://2] second",
    ]
    assert kit.call("mcp__notes__reply", {"content": [], "structuredContent": {"a": 1}}).text == '{"a": 1}'
    assert kit.call("mcp__notes__reply", {"content": [], "isError": True}).is_error
    assert kit.call("mcp__notes__reply", {"content": "nonsense"}).is_error


def test_five_hundred_tools_add_under_300_tokens_and_can_be_found(kit):
    load(kit, "deferred", big=entry(many=500, page=100), small=entry("a"))
    kit.run([call("tool_search", query="kind317"), call("mcp__big__tool_317", id="1"), "Done."])
    first = kit.model.calls[0]
    assert [tool.name for tool in first.tools] == ["mcp__small__a", "tool_search"]
    added = "".join([first.system, *(tool.model_dump_json() for tool in first.tools)])
    assert estimate_tokens(added) < 300
    assert kit.model.calls[-1].messages[-1].text == 'tool_317 {"id": "1"}'


FORM = {
    "message": "Who\x1b[2J are you?",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "age": {"type": "integer", "minimum": 0},
            "colour": {"type": "string", "oneOf": [{"const": "r", "title": "Red"}]},
            "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
            "sure": {"type": "boolean", "default": True},
            "note": {"type": "string"},
        },
        "required": ["age"],
    },
}


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (
            ["accept", "-1", "30", "red", "a, b", "", ""],
            {"action": "accept", "content": {"age": 30, "colour": "r", "tags": ["a", "b"], "sure": True}},
        ),
        (["Decline"], {"action": "decline"}),
        ([], {"action": "cancel"}),
    ],
)
def test_a_servers_question_goes_to_the_user(kit, answers, expected):
    @UserQuestion.on
    def person():
        return Answer(answers.pop(0)) if answers else None

    load(kit, person, notes=entry("ask"))
    assert json.loads(kit.call("mcp__notes__ask", FORM).text) == expected
    assert kit.seen(UserQuestion)[0].question == r"The MCP server notes asks: Who\x1b[2J are you?"


def test_a_persons_time_does_not_count_against_the_call(kit):
    @UserQuestion.on
    async def person():
        await asyncio.sleep(1.1)
        return Answer("Decline")

    load(kit, person, notes=entry("ask") | {"timeout": 1000})
    assert "decline" in kit.call("mcp__notes__ask", FORM).text


def test_a_program_that_speaks_only_the_stateless_protocol_works(kit):
    load(kit, notes=entry("a", stateless=True))
    assert kit.call("mcp__notes__a", {}).text == "a {}"


async def test_a_program_is_ended_even_if_the_host_closes_while_it_is_being_given_up(kit, tmp_path, until):
    script = f"cat >/dev/null; echo $$ >{tmp_path}/pid; exec sleep 40"
    servers = {"deaf": {"command": "sh", "args": ["-c", script]}}
    settings = {"mcp.servers": servers, "mcp.start_timeout": 0.1, "mcp.start_wait": 0}
    async with kit.open("mcp", settings=settings) as live:
        await live.run(["Done."])
        await until(written(tmp_path / "pid"))
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
