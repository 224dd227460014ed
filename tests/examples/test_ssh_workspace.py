"""No ssh server takes part: the fixture `ssh` is a stand-in that runs each command on this machine."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import is_running, wait_until


@pytest.fixture
def remote(kit, ssh):
    kit.load("examples/ssh_workspace", "coding", settings={"ssh_workspace.host": "builder"})
    return kit


def test_a_command_runs_there_without_this_machines_variables(remote, monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    result = remote.call("bash", {"command": 'echo "$MACHINE:$PRIVATE:$(pwd)"; echo problem >&2; cat; exit 3'})
    assert result.text.splitlines() == ["Exit code 3", f"builder::{remote.project}", "problem"]


def test_files_are_written_edited_and_read_whatever_their_names(remote):
    name = "new folder/it's $(a) file"
    remote.call("write", {"file_path": name, "content": "one\n" * 100_000 + "two\n"})
    (file := remote.project / name).chmod(0o750)
    (remote.project / "link").symlink_to(file)
    remote.call("edit", {"file_path": "link", "old_string": "two", "new_string": "три"})
    assert remote.call("read", {"file_path": name, "offset": 100_001}).text == "три"
    assert (file.stat().st_mode & 0o777, list(file.parent.iterdir())) == (0o750, [file])


def test_failures_say_why(remote):
    assert "No such file on builder" in remote.call("read", {"file_path": "nothing"}).text
    assert "not a readable file" in remote.call("read", {"file_path": "."}).text
    assert "not a file" in remote.call("write", {"file_path": ".", "content": "x" * 500_000}).text
    remote.load("examples/ssh_workspace", "coding", settings={"ssh_workspace.host": "nowhere"})
    assert "Could not resolve" in remote.call("write", {"file_path": "a", "content": ""}).text


@pytest.mark.parametrize("rest", ["wait", "true"])
def test_what_a_command_started_ends_with_it(remote, rest):
    result = remote.call("bash", {"command": f"sleep 60 & echo $! > pid; {rest}", "timeout": 1500})
    assert ("timed out" in result.text) == (rest == "wait")
    wait_until(lambda: not is_running((remote.project / "pid").read_text()))


def test_the_package_installs(kit, ssh, tmp_path, monkeypatch, original_env, pytestconfig):
    source = shutil.copytree(pytestconfig.rootpath / "examples/ssh_workspace", tmp_path / "source")
    install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", tmp_path / "site"]
    subprocess.run([Path(sysconfig.get_path("scripts"), "uv"), *install, source], env=original_env, check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "hookhost_ssh_workspace", raising=False)
    kit.load("ssh_workspace", "coding", settings={"ssh_workspace.host": "builder"})
    assert kit.call("bash", {"command": "echo $MACHINE"}).text.strip() == "builder"
    assert Path(sys.modules["hookhost_ssh_workspace"].__file__).is_relative_to(tmp_path / "site")
