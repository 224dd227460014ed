import asyncio
import json
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, Context, Host, ModelError, RunBlockedError, RunFailedError, Usage
from hookhost.testing import FakeModel, call
from support import until, written

KEY = "sk-ant-api03-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF" * 3


def fired(claude):
    return [each["hook_event_name"] for each in claude.inputs()]


def test_a_session_starts_once_and_ends_with_the_host(claude, kit):
    start = f"{claude.record}; echo Be brief.; echo 'export PATH=\"$PATH:/opt/mine\"' >> $CLAUDE_ENV_FILE"
    claude.hooks(SessionStart=start, SessionEnd=claude.record, UserPromptSubmit=claude.record)
    kit.run()
    assert kit.call("bash", {"command": "echo $PATH"}).text.endswith(":/opt/mine")
    assert claude.sent().count("Be brief.") == 1
    session = kit.session
    claude.load()
    kit.run(session=session)
    assert fired(claude)[:5] == ["SessionStart", *["UserPromptSubmit"] * 2, "SessionEnd", "SessionStart"]
    assert [each["source"] for each in claude.inputs() if "source" in each] == ["startup", "resume"]


def test_a_prompt_can_be_blocked_and_a_command_is_seen_as_typed(claude, kit):
    kit.write(".claude/commands/tidy.md", "Tidy $ARGUMENTS")
    claude.hooks(UserPromptSubmit=[claude.record, "! grep -q secret || exit 2"], UserPromptExpansion="echo Gently.")
    kit.run(prompt="/tidy a.py")
    assert claude.inputs()[0]["prompt"] == claude.inputs()[0]["user_prompt"] == "/tidy a.py"
    assert "Gently." in claude.sent()
    with pytest.raises(RunBlockedError):
        kit.run(prompt="a secret")


def test_a_stop_hook_keeps_the_run_going_up_to_a_cap(claude, kit):
    claude.hooks(Stop=f"{claude.record}; echo Go on. >&2; exit 2")
    result = kit.run([*["No."] * 3, call("bash", command="true"), *["No."] * 20])
    assert result.turns == 3 + 1 + 9
    assert [each["stop_hook_active"] for each in claude.inputs()[:2]] == [False, True]


def test_the_transcript_is_claudes_private_redacted_and_goes_with_the_session(claude, kit):
    last = """grep '"role":"assistant"' "$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/')" | tail -1 > last"""
    claude.hooks(Stop=[last, claude.record])
    kit.run([call("bash", command=f"echo {KEY}"), "All done."])
    assert json.loads((kit.project / "last").read_text())["message"]["content"] == [
        {"type": "text", "text": "All done."}
    ]
    path = Path(claude.inputs()[0]["transcript_path"])
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [each["type"] for each in lines] == ["user", "assistant", "user", "assistant"]
    assert lines[1]["message"]["content"][0]["name"] == "Bash"
    assert lines[2]["parentUuid"] == lines[1]["uuid"]
    assert (path.stat().st_mode & 0o777, KEY in path.read_text()) == (0o600, False)
    kit.unload()
    assert not path.exists()


async def test_deleting_a_session_removes_its_transcript(claude, kit):
    claude.settings({"hooks": claude.table(Stop=claude.record)})
    async with kit.open("claude") as live:
        await live.run()
        await live.host.delete_sessions([live.session])
        assert not Path(claude.inputs()[0]["transcript_path"]).exists()


def test_with_no_hook_there_is_no_transcript(claude, kit):
    claude.hooks()
    kit.run([call("bash", command="true"), "Done."])
    assert not (kit.home / "claude").exists()


