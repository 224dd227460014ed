import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import zipfile

import pytest

from hookhost import ConfigError, Host
from support import write_files
from support.cli import COMMAND

TOOL = "from hookhost import hookimpl\n@hookimpl\ndef register(registry):\n    registry.tool(lambda: 1, name='read')"


def test_a_new_package_is_typed_and_passes_its_tests_whatever_its_name(cli, project, cache):
    names = ["My-Plugin", "class"]
    for name in names:
        cli("plugins", "new", name)
    assert "so the plugin is named my-permissions" in cli("plugins", "new", "permissions").stdout
    names.append("permissions")

    assert "9 passed" in cli("plugins", "test", "-q", *names).stdout
    mypy = [sys.executable, "-P", "-m", "mypy", "--strict", "--cache-dir", cache.mkdir("mypy"), *names]
    assert "no issues found in 6 source files" in subprocess.run(mypy, capture_output=True, text=True).stdout
    together = cli("plugins", *(f"--dev={name}" for name in names))
    assert (together.stdout.count("(dev: "), together.stderr) == (3, "")
    assert "[replaced]" not in together.stdout
    assert tomllib.loads((project / "class/pyproject.toml").read_text())["project"]["dependencies"] == []


def test_plugins_test_gives_pytests_status_or_says_how_to_get_pytest(cli, project, monkeypatch):
    write_files(project, {"test_it.py": "def test_it(kit): assert not kit", "pytest.py": "raise SystemExit(0)"})
    assert "1 failed" in cli("plugins", "test", status=1).stdout

    write_files(project, {"hiding/sitecustomize.py": "import sys; sys.modules['pytest'] = None"})
    monkeypatch.setenv("PYTHONPATH", str(project / "hiding"))
    assert cli.error("plugins", "test").endswith("hookhost plugins install pytest")


def test_a_new_extension_goes_to_the_projects_root_and_loads(cli, project):
    write_files(project, {".git/HEAD": "", "deep/file": ""})
    cli("plugins", "new", "--local", "House-Rules", cwd=project / "deep")
    cli("trust", "--yes")
    assert "house_rules  (project: .hookhost/extensions/house_rules.py)\n" in cli("plugins").stdout


def test_new_never_overwrites_or_leaves_the_folder(cli, project):
    write_files(project, {"team/mine": "Mine.", ".hookhost/extensions/Team/__init__.py": ""})
    before = set(project.parent.rglob("*"))
    assert "exists already" in cli.error("plugins", "new", "team")
    assert "exists already" in cli.error("plugins", "new", "--local", "team")
    assert "cannot name a plugin" in cli.error("plugins", "new", "../out")
    assert set(project.parent.rglob("*")) == before


