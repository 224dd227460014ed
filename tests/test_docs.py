"""The manual's examples run, and the names in it exist."""

import ast
import asyncio
import inspect
import json
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest

import hookhost
from hookhost import Context, Host, Registry
from hookhost.cli.app import command_for
from hookhost.events import PreToolUse
from hookhost.testing import Kit
from hookhost_plugins.terminal.themes import find_theme
from support import write_files
from support.streams import Call

ROOT = Path(__file__).resolve().parent.parent
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = {page: page.read_text() for page in [ROOT / "README.md", *MANUAL, ROOT / "examples/README.md"]}
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
SPANS = {page: set(re.findall(r"`([^`]+)`", FENCED.sub("", text))) for page, text in PAGES.items()}
QUOTED = set().union(*SPANS.values())

# What needs a person, a server, a download or an earlier session's id is only checked against the help.
RUNNABLE = re.compile(
    r"hookhost (run|doctor|skills|why|trust --yes|plugins new)\b(?!.*( ID | --sandbox|claude-sdk| --until))"
)


def blocks(language, page):
    return [code for kind, code in FENCED.findall(PAGES[page]) if kind == language]


def examples(language, pages=PAGES):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in pages
        for number, code in enumerate(blocks(language, page))
    ]


def example(language, page):
    return blocks(language, (ROOT / "docs" / page).resolve())[0]


def arguments_of(line):
    """Of the `hookhost` command in a line of shell, up to any pipe, redirection or comment."""
    words = shlex.shlex(line.partition("hookhost")[2], posix=True, punctuation_chars=True)
    words.whitespace_split = True
    found = list(words)
    return found[: next((place for place, word in enumerate(found) if word in ("|", "<", ">")), None)]


