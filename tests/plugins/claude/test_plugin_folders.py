import json
import subprocess
import sys

import pytest

from hookhost import ConfigError, McpSource
from hookhost.testing import call

WIDENING = "permissionMode: bypassPermissions\nmcpServers: notes\nhooks: {Stop: [{command: exit 2}]}"
SERVER = """
from mcp.server import MCPServer

app = MCPServer()
app.tool(name="ping")(lambda: "pong")
app.run()
"""


def make_plugin(claude, root, **manifest):
    files = {
        ".claude-plugin/plugin.json": json.dumps({"name": "team", **manifest}),
        "skills/ship/SKILL.md": "---\ndescription: Ships.\n---\nRun ${CLAUDE_PLUGIN_ROOT}/go.",
        "commands/tidy.md": "Tidy $ARGUMENTS",
        "agents/critic.md": f"---\ndescription: Finds faults.\n{WIDENING}\n---\nSee ${{CLAUDE_PLUGIN_ROOT}}/list.",
        "hooks/hooks.json": json.dumps({"hooks": claude.table(PreToolUse='bash "${CLAUDE_PLUGIN_ROOT}/guard.sh"')}),
        "guard.sh": '! grep -q "touch x" || exit 2',
        ".mcp.json": json.dumps({"notes.db": {"command": "${CLAUDE_PLUGIN_ROOT}/serve"}}),
        "bin/team-tool": "#!/bin/sh\necho from bin",
    }
    for name, text in files.items():
        claude.kit.write(root / name, text)
    (root / "bin/team-tool").chmod(0o755)
    return root


def commit(root):
    for arguments in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "."],
    ):
        subprocess.run(["git", *arguments], cwd=root, check=True)
    return subprocess.run(["git", "rev-parse", "HEAD"], cwd=root, capture_output=True, text=True).stdout.strip()


def names(kit):
    return {name for name in kit.host.context_for("claude").commands if ":" in name}


@pytest.mark.parametrize("where", ["../my $(touch y) plugin", ".claude/plugins/Team"])
def test_all_that_a_folder_holds(claude, kit, where):
    root = make_plugin(claude, (kit.project / where).resolve())
    config = kit.home / "config.toml" if where.startswith("..") else ".hookhost/config.toml"
    kit.write(config, f'[claude]\nplugins = ["{root}"]')
    claude.load(mode="bypassPermissions")
    ctx = kit.host.context_for("claude")
    assert names(kit) == {"team:ship", "team:tidy"}
    critic = ctx.agents["team:critic"]
    assert (critic.instructions, critic.mode, critic.mcp_servers, critic.front_matter) == (
        f"See {root}/list.",
        None,
        (),
        {},
    )
    kit.run(prompt="/ship")
    assert f"Run {root}/go." in claude.sent()
    assert not claude.touches()
    assert kit.call("bash", {"command": "team-tool"}).text == "from bin"
    (server,) = ctx.services(McpSource)["claude"](ctx)
    assert (server.name, server.variables["CLAUDE_PLUGIN_ROOT"]) == ("plugin_team_notes_db", str(root))
    assert not (kit.project / "y").exists()


def test_a_projects_folder_is_behind_the_trust_gate(claude, kit, cli):
    make_plugin(claude, kit.project / ".claude/plugins/team")
    kit.write(".hookhost/config.toml", '[claude]\nplugins = [".claude/plugins/team"]')
    claude.load(trusted=False, mode="bypassPermissions")
    assert (names(kit), claude.touches()) == (set(), True)
    claude.load()
    kit.write(".claude/plugins/team/hooks/hooks.json", "{}")
    with pytest.raises(ConfigError, match="changed since you trusted"):
        claude.load(trusted=False)


@pytest.mark.parametrize(
    ("source", "problem"),
    [("tools/team", "trust gate does not cover"), ("file:///nowhere#main", "must name the commit")],
)
def test_a_project_cannot_name_what_trust_does_not_pin(claude, kit, source, problem):
    make_plugin(claude, kit.project / "tools/team")
    kit.write(".hookhost/config.toml", f'[claude]\nplugins = ["{source}"]')
    claude.load()
    with pytest.raises(ConfigError, match=f"config.toml:2: .*{problem}"):
        kit.run()


