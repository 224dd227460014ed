"""With hundreds of files, a start goes by their times. It must notice all that reading them would."""

import os
import shutil
import time

import pytest

from hookhost import Agent, ConfigError, Host
from hookhost.testing import FakeModel
from hookhost.trust.project import open_project
from support import write_files

SKILL = ".claude/skills/a/SKILL.md"
SCRIPT = ".claude/skills/a/scripts/run.py"


@pytest.fixture
def large(project, home):
    files = {f".claude/skills/a/pages/{number}.md": "Page." for number in range(200)}
    files |= {SKILL: "Approved.", SCRIPT: "approved", ".claude/skills/a/plain": "", "shared/one/b/SKILL.md": "B."}
    write_files(project, files | {"shared/two/b/SKILL.md": "C."})
    (project / "shared/now").symlink_to("one")
    (project / ".claude/skills/b").symlink_to("../../shared/now/b")
    (project / ".claude/later").symlink_to("../later")
    opened = open_project(project, home)
    opened.approvals.grant(opened.snapshot)
    return project


@pytest.fixture
def settled(monkeypatch):
    now = time.time
    time.sleep(0.02)  # the kernel's own clock for files moves in steps
    monkeypatch.setattr(time, "time", lambda: now() + 60)


def copies(home):
    return list(home.glob("trust/*.copy"))


def edit_unseen(path):
    before = path.stat()
    path.write_text(path.read_text().swapcase())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(path, target):
    path.unlink()
    path.symlink_to(target)


CHANGES = {
    "same size and mtime": lambda root: edit_unseen(root / SCRIPT),
    "a new file": lambda root: write_files(root, {".claude/skills/a/scripts/more.sh": ""}),
    "a new folder at the top": lambda root: write_files(root, {".agents/skills/c/SKILL.md": "C."}),
    "a removed file": lambda root: (root / SCRIPT).unlink(),
    "made executable": lambda root: (root / ".claude/skills/a/plain").chmod(0o755),
    "a link's target": lambda root: edit_unseen(root / "shared/one/b/SKILL.md"),
    "a link on the way": lambda root: relink(root / "shared/now", "two"),
    "a target that appears": lambda root: write_files(root, {"later/run.sh": ""}),
    "moved out of the project": lambda root: (root / "shared").symlink_to(shutil.move(root / "shared", root.parent)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_kind_of_change_is_noticed(large, home, settled, change):
    assert open_project(large, home).trusted and copies(home)
    CHANGES[change](large)
    assert open_project(large, home).trust == "changed"
    assert not copies(home)


def test_files_that_have_only_just_changed_are_read_every_time(large, home):
    edit_unseen(large / SCRIPT)
    edit_unseen(large / SCRIPT)
    assert open_project(large, home).trusted and not copies(home)


def test_a_copy_gives_the_approved_bytes_even_after_a_change(large, home, settled):
    read = open_project(large, home).snapshot
    (copy,) = copies(home)
    made = copy.stat().st_ino, copy.stat().st_mtime_ns
    kept = open_project(large, home).snapshot
    assert (copy.stat().st_ino, copy.stat().st_mtime_ns) == made
    edit_unseen(large / SKILL)
    assert open_project(large, home).trust == "changed"
    assert kept == read and kept.under(".claude/skills").text("A/skill.md") == "Approved."


@pytest.mark.parametrize("harm", [lambda old: old[:-1], lambda old: old[:50], lambda old: b"[]", lambda old: b""])
def test_a_damaged_copy_is_made_again_and_revoking_removes_it(large, home, settled, harm):
    read = open_project(large, home).snapshot
    (copy,) = copies(home)
    copy.write_bytes(harm(whole := copy.read_bytes()))
    opened = open_project(large, home)
    assert opened.snapshot == read and copy.read_bytes() == whole
    opened.approvals.revoke()
    assert open_project(large, home).trust == "untrusted" and not copies(home)


async def test_a_changed_project_stops_a_host_and_the_users_own_skills_follow_their_files(large, home, settled):
    write_files(home, {f"commands/{number}.md": "Old." for number in range(200)})
    time.sleep(0.02)

    async def expanded():
        async with Host(home=home, project=large) as host:
            return (await host.run(Agent(model=FakeModel(["Hi."])), "/7", commands=True)).messages[0].text

    assert [await expanded(), await expanded(), len(copies(home))] == ["Old.", "Old.", 2]
    edit_unseen(home / "commands/7.md")
    assert await expanded() == "oLD."
    edit_unseen(large / SCRIPT)
    with pytest.raises(ConfigError, match="changed"):
        await expanded()
