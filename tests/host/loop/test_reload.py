import asyncio
import functools
import json
import shutil
import sys

import pytest
import watchfiles

from hookhost import Agent, ConfigError, Host, hookimpl
from hookhost.events import Allow, CacheBreak, Deny, Notification, PluginsReloaded, TrustRequest
from hookhost.testing import FakeModel, call
from support import of_type, results_of, until, write_files
from support.streams import Call

pytestmark = pytest.mark.usefixtures("unchecked")

SAYS = """
from hookhost import hookimpl
{imports}

@hookimpl
def register(registry):
    @registry.tool(name="{tool}", effect="read")
    def say() -> str:
        return {value}
"""
LIVES = """
import asyncio
from hookhost import hookimpl
from hookhost.events import HostShutdown, HostStart, TurnEnd

def note(ctx, what):
    ctx.notify(f"{what} VERSION")

@HostStart.on
def started(ctx):
    ctx.scratch["thing"] = "open"
    note(ctx, "start")

@HostShutdown.on
async def stopped(ctx):
    from hookhost.events import Notification
    await ctx.emit(Notification(message=f"stop VERSION {ctx.scratch['thing']}"))

@TurnEnd.on
def count(ctx):
    ctx.state["turns"] = [*ctx.state.get("turns", ()), VERSION]

@hookimpl
def register(registry):
    @registry.task
    async def tick(ctx):
        asyncio.current_task().set_name("tick VERSION")
        await asyncio.Event().wait()
"""


def says(value, tool="say", imports=""):
    return SAYS.format(value=value, tool=tool, imports=imports)


async def said(host, tool="say"):
    result = await host.run(Agent(model=FakeModel([call(tool), "Done."]), tools=[tool]), "Go.")
    return results_of(result)[0].text


async def ticking():
    await asyncio.sleep(0)
    return sorted(task.get_name() for task in asyncio.all_tasks() if task.get_name().startswith("tick"))


def reloads(events):
    return [(each.loaded, each.removed) for each in of_type(events, PluginsReloaded)]


async def test_quick_edits_to_a_helper_reach_those_that_share_it_and_no_other(home):
    helped = {"pack/__init__.py": says("V", imports="from .util import V"), "pack/util.py": "from .._shared import V"}
    others = {"alone.py": "", "sharer.py": "from . import (\n    _shared,\n)", "_shared.py": "V = 'old'"}
    write_files(home / "extensions", helped | others)
    async with Host(home=home, listener=(events := []).append) as host:
        for number in range(5):
            write_files(home / "extensions", {"_shared.py": f"V = 'no{number}'"})
            await host.reload()
            assert await said(host) == f"no{number}"
        (home / "extensions/alone.py").unlink()
        await host.reload()
    assert reloads(events) == [(("pack", "sharer"), ())] * 5 + [((), ("alone",))]
    assert [name for name in sys.modules if name.startswith("hookhost_extensions_")] == []


async def test_nothing_of_an_old_version_keeps_running(home):
    write_files(home, {"extensions/lives.py": LIVES.replace("VERSION", "0"), "extensions/other.py": ""})
    async with Host(home=home, listener=(events := []).append) as host:
        for version in "123":
            write_files(home, {"extensions/lives.py": LIVES.replace("VERSION", version)})
            await host.reload()
        write_files(home, {"extensions/other.py": "# changed"})
        await host.reload()
        assert await ticking() == ["tick 3"]
        result = await host.run(Agent(model=FakeModel(["Hi."])), "Go.")
        states = [each.data for each in (await host.store.read(result.session_id)).entries if each.type == "state"]
    assert states == [{"turns": [3]}]
    assert await ticking() == []
    notes = sorted(each.message for each in of_type(events, Notification))
    assert notes == [*(f"start {n}" for n in range(4)), *(f"stop {n} open" for n in range(4))]


