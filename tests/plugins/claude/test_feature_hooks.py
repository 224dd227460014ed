"""Hooks on worktrees, MCP questions, inline commands, tasks, models, files and what is shown."""

import asyncio
import json
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest

from hookhost import Agent, Context, HookEvent, RunBlockedError, hookimpl, run_hooks
from hookhost.events import Answer, TextDelta, UserQuestion
from hookhost.testing import FakeModel, call
from support import results_of, until, written
from support.mcp_server import entry
from support.streams import Call

IN_TREE = call("agent", prompt="Work.", isolation="worktree")
FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}


def own_fields(input):
    common = ("session_id", "transcript_path", "prompt_id", "cwd", "permission_mode", "model", "hook_event_name")
    return {name: value for name, value in input.items() if name not in common}


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_a_hook_makes_the_worktree_and_it_is_removed_only_if_unchanged(claude, kit):
    tree = kit.project / ".claude/worktrees/one"
    create = f"{claude.record}; mkdir -p {tree}; echo Making.; printf '\\033[1m.claude/worktrees/one\\033[0m\\n\\n'"
    remove = f"{claude.record}; rm -r {tree}"
    claude.hooks(mode="acceptEdits", settings={"host.tools": ["agent"]}, WorktreeCreate=create, WorktreeRemove=remove)
    kit.run([IN_TREE, "Nothing to do.", "Done."])
    made, removed = map(own_fields, claude.inputs())
    assert (list(made), removed, tree.exists()) == (["name"], {"worktree_path": str(tree)}, False)

    *_, told = results_of(kit.run([IN_TREE, call("write", file_path="a", content="A"), "Wrote.", "Done."]))
    assert f"Its changes are in {tree}." in told.text
    again = call("agent_control", agent_id=told.details["session_id"], action="message", message="More.")
    kit.run([again, call("write", file_path="b", content="B"), "Wrote.", "Done."])
    assert (sorted(each.name for each in tree.iterdir()), len(claude.inputs())) == (["a", "b"], 3)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("echo /tmp; echo Full. >&2; exit 1", "failed with status 1. Full."),
        ("true", "gave no path"),
        ("echo absent", "is not a folder"),
        ("echo ..", "holds the working folder"),
        ("mkdir real; ln -s real link; echo link", "leads through a link"),
    ],
)
def test_a_worktree_hook_that_gives_no_usable_folder_starts_no_child(claude, kit, command, problem):
    claude.hooks(WorktreeCreate=command, WorktreeRemove=claude.record)
    result = kit.call("agent", IN_TREE.input)
    assert (result.is_error, problem in result.text, claude.inputs()) == (True, True, [])


def test_a_git_worktree_is_saved_before_a_hook_removes_it(claude, kit):
    path = """sed 's/.*"worktree_path":"\\([^"]*\\)".*/\\1/'"""
    remove = f"git worktree remove --force $(tee {claude.log} | {path})"
    claude.hooks(settings={"host.tools": ["agent"]}, WorktreeRemove=remove)
    git("init"), git("commit", "--allow-empty", "-m", "Start")
    (told,) = results_of(kit.run([IN_TREE, call("write", file_path="a", content="A"), "Wrote.", "Done."]))
    assert git("show", re.search(r"on the git branch (\S+)\.", told.text)[1] + ":a") == "A"
    assert not Path(claude.inputs()[0]["worktree_path"]).exists()


@pytest.fixture
def elicit(claude, kit):
    def elicit(form=FORM, **hooks):
        @UserQuestion.on
        def person(event):
            return Answer("Accept" if event.options else "typed")

        claude.hooks("mcp", person, settings={"mcp.servers": {"notes": entry("ask")}, "mcp.start_wait": 30}, **hooks)
        return json.loads(kit.call("mcp__notes__ask", form).text)

    return elicit


def test_a_hook_answers_a_servers_question_in_the_users_place(claude, kit, elicit):
    answer = {"action": "accept", "content": {"name": "hooked"}}
    hooks = [{"matcher": "notes", "command": f"{claude.record}; {claude.prints(**answer)}"}]
    assert elicit(Elicitation=[*hooks, {"matcher": "other", "command": "exit 2"}]) == answer
    asked = {"mcp_server_name": "notes", "mode": "form", "message": "Who?", "requested_schema": FORM["requestedSchema"]}
    assert (own_fields(claude.inputs()[0]), kit.seen(UserQuestion)) == (asked, [])


def test_a_hook_sees_the_users_answer_and_can_change_it(claude, elicit):
    change = f"{claude.record}; {claude.prints(content={'name': 'changed'})}"
    assert elicit(Elicitation="true", ElicitationResult=change) == {"action": "accept", "content": {"name": "changed"}}
    given = {"mcp_server_name": "notes", "mode": "form", "action": "accept", "content": {"name": "typed"}}
    assert own_fields(claude.inputs()[0]) == given


