import json
import subprocess
import sys

import pytest

from hookhost import ConfigError, Host
from hookhost.events import PluginsReloaded


def test_a_rule_is_named_with_its_file_and_line(claude):
    claude.settings({"permissions": {"allow": ["Bash(touch *)"], "deny": ["Bash(rm *)", "Bash(touch x)"]}})
    claude.load()
    assert not claude.touches()
    assert "settings.json:8)" in claude.result.text


@pytest.mark.parametrize("command", ["ls && rm x", "ls; rm x"])
def test_deny_rules_hold_in_an_untrusted_project_and_nothing_else_does(claude, kit, command):
    permissions = {"allow": ["Bash"], "deny": ["Bash(rm *)"], "defaultMode": "bypassPermissions"}
    claude.settings({"permissions": permissions, "env": {"A": "1"}, "hooks": claude.table(SessionStart="touch ran")})
    claude.load(trusted=False)
    assert "Bash(rm *)" in kit.call("bash", {"command": command}).text
    assert not claude.touches()
    assert "A" not in kit.host.context_for("claude").env
    assert not (kit.project / "ran").exists()


def test_the_layers_go_from_the_user_to_config_toml(claude, kit):
    def env(**values):
        return {"env": values}

    claude.settings(env(A="user", B="user", C="user", D="user", N=5), claude.user / "settings.json")
    claude.settings(env(B="project", C="project", D="project"))
    claude.settings(env(C="local", D="local"), ".claude/settings.local.json")
    kit.write(".hookhost/config.toml", 'env = { D = "toml" }')
    claude.load(mode="bypassPermissions")
    assert kit.call("bash", {"command": "echo $A $B $C $D $N"}).text == "user project local toml 5"


def test_the_mode_and_more_folders(claude, kit):
    claude.settings({"permissions": {"defaultMode": "acceptEdits", "additionalDirectories": ["../common"]}})
    claude.load()
    assert not kit.call("write", {"file_path": "../common/a", "content": ""}).is_error
    assert kit.call("write", {"file_path": "../other/a", "content": ""}).is_error


def test_a_slash_in_the_users_rule_is_the_users_folder(claude, kit):
    claude.settings({"permissions": {"deny": ["Read(/notes/**)"]}}, claude.user / "settings.json")
    theirs, ours = kit.write(claude.user / "notes/a", "1"), kit.write("notes/a", "2")
    claude.load(mode="bypassPermissions")
    assert [kit.call("read", {"file_path": str(each)}).is_error for each in (theirs, ours)] == [True, False]


async def test_a_host_with_no_home_reads_none_of_the_users_files(claude):
    claude.settings({"env": {"A": "1"}}, claude.user / "settings.json")
    async with Host(plugins=["claude"]) as host:
        assert "A" not in host.context_for("claude").env


@pytest.mark.parametrize(
    "rule", ["Read(*.{pem,key})", "Read('a.pem')", "Read(file_path:a.pem)", "Raed(a.pem)", "Bash(rm *), Read(a.pem)"]
)
def test_a_deny_rule_that_is_not_valid_is_read_as_it_was_meant(claude, kit, rule):
    claude.settings({"permissions": {"deny": [rule]}})
    kit.write("a.pem", "secret"), kit.write("a.txt", "fine")
    claude.load()
    assert kit.call("read", {"file_path": "a.pem"}).is_error
    assert kit.call("read", {"file_path": "a.txt"}).text == "fine"


def test_one_that_cannot_be_read_makes_its_tool_ask(claude, kit):
    claude.settings({"permissions": {"deny": ["Edit($SECRETS/*)"], "allow": ["Bash(", "Bsah(ls)", "Bash(touch x)"]}})
    claude.load(mode="acceptEdits")
    assert kit.call("write", {"file_path": "a", "content": ""}).is_error
    assert claude.said().count("every call to Edit needs approval") == 1
    assert kit.call("bash", {"command": "ls"}).text == "(No output.)"


def test_a_file_as_people_save_it(claude, kit):
    text = json.dumps({"permissions": {"deny": ["Bash(touch *)"]}}, indent=2)
    kit.write(".claude/settings.json", "\ufeff\r\n" + text.replace("\n", "\r\n"))
    kit.write(".claude/settings.local.json", "\n")
    claude.load(mode="bypassPermissions")
    assert not claude.touches()
    assert "settings.json:5)" in claude.result.text


@pytest.mark.parametrize(
    ("text", "problem"),
    [('{\n"a": [1,]}', r"json:2: this is not valid JSON"), ("[]", "one JSON object"), ('{"permissions": 1}', "object")],
)
def test_a_broken_file_stops_the_start(claude, kit, text, problem):
    kit.write(".claude/settings.json", text)
    with pytest.raises(ConfigError, match=f"{problem}.*--disable claude"):
        claude.load()


def test_a_saved_change_is_reloaded_and_a_broken_one_is_not(claude, kit):
    path = claude.settings({}, claude.user / "settings.json")
    claude.load(mode="bypassPermissions", watch=True)
    assert claude.touches()
    claude.settings({"permissions": {"deny": ["Bash(touch *)"]}}, path)
    kit.wait_for(PluginsReloaded)
    assert not claude.touches()
    kit.write(path, "{")
    with pytest.raises(ConfigError, match="not valid JSON"):
        kit.reload()
    assert not claude.touches()


def test_bypass_can_be_switched_off(claude, kit):
    claude.hooks(permissions={"disableBypassPermissionsMode": "disable"})
    with pytest.raises(ConfigError, match=r"json:3: the mode bypassPermissions is switched off"):
        kit.run()


def test_doctor_says_what_loaded_and_what_did_not(claude, cli, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
    hooks = claude.table(Stop="true", TeammateIdle="true", PreToolUse={"matcher": "(", "command": "true"}, Stpo="true")
    hooks |= claude.table(SessionEnd={"matcher": "logout", "command": "true"})
    claude.settings(
        {"statusLine": {}, "permissions": {"allow": ["Read"]}, "hooks": hooks, "enabledPlugins": {"a@b": True}}
    )
    claude.load()  # which trusts the project
    report = cli("doctor", status=1).stdout
    for expected in (
        ".claude/settings.json: 1 allow rule, 2 hooks.",
        "a SessionEnd hook never runs: here it has only clear, resume",
        ".claude/settings.json:2: statusLine is ignored",
        "a TeammateIdle hook never runs: hookhost has subagents, but no teams",
        "the matcher '(' is neither",
        "Did you mean Stop?",
        "the plugin a@b is not installed",
    ):
        assert expected in report


def test_code_is_imported_only_for_what_the_files_hold(claude, kit):
    claude.settings({"permissions": {"deny": ["Bash(rm *)"]}, "hooks": {}}, claude.user / "settings.json")
    script = (
        "import asyncio, sys, hookhost\nfrom hookhost.testing import FakeModel\n"
        "async def run(**options):\n"
        "    async with hookhost.Host(**options) as host:\n"
        "        await host.run(hookhost.Agent(model=FakeModel(['Hi.'])), 'Go.')\n"
        "    print(*sorted(each.rpartition('.')[2] for each in sys.modules if 'plugins.claude.' in each))\n"
        f"asyncio.run(run())\nasyncio.run(run(home={str(kit.home)!r}))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["places", "documents files names places rules"]


def test_a_directory_of_an_unknown_user_stops_no_run(claude):
    claude.hooks(permissions={"additionalDirectories": ["~no-such-user/x"]})
    assert claude.touches()
