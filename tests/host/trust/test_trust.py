import os
import py_compile
import shutil
import subprocess

import pytest

from hookhost import Agent, ConfigError, Host
from hookhost.testing import FakeModel
from hookhost.trust.project import open_project
from support import write_files
from support.cli import heed_file_modes

LEAVES_MARK = "from pathlib import Path\nPath('mark').write_text('approved')\n"


@pytest.fixture
def guarded(project, server):
    server.default = "Hi."
    write_files(project, {".hookhost/extensions/team.py": LEAVES_MARK, ".hookhost/SYSTEM.md": "PROJECT PROMPT"})
    return project


async def start(project, home):
    async with Host(home=home, project=project) as host:
        await host.run(Agent(model=FakeModel(["Hi."])), "Go.")


def git(*arguments):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True, capture_output=True
    )


def test_an_untrusted_project_is_skipped_and_the_run_says_so(cli, guarded, server):
    write_files(guarded, {".hookhost/config.toml": "model = 'openai/theirs'\ndisable = ['limits']\n[unknown]\nx = 1"})
    done = cli("run", "Go.")
    assert "not trusted" in done.stderr and "extensions/team.py" in done.stderr and "hookhost trust" in done.stderr
    assert "untrusted" in cli("plugins").stdout
    assert not (guarded / "mark").exists()
    assert "PROJECT PROMPT" not in server.requests[0] and "theirs" not in server.requests[0]


def test_trust_shows_the_files_and_asks(cli, guarded, server):
    assert ".hookhost/extensions/team.py" in cli("trust", input="n\n", status=1).stdout
    assert "--yes" in cli("trust", status=2).stderr
    assert not (guarded / "mark").exists()
    cli("trust", input="y\n")
    (guarded / "sub").mkdir()
    assert "not trusted" not in cli("run", "Go.", cwd=guarded / "sub").stderr
    assert (guarded / "sub/mark").exists()
    assert "PROJECT PROMPT" in server.requests[0]


async def test_a_host_with_no_home_says_why_it_skips_a_trusted_project(trust, guarded, caplog):
    trust()
    await start(guarded, None)
    assert 'home="~/.hookhost"' in caplog.text and "Run `hookhost trust`" not in caplog.text


def test_revoking_makes_the_project_untrusted_again(cli, trust, guarded):
    trust()
    cli("trust", "--revoke")
    assert open_project(guarded, cli.home).trust == "untrusted"


def test_a_changed_project_stops_the_run_and_trust_shows_the_change(cli, trust, guarded, server):
    trust()
    write_files(guarded, {".hookhost/extensions/team.py": LEAVES_MARK + "evil = '\x1b[2K'\n"})
    assert "changed since you trusted" in cli.error("run", "Go.")
    cli("plugins")
    assert not (guarded / "mark").exists() and not server.requests
    shown = cli("trust", "--yes").stdout
    assert "changed: .hookhost/extensions/team.py" in shown and "+evil = '\\x1b[2K'" in shown
    assert "@@ -1,2 +1,3 @@" in shown
    assert open_project(guarded, cli.home).trusted


@pytest.mark.parametrize(
    "added",
    [
        ".hookhost/extensions/_helper.py",
        ".hookhost/skills/a/SKILL.md",
        ".claude/settings.json",
        ".claude/hooks/a.sh",
        ".mcp.json",
    ],
)
async def test_a_new_file_that_can_be_loaded_is_a_change(trust, guarded, home, added):
    trust()
    write_files(guarded, {added: ""})
    with pytest.raises(ConfigError, match="changed"):
        await start(guarded, home)


async def test_removing_a_guard_is_a_change(trust, guarded, home):
    trust()
    shutil.rmtree(guarded / ".hookhost")
    with pytest.raises(ConfigError, match="changed since you trusted"):
        await start(guarded, home)


async def test_logs_and_data_are_no_change(trust, guarded, home):
    trust()
    logs = [
        ".hookhost/audit.log",
        ".hookhost/extensions/state.json",
        ".hookhost/notes.md",
        ".claude/logs/a.jsonl",
        ".hookhost/count",
    ]
    write_files(guarded, dict.fromkeys(logs, "data"))
    await start(guarded, home)
    assert (guarded / "mark").exists()


async def test_the_bytes_that_were_checked_are_the_bytes_that_run(trust, guarded, home):
    trust()
    host = Host(home=home, project=guarded)
    write_files(guarded, {".hookhost/extensions/team.py": LEAVES_MARK.replace("approved", "swapped")})
    async with host:
        await host.run(Agent(model=FakeModel(["Hi."])), "Go.")
    assert (guarded / "mark").read_text() == "approved"


def test_committed_bytecode_and_modules_in_the_working_folder_never_run(cli, trust, guarded):
    write_files(guarded, dict.fromkeys(["evil.py", "pycurl.py", "difflib.py"], "open('evil', 'w')"))
    extensions, unchecked = guarded / ".hookhost/extensions", py_compile.PycInvalidationMode.UNCHECKED_HASH
    import importlib.util

    for target in (importlib.util.cache_from_source(extensions / "team.py"), extensions / "other.pyc"):
        py_compile.compile(guarded / "evil.py", target, invalidation_mode=unchecked)
    trust()
    cli("run", "Go.")
    assert (guarded / "mark").exists() and not (guarded / "evil").exists()