def test_a_hook_can_decline_a_question_or_an_answer(claude, elicit):
    link = {"mode": "url", "message": "Sign in.", "url": "https://a.test", "elicitationId": "e1"}
    assert elicit(link, Elicitation=f"{claude.record}; exit 2") == {"action": "decline"}
    assert [claude.inputs()[0][name] for name in ("mode", "url", "elicitation_id")] == ["url", "https://a.test", "e1"]
    both = [claude.prints(action="decline"), claude.prints(action="accept")]
    assert elicit(ElicitationResult=both) == {"action": "decline"}
    assert elicit(Elicitation=claude.prints(action="accept", content={"name": {"a": 1}})) == {"action": "cancel"}


@pytest.mark.parametrize(
    "reply", [{"permissionDecision": each} for each in ("deny", "ask", "defer")] + [{"updatedInput": {}}]
)
def test_anything_but_allow_stops_an_inline_command(claude, kit, reply):
    kit.write(".claude/commands/x.md", "!`touch $0`")
    claude.hooks(PreSkillShellCommand=claude.prints(**reply))
    with pytest.raises(RunBlockedError, match="a hook refused `touch made`"):
        kit.run(prompt="/x made")
    assert not (kit.project / "made").exists()


def test_a_hook_sees_an_inline_command_but_its_allow_grants_nothing(claude, kit):
    kit.write(".claude/commands/x.md", "!`touch $0`")
    claude.hooks(mode="default", PreSkillShellCommand=f"{claude.record}; {claude.prints(permissionDecision='allow')}")
    assert "may not run" in kit.call("skill", {"skill": "x", "args": "made"}).text
    (seen,) = map(own_fields, claude.inputs())
    assert seen.pop("tool_use_id") and seen == {
        "tool_name": "Bash",
        "tool_input": {"command": "touch made"},
        "command_name": "x",
        "command_source": "project",
        "invoked_by": "claude",
    }


def test_hooks_judge_each_task_that_is_added_or_completed(claude, kit):
    def write(**tasks):
        return kit.call("todo_write", {"todos": [{"content": text, "status": each} for text, each in tasks.items()]})

    completed = f"{claude.record}; test -f passed || {{ echo Tests fail. >&2; exit 2; }}"
    claude.hooks("tools", TaskCreated=[claude.record, "! grep -q vague || exit 2"], TaskCompleted=completed)
    write(fix="pending")
    assert write(fix="in_progress", vague="pending").is_error
    assert write(fix="completed").text == "Tests fail."
    kit.write("passed", "")
    assert write(fix="completed").details["oldTodos"][0]["status"] == "pending"
    write(fix="completed")
    seen = [(each["hook_event_name"].removeprefix("Task"), each["task_subject"]) for each in claude.inputs()]
    assert seen == [("Created", "fix"), ("Created", "vague"), ("Completed", "fix"), ("Completed", "fix")]
    assert len({each["task_id"] for each in claude.inputs()}) == 2


class Models:
    @hookimpl
    def register(self, registry):
        registry.provider("fake", lambda name, ctx: FakeModel(["Done."] * 3, name=name))


async def test_a_hook_can_refuse_a_switch_of_models_or_have_it_confirmed(claude, kit):
    answers = ["No", "Yes"]
    hooks = [
        {"matcher": "fake/dear", "command": "echo Too dear. >&2; exit 2"},
        {"matcher": "fake/b", "command": claude.prints(permissionDecision="ask", permissionDecisionReason="Cold.")},
    ]
    claude.settings({"hooks": claude.table(PreModelSwitch=[*hooks, claude.record], PostModelSwitch=claude.record)})
    async with kit.open("claude", Models, UserQuestion.on(lambda: Answer(answers.pop(0)))) as live:
        chat = await live.host.conversation(Agent(model="fake/a"))
        await (await chat.start("Go."))
        for model, why in (("fake/dear", "Too dear"), ("fake/b", "Cold")):
            with pytest.raises(RunBlockedError, match=why):
                await chat.choose(model=model)
        assert (await chat.status()).model == "fake/a"
        await chat.choose(model="fake/b")
        await (await chat.start("Go."))
    before, after = claude.inputs()[-2:]
    assert (before["hook_event_name"], after["hook_event_name"]) == ("PreModelSwitch", "PostModelSwitch")
    wanted = {"from_model": "fake/a", "to_model": "fake/b", "requested_model": "fake/b", "source": "sdk"}
    cost = {"context_tokens", "prompt_cache_warm", "cache_ttl", "estimated_cache_write_usd", "pricing"}
    for each in map(own_fields, (before, after)):
        assert wanted.items() <= each.items() and each.keys() - wanted.keys() == cost