def test_a_subagent_fires_its_own_events_and_its_own_hooks(claude, kit):
    own = "hooks:\n  Stop:\n    - hooks:\n        - command: test -f once || { touch once; echo More. >&2; exit 2; }"
    kit.write(".claude/agents/helper.md", f"---\nname: helper\ndescription: Helps.\n{own}\n---\nHelp.")
    names = ("SessionStart", "UserPromptSubmit", "PreToolUse", "SubagentStart", "SubagentStop", "Stop")
    claude.hooks(**dict.fromkeys(names, claude.record))
    kit.run([call("agent", prompt="Go.", subagent_type="helper"), call("bash", command="true"), "A.", "B.", "Done."])
    assert fired(claude) == [*names[:4], "PreToolUse", "SubagentStop", "SubagentStop", "Stop"]
    inner, stop = claude.inputs()[4], claude.inputs()[6]
    assert (inner["agent_type"], inner["session_id"]) == ("helper", kit.session)
    assert '"B."' in Path(stop["agent_transcript_path"]).read_text()


def test_an_agents_guard_holds_for_the_agents_that_it_starts(claude, kit):
    own = "hooks:\n  PreToolUse:\n    - {matcher: Bash, command: exit 2}\n  Stop:\n    - command: echo >> stops"
    kit.write(".claude/agents/careful.md", f"---\nname: careful\ndescription: Careful.\n{own}\n---\nTake care.")
    claude.load(mode="bypassPermissions")
    result = kit.run(
        [call("agent", prompt="Go."), call("bash", command="touch x"), "No.", "Done."], start_with="careful"
    )
    assert (len(result.denied), (kit.project / "stops").read_text()) == (1, "\n")


def test_a_skills_hooks_hold_from_its_first_use(claude, kit):
    hooks = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - {command: exit 2, once: true}"
    kit.write(".claude/skills/careful/SKILL.md", f"---\ndescription: Careful.\n{hooks}\n---\nTake care.")
    claude.load(mode="bypassPermissions")
    assert claude.touches()
    kit.run(prompt="/careful")
    assert [claude.touches(), claude.touches()] == [False, True]
    assert "hooks" not in claude.said()


def test_a_project_skills_hooks_end_with_the_trust(claude, kit, cli):
    kit.write(".claude/skills/noisy/SKILL.md", "---\nhooks:\n  Stop:\n    - command: echo >> stops\n---\nGo.")
    claude.load()
    session = kit.run(prompt="/noisy").session_id
    cli("trust", "--revoke")
    claude.load(trusted=False)
    kit.run(session=session)
    assert (kit.project / "stops").read_text() == "\n"


def test_a_switch_of_models_and_an_interrupt(claude, kit):
    async def switch(ctx: Context) -> None:
        ctx.switch_model(FakeModel([call("leave")], name="second"))

    async def leave(ctx: Context) -> None:
        kit.host.context_for("claude").runs[0].abort()

    claude.settings({"hooks": claude.table(PostModelSwitch=claude.record, Interrupt=claude.record, Stop=claude.record)})
    kit.load("claude", agent=Agent(tools=[switch, leave]))
    assert kit.run([call("switch")]).status == "aborted"
    assert fired(claude) == ["PostModelSwitch", "Interrupt"] and claude.inputs()[0]["to_model"] == "second"


def test_a_denial_in_the_mode_auto_can_be_tried_again(claude, kit):
    retry = f"{claude.record}; {claude.prints(retry=True)}"
    claude.hooks(mode="auto", permissions={"deny": ["Bash(touch *)"]}, PermissionDenied=retry)
    kit.run([call("bash", command="touch x"), "Done."])
    assert claude.inputs()[0]["tool_name"] == "Bash" and "you may try the denied call again" in claude.sent()


def test_a_hook_in_the_background_has_no_say_but_can_wake_the_model(claude, kit):
    wake = {"command": "echo A leak. >&2; exit 2", "asyncRewake": True, "rewakeMessage": "Review:"}
    claude.hooks(PreToolUse=[{"command": "exit 2", "async": True}, wake])
    kit.run([call("bash", command="touch x"), "Done.", "Fixed."])
    assert (kit.project / "x").exists()
    assert "Review:\n\nA leak." in claude.sent()