@pytest.fixture
def command(monkeypatch, capfd):
    """The command line in this process, since a process for each line of the manual would be slow."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hookhost", *arguments])
        with Path("/dev/null").open() as nothing:
            monkeypatch.setattr(sys, "stdin", nothing)
            status = command_for(list(arguments))()
        out, err = capfd.readouterr()
        assert not status, err
        return out

    return run


@pytest.fixture
def guard(project):
    """The plugin that several pages call team.py."""
    write_files(project, {"team.py": example("python", "plugins.md")})
    return project / "team.py"


def execute(code):
    module = types.ModuleType("example")
    outcome = eval(compile(code, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
    return module


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs_and_its_plugin_loads(code, kit):
    module = execute(code)
    if re.search(r"(?m)^@(hookimpl|\w+\.on\b)", code):
        kit.load(module, installed=True)
        assert kit.run(["Hi."]).done


@pytest.mark.parametrize("code", examples("python", [ROOT / "docs/testing.md"]))
def test_an_example_of_a_test_passes(code, home, project, tmp_path, guard, server, command):
    if recording := re.search(r'"(\S+\.jsonl)"', code):
        server.reply(Call("bash", {"command": "ls"}), "Done.")
        command("run", "Release it.")
        write_files(project, {recording[1]: next(home.glob("sessions/*/*.jsonl")).read_text()})
    (test,) = (value for name, value in vars(execute(code)).items() if name.startswith("test_"))
    with Kit(tmp_path / "inner", sources=project) as kit:
        if inspect.iscoroutine(outcome := test(kit)):
            asyncio.run(outcome)


@pytest.mark.parametrize("page", ["../README.md", "plugins.md"])
def test_the_first_guard_denies_only_a_force_push(page, kit):
    kit.load(execute(example("python", page)))
    forced, plain = (
        kit.fire(PreToolUse, tool="bash", input={"command": each}).verdict for each in ("git push --force", "git push")
    )
    assert (forced.decision, plain) == ("deny", None)


def test_the_example_of_a_front_end_runs(home, server, command):
    register = "\nfrom hookhost import hookimpl\n@hookimpl\ndef register(registry): registry.front_end('it', front_end)"
    write_files(home, {"extensions/it.py": example("python", "api.md") + register})
    server.reply("In parser.py.")
    assert command("it").split()[:2] == ["anthropic/claude-sonnet-5-6", "plan"]


@pytest.mark.parametrize("code", examples("toml", [ROOT / "README.md", *MANUAL]))
async def test_a_settings_example_is_valid(code, home):
    write_files(home, {"config.toml": code, "extensions/team.py": ""})
    async with Host(home=home):
        pass


async def test_the_examples_of_other_files_are_valid(home):
    write_files(
        home, {"themes/mine.toml": example("ini", "terminal.md"), "agents/a.md": example("markdown", "agents.md")}
    )
    async with Host(home=home) as host:
        ctx = host.context_for("terminal")
        assert find_theme("mine", ctx)
        assert list(ctx.agents["reviewer"].tools) == ["read", "grep", "glob"]
    assert json.loads(example("json", "acp.md"))["agent_servers"]["hookhost"]["args"] == ["acp"]


def runnable(page):
    lines = (line.rpartition("| ")[2] for code in blocks("sh", page) for line in code.splitlines())
    return [arguments_of(line) for line in lines if RUNNABLE.match(line)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if runnable(page)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_a_pages_commands_run_in_order(page, home, project, guard, server, command):
    server.default = "Done."
    commit = "git init -qb main && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m First"
    subprocess.run(commit, shell=True, check=True)
    write_files(
        home, {"config.toml": "memory.embedder = 'none'", "skills/review/SKILL.md": example("markdown", "skills.md")}
    )
    write_files(project, {"my_plugin.py": guard.read_text(), ".hookhost/config.toml": ""})
    (project / "examples").symlink_to(ROOT / "examples")
    command("trust", "--yes")
    if "--continue" in runnable(page)[0]:
        command("run", "Begin.")
    for arguments in runnable(page):
        command(*arguments)


def test_every_command_and_flag_in_the_manual_exists(command):
    listed = command("--help").partition("Commands:")[2]
    names = set(re.findall(r"(?m)^  (\w+(?: \w+)?)  ", listed))
    names |= {f"plugins {each}" for each in re.findall(r"(?m)^  (\w+)  ", command("plugins", "--help"))}
    flags = {name: set(re.findall(r"--[a-z][\w-]*", command(*name.split(), "--help"))) for name in names}
    groups = {name.split()[0] for name in names if " " in name}

    lines = [line for page in PAGES for code in blocks("sh", page) for line in code.splitlines()]
    shown = [each for each in (*lines, *QUOTED) if re.search(r"(^\s*|\| |=\S* )hookhost( |$)", each)]
    assert len(shown) > 80
    for line in shown:
        words = arguments_of(line) or ["terminal"]
        first = "terminal" if words[0].startswith(("-", "[")) or " " in words[0] else words[0]
        if first == "NAME" or words == ["rpc", "schema"]:
            continue
        name = " ".join(words[:2]) if first in groups and re.fullmatch("[a-z]+", "".join(words[1:2])) else first
        assert name in flags, line
        assert {word for word in words if word.startswith("--")} <= flags[name], line

    spans = set().union(*(SPANS[page] for page in PAGES if page.name != "performance.md"))  # which has scripts' flags
    alone = {flag for span in spans if span.startswith("--") for flag in re.findall(r"--[a-z][\w-]*", span)}
    assert alone - set().union(*flags.values()) <= {"--index-url"}  # pip's
    table = PAGES[ROOT / "docs/cli.md"]
    assert [name for name in names - {"terminal"} if not re.search(rf"`hookhost {name.split()[0]}\b", table)] == []
    assert [flag for flag in flags["run"] - {"--help"} if f"`{flag}" not in table] == []


async def test_every_setting_in_the_manual_exists():
    async with Host() as host:
        tables = {each.name: host.context_for(each.name).settings for each in host.generation.plugins}
    known = {name: type(value).model_fields for name, value in tables.items() if value is not None}
    named = [found.groups() for span in QUOTED if (found := re.fullmatch(r"([a-z]+)\.([a-z_]+)(?: = .*)?", span))]
    named = [(table, key) for table, key in named if table in known and key not in ("py", "md", "jsonl")]
    assert len(named) > 15
    assert [(table, key) for table, key in named if key not in known[table]] == []


def test_the_manual_has_every_public_name_and_no_other():
    text = "\n".join([*QUOTED, *(code for page in PAGES for code in blocks("python", page))])
    members = [name for kind in (Context, Registry) for name in dir(kind) if not name.startswith("_")]
    missing = {*hookhost.__all__, *members} - set(re.findall(r"\w+", text))
    assert missing <= {"supplied_by_host"}, "Add these to docs/api.md."
    for owner, kind in (("ctx", Context), ("registry", Registry)):
        assert {name for name in re.findall(rf"\b{owner}\.(\w+)", text) if not hasattr(kind, name)} <= {"plugin"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", PAGES[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", PAGES.get(target, "")))
        anchors = [re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-") for line in headings]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    index = PAGES[ROOT / "README.md"].partition("## Manual")[2]
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in index] == []


def test_the_event_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts/event_reference.py"], text=True)
    assert generated == (ROOT / "docs/events.md").read_text()