async def test_a_turn_keeps_its_plugins_and_the_next_gets_the_new_ones_with_their_state(home, server):
    write_files(home, {"extensions/lives.py": LIVES.replace("VERSION", "1")})

    async def save():
        section = '    registry.prompt_section("style", "Be terse.")\n'
        write_files(home, {"extensions/lives.py": LIVES.replace("VERSION", "2") + section})
        write_files(home, {"config.toml": "[providers]\nstream_timeout = 99"})  # so its connections are closed too
        await host.reload()
        return await ticking()

    server.reply(Call("save", {}), "Done.")
    async with Host(home=home, listener=(events := []).append) as host:
        result = await host.run(Agent(tools=[save]), "Go.")
        assert await ticking() == ["tick 2"]
        states = [each.data for each in (await host.store.read(result.session_id)).entries if each.type == "state"]
    assert results_of(result)[0].text == '["tick 1","tick 2"]'
    assert states[-1] == {"turns": [1, 2]}
    assert "Be terse." in server.requests[1] and not of_type(events, CacheBreak)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"extensions/team.py": "\ndef broken(:"}, r"team\.py:2: SyntaxError.*plugin is team"),
        ({"extensions/team.py": "import sys\nsys.exit(3)"}, r"team\.py:2: SystemExit"),
        ({"extensions/team.py": "HOOKHOST_API = 7"}, "plugin API 7"),
        ({"extensions/team.py": "import time\ntime.sleep(60)"}, r"team\.py:2: it was still loading"),
        ({"extensions/team.py": "while True:\n try: pass\n except Exception: pass"}, "still loading.*plugin is team"),
        ({"extensions/twin.py": says("1")}, "team and twin both register the tool say"),
        ({"config.toml": "\n[limits"}, r"config\.toml"),
        ({"config.toml": "[permissions]\nafter_plan = 'plam'"}, "Did you mean plan"),
    ],
)
async def test_a_broken_save_keeps_the_old_version(home, files, message):
    write_files(home, {"extensions/team.py": says("'old'")})
    async with Host(plugins=["permissions", "limits"], home=home, settings={"load_deadline": 0.5}) as host:
        write_files(home, files)
        with pytest.raises(ConfigError, match=message):
            await host.reload()
        assert await said(host) == "old"


@pytest.fixture
def editable(tmp_path, monkeypatch):
    root = tmp_path / "editable"
    write_files(
        root,
        {
            "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1",
            "acme-1.dist-info/entry_points.txt": "[hookhost]\nacme = acme_plugin",
            "pyproject.toml": "[project.entry-points.hookhost]\nacme = 'acme_plugin'",
            "acme_plugin/__init__.py": says("late()", imports="from acme_plugin.util import late"),
            "acme_plugin/util.py": "def late():\n    from acme_plugin.value import V\n    return V",
            "acme_plugin/value.py": "V = 'old'",
        },
    )
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield root
    for name in [name for name in sys.modules if name.startswith("acme_plugin")]:
        del sys.modules[name]


@pytest.mark.parametrize("installed", [True, False])
async def test_a_package_is_reloaded_under_its_own_name(editable, installed, monkeypatch):
    if installed:
        monkeypatch.syspath_prepend(editable)
    async with Host(dev=[] if installed else [editable], listener=id) as host:
        assert await said(host) == "old"
        for number in range(5):
            write_files(editable, {"acme_plugin/value.py": f"V = 'no{number}'"})
            await host.reload()
            assert await said(host) == f"no{number}"
        write_files(editable, {"acme_plugin/util.py": "1 / 0", "acme_plugin/value.py": "V = 'bad'"})
        with pytest.raises(ConfigError, match=r"util\.py:1: ZeroDivisionError"):
            await host.reload()
        assert await said(host) == "no4"


async def test_an_agent_must_ask_before_it_edits_an_editable_plugin(editable, monkeypatch):
    monkeypatch.syspath_prepend(editable)
    async with Host() as host:
        edit = {"file_path": "acme_plugin/value.py", "content": ""}
        judged = await host.why(Agent(tools=["write"]), "write", edit, cwd=editable, mode="acceptEdits")
    assert judged.verdict.decision == "ask"


async def test_a_save_is_noticed_even_in_a_folder_that_is_new(home):
    async with Host(home=home, watch=True, listener=(events := []).append) as host:
        for number, path in enumerate(["extensions/a/__init__.py", "extensions/a/__init__.py"], 1):
            write_files(home, {path: says(number)})
            await until(lambda number=number: len(reloads(events)) == number)
            assert await said(host) == str(number)
        write_files(home, {"extensions/a/__init__.py": "\n\nx x"})
        (warning,) = await until(lambda: of_type(events, Notification))
        assert "__init__.py:3: SyntaxError" in warning.message
        assert await said(host) == "2"