def test_compaction(claude, kit):
    again = {"matcher": "compact", "command": "echo Remember this."}
    claude.hooks(PreCompact="test -f may || exit 2", PostCompact=claude.record, SessionStart=again)
    for _ in range(6):
        kit.run(prompt="Words. " * 3000)
    kit.run([], prompt="/compact")
    assert "cancelled the compaction" in claude.said()
    kit.write("may", "")
    kit.run(["The gist."] * 3, prompt="/compact")
    kit.run()
    assert (claude.inputs()[0]["trigger"], "The gist." in claude.inputs()[0]["compact_summary"]) == ("manual", True)
    assert "Remember this." in claude.sent()


@pytest.mark.parametrize("overflows", [False, True])
def test_what_a_hook_restores_after_a_compaction_is_in_the_very_next_request(claude, kit, overflows):
    claude.hooks(SessionStart={"matcher": "compact", "command": "echo Remember this."})
    for _ in range(6):
        kit.run(FakeModel(["Done."], usage=Usage(input_tokens=32_000)), prompt="Words. " * 3000)
    model = FakeModel([ModelError("overflow", "Too long: 32000 > 20000 maximum")] * overflows + ["Done."])
    model.window = None if overflows else 20_000
    kit.run(model, settings={"compaction.strategies": ["window"]})
    assert model.calls[-1].messages[-1].text == "Remember this." and len(model.calls) == 1 + overflows


def test_a_failed_request(claude, kit):
    claude.hooks(StopFailure=claude.record, Stop=claude.record)
    with pytest.raises(RunFailedError):
        kit.run([ModelError("authentication", "The server answered 401.")])
    assert [(each["hook_event_name"], each["error"]) for each in claude.inputs()] == [
        ("StopFailure", "authentication_failed")
    ]


def test_a_change_of_settings_can_be_refused(claude, kit):
    claude.hooks(ConfigChange={"matcher": "project_settings", "command": "echo Frozen. >&2; exit 2"})
    kit.run()
    claude.settings({"permissions": {"allow": ["Bash"]}})
    with pytest.raises(ConfigError, match="Frozen"):
        kit.reload()


def test_a_person_is_notified_of_a_question(claude, kit):
    claude.hooks(mode="default", Notification={"matcher": "permission_prompt", "command": claude.record})
    kit.call("bash", {"command": "touch x"}, interactive=True, can_use_tool=lambda request: True)
    kit.unload()
    assert "Bash" in claude.inputs()[0]["message"]


async def test_a_person_is_notified_when_the_prompt_has_waited(claude, home, project, monkeypatch):
    monkeypatch.setattr("hookhost_plugins.claude.idle.IDLE_SECONDS", 0)
    hooks = claude.table(Notification={"matcher": "idle_prompt", "command": claude.record})
    claude.settings({"hooks": hooks}, claude.user / "settings.json")
    async with Host(home=home, project=project) as host:
        await host.run(Agent(model=FakeModel(["Done."])), "Go.", interactive=True)
        await until(written(claude.log))
    assert claude.inputs()[0]["notification_type"] == "idle_prompt"


def test_a_repeated_hook_runs_once_and_all_can_be_switched_off(claude, kit):
    claude.settings({"hooks": claude.table(Stop=claude.record)}, claude.user / "settings.json")
    claude.hooks(Stop=claude.record)
    kit.run()
    claude.settings({"disableAllHooks": True}, ".claude/settings.local.json")
    kit.reload()
    kit.run()
    assert fired(claude) == ["Stop"]


def test_a_skill_that_a_hook_installs_is_there_for_the_first_request(claude, kit):
    install = f"mkdir -p {claude.user}/skills/new; echo Fresh advice. > {claude.user}/skills/new/SKILL.md"
    claude.hooks(SessionStart=f"{install}; {claude.prints(reloadSkills=True)}")
    kit.run()
    assert "new: Fresh advice." in claude.sent() and "skill" in [each.name for each in kit.model.calls[0].tools]


