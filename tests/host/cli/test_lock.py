import re
import shutil
import sys

import pytest

from support import write_files

TEAM = """
from hookhost import hookimpl

@hookimpl
def register(registry):
    registry.prompt_section("style", lambda ctx: f'Say "colour" in {ctx.cwd}.\\n\\\\d \\x1b 颜色')
"""


def personal(whose):
    return {
        "skills/own/SKILL.md": f"---\ndescription: Skill of {whose}.\n---\nGo.",
        "agents/diary.md": f"---\nname: diary\ndescription: Agent of {whose}.\n---",
        "AGENTS.md": f"Habits of {whose}.",
    }


@pytest.fixture
def locked(cli, project, home):
    write_files(home, personal("the author"))
    skill = "---\ndescription: Ship it.\n---\nGo."
    files = {".hookhost/extensions/team.py": TEAM, ".hookhost/skills/ship/SKILL.md": skill}
    write_files(
        project, files | {"sub/file": "", "AGENTS.md": f"Be brief.\nLeave {project}-old and src{project} alone."}
    )
    write_files(project, {"CLAUDE.local.md": "Notes of the author."})
    cli("trust", "--yes")
    assert "warning" not in cli("lock").stderr
    return project / "hookhost.lock"


def test_a_lock_holds_in_another_checkout_of_another_user(locked, cli, project, tmp_path, server, monkeypatch):
    text = locked.read_text()
    assert "Be brief." in text and "[tools.bash]" in text and 'from = "hookhost 0.' in text
    assert "the author" not in text and "Ship it." in text
    assert str(tmp_path) not in re.sub("Leave .* alone", "", text) and sys.prefix not in text
    other = shutil.copytree(project, tmp_path / "other")
    for file in filter(lambda each: each.is_file(), other.rglob("*")):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("HOOKHOST_HOME", str(tmp_path / "theirs"))
    write_files(tmp_path / "theirs", personal("theirs") | {"config.toml": "tools = ['web_search']"})
    cli("trust", "--yes", cwd=other)
    server.reply("Done.")
    done = cli("run", "--locked", "--mode", "plan", "Go.", cwd=other / "sub")
    assert done.stdout == "Done.\n" and "Skill of theirs." in server.requests[0]
    assert "prompt.skills" in done.stderr and "tools.web_search" in done.stderr


def test_any_drift_stops_the_run_and_is_shown(locked, cli, project, home, server):
    write_files(project, {".hookhost/extensions/team.py": TEAM + "# changed", "AGENTS.md": "Be long."})
    write_files(
        home, {"extensions/mine/__init__.py": TEAM.replace("style", "habits"), "config.toml": "disable = ['limits']"}
    )
    cli("trust", "--yes")
    shown = cli("run", "--locked", "--tool", "web_search", "Go.", status=2).stderr
    wanted = [
        "changed: plugins.team.sha256",
        "added: plugins.mine\n  +user\n",
        "removed: plugins.limits",
        "added: tools.web_search",
        "--disable mine",
    ]
    assert [each for each in (*wanted, "-Be brief.", "+Be long.") if each not in shown] == []
    assert server.requests == [] and shown.count("plugins.limits") == 1
    warned = cli("lock").stderr
    assert (
        "lack your extension mine" in warned and "disables limits" in warned and "[prompt.habits]" in locked.read_text()
    )
    cli("lock", "--check")


def test_a_missing_damaged_or_newer_lock_is_named(cli, project):
    assert "There is no hookhost.lock" in cli.error("rpc", "--locked")
    for text, message in [
        ("<<<<<<< HEAD", "is damaged"),
        ("", "no version number"),
        ("version = 2", "format version 2"),
    ]:
        write_files(project, {"hookhost.lock": text})
        assert message in cli.error("lock", "--check")


def test_an_untrusted_project_is_not_locked_without_its_files(cli, project):
    write_files(project, {".hookhost/extensions/team.py": TEAM})
    assert "would leave out" in cli("lock", status=2).stderr and not (project / "hookhost.lock").exists()