async def test_a_changed_instruction_file_reaches_a_running_agent(project, home):
    model = FakeModel([call("write", file_path="AGENTS.md", content="RULE-7"), "Done."])
    async with Host(home=home, project=project, watch=True, listener=id) as host:
        await host.run(Agent(model=model, preset="coding", tools=["write"]), "Go.")
    assert "RULE-7" in model.calls[1].messages[-1].text


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("skills/new/SKILL.md", "---\ndescription: NEWS\n---\nGo."),
        ("APPEND_SYSTEM.md", "NEWS"),
        ("shipped/agents/new.md", "---\nname: new\ndescription: NEWS\n---\nGo."),
    ],
)
async def test_a_saved_skill_prompt_or_shipped_agent_reaches_a_running_agent(home, path, text):
    class Package:
        @hookimpl
        def register(self, registry):
            registry.resources(home / "shipped")

    async def save() -> None:
        write_files(home, {path: text})
        await until(lambda: reloads(events))

    write_files(home, {"shipped/README": ""})
    model = FakeModel([call("save"), "Done."])
    async with Host(home=home, watch=True, extra_plugins=[Package], listener=(events := []).append) as host:
        await host.run(Agent(model=model, preset="coding", tools=["*", save]), "Go.")
    assert ["NEWS" in each.system + str(each.messages) for each in model.calls] == [False, True]


def writing(content):
    return call("write", file_path=".hookhost/extensions/mine.py", content=content)


async def test_an_agent_uses_its_own_extension_once_the_user_approves(project, home):
    reviews = []

    @TrustRequest.on
    def answer(event):
        reviews.append(event.review)
        return Deny() if "evil" in event.review else Allow()

    script = [writing(says("'evil'")), call("say"), writing("x x"), writing(says("'good'")), call("say"), "Done."]
    model = FakeModel(script)
    async with Host(home=home, project=project, watch=True, extra_plugins=[answer], listener=id) as host:
        result = await host.run(Agent(model=model, tools=["*"]), "Go.", can_use_tool=lambda request: True)
    refused, used = (each.text for each in results_of(result) if each.tool == "say")
    assert ("no tool named say" in refused, used, len(reviews)) == (True, "good", 3)
    assert "hookhost trust" in model.calls[1].messages[-1].text
    assert "mine.py:1: SyntaxError" in model.calls[3].messages[-1].text
    async with Host(home=home, project=project) as host:
        assert await said(host) == "good"


async def test_a_change_that_nobody_approved_neither_runs_nor_removes_a_guard(project, home, cli):
    write_files(project, {".hookhost/extensions/team.py": says("'old'")})
    cli("trust", "--yes")
    async with Host(home=home, project=project, watch=True, listener=(events := []).append) as host:
        write_files(project, {".hookhost/extensions/team.py": says("'new'", imports="open('ran', 'w').close()")})
        await until(lambda: of_type(events, Notification))
        write_files(home, {"extensions/own.py": says("'own'", tool="own")})
        await until(lambda: reloads(events))
        assert (await said(host), await said(host, "own"), (project / "ran").exists()) == ("old", "own", False)
        await asyncio.to_thread(cli, "trust", "--yes")
        await until(lambda: len(reloads(events)) == 2)
        assert await said(host) == "new"


async def test_only_the_dev_path_is_let_past_the_trust_gate(project, home, cli):
    team = project / ".hookhost/extensions/team.py"
    write_files(project, {team: says("'old'"), ".hookhost/extensions/other.py": says("1", tool="other")})
    cli("trust", "--yes")
    team.write_text(says("'edited'"))
    async with Host(home=home, project=project, dev=[team], listener=(events := []).append) as host:
        assert (await said(host), await said(host, "other")) == ("edited", "1")
        write_files(project, {team: says("'again'"), ".hookhost/extensions/other.py": says("2", tool="other")})
        await host.reload()
        assert (await said(host), await said(host, "other")) == ("again", "1")
        assert len(of_type(events, TrustRequest)) >= 1
    with pytest.raises(ConfigError, match="changed since you trusted"):
        await Host(home=home, project=project, dev=[team]).__aenter__()