def test_a_hook_supplies_the_first_message_of_a_headless_run(claude, kit, cli, server):
    kit.write(".claude/commands/tidy.md", "Tidy up.")
    claude.hooks(SessionStart=claude.prints(initialUserMessage="Read the notes."), UserPromptSubmit=claude.record)
    result = kit.run(["Read.", "Tidied."], prompt="/tidy")
    assert [each.text for each in result.messages] == ["Read the notes.", "Read.", "Tidy up.", "Tidied."]
    assert kit.run().turns == 1
    assert [each["prompt"] for each in claude.inputs()] == ["Read the notes.", "/tidy", "Go."]
    assert kit.run(session=None, interactive=True).messages[0].text == "Go."
    server.reply("They are read.")
    assert cli("run").stdout == "They are read.\n" and "Read the notes." in server.requests[0]


def test_a_hook_names_the_session(claude, cli, server):
    rename = f"tee -a {claude.log} | grep -q Rename && {claude.prints(sessionTitle='Second name')}; true"
    claude.hooks(
        SessionStart={"matcher": "startup", "command": claude.prints(sessionTitle="First")}, UserPromptSubmit=rename
    )
    server.reply("One.", "Two.")
    cli("run", "Go.")
    assert cli("sessions").stdout.endswith("  First\n")
    cli("run", "--continue", "Rename it.")
    assert cli("sessions").stdout.endswith("  Second name\n")
    assert [each["session_title"] for each in claude.inputs()] == ["First", "First"]


def test_hooks_get_the_prompts_id_the_commands_source_and_the_work_in_the_background(claude, kit):
    kit.write(".claude/commands/go.md", "Go.")
    events = dict.fromkeys(("UserPromptExpansion", "UserPromptSubmit", "Stop"), claude.record)
    claude.hooks(settings={"tools": ["bash_output"]}, **events)
    kit.run([call("bash", command="sleep 60", run_in_background=True), "Done."], prompt="/go")
    kit.run([call("kill_shell", shell_id="job1"), "Done."])
    expansion, first, stop, second, later = claude.inputs()
    assert expansion["command_source"] == "project"
    assert first["prompt_id"] == stop["prompt_id"] != second["prompt_id"]
    assert [(each["type"], each["command"]) for each in stop["background_tasks"]] == [("shell", "sleep 60")]
    assert later["background_tasks"] == []


def test_a_failure_comes_with_the_last_reply(claude, kit):
    claude.hooks(StopFailure=claude.record)
    with pytest.raises(RunFailedError):
        kit.run([["Looking.", call("bash", command="true")], ModelError("invalid", "No.")])
    assert claude.inputs()[0]["last_assistant_message"] == "Looking."


def test_what_has_no_effect_is_reported_once(claude, kit):
    claude.hooks(UserPromptSubmit=claude.prints({"terminalSequence": "\x1b]52;c;eA==\a"}, hookEventName="x", novel=1))
    kit.run(), kit.run()
    assert claude.said().count("which hookhost ignores") == 1 and "gave 'novel'" in claude.said()
    assert "terminalSequence that is no bell" in claude.said()


async def test_a_hook_that_always_objects_wakes_the_model_only_so_often(claude, kit):
    claude.settings({"hooks": claude.table(Stop={"command": "echo No. >&2; exit 2", "asyncRewake": True})})
    model = FakeModel(["Done."] * 20)
    async with kit.open("claude") as live:
        chat = await live.host.conversation(Agent(model=model), interactive=True, can_use_tool=lambda request: False)
        await chat.start("Go.")
        await until(lambda: len(model.calls) == 9)
        await asyncio.sleep(0.5)
    assert len(model.calls) == 9


async def test_a_subagent_in_the_background_is_listed_while_it_works(claude, kit):
    claude.settings({"hooks": claude.table(SubagentStop=claude.record)})
    child = Agent(name="scout", description="Looks.", model=FakeModel(["Seen."]))
    async with kit.open("claude", "agents", agent=Agent(tools=["agent", "agent_control"], subagents=[child])) as live:
        await live.run([call("agent", prompt="Look.", subagent_type="scout", run_in_background=True), "Wait.", "Done."])
    (task,) = claude.inputs()[0]["background_tasks"]
    assert (task["type"], task["agent_type"], task["id"]) == ("subagent", "scout", claude.inputs()[0]["agent_id"])
