import pytest

from hookhost import Agent, Host, hookimpl
from hookhost.events import Notification
from hookhost.testing import FakeModel, call
from support import of_type, results_of, write_files
from support.streams import Call

REVIEWER = """---
name: reviewer
description: Use when: code changed.
tools: Read, Grep, WebFetch, NotebookEdit
disallowedTools: WebFetch
model: sonnet
skills: style
maxTurns: 3
---
You review.
"""
CODING = Agent(preset="coding", tools=["*"])


@pytest.mark.parametrize("saved", [REVIEWER, "\ufeff\n" + REVIEWER.replace("\n", "\r\n")])
async def test_a_claude_agent_file_is_offered_and_runs_on_any_model(home, project, saved):
    write_files(home.parent, {".claude/agents/deep/any.MD": saved, ".claude/skills/style/SKILL.md": "RULE-7"})
    write_files(project, {"AGENTS.md": "Be brief."})
    model = FakeModel([call("agent", prompt="Look.", subagent_type="reviewer"), "Fine.", "Done."])
    async with Host(home=home, project=project, listener=id) as host:
        result = await host.run(CODING, "Go.", model=model)
    parent, child, _ = model.calls
    assert "- reviewer: Use when: code changed." in parent.system and "- Explore:" in parent.system
    assert child.system.startswith("You review.") and "RULE-7" in child.system and "Be brief." in child.system
    assert [each.name for each in child.tools] == ["grep", "read"] and results_of(result)[0].text.startswith("Fine.")


async def test_the_tool_is_there_only_once_switched_on_and_rules_can_name_an_agent():
    model = FakeModel(
        [
            "Hi.",
            *(call("agent", prompt="Go.", subagent_type=each) for each in ("general-purpose", "Explore")),
            "Found.",
            "Done.",
        ]
    )
    async with Host() as host:
        await host.run(CODING, "Go.", model=model)
        result = await host.run(
            CODING, "Go.", model=model, settings={"tools": ["agent"]}, deny=["Agent(general-purpose)"]
        )
    assert len(model.calls[0].tools) == 4 and [each.is_error for each in results_of(result)] == [True, False]
    assert [each.name for each in model.calls[3].tools] == ["glob", "grep", "ls", "read"]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("name: reviewer", "", "needs a name"),
        ("maxTurns: 3", "maxTurns: many", "Write a number"),
        ("Read, Grep, WebFetch, ", "", "None of its tools"),
        ("maxTurns: 3", "effort: huge", "No effort is named huge"),
    ],
)
async def test_a_bad_file_is_named_and_the_rest_load(home, old, new, why):
    write_files(
        home, {"agents/bad.md": REVIEWER.replace(old, new), "agents/good.md": REVIEWER.replace("reviewer", "good")}
    )
    model = FakeModel(["Hi."])
    async with Host(home=home, listener=(events := []).append) as host:
        await host.run(CODING, "Go.", model=model)
    (warning,) = of_type(events, Notification)
    assert "bad.md" in warning.message and why in warning.message and "- good:" in model.calls[0].system


@pytest.mark.parametrize("how", ["start_with", "handoff", "subagent"])
async def test_a_files_model_that_is_not_here_gives_way_to_the_users(home, server, monkeypatch, how):
    monkeypatch.delenv("ANTHROPIC_API_KEY"), monkeypatch.delenv("ANTHROPIC_BASE_URL")
    write_files(home, {"agents/r.md": REVIEWER.replace("skills: style", "")})
    ways = {
        "handoff": ("transfer_to_reviewer", {}),
        "subagent": ("agent", {"prompt": "Go.", "subagent_type": "reviewer"}),
    }
    server.reply(*([Call(*ways[how])] if how in ways else []), "Fine.", "Done.")
    async with Host(home=home, settings={"model": "openai/local"}, listener=(events := []).append) as host:
        options = {} if how in ways else {"start_with": "reviewer"}
        await host.run(Agent(tools=["*"], handoffs=["reviewer"]), "Go.", **options)
    assert [each.body["model"] for each in server.requests if "You review." in each] == ["local"]
    assert "reviewer runs on openai/local" in str(events)


async def test_a_plugins_agent_is_offered_and_beats_a_files(home):
    @hookimpl
    def register(registry):
        registry.agent(Agent(name="reviewer", instructions="From the plugin."))

    write_files(home, {"agents/r.md": REVIEWER})
    model = FakeModel([call("agent", prompt="Look.", subagent_type="reviewer"), "Fine.", "Done."])
    async with Host(home=home, extra_plugins=[register]) as host:
        await host.run(CODING, "Go.", model=model)
    assert model.calls[1].system == "From the plugin."


@pytest.mark.parametrize(
    "field", ["allowed-tools: Read", "tool: Read", "disalowedTools: Write", "disallowedTools: Wrte"]
)
async def test_a_restriction_that_has_no_effect_is_warned_of(home, field):
    write_files(home, {"agents/r.md": f"---\nname: r\ndescription: R.\ncolor: red\ntags: a\n{field}\n---\nReview."})
    async with Host(home=home, listener=(events := []).append) as host:
        await host.run(CODING, "Go.", model=FakeModel(["Hi."]))
    (warning,) = of_type(events, Notification)
    assert "r.md" in warning.message and "restricts nothing" in warning.message


def test_run_agent_needs_trust_and_the_session_stays_with_it(cli, kit, project, server):
    write_files(project, {".claude/agents/r.md": REVIEWER.replace("skills: style", "memory: user"), "a": "text"})
    assert "No agent is named reviewer" in cli("run", "--agent", "reviewer", "Go.", status=2).stderr
    kit.load()  # which trusts the project
    listed = cli("agents").stdout
    assert "reviewer  (.claude/agents/r.md)" in listed and "memory is ignored" in listed and "NotebookEdit" in listed
    server.reply("One.", "Two.", Call("agent", {"prompt": "Go."}), Call("read", {"file_path": "a"}), "Read.", "Done.")
    cli("run", "--agent", "reviewer", "Go.")
    cli("run", "--continue", "More.")
    assert all(each.body["system"][0]["text"].startswith("You review.") for each in server.requests)
    assert "  [general-purpose] > read a" in cli("run", "Go.").stderr