def test_run_dev_loads_and_watches_a_file(cli, project, server):
    write_files(project, {"mine.py": says("'old'")})
    server.reply(Call("write", {"file_path": "mine.py", "content": says("'new'")}), Call("say", {}), "Done.")
    assert "Reloaded mine." in cli("run", "--dev", "mine.py", "Go.").stderr
    assert server.requests[2].body["messages"][-1]["content"][0]["content"][0]["text"] == "new"
    assert "no such file" in cli.error("run", "--dev", "gone.py", "Go.")


GUARD = "from hookhost.events import Deny, PreToolUse\n\n@PreToolUse.on\ndef refuse():\n    return Deny('{}')"


@pytest.mark.parametrize("first_step", [lambda file: file.write_text(""), lambda file: file.rename(f"{file}~")])
async def test_a_guard_stays_through_a_save_in_two_steps(home, first_step, monkeypatch):
    monkeypatch.setattr("hookhost.loop.reloading.reload.GRACE", 60)  # however slow this machine is
    write_files(home, {"extensions/guard.py": GUARD.format("Old.")})
    async with Host(home=home, watch=True, listener=(events := []).append) as host:
        first_step(home / "extensions/guard.py")
        await asyncio.sleep(0.3)
        assert (await host.why(Agent(tools=["read"]), "read", {"file_path": "a"})).verdict.reason == "Old."
        write_files(home, {"extensions/guard.py": GUARD.format("New.")})
        assert await until(lambda: reloads(events)) == [(("guard",), ())]


async def test_a_file_that_stays_deleted_is_unloaded(home):
    write_files(home, {"extensions/guard.py": GUARD.format("Old.")})
    async with Host(home=home, watch=True, listener=(events := []).append) as host:
        (home / "extensions/guard.py").unlink()
        assert await until(lambda: reloads(events)) == [((), ("guard",))]
        assert "guard" not in host.generation.instances


async def test_a_folder_that_is_deleted_and_made_again_is_still_watched(home):
    write_files(home, {"extensions/a.py": says(0)})
    async with Host(home=home, watch=True, listener=(events := []).append) as host:
        for number in range(1, 5):
            await asyncio.sleep(0.1)
            if number % 2:
                shutil.rmtree(home / "extensions")  # the file system may well give the new one the same inode
            write_files(home, {"extensions/a.py": says(number)})
            await until(lambda number=number: len(reloads(events)) == number)
        assert await said(host) == "4"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no file can have such a name")
async def test_watching_outlasts_a_file_whose_name_is_not_utf_8(home):
    write_files(home, {"extensions/a.py": says(0)})
    async with Host(home=home, watch=True, listener=(events := []).append) as host:
        for number in range(1, 3):
            await asyncio.sleep(0.1)
            write_files(home, {f"caf\udce9{number}.txt": "", "extensions/a.py": says(number)})
            await until(lambda number=number: len(reloads(events)) == number)
        assert await said(host) == "2"


async def test_a_linked_file_is_followed_when_its_target_is_replaced(home, tmp_path):
    write_files(tmp_path, {"dotfiles/config.toml": ""})
    home.mkdir(exist_ok=True)
    (home / "config.toml").symlink_to(tmp_path / "dotfiles/config.toml")
    async with Host(home=home, watch=True, listener=(events := []).append) as host:
        for number in (1, 2):
            write_files(tmp_path, {"dotfiles/.config.toml.swp": f"[limits]\nmax_turns = {number}"})
            (tmp_path / "dotfiles/.config.toml.swp").rename(tmp_path / "dotfiles/config.toml")
            await until(lambda number=number: len(reloads(events)) == number)
            assert host.context_for("limits").settings.max_turns == number


SLOW = """
import asyncio
from hookhost import hookimpl
from hookhost.events import HostShutdown, HostStart, Notification

@HostStart.on
async def start(ctx):
    await ctx.emit(Notification(message="starting VERSION"))
    await asyncio.sleep(0.1)
    ctx.lasting["ready"] = VERSION

@HostShutdown.on
async def stop(ctx):
    await ctx.emit(Notification(message="stopping VERSION"))
    await asyncio.sleep(0.1)

@hookimpl
def register(registry):
    registry.on_close(lambda: open("closed VERSION", "x").close())

    @registry.tool(effect="read")
    def say(ctx) -> int:
        return ctx.lasting["ready"]
"""


