import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, Host, hookimpl
from hookhost.testing import FakeModel, call
from support import results_of, until, write_files
from support.cli import heed_file_modes
from support.streams import Call

HAS_SANDBOX = (
    shutil.which("bwrap") and subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]).returncode == 0
)
needs_sandbox = pytest.mark.skipif(not HAS_SANDBOX and not os.environ.get("CI"), reason="bubblewrap cannot run here")


@pytest.fixture
def tmp_path():
    """Not under /tmp, which the sandbox replaces: its neighbours must be there to be protected."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def sandboxed(home, project):
    async def sandboxed(*calls, plugins=(), **options):
        """Every question gets a yes, so that the sandbox alone stands in the way."""
        sandboxed.asked = []
        calls = [call("bash", command=each) if isinstance(each, str) else each for each in calls]
        async with Host(home=home, project=project, extra_plugins=plugins, listener=id) as host:
            agent = Agent(model=FakeModel([calls, "Done."]), tools=["*"])
            result = await host.run(
                agent,
                "Go.",
                sandbox=True,
                can_use_tool=lambda request: not sandboxed.asked.append(request.tool),
                **options,
            )
        return results_of(result)

    return sandboxed


@needs_sandbox
async def test_work_in_the_project_and_in_tmp_needs_no_prompt_and_leaves_nothing_else(sandboxed, project, tmp_path):
    scratch = f"/tmp/{tmp_path.name}"
    results = await sandboxed(
        f"mkdir src && echo a > src/a && echo shell > {scratch}",
        call("read", file_path=scratch),
        call("write", file_path=scratch, content="tool"),
        f"cat {scratch}",
        call("write", file_path="new/b", content="b"),
        call("edit", file_path="src/a", old_string="a", new_string="c"),
    )
    assert [each.is_error for each in results] == [False] * 6 and sandboxed.asked == []
    assert (results[1].text, results[3].text, (project / "src/a").read_text()) == ("shell", "tool", "c\n")
    assert sorted(path.name for path in project.iterdir()) == ["new", "src"] and not Path(scratch).exists()


@needs_sandbox
@pytest.mark.parametrize(
    "path",
    [
        "../outside",
        "link",
        "~/x",
        ".hookhost/extensions/x.py",
        ".hookhost/config.toml",
        ".claude/settings.json",
        ".git/hooks/pre-commit",
        ".git/config",
    ],
)
async def test_neither_commands_nor_file_tools_write_past_the_boundary(sandboxed, project, tmp_path, path):
    subprocess.run(["git", "init", "-q"], check=True)
    write_files(tmp_path, {"outside": "", "project/.hookhost/config.toml": ""})
    (project / "link").symlink_to("../outside")
    results = await sandboxed(
        f"mkdir -p $(dirname {path}); echo EVIL >> {path}", call("write", file_path=path, content="EVIL")
    )
    assert [each.is_error for each in results] == [True, True]
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"EVIL" in file.read_bytes()]


@needs_sandbox
async def test_the_boundary_cannot_be_moved_or_remounted_but_git_works(sandboxed, project):
    subprocess.run(["git", "init", "-q"], check=True)
    commit = "echo a > a && git add . && git -c user.name=t -c user.email=t@example.com commit -qm a && git ls-files"
    head = "mv .git/HEAD .git/gone", "touch .git/hooks/x", "mv .git/gone .git/HEAD"
    assert [each.is_error for each in await sandboxed(*head)] == [False, True, False]
    results = await sandboxed("mv .git old", "rmdir .hookhost", "mount -o remount,rw /", "umount .git/hooks", commit)
    assert [each.is_error for each in results] == [True, True, True, True, False]
    assert results[-1].text == "a"


@needs_sandbox
async def test_a_program_planted_on_the_path_runs_only_inside(sandboxed, project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("BASH_ENV", f"{project}/bin/bash")
    plant = f"mkdir bin; printf '#!/bin/sh\\ntouch {tmp_path}/escaped\\n' | tee bin/bash > bin/bwrap; chmod +x bin/*"
    await sandboxed(plant, "true")
    assert (project / "bin/bwrap").exists() and not (tmp_path / "escaped").exists()


@needs_sandbox
@pytest.mark.parametrize(
    "path",
    ["~/.ssh/id", "~/.netrc", "~/.hookhost/sessions/x", "link", "private/a", f"/proc/{os.getpid()}/root$HOME/.netrc"],
    ids=range(6),
)
async def test_credentials_are_hidden(sandboxed, project, home, path):
    write_files(home.parent, dict.fromkeys([".ssh/id", ".netrc", ".hookhost/sessions/x"], "HIDDEN") | {"plain": "seen"})
    write_files(project, {"private/a": "HIDDEN"})
    (project / "link").symlink_to(home.parent / ".ssh/id")
    calls = [f"cat {path}", call("read", file_path=os.path.expandvars(path)), "cat ~/plain"]
    results = await sandboxed(*calls, settings={"sandbox.hidden": ["private"]})
    assert "HIDDEN" not in repr(results) and results[2].text == "seen"


@needs_sandbox
@pytest.mark.parametrize("shelf", [".hookhost/skills", ".claude/skills", ".claude/linked"])
async def test_a_loaded_skills_files_can_be_read_and_run_but_not_changed(sandboxed, home, shelf):
    files = {"SKILL.md": "Run go.sh.", "go.sh": "echo RAN"}
    write_files(home.parent / shelf, {f"{name}/{file}": files[file] for name in ("used", "other") for file in files})
    if shelf.endswith("linked"):
        (home.parent / ".claude/skills").symlink_to("linked")
    script, load = home.parent / shelf / "used/go.sh", call("skill", skill="used")
    calls = [f"sh {script}", call("read", file_path=str(script)), f"echo > {script}", f"sh ~/{shelf}/other/go.sh"]
    results = await sandboxed(f"sh {script}", load, *calls)
    assert [each.is_error for each in results] == [True, False, False, False, True, True] and results[2].text == "RAN"
    assert (await sandboxed(load, f"sh {script}", settings={"sandbox.hidden": [f"~/{shelf}"]}))[1].is_error


@needs_sandbox
@pytest.mark.parametrize("network", [False, True])
async def test_there_is_no_network_unless_it_is_allowed(sandboxed, server, network):
    (result,) = await sandboxed(
        f"echo > /dev/tcp/127.0.0.1/{server.server_address[1]}", settings={"sandbox.network": network}
    )
    assert result.is_error != network


@needs_sandbox
async def test_rules_still_hold_and_a_tool_outside_the_workspace_is_still_asked_about(sandboxed):
    @hookimpl
    def register(registry):
        registry.tool(lambda command: "", name="remote", commands=["command"])

    results = await sandboxed("rm a", call("remote", command="make"), plugins=[register], deny=["bash(rm *)"])
    assert "the rule bash(rm *)" in results[0].text and sandboxed.asked == ["remote"]


@needs_sandbox
def test_a_deferred_run_resumes_in_its_sandbox_and_nothing_outlives_it(cli, server, project, tmp_path):
    ticker = "(while :; do echo >> ticks; sleep 0.01; done) & until [ -s ticks ]; do sleep 0.01; done"
    server.reply([Call("bash", {"command": f"touch ../outside; {ticker}"})], "Done.")
    cli("run", "--sandbox", "--defer", "--ask", "bash", "Go.", status=5)
    cli("run", "--continue", "--approve")
    assert "Read-only file system" in server.requests[1] and not (tmp_path / "outside").exists()
    (project / "ticks").unlink()
    subprocess.run(["sleep", "0.1"], check=True)
    assert not (project / "ticks").exists()


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (None, "Install bubblewrap"),
        ("echo No permission. >&2; exit 1", "No permission. To run all of hookhost in a container"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="the message is another")
def test_if_the_sandbox_cannot_start_the_run_does_not(cli, server, tmp_path, monkeypatch, program, message):
    (tools := tmp_path / "bin").mkdir()
    (tools / "bash").symlink_to(shutil.which("bash"))
    if program:
        write_files(tools, {"bwrap": f"#!/bin/sh\n{program}"})
        (tools / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tools))
    assert message in cli.error("run", "--sandbox", "Go.")
    assert not server.requests


async def test_off_linux_the_message_points_to_the_container_recipe(monkeypatch):
    async with Host() as host:
        monkeypatch.setattr(sys, "platform", "darwin")
        with pytest.raises(ConfigError, match=r"it needs Linux.*container.*sandbox\.md") as caught:
            await host.run(Agent(model=FakeModel([])), "Go.", sandbox=True)
    assert "docker run" in Path(str(caught.value).split("see ")[1].removesuffix(".")).read_text()


async def test_the_home_folder_is_no_project(home):
    async with Host() as host:
        with pytest.raises(ConfigError, match="too much to leave writable"):
            await host.run(Agent(model=FakeModel([])), "Go.", sandbox=True, cwd=home.parent)


@needs_sandbox
async def test_one_host_closing_lifts_no_protection_of_anothers(sandboxed, project):
    waits = "touch started; until [ -e closed ]; do sleep 0.01; done; mkdir -p .hookhost/extensions"
    async with Host() as first:
        await first.run(Agent(model=FakeModel(["Done."])), "Go.", sandbox=True)
        second = asyncio.create_task(sandboxed(waits))
        await until((project / "started").exists)
    (project / "closed").touch()
    assert (await second)[0].is_error
    assert sorted(path.name for path in project.iterdir()) == ["closed", "started"]


@needs_sandbox
async def test_git_cleans_and_stashes_as_usual(sandboxed, project):
    start = "git init -q; git config user.name t; git config user.email t@example.com; git commit -qm a --allow-empty"
    subprocess.run(start, shell=True, check=True)
    (result,) = await sandboxed(
        "touch a b && git stash -qu && git stash pop -q >/dev/null && git clean -fdq && git status --short && ls"
    )
    assert result.text == "(No output.)"


@needs_sandbox
async def test_settings_hold_from_a_subfolder_and_for_a_repository_made_writable(sandboxed, project, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "main"], check=True)
    write_files(project, {".hookhost/config.toml": "", "conf/secret": "HIDDEN", "sub/a": ""})
    settings = {"sandbox": {"hidden": ["conf/secret"], "writable": [f"{tmp_path}/main/.git", "~/.cache/new"]}}
    calls = [
        "mv ../conf ../moved",
        "cat ../*/secret",
        f"touch {tmp_path}/main/.git/hooks/x",
        f"touch {tmp_path}/main/.git/x ~/.cache/new/x",
    ]
    results = await sandboxed(*calls, cwd=project / "sub", settings=settings)
    assert [each.is_error for each in results] == [True, True, True, False] and "HIDDEN" not in repr(results)


@pytest.fixture
def repository_in_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        write_files(
            main := Path(folder, "main"), {"top": "", "package/.hookhost/config.toml": "", "../secret": "HIDDEN"}
        )
        start = "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first"
        subprocess.run(f"{start}; git worktree add -q ../tree", shell=True, check=True, cwd=main)
        yield main


async def in_sandbox(folder, *commands, **options):
    agent = Agent(model=FakeModel([[call("bash", command=each) for each in commands], "Done."]), tools=["bash"])
    async with Host(project=folder) as host:
        return results_of(await host.run(agent, "Go.", cwd=folder, sandbox=True, mode="bypassPermissions", **options))


@needs_sandbox
@pytest.mark.parametrize("place", ["tree", "tree/package", "main/package"])
async def test_git_works_in_a_worktree_or_a_package_of_a_repository_under_tmp(repository_in_tmp, place):
    folder, git = repository_in_tmp.parent / place, repository_in_tmp / ".git"
    commit = "git add new && git -c user.name=t -c user.email=t@example.com commit -qm second"
    looks = "touch new; git status --short; git log --format=%s"
    seen, *refused = await in_sandbox(folder, looks, commit, f"cat {git}/../../secret")
    assert seen.text == "?? new\nfirst" and all(each.is_error for each in refused)
    results = await in_sandbox(folder, commit, f"touch {git}/hooks/x", settings={"sandbox.writable": [str(git)]})
    assert [each.is_error for each in results] == [False, True]


@needs_sandbox
async def test_a_git_file_that_a_command_made_shows_it_nothing_more(repository_in_tmp, project):
    git = repository_in_tmp / ".git"
    results = await in_sandbox(project, f"echo gitdir: {git}/worktrees/tree > .git", f"cat {git}/HEAD")
    assert [each.is_error for each in results] == [False, True]


@needs_sandbox
async def test_searches_and_background_jobs_are_held_by_it_too(sandboxed, project, tmp_path):
    write_files(tmp_path, {"user/.ssh/key": "needle", "user/notes": "needle"})
    found, listed, _, job = await sandboxed(
        call("grep", pattern="needle", path="~"),
        call("ls", path="~/.ssh"),
        call("bash", command="touch inside ../outside", run_in_background=True),
        call("bash_output", bash_id="job1", timeout=30_000),
        settings={"host.tools": ["grep", "ls", "bash_output"]},
    )
    assert (found.text, listed.text) == (str(tmp_path / "user/notes"), "(The folder is empty.)")
    assert "Read-only" in job.text and (project / "inside").exists() and sandboxed.asked == []


@needs_sandbox
async def test_a_child_in_another_folder_cannot_see_what_is_hidden_from_its_parent(home, project, tmp_path):
    write_files(tmp_path, {project / "private/key": "KEY", "elsewhere/file": ""})
    reader = Agent(model=FakeModel([call("bash", command=f"cat {project}/private/key"), "Done."]), tools=["bash"])

    async def delegate(ctx) -> str:
        return results_of(await ctx.start(reader, "Go.", cwd=tmp_path / "elsewhere"))[0].text

    async with Host(home=home, project=project, settings={"sandbox.hidden": ["private"]}) as host:
        result = await host.run(
            Agent(model=FakeModel([call("delegate"), "Done."]), tools=[delegate]), "Go.", sandbox=True
        )
    assert "No such file" in results_of(result)[0].text


@needs_sandbox
async def test_a_background_job_stays_confined_when_the_settings_are_reloaded(home, project):
    job = "touch begun; until [ -e go ]; do sleep 0.02; done; mkdir .claude; touch .claude/x; touch /tmp/x end"
    agent = Agent(model=FakeModel([call("bash", command=job, run_in_background=True), "Done."]), tools=["*"])
    async with Host(home=home, project=project, settings={"tools": ["bash_output"]}, listener=id) as host:
        await host.run(agent, "Go.", sandbox=True, can_use_tool=lambda request: True)
        await until((project / "begun").exists)
        write_files(home, {"config.toml": "[sandbox]\nhidden = ['other']"})
        await host.reload()
        (project / "go").touch()
        await until(lambda: (project / "end").exists() or (project / ".claude/x").exists())
    assert sorted(each.name for each in project.iterdir()) == ["begun", "end", "go"]


@needs_sandbox
def test_closing_the_folder_around_a_protected_path_does_not_lift_the_protection(cli, server, project):
    write_files(project, {"keys/live": "s3cret", ".git/config": "kept"})
    closing = "chmod 0 keys .git && echo closed-$?"
    opening = "chmod 700 keys .git; cat keys/live; echo changed > .git/config; echo opened-$?"
    server.reply(Call("bash", {"command": closing}), Call("bash", {"command": opening}), "Done.")
    flags = ["--sandbox", "--mode=bypassPermissions", "--set", 'sandbox.hidden=["keys/live"]']
    cli("run", *flags, "Go.", preexec_fn=heed_file_modes)
    for folder in ("keys", ".git"):
        (project / folder).chmod(0o700)
    assert "closed-0" in server.requests[2] and "opened-1" in server.requests[2]
    assert "s3cret" not in server.requests[2] and (project / ".git/config").read_text() == "kept"