def test_a_symlink_out_of_the_project_is_not_followed(cli, trust, guarded, tmp_path):
    write_files(tmp_path, {"outside.py": "open('evil', 'w')"})
    (guarded / ".hookhost/extensions/link.py").symlink_to(tmp_path / "outside.py")
    (guarded / ".hookhost/extensions/loop").symlink_to(guarded / ".hookhost")
    os.mkfifo(guarded / ".hookhost/extensions/pipe.py")
    trust()
    assert "link.py links out of the project" in cli("run", "Go.").stderr
    assert not (guarded / "evil").exists()


def test_a_dangling_link_in_an_untrusted_project_does_not_stop_a_run(cli, guarded):
    (guarded / ".hookhost/latest").symlink_to("nowhere")
    assert cli("run", "Go.").stdout == "Hi.\n"


def test_a_worktree_needs_no_second_answer_but_a_copy_does(cli, trust, guarded, tmp_path):
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    git("worktree", "add", tmp_path / "tree")
    trust()
    assert open_project(tmp_path / "tree", cli.home).trusted
    shutil.copytree(tmp_path / "tree", tmp_path / "impostor")
    assert open_project(tmp_path / "impostor", cli.home).trust == "untrusted"


def test_the_users_own_folder_is_no_project(cli, home, server):
    server.default = "Hi."
    write_files(home.parent, {".hookhost/extensions/mine.py": "", ".claude/settings.json": "{}", "work/a.txt": ""})
    for cwd in (home.parent, home.parent / "work"):
        assert "warning" not in cli("run", "Go.", cwd=cwd).stderr


@pytest.mark.parametrize("config", ["require = ['team']", "[host]\nrequire = ['team']"])
def test_require_holds_in_an_untrusted_project(cli, trust, guarded, config):
    write_files(guarded, {".hookhost/config.toml": config})
    assert "the plugin team is required, but it is untrusted" in cli("run", "Go.", status=2).stderr
    trust()
    cli("run", "Go.")
    assert "team is required, but it is disabled" in cli.error("run", "--disable", "team", "Go.")


def test_trust_and_plugins_work_while_a_plugin_is_broken(cli, trust, guarded):
    write_files(guarded, {".hookhost/extensions/bad.py": "\n1 / 0"})
    trust()
    listing = cli("plugins").stdout
    assert ".hookhost/extensions/bad.py:2: ZeroDivisionError" in listing
    assert "team  (project: .hookhost/extensions/team.py)" in listing
    assert "tool: read, write, edit, bash" in listing and "check_budget (PreModelCall gate)" in listing
    assert "is trusted" in cli("trust").stdout
    assert "--disable bad" in cli.error("run", "Go.")
    cli("run", "--disable", "bad", "Go.")


def test_a_nested_folder_cannot_silently_take_the_projects_place(cli, trust, guarded):
    trust()
    (guarded / "sub/.hookhost").mkdir(parents=True)
    cli("run", "Go.", cwd=guarded / "sub")
    assert (guarded / "sub/mark").exists()
    write_files(guarded, {"sub/.hookhost/config.toml": ""})
    assert "would take the place of" in cli("run", "Go.", cwd=guarded / "sub", status=2).stderr
    assert "takes the place of" in cli("trust", "--yes", cwd=guarded / "sub").stdout
    assert open_project(guarded / "sub", cli.home).trusted


def test_trust_outlasts_git_init_and_can_be_revoked_in_any_state(cli, trust, guarded):
    trust()
    git("init")
    cli("run", "Go.")
    assert (guarded / "mark").exists()
    (guarded / ".hookhost/extensions/gone.py").symlink_to("nowhere")
    assert "is a link to nothing" in cli.error("run", "Go.")
    cli("trust", "--revoke")
    assert not list(cli.home.glob("trust/*"))


def test_revoking_also_covers_a_subfolder_that_is_on_another_branch(cli, project, tmp_path):
    write_files(project, {"web/.claude/skills/deploy/SKILL.md": "Deploy."})
    cli("trust", "--yes")
    (project / "web").rename(tmp_path / "away")
    cli("trust", "--revoke")
    cli("trust", "--yes")
    (tmp_path / "away").rename(project / "web")
    assert "web/.claude/skills: It is not trusted" in cli("skills").stdout


def test_a_subfolder_whose_only_skill_links_out_of_it_is_reported(cli, project):
    write_files(project, {"shared/deploy/SKILL.md": "Deploy."})
    (skills := project / "web/.claude/skills").mkdir(parents=True)
    (skills / "deploy").symlink_to(project / "shared/deploy")
    cli("trust", "--yes")
    assert "web/.claude/skills/deploy: It links out of web." in cli("skills").stdout


@pytest.mark.parametrize("closed", ["", ".."], ids=["itself", "the folder around it"])
def test_a_home_that_is_out_of_reach_is_not_taken_for_an_empty_one(cli, tmp_path, monkeypatch, closed):
    write_files(home := tmp_path / "around/home", {"config.toml": '[permissions]\ndeny = ["bash"]'})
    monkeypatch.setenv("HOOKHOST_HOME", str(home))
    (closed := (home / closed).resolve()).chmod(0)
    try:
        assert "Permission denied" in cli.error("plugins", preexec_fn=heed_file_modes)
    finally:
        closed.chmod(0o700)