def test_install_and_remove_change_hookhosts_own_environment(tmp_path, project):
    """As `uv tool` leaves it: with a receipt, and without pip."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv"], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    write_files(site, {"ours.pth": f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"})
    write_files(venv, {"uv-receipt.toml": '[tool]\nrequirements = [{ name = "hookhost" }]\n'})
    write_files(project, {"pip.py": "raise SystemExit('The project ran.')", "uv.toml": "not = 'obeyed'"})

    def hookhost(*arguments, status=0):
        env = os.environ | {"PATH": f"{COMMAND.parent}:{os.defpath}"}
        command = [venv / "bin/python", COMMAND, "plugins", *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def receipt():
        return tomllib.loads((venv / "uv-receipt.toml").read_text())["tool"]["requirements"][1:]

    said = hookhost("install", "--no-index", wheel("faulty", "def broken(:"), wheel("clashing", TOOL), status=1)
    assert "faulty.py:1: SyntaxError" in said
    assert "hookhost plugins remove faulty-plugin" in said
    assert "coding and clashing-plugin both register the tool read" in said
    assert "Installed plain 1.0, which holds no hookhost plugin." in hookhost("install", wheel("plain", None))
    assert "Installed plain 1.0" in hookhost("install", "--force-reinstall", wheel("plain", None))
    said = hookhost("remove", "Faulty_Plugin", "clashing")
    assert "Removed faulty 1.0, with the plugin faulty-plugin." in said
    assert receipt() == [{"name": "plain", "path": str(project / "plain-1.0-py3-none-any.whl")}]
    assert [each.name for each in site.glob("*.dist-info")] == ["plain-1.0.dist-info"]


def wheel(name, plugin):
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[hookhost]\n{name}-plugin = {name}\n" if plugin else "",
        "RECORD": "",
    }
    files = {f"{name}-1.0.dist-info/{path}": text for path, text in files.items()} | {f"{name}.py": plugin or ""}
    files[f"{name}-1.0.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(f"{name}-1.0-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"./{archive.filename}"


def test_pipx_is_told_of_what_comes_and_goes(tmp_path):
    from hookhost.cli.packages import environment, receipts

    main = {"package": "hookhost", "apps": ["hookhost"], "pinned": True, "lock_file": {"__Path__": "/lock"}}
    metadata = {"main_package": main, "injected_packages": {"Old_One": {}, "kept": {}}}
    write_files(tmp_path, {"pipx_metadata.json": json.dumps(metadata)})
    source = {
        "url": "https://example.com/r",
        "vcs_info": {"vcs": "git", "requested_revision": "v1"},
        "subdirectory": "a",
    }
    receipts.update(tmp_path, [environment.Distribution("team", "1.0", (), frozenset(), source, 0)], ["old-one"])
    injected = json.loads((tmp_path / "pipx_metadata.json").read_text())["injected_packages"]
    assert list(injected) == ["kept", "team"]
    team = injected["team"]
    assert team["package_or_url"] == "git+https://example.com/r@v1#subdirectory=a"
    assert (team["apps"], team["pinned"], team["lock_file"]) == ([], False, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("remove HookHost", "does not remove itself"),
        ("remove pydantic", "hookhost needs it"),
        ("remove limits skils", "Did you mean skills?"),
        ("remove mine", "delete"),
        ("install team", "write ./team"),
    ],
)
def test_a_harmful_or_mistaken_request_changes_nothing(cli, home, project, monkeypatch, arguments, message):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    write_files(home, {"extensions/mine.py": ""})
    write_files(project, {"team/pyproject.toml": ""})
    assert message in cli.error("plugins", *arguments.split())
    assert not (home / "config.toml").exists()


@pytest.mark.parametrize(
    "config", ["# Mine.\n[permissions]\nmode = 'plan'\n", "\ufeff# Mine.\r\n[host]\r\ndisable = 'tools'"]
)
def test_a_bundled_plugin_is_disabled_and_can_be_had_back(cli, home, config):
    write_files(home, {"config.toml": config})
    cli("plugins", "remove", "limits")
    assert "limits)  [disabled]" in cli("plugins").stdout
    cli("plugins", "install", "limits")
    text = (home / "config.toml").read_text()
    assert "# Mine." in text
    assert "limits" not in text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", "odd.py:1: SyntaxError"),
        ("import time\ntime.sleep(600)", "odd.py:2: it was still loading after 0.3 s"),
        ("import sys\nsys.exit(0)", "odd.py:2: SystemExit"),
        ("import asyncio\nraise asyncio.CancelledError", "odd.py:2: CancelledError"),
        ("HOOKHOST_API = 99", "written for plugin API 99"),
        (TOOL, "both register the tool read"),
    ],
)
async def test_an_installed_plugin_that_cannot_load_is_named(tmp_path, monkeypatch, source, message):
    info = {"METADATA": "Name: odd\nVersion: 1\n", "entry_points.txt": "[hookhost]\nculprit = odd\n"}
    write_files(
        tmp_path / "site", {"odd.py": source} | {f"odd-1.dist-info/{path}": text for path, text in info.items()}
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    host = Host(plugins=["culprit", "coding"], settings={"load_deadline": 0.3 if "sleep" in source else 60})
    with pytest.raises(ConfigError) as raised:
        await host.__aenter__()
    sys.modules.pop("odd", None)
    assert message in str(raised.value) and "culprit" in str(raised.value)
