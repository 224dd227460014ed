import asyncio
import os
import shutil
import stat
import subprocess
import zlib

import pytest

from hookhost import Agent, ConfigError, Host, RunBlockedError
from hookhost.events import Deny, Notification, PreBranch
from hookhost.testing import FakeModel, call
from support import of_type, write_files
from support.cli import session_id
from support.streams import Call

pytestmark = pytest.mark.usefixtures("unchecked")
GIT = "git -c user.name=t -c user.email=t@example.com"


def sh(command):
    return subprocess.run(["bash", "-ec", command], check=True, capture_output=True, text=True).stdout


def picture_of(root, *, without=(".git",)):
    """Every path's kind, mode and content."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in without]
        for path in (root / folder / name for name in (*folders, *files)):
            content = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(root))] = stat.filemode(path.lstat().st_mode), content
    return found


class Terminal:
    """One session, as a person at a prompt would drive it."""

    def __init__(self, host, events):
        self.host, self.events, self.session = host, events, None

    async def send(self, prompt, *replies, **options):
        self.events.clear()
        agent = Agent(model=FakeModel([*replies, "Done."]), tools=["*"])
        result = await self.host.run(
            agent, prompt, **{"session": self.session, "commands": True, "interactive": True} | options
        )
        self.session = result.session_id
        assert not [event for event in self.events if type(event).__name__ == "PluginFailed"]
        return [message.text for message in result.messages if message.role == "user" and not message.source]

    async def bash(self, *commands, **options):
        await self.send(commands[0], *(call("bash", command=each) for each in commands), **options)
        assert not [event.result.text for event in self.events if type(event).__name__ == "PostToolUseFailure"]

    @property
    def told(self):
        return " ".join(event.message for event in of_type(self.events, Notification))

    async def checkpoints(self):
        entries = (await self.host.store.read(self.session)).entries
        return [entry for entry in entries if getattr(entry, "kind", "") == "checkpoint"]


@pytest.fixture
async def terminal(home, project):
    events = []
    async with Host(home=home, project=project, store=home / "sessions", listener=events.append) as host:
        yield Terminal(host, events)


def stored_content(home):
    objects = home.glob("checkpoints/*.git/objects/??/*")
    return b"".join(zlib.decompress(each.read_bytes()) for each in objects).decode(errors="replace")


@pytest.mark.parametrize("repository", [False, True])
async def test_a_rewind_brings_back_every_byte_mode_and_link_and_can_be_undone(terminal, project, repository):
    write_files(
        project,
        {
            ".gitattributes": "* text=auto eol=crlf ident filter=x\n*.u16 working-tree-encoding=UTF-16\n",
            "mixed.txt": b"\xef\xbb\xbfa\r\nb\nc\r$Id$\xe9",
            "plain.u16": "not UTF-16\n",
            'odd\n"name" *\udcff': "odd",
            "-rf": "",
            **dict.fromkeys(["secret", "run.sh", "file", "folder/inner", "locked/kept", "moved/a/b"], "old"),
        },
    )
    sh("chmod 600 secret; chmod 750 run.sh; chmod 555 locked; mkdir -m 700 -p empty/too; ln -s nowhere link")
    sh(f"git init -q; {GIT} commit -q --allow-empty -m Start" if repository else "true")
    before = picture_of(project)
    await terminal.send("Hello.")
    await terminal.bash(
        "echo new > mixed.txt; rm plain.u16 odd* ./-rf link file; rm -r folder empty; echo new > secret",
        "chmod 644 secret; chmod 700 run.sh; mkdir -p file new/deep; touch file/x folder link new/deep/y",
        "mv moved elsewhere; ln -s elsewhere moved; chmod 755 locked; echo new > locked/kept; chmod 500 locked new",
    )
    after = picture_of(project)
    assert await terminal.send("/rewind") == ["Hello."]
    assert picture_of(project) == before
    assert len(await terminal.send("/rewind undo")) == 2
    assert picture_of(project) == after
    await terminal.send("/rewind undo")
    assert picture_of(project) == before


async def test_the_users_repository_is_never_written_and_runs_nothing(terminal, project, monkeypatch):
    sh(f"git init -q; echo 1 > a; git add a; {GIT} commit -qm One; echo 2 > a; {GIT} stash -q; echo 3 > a; git add a")
    write_files(project.parent, {"hooks/reference-transaction": f"#!/bin/sh\ntouch {project.parent}/ran"})
    (script := project.parent / "hooks/reference-transaction").chmod(0o755)
    sh(f"git config core.fsmonitor {script}; git config --global core.hooksPath {script.parent}")
    sh("git config --global core.autocrlf true")
    monkeypatch.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(project / ".git/objects"))
    before = picture_of(project, without=())
    await terminal.bash("echo 4 > a; touch b")
    await terminal.send("/rewind")
    assert picture_of(project, without=()) == before
    assert not (project.parent / "ran").exists()


async def test_what_a_relocated_git_configuration_ignores_is_never_stored(terminal, project, home, monkeypatch):
    outside = project.parent
    write_files(outside, {"ignore": ".env\n", "gitconfig": f"[core]\nexcludesFile = {outside}/ignore\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(outside / "gitconfig"))
    write_files(project, {".env": "TOKEN-1", "a": "KEPT"})
    await terminal.bash("touch b")
    assert "KEPT" in stored_content(home) and "TOKEN-1" not in stored_content(home)


@pytest.mark.parametrize("repository", [False, True])
async def test_ignored_files_are_left_alone_even_when_the_rules_change(terminal, project, home, repository):
    sh("git init -q" if repository else "true")
    write_files(
        project, {".gitignore": ".env\n*.log\n", ".env": "TOKEN-1", "logs/a.log": "1", "conf": "1", "x.swp": "1"}
    )
    write_files(home.parent, {".config/git/ignore": "*.swp\n"})
    await terminal.bash(
        "echo 2 | tee .env logs/a.log logs/new.py conf x.swp; printf 'conf\\nbuilt' > .gitignore; touch built"
    )
    await terminal.send("/rewind")
    assert {path: content for path, (_, content) in picture_of(project).items() if content is not None} == {
        ".gitignore": b".env\n*.log\n",
        **dict.fromkeys([".env", "logs/a.log", "conf", "x.swp"], b"2\n"),
        "built": b"",
    }
    assert "Left as they are: conf (ignored)." in terminal.told
    assert "TOKEN-1" not in stored_content(home)


async def test_a_folder_of_ignored_files_is_not_cleared_to_make_way(terminal, project):
    write_files(project, {".gitignore": "*.log", "out": "file"})
    await terminal.bash("rm out; mkdir out; echo kept > out/a.log")
    await terminal.send("/rewind")
    assert (project / "out/a.log").read_text() == "kept\n"
    assert "out (a folder of ignored files is in the way)" in terminal.told


async def test_tracked_files_and_those_of_nested_repositories_are_covered(terminal, project):
    write_files(project, {".gitignore": "*.gen", "a.gen": "1", "inner/b": "1", "inner/.gitignore": "c", "inner/c": "1"})
    sh("git init -q; git add -f a.gen; git -C inner init -q")
    await terminal.bash(f"echo 2 | tee a.gen inner/b inner/c; cd inner; git add b; {GIT} commit -qm Two")
    await terminal.send("/rewind")
    assert [(project / name).read_text() for name in ("a.gen", "inner/b", "inner/c")] == ["1", "1", "2\n"]
    assert sh("git -C inner log --format=%s") == "Two\n"


async def test_large_and_special_files_are_left_alone_and_named(terminal, project):
    write_files(project, {"big": "x" * 200, "grows": "1"})
    os.mkfifo(project / "pipe")
    small = {"settings": {"checkpoints.max_file_bytes": 100}}
    await terminal.bash("echo shrunk > big; seq 100 > grows", **small)
    assert "leave out files over 100 bytes (checkpoints.max_file_bytes): big" in terminal.told
    await terminal.send("/rewind", **small)
    assert "big (too large), grows (too large)" in terminal.told
    assert (project / "big").read_text() == "shrunk\n" and (project / "pipe").is_fifo()


async def test_an_export_outlasts_a_rewind_and_its_undoing(terminal, project):
    await terminal.send("Hello.")
    await terminal.send("/export early.html")
    await terminal.bash("mkdir new; echo '<!doctype html>' > new/work.html")
    for name in ("early.html", "new/late"):
        await terminal.send(f"/export {name}")
    before = picture_of(project)
    await terminal.send("/rewind")
    assert picture_of(project) == {path: each for path, each in before.items() if path != "new/work.html"}
    assert "Left as they are: early.html (export), new/late (export)." in terminal.told
    await terminal.send("/rewind undo")
    assert picture_of(project) == before


async def test_a_change_that_keeps_the_size_and_the_time_is_seen(terminal, project):
    sh("echo 0 > a; touch -d 2001-01-01 a")
    for number in "123":
        await terminal.bash(f"echo {number} > a; touch -d 2001-01-01 a")
    for number in "210":
        await terminal.send("/rewind")
        assert (project / "a").read_text() == f"{number}\n"


async def test_a_rewind_reaches_any_prompt_label_or_branch_and_keeps_earlier_edits_by_hand(terminal, project):
    await terminal.bash("echo 1 > a")
    write_files(project, {"mine": "by hand"})
    await terminal.bash("echo 2 > a")
    await terminal.bash("echo 3 > a")
    await terminal.send("/label three")
    assert await terminal.send("/rewind 2") == ["echo 1 > a"]
    assert sh("cat a mine") == "1\nby hand"
    await terminal.bash("echo other > a")
    assert len(await terminal.send("/rewind three")) == 3
    assert sh("cat a") == "3\n"
    assert await terminal.send("/rewind 3") == [] and picture_of(project) == {}


async def test_only_a_turn_that_can_change_things_takes_a_checkpoint(terminal, home):
    await terminal.send("Look.", call("read", file_path="a"))
    await terminal.send("Not allowed.", call("bash", command="rm a"), deny=["bash(rm *)"])
    await terminal.bash("touch a", interactive=False)
    await terminal.bash("touch a", settings={"checkpoints.enabled": False})
    assert not (home / "checkpoints").exists()
    await terminal.send("Two in one turn.", [call("write", file_path=name, content="") for name in "bc"])
    assert len(await terminal.checkpoints()) == 1


async def test_a_rewind_that_cannot_be_right_changes_nothing(terminal, project, home, tmp_path):
    await terminal.bash("echo 1 > a", interactive=False)
    await terminal.bash("echo 2 > a")
    stored = await terminal.host.store.read(terminal.session)
    for arguments, error in {
        "2": "bash ran with no checkpoint",
        "3": "this branch has 2 prompts",
        "0": "Cannot go back 0",
        "undo": "no rewind to undo",
        "nowhere": "no entry or label 'nowhere'",
    }.items():
        with pytest.raises(ConfigError, match=error):
            await terminal.send(f"/rewind {arguments}")
    assert await terminal.host.store.read(terminal.session) == stored
    (tmp_path / "other").mkdir()
    with pytest.raises(ConfigError, match="another folder"):
        await terminal.send("/rewind", fork=True, cwd=tmp_path / "other")
    async with Host(home=home, store=home / "sessions", extra_plugins=[PreBranch.on(lambda: Deny("No."))]) as host:
        with pytest.raises(RunBlockedError):
            await host.run(Agent(model=FakeModel([])), "/rewind", session=terminal.session, commands=True)
    shutil.rmtree(home / "checkpoints")
    with pytest.raises(ConfigError, match="no longer stored"):
        await terminal.send("/rewind")
    assert sh("cat a") == "2\n"


async def test_a_tree_past_the_limit_or_a_missing_git_costs_one_warning_and_the_run_goes_on(
    terminal, project, monkeypatch
):
    write_files(project, dict.fromkeys("abc", ""))
    await terminal.bash("touch d", "touch e", settings={"checkpoints.max_files": 2})
    assert terminal.told.count("has over 2 files not ignored (checkpoints.max_files)") == 1
    monkeypatch.setenv("PATH", "/nowhere")
    await terminal.send("Go.", call("write", file_path="f", content=""))
    assert "git is not installed" in terminal.told and (project / "f").exists()


async def test_hookhosts_own_folder_is_not_rewound_when_it_is_in_the_tree(project):
    async with Host(home=project / "own", store=project / "log") as host:
        terminal = Terminal(host, [])
        await terminal.bash("touch a")
        await terminal.send("/rewind")
        assert await terminal.send("/rewind undo") == ["touch a"]


async def test_a_host_with_no_home_needs_to_be_told_where(tmp_path, project):
    async with Host() as host:
        terminal = Terminal(host, [])
        with pytest.raises(ConfigError, match=r"set checkpoints\.folder"):
            await terminal.send("Go.", settings={"checkpoints.enabled": True})
        settings = {"checkpoints.folder": str(tmp_path / "kept")}
        await terminal.bash("touch a", settings=settings)
        await terminal.send("/rewind", settings=settings)
    assert picture_of(project) == {}


async def test_sessions_share_a_store_at_once_and_a_killed_git_blocks_nothing(terminal, home):
    await terminal.bash("touch a")
    (next(home.glob("checkpoints/*.git")) / "cache.lock").touch()
    others = [Terminal(terminal.host, []) for _ in range(4)]
    await asyncio.gather(*(each.bash("true") for each in others))
    assert [len(await each.checkpoints()) for each in others] == [1] * 4


async def test_deleting_a_session_removes_its_checkpoints_but_not_its_forks(terminal, project, home):
    write_files(project, {"a": "SHARED"})
    await terminal.bash("echo 1 > a")
    original = terminal.session
    await terminal.send("Fork.", fork=True)
    await Terminal(terminal.host, []).bash("echo PRIVATE > a", "echo 2 > a", session=original)
    assert "PRIVATE" in stored_content(home)
    await terminal.host.delete_sessions([original])
    assert "PRIVATE" not in stored_content(home)
    await terminal.send("/rewind 2")
    assert sh("cat a") == "SHARED"
    await terminal.host.delete_sessions([terminal.session])
    assert not list(home.glob("checkpoints/*.git"))


def test_on_the_command_line_they_are_off_until_switched_on(cli, server, project, home):
    server.reply(Call("bash", {"command": "echo 1 > a"}), "One.", Call("bash", {"command": "echo 2 > a"}), "Two.")
    id = session_id(cli("run", "A"))
    assert not (home / "checkpoints").exists()
    cli("run", "-c", "--set", "checkpoints.enabled=true", "B")
    assert 'Went back to before "B"\nRestored a.' in cli("run", "-c", "/rewind").stderr
    assert sh("cat a") == "1\n"
    cli("sessions", "delete", id)
    assert not list(home.glob("checkpoints/*.git"))
