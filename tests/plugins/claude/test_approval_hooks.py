"""What a PermissionRequest hook changes: the call's input, and the permissions."""

import json

import pytest

from hookhost import ConfigError
from support.streams import Call

ADD_X = {"toolName": "Bash", "ruleContent": "touch x"}


def rules(action, behavior, destination="session", rule=ADD_X):
    return {"type": f"{action}Rules", "behavior": behavior, "rules": [rule], "destination": destination}


@pytest.mark.parametrize("guard", [None, "deny", "ask", "PreToolUse", "PermissionRequest"])
def test_a_changed_input_runs_unless_any_guard_objects_to_it(claude, kit, guard):
    change = claude.prints(decision={"behavior": "allow", "updatedInput": {"command": "touch y"}})
    refuse = claude.prints(permissionDecision="deny", decision={"behavior": "deny"})
    hooks = {"PermissionRequest": [f"{claude.record}; {change}"], "PreToolUse": []}
    hooks.get(guard, []).append(f"grep -q 'touch y' && {refuse}; true")
    claude.hooks(mode="default", permissions={guard: ["Bash(touch y)"]} if guard in ("deny", "ask") else {}, **hooks)
    assert not claude.touches()
    assert (kit.project / "y").exists() is (guard is None)
    assert [each["tool_input"]["command"] for each in claude.inputs()] == ["touch x"]


def test_a_changed_input_that_is_not_valid_denies_the_call(claude):
    change = claude.prints(decision={"behavior": "allow", "updatedInput": {"cmd": "true"}})
    claude.hooks(mode="default", PermissionRequest=change)
    assert not claude.touches() and "is not valid for bash" in claude.result.text


def test_the_log_and_why_show_the_change(claude, kit, cli, server):
    claude.hooks(
        PermissionRequest=claude.prints(decision={"behavior": "allow", "updatedInput": {"command": "touch y"}})
    )
    server.reply(Call("bash", {"command": "touch x"}), "Done.")
    cli("run", "Go.")
    entries = map(json.loads, cli.session_files()[0].read_text().splitlines())
    (entry,) = (each for each in entries if each["type"] == "call")
    assert (entry["input"]["command"], entry["rewritten_by"]) == ("touch y", ["claude"])
    told = cli("run", "--continue", "/why").stderr
    assert 'It changed the input to {"command": "touch y"}' in told and "Allowed by the PermissionRequest hook" in told


@pytest.fixture
def update(claude, kit):
    """Has a hook give these updates, in answer to a call of its own."""

    def load(permissions=(), **options):
        hook = {"if": "Bash(mkdir *)", "command": f"cat {kit.project.parent}/reply"}
        claude.hooks(mode="default", permissions=permissions, PermissionRequest=hook, **options)

    def update(*updates):
        reply = {"hookSpecificOutput": {"decision": {"behavior": "allow", "updatedPermissions": updates}}}
        kit.write(kit.project.parent / "reply", json.dumps(reply))
        assert not kit.call("bash", {"command": "mkdir -p d"}).is_error

    update.load = load
    return update


@pytest.mark.parametrize("behavior", ["ask", "deny"])
def test_a_hook_adds_removes_and_replaces_its_own_rules(claude, update, behavior):
    update.load({"allow": ["Bash(touch *)"]})
    for undo in (rules("remove", behavior), rules("replace", behavior, rule={"toolName": "WebFetch"})):
        update(rules("add", behavior))
        assert not claude.touches()
        update(undo)
        assert claude.touches()
    assert "gave" not in claude.said()


@pytest.mark.parametrize("action", ["remove", "replace"])
def test_a_hook_takes_away_a_files_allow_rule(claude, update, action):
    update.load({"allow": ["Bash(touch x)"]})
    other = ADD_X if action == "remove" else {"toolName": "WebFetch"}
    update(rules(action, "allow", "localSettings", other))
    assert claude.touches()
    update(rules(action, "allow", "projectSettings", other))
    assert not claude.touches()


@pytest.mark.parametrize("source", ["file", "flag"])
@pytest.mark.parametrize("behavior", ["ask", "deny"])
def test_no_hook_removes_a_restriction_of_the_settings(claude, update, source, behavior):
    given = {behavior: ["Bash(touch x)"]} if source == "file" else {}
    flags = {} if given else {f"permissions.{behavior}": ["Bash(touch x)"]}
    update.load({"allow": ["Bash(touch *)"], **given}, settings=flags)
    for where in ("session", "localSettings", "projectSettings", "userSettings"):
        update(rules("remove", behavior, where), rules("replace", behavior, where, {"toolName": "WebFetch"}))
    assert not claude.touches() and "stays: a hook can remove only" in claude.said()


def test_no_hook_removes_an_allow_rule_of_a_flag(claude, update):
    update.load(settings={"permissions.allow": ["Bash(touch x)"]})
    update(rules("remove", "allow", "projectSettings"), rules("remove", "allow", "cliArg"))
    assert claude.touches() and "stays" in claude.said() and "whose destination is" in claude.said()


def test_a_hook_adds_and_removes_directories(kit, update):
    def readable():
        return [not kit.call("read", {"file_path": str(each)}).is_error for each in files]

    files = [kit.write(kit.project.parent / name / "a", "A") for name in ("mine", "theirs")]
    update.load({"additionalDirectories": ["../theirs"]})
    update({"type": "addDirectories", "directories": ["../mine"]})
    assert readable() == [True, True]
    removal = {"type": "removeDirectories", "directories": [str(each.parent) for each in files]}
    update(removal)
    assert readable() == [False, True]
    update(removal | {"destination": "projectSettings"})
    assert readable() == [False, False]


@pytest.mark.parametrize("destination", ["session", "localSettings", "userSettings"])
def test_a_saved_update_outlasts_the_session_but_not_its_hook(claude, kit, update, destination):
    update.load()
    before = (kit.project / ".claude/settings.json").read_text()
    update(rules("add", "allow", destination)), update(rules("add", "allow", destination))
    assert claude.touches() and (kit.project / ".claude/settings.json").read_text() == before
    claude.load(mode="default")
    assert claude.touches() is (destination != "session")
    claude.hooks(mode="default", PermissionRequest="true")
    assert not claude.touches()


def test_the_users_destination_alone_reaches_other_projects(claude, kit, update, cli, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
    update.load()
    update(rules("add", "deny", "userSettings"), rules("add", "deny", "localSettings", {"toolName": "Write"}))
    (kit.project / ".claude/settings.json").rename(kit.write(claude.user / "settings.json", ""))
    (other := kit.project.parent / "other").mkdir()
    assert "is denied" in cli("why", "bash(touch x)", cwd=other).stdout
    assert "needs approval" in cli("why", "write(a)", cwd=other).stdout
    assert "permissions.jsonl: 1 update that hooks saved" in cli("doctor", cwd=other).stdout


def test_a_damaged_saved_update_stops_the_run(claude, kit, update):
    update.load()
    kit.write(kit.home / "claude/permissions.jsonl", '\n{"version": 1, "project": null}\n')
    with pytest.raises(ConfigError, match=r"permissions.jsonl:2: this saved update is damaged"):
        kit.run()