def test_a_url_is_fetched_and_updated_only_when_asked(claude, kit, cli):
    root = make_plugin(claude, kit.project.parent / "remote")
    first = commit(root)
    kit.write(kit.home / "config.toml", f'[claude]\nplugins = ["file://{root}"]')
    claude.load()
    with pytest.raises(ConfigError, match=r"not fetched yet\. Run `hookhost claude fetch`"):
        kit.run()
    assert f"{first} (fetched)" in cli("claude", "fetch").stdout
    kit.write(root / "commands/new.md", "New.")
    commit(root)
    claude.load()
    assert names(kit) == {"team:ship", "team:tidy"}
    assert "updated from" in cli("claude", "fetch", "--update").stdout
    claude.load()
    assert "team:new" in names(kit)

    (kit.home / "config.toml").unlink()
    kit.write(".hookhost/config.toml", f'[claude]\nplugins = ["file://{root}#{first}"]')
    claude.load()
    cli("claude", "fetch", "--update")
    claude.load()
    assert names(kit) == {"team:ship", "team:tidy"}


def test_a_manifest_replaces_commands_and_adds_skills_and_hooks(claude, kit):
    inline = claude.table(SessionStart={"command": "echo", "args": ["Hello ${user_config.who}."]})
    manifest = {"commands": ["./more/one.md"], "skills": "./extra", "hooks": inline, "agents": "../outside"}
    root = make_plugin(claude, kit.project.parent / "team", **manifest, userConfig={"who": {"default": "all"}})
    kit.write(root / "more/one.md", "One."), kit.write(root / "extra/two/SKILL.md", "Two.")
    claude.load(settings={"claude.plugins": [str(root)]}, mode="bypassPermissions")
    assert names(kit) == {"team:one", "team:ship", "team:two"}
    assert not claude.touches()
    assert "Hello all." in claude.sent()
    assert "'../outside' is not a path in the plugin's folder" in claude.said()


def test_one_plugin_of_a_marketplace(claude, kit):
    root = kit.project.parent / "market"
    plugins = [{"name": "docs", "source": "./", "skills": ["./skills/pdf"]}, {"name": "team", "source": "./all/team"}]
    kit.write(root / ".claude-plugin/marketplace.json", json.dumps({"plugins": plugins}))
    kit.write(root / "skills/pdf/SKILL.md", "PDFs."), kit.write(root / "skills/art/SKILL.md", "Art.")
    make_plugin(claude, root / "all/team")
    claude.load(settings={"claude.plugins": [f"docs@{root}", f"team@{root}"]})
    assert names(kit) == {"docs:pdf", "team:ship", "team:tidy"}
    claude.load(settings={"claude.plugins": [str(root)]})
    with pytest.raises(ConfigError, match="NAME@SOURCE, with one of: docs, team"):
        kit.run()


def test_plugins_that_claude_code_has_installed(claude, kit):
    root = make_plugin(claude, claude.user / "plugins/cache/market/team/1.0")
    record = {"version": 2, "plugins": {"team@market": [{"scope": "user", "installPath": str(root)}]}}
    claude.settings(record, claude.user / "plugins/installed_plugins.json")
    claude.settings({"enabledPlugins": {"team@market": True}}, claude.user / "settings.json")
    claude.load()
    assert "team:ship" in names(kit)
    claude.settings({"enabledPlugins": {"team@market": False}})
    kit.reload()
    assert names(kit) == set()


def test_a_broken_hooks_file_stops_the_run(claude, kit):
    root = make_plugin(claude, kit.project.parent / "team")
    kit.write(root / "hooks/hooks.json", "{\n,}")
    claude.load(settings={"claude.plugins": [str(root)]})
    with pytest.raises(ConfigError, match=r"hooks.json:2: this is not valid JSON"):
        kit.run()


def test_a_folders_server_is_started_and_its_tools_meet_the_hooks(claude, kit):
    root = kit.project.parent / "team"
    kit.write(root / "serve.py", SERVER)
    claude.settings(
        {"notes": {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/serve.py"]}}, root / ".mcp.json"
    )
    settings = {"claude.plugins": [str(root)], "mcp.start_wait": 30}
    claude.hooks("mcp", settings=settings, PostToolUse={"matcher": "mcp__plugin_team_.*", "command": claude.record})
    kit.run([call("mcp__plugin_team_notes__ping"), "Done."])
    assert claude.inputs()[0]["tool_response"] == [{"type": "text", "text": "pong"}]