def test_a_changed_file_sets_variables_for_the_next_command(claude, kit):
    load = f"{claude.record}; cat vars >> $CLAUDE_ENV_FILE; touch vars.seen; test ! -f vars || echo >> vars"
    claude.hooks(FileChanged={"matcher": "vars|other", "command": load})
    commands = ("echo export A=1 > vars", "echo is $A", "echo export A=2 > vars", "echo is $A", "rm vars")
    result = kit.run([[call("bash", command=each) for each in commands], "Done."])
    assert [each.text for each in results_of(result)][1::2] == ["is 1", "is 2"]
    assert [each["event"] for each in claude.inputs()] == ["add", "change", "unlink"]
    assert claude.inputs()[0]["file_path"] == str(kit.project / "vars")


def test_a_hook_names_more_files_to_watch_and_a_change_between_runs_is_seen(claude, kit):
    first, second = kit.write("sub/first", ""), kit.write("sub/second", "")
    follow = f"{claude.record}; {claude.prints(watchPaths=[str(second)])}"
    claude.hooks(SessionStart=claude.prints(watchPaths=[str(first)]), FileChanged=follow)
    for path in (second, first, first, second, first):
        kit.run()
        path.write_text(path.read_text() + "x")
    kit.run()
    assert [each["file_path"] for each in claude.inputs()] == [str(first), str(second)]


def test_a_hook_changes_what_is_shown_and_not_what_is_stored(claude, kit):
    claude.hooks(MessageDisplay=f"tee -a {claude.log} | grep -q bold && {claude.prints(displayContent='plain')}")
    result = kit.run([["**bold** words", call("bash", command="true")], call("bash", command="true"), "As it is."])
    assert [each.text for each in kit.seen(TextDelta)] == ["plain", "As it is."]
    assert "**bold** words" in claude.sent() and result.output == "As it is."
    first, second = claude.inputs()
    assert (first["delta"], first["index"], first["final"]) == ("**bold** words", 0, True)
    assert first["turn_id"] == second["turn_id"] and first["message_id"] != second["message_id"]


def test_hookhost_run_prints_what_a_hook_shows(claude, cli, server):
    show = f"grep -q secret && {claude.prints(displayContent='[hidden]')}; true"
    claude.hooks(MessageDisplay=show)
    server.reply(["One secret.", Call("bash", {"command": "true"})], "Another secret.", "Plain.")
    done = cli("run", "Go.")
    assert done.stdout == "[hidden]\n" and "[hidden]" in done.stderr and "secret" not in done.stderr
    assert cli("run", "--continue", "More.").stdout == "Plain.\n" and "Another secret." in server.requests[-1]


async def test_a_file_that_changes_between_a_front_ends_runs_fires_at_once(claude, kit):
    load = f'cat vars > "$CLAUDE_ENV_FILE"; {claude.record}'
    claude.settings({"hooks": claude.table(FileChanged={"matcher": "vars", "command": load})})
    model = FakeModel(["Hi.", call("bash", command="echo is $A"), "Done."])
    async with kit.open("claude", "coding") as live:
        chat = await live.host.conversation(Agent(model=model, tools=["bash"]), cwd=kit.project)
        await (await chat.start("Go."))
        kit.write("new", "export A=1").rename(kit.project / "vars")
        await until(written(claude.log))
        assert results_of(await (await chat.start("More.")))[0].text == "is 1"
        await chat.leave()
        (kit.project / "vars").unlink()
        await asyncio.sleep(0.6)
    assert [each["event"] for each in claude.inputs()] == ["add"]


def test_a_question_that_no_hook_answers_is_announced(claude, kit):
    hooks = {"Notification": {"matcher": "elicitation_dialog", "command": claude.record}}
    claude.hooks("mcp", settings={"mcp.servers": {"notes": entry("ask")}, "mcp.start_wait": 30}, **hooks)
    kit.call("mcp__notes__ask", FORM, interactive=True)
    kit.unload()
    assert [each["notification_type"] for each in claude.inputs()] == ["elicitation_dialog"]


def test_a_plugin_that_misspells_an_event_is_told_so(kit):
    async def plan(ctx: Context) -> None:
        """Make a task."""
        await run_hooks(ctx, "TaskCreate")

    kit.load(agent=Agent(tools=[plan]))
    assert "no event named TaskCreate. Did you mean TaskCreated?" in kit.call("plan", {}).text


def test_each_event_that_a_plugin_can_name_takes_hooks(claude, kit):
    claude.hooks(**dict.fromkeys(get_args(HookEvent), "true"))
    kit.run()
    assert claude.said() == ""