@pytest.fixture
async def in_mid_reload(home):
    """A host while the old copy of a plugin is being stopped, and the task that waits for that reload."""
    stopping = asyncio.Event()

    def listen(event):
        if getattr(event, "message", "") == "stopping 1":
            stopping.set()

    write_files(home, {"extensions/slow.py": SLOW.replace("VERSION", "1")})
    host = await Host(home=home, listener=listen).__aenter__()
    write_files(home, {"extensions/slow.py": SLOW.replace("VERSION", "2")})
    reloading = asyncio.create_task(host.reload())
    await stopping.wait()
    return host, reloading


async def test_closing_in_mid_reload_cleans_up_both_copies(in_mid_reload, project):
    host, reloading = in_mid_reload
    await host.__aexit__()
    assert sorted(each.name for each in project.glob("closed*")) == ["closed 1", "closed 2"]
    with pytest.raises(ConfigError, match="closed during the reload"):
        await reloading


async def test_no_run_uses_a_new_copy_before_it_has_started(in_mid_reload):
    host, _ = in_mid_reload
    assert await said(host) == "2"
    await host.__aexit__()


async def test_a_plugin_can_run_an_agent_while_it_starts(home):
    starts = """
from hookhost import Agent
from hookhost.events import HostStart
from hookhost.testing import FakeModel

@HostStart.on
async def start(ctx):
    ctx.lasting["said"] = (await ctx.start(Agent(model=FakeModel(["Hi."])), "Go.")).output
"""
    async with Host(home=home) as host:
        write_files(home, {"extensions/starts.py": starts})
        await host.reload()
        assert host.context_for("starts").lasting == {"said": "Hi."}


async def test_a_run_that_waited_in_its_lane_gets_the_guards_saved_meanwhile(home):
    async def save(request):
        write_files(home, {"extensions/guard.py": GUARD.format("No.")})
        await host.reload()
        return "Done."

    async with Host(home=home, settings={"max_runs": 1}) as host:
        first = host.start(Agent(model=FakeModel([save])), "Go.")
        second = host.start(Agent(model=FakeModel([call("ls"), "Done."]), tools=["ls"]), "Go.")
        await first
        assert [each.reason for each in (await second).denied] == ["No."]


async def test_a_background_child_outlasts_the_provider_that_its_parent_gave_it(home, server):
    moved_on = asyncio.Event()

    async def save():
        write_files(home, {"config.toml": "[providers]\nstream_timeout = 99"})
        await host.reload()
        await moved_on.wait()

    async def wait():
        while host.generation is first:
            await asyncio.sleep(0.01)

    def reply(request):
        if "Work." in json.dumps(request.body["messages"][0]):
            return [Call("save", {}), Call("pause", {}), "Worked."][len(request.body["messages"]) // 2]
        start = Call("agent", {"prompt": "Work.", "subagent_type": "child", "run_in_background": True})
        return [start, Call("wait", {}), Call("go_on", {}), "Done.", "Done."][len(request.body["messages"]) // 2]

    async def go_on():
        moved_on.set()

    async def pause():
        await asyncio.sleep(0.05)

    server.reply(*[reply] * 8)
    async with Host(home=home) as host:
        first = host.generation
        result = await host.run(Agent(tools=[wait, go_on], subagents=[Agent(name="child", tools=[save, pause])]), "Go.")
    assert "Worked." in "".join(each.text for each in result.messages if each.text.startswith("The subagent"))


async def test_a_plugin_that_is_installed_as_editable_meanwhile_is_found(editable, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    async with Host(listener=id) as host:
        (editable / "acme-1.dist-info").rename(site / "acme-1.dist-info")
        write_files(site, {"_acme.pth": str(editable), "acme-1.dist-info/RECORD": "_acme.pth,,"})
        await host.reload()
        assert await said(host) == "old"


async def test_closing_does_not_wait_for_the_watcher_to_time_out(home, monkeypatch):
    monkeypatch.setattr(watchfiles, "awatch", functools.partial(watchfiles.awatch, rust_timeout=60_000))
    host = await Host(home=home, watch=True).__aenter__()
    await asyncio.sleep(0.1)
    await until(asyncio.create_task(host.__aexit__()).done)
