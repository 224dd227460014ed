import asyncio
import sys
from types import SimpleNamespace

import pytest

from hookhost import Agent, ConfigError, Host, Late, hookimpl
from hookhost.events import HostStart, Notification, PluginFailed, PluginLoaded
from hookhost.testing import FakeModel
from support import of_type, run_script, write_files
from support.streams import Call

HEADER = "from hookhost import hookimpl\nfrom hookhost.events import *\n"


def section(text, name="mine", options=""):
    return f"{HEADER}@hookimpl\ndef register(registry):\n    registry.prompt_section({name!r}, {text}{options})\n"


async def system_prompt(agent=None, **arguments):
    model = FakeModel(["Hi."])
    async with Host(**arguments) as host:
        await host.run(Agent(model=model, **agent or {}), "Go.")
    return model.calls[0].system


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution where Python finds it, as pip would."""
    monkeypatch.syspath_prepend(site := tmp_path / "site")
    modules = []

    def install(module, plugin, source):
        modules.append(module)
        info = f"{module}-1.0.dist-info"
        write_files(
            site,
            {
                f"{module}.py": source,
                f"{info}/METADATA": f"Name: {module}\nVersion: 1.0\n",
                f"{info}/entry_points.txt": f"[hookhost]\n{plugin} = {module}\n",
            },
        )

    yield install
    for module in modules:
        sys.modules.pop(module, None)


async def test_plugins_come_from_entry_points_the_user_and_the_project_in_that_order(install, home, project, cli):
    install("zebra_dist", "zebra", section("'Installed.'", "a"))
    write_files(home, {"extensions/mine.py": section("'User.'", "b")})
    write_files(project, {".hookhost/extensions/ant/__init__.py": section("'Project.'", "c")})
    cli("trust", "--yes")
    events = []
    assert await system_prompt(home=home, project=project, listener=events.append) == "Installed.\n\nUser.\n\nProject."
    assert [(event.plugin, event.origin) for event in of_type(events, PluginLoaded)][-3:] == [
        ("zebra", "installed"),
        ("mine", "user"),
        ("ant", "project"),
    ]


async def test_an_installed_plugin_replaces_the_bundled_one_of_its_name(install):
    install("my_prompt", "prompt", section("'Mine alone.'"))
    assert await system_prompt({"preset": "coding"}) == "Mine alone."


async def test_an_extension_that_replaces_a_plugin_says_so(home):
    write_files(home, {"extensions/limits.py": ""})
    await system_prompt(home=home, listener=(events := []).append)
    assert "The bundled plugin limits is replaced by" in of_type(events, Notification)[0].message


async def test_two_installed_plugins_with_one_name_are_an_error(install):
    install("first_dist", "same", "")
    install("second_dist", "same", "")
    with pytest.raises(ConfigError, match=r"Two plugins are named same: \w+_dist and \w+_dist"):
        await system_prompt()


async def test_a_disabled_plugin_is_never_imported_and_an_unknown_one_is_a_warning(home):
    write_files(home, {"extensions/My-Bomb.py": "raise SystemExit", "config.toml": "[my_bomb]\nfuse = 1"})
    await system_prompt(home=home, disable=["my_bomb", "limitz"], listener=(events := []).append)
    assert [each.message for each in of_type(events, Notification)] == [
        "limitz is disabled, but no such plugin is installed. Did you mean limits?"
    ]


async def test_exactly_the_given_plugins_load():
    async with Host(plugins=["limits"], listener=(events := []).append):
        assert of_type(events, HostStart) == [HostStart(plugins=("limits",))]


async def test_extensions_import_helpers_and_each_host_has_its_own_copy(home):
    write_files(
        home,
        {
            "extensions/_shared.py": "COUNT = []",
            "extensions/pack/__init__.py": "from .deep.part import text\n" + section("text"),
            "extensions/pack/deep/part.py": "def text(ctx):\n from ..._shared import COUNT\n"
            " COUNT.append(1)\n return str(COUNT)",
        },
    )
    modules, finders = set(sys.modules), list(sys.meta_path)
    assert [await system_prompt(home=home, plugins=[]) for _ in range(2)] == ["[1]", "[1]"]
    assert not [name for name in set(sys.modules) - modules if "extensions" in name and "hookhost" in name]
    assert sys.meta_path == finders


async def test_an_extension_saved_on_windows_loads(home):
    write_files(home, {"Extensions/TEAM.PY": b"\xef\xbb\xbf" + section("'Olá.'").replace("\n", "\r\n").encode()})
    assert await system_prompt(home=home) == "Olá."


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("def broken(:", 3, "SyntaxError"),
        ("import sys\nsys.exit(0)", 4, "SystemExit"),
        ("from hookhost.events import PreToolCall", 3, "no event is named PreToolCall. Did you mean PreToolUse?"),
        ("@hookimpl\ndef pre_tool_call(event): ...", 3, "no event is named pre_tool_call. Did you mean pre_tool_use?"),
        (
            "@Stop.on\ndef stop(evnt): ...",
            3,
            "stop takes `evnt`, but a handler may take only `event` and `ctx`. Did you mean event?",
        ),
        ("@Stop.on\ndef stop(*args): ...", 3, "takes `*args`"),
        ("@Stop.on\ndef stop(event, ctx=None): ...", 3, "with no default"),
        ("@Stop.on\ndef stop(event): yield", 3, "is a generator"),
        ("import functools\n@Stop.on\n@functools.cache\ndef stop(): ...", 4, "makes it an object, not a function"),
        ("@Stop.on(priorty=1)\ndef stop(event): ...", 3, "Did you mean priority?"),
        ("@Stop.on(priority='high')\ndef stop(event): ...", 3, "priority must be a number"),
        ("@Stop.on(tool='bash')\ndef stop(event): ...", 3, "cannot filter by tool"),
        ("@PreToolUse.on('bash')\ndef guard(event): ...", 3, "as in tool='bash'"),
        ("class Guards:\n    @Stop.on\n    def stop(self): ...", 4, "is in a class"),
        ("@PreToolUse.on(tool='a|b')\ndef guard(): ...", 3, "No tool can be named"),
        ("def register(registry): ...", 3, "needs the @hookimpl marker"),
        ("@hookimpl\ndef register(reg): ...", 3, "def register(registry)"),
        ("@hookimpl\ndef register(registry):\n    registry.tools(len)", 5, "Did you mean tool?"),
        (
            "@hookimpl\ndef register(registry):\n    @registry.tool(paths=['p'])\n    def f(): ...",
            5,
            "has no input 'p'",
        ),
        ("HOOKHOST_API = 2", None, "written for plugin API 2, and this hookhost has API 1"),
    ],
)
async def test_a_plugin_that_fails_to_load_stops_the_host_with_its_place(home, source, line, message):
    write_files(home, {"extensions/team.py": HEADER + source})
    with pytest.raises(ConfigError) as caught:
        await system_prompt(home=home)
    text = str(caught.value)
    assert text.startswith(f"{home}/extensions/team.py{f':{line}' if line else ''}: ")
    assert message in text
    assert "--disable team" in text
    assert "\n" not in text


async def test_a_clash_names_both_plugins_and_a_setting_settles_it(home):
    write_files(home, {"extensions/a.py": section("'A.'"), "extensions/b.py": section("'B.'")})
    with pytest.raises(ConfigError, match=r"a and b both register the section mine.*host\.prefer\.section:mine=b"):
        await system_prompt(home=home)
    assert await system_prompt(home=home, settings={"host.prefer.section:mine": "a"}) == "A."
    write_files(home, {"config.toml": 'prefer = { "section:mine" = "b" }'})
    assert await system_prompt(home=home) == "B."


async def test_replacing_is_explicit_and_works_in_either_order(home):
    write_files(
        home, {"extensions/a.py": section("'A.'", options=", replace=True"), "extensions/b.py": section("'B.'")}
    )
    assert await system_prompt(home=home) == "A."


async def test_the_order_of_discovery_does_not_change_the_request():
    def plugin(name):
        @hookimpl
        def register(registry):
            registry.tool(lambda: None, name=name)
            registry.prompt_section(name, name)

        return register

    def requests(*names):
        return run_script(
            ["Hi."],
            *(SimpleNamespace(name=f"p{n}", register=plugin(name)) for n, name in enumerate(names)),
            tools=["*"],
        )

    first, second = (await requests("b", "a"))[1].calls[0], (await requests("a", "b"))[1].calls[0]
    assert first == second
    assert (first.system, [spec.name for spec in first.tools]) == ("a\n\nb", ["a", "b"])


async def test_tasks_end_and_clean_ups_run_when_the_host_closes():
    log = []

    async def forever(ctx):
        try:
            await asyncio.Event().wait()
        finally:
            log.append("task ended")

    @hookimpl
    def register(registry):
        registry.task(forever)
        registry.on_close(lambda: log.append("first"))
        registry.on_close(lambda: 1 / 0)

    _, _, events = await run_script(["Hi."], register)
    assert log == ["task ended", "first"]
    assert "ZeroDivisionError" in of_type(events, PluginFailed)[0].message


NOTE = "    ctx.scratch.setdefault('seen', []).append(1); ctx.notify(str(len(ctx.scratch['seen'])))\n"


@pytest.mark.parametrize(
    "files",
    [
        {"team.py": HEADER + f"@RunStart.on\ndef _(ctx):\n{NOTE}" * 2},
        {"team.py": f"{HEADER}def make():\n  @RunStart.on\n  def inner(ctx):\n{NOTE}make()\nmake()"},
        {
            "team/__init__.py": "from . import a, b\nfrom .a import first",
            "team/a.py": f"{HEADER}@RunStart.on\ndef first(ctx):\n{NOTE}",
            "team/b.py": f"{HEADER}@RunStart.on\ndef second(ctx):\n{NOTE}",
        },
    ],
    ids=["one name", "a factory", "submodules"],
)
async def test_every_handler_that_a_plugin_marks_runs_once(home, files):
    write_files(home / "extensions", files)
    await system_prompt(home=home, listener=(events := []).append)
    assert [each.message for each in of_type(events, Notification)] == ["1", "2"]


async def test_a_folder_that_is_no_package_is_an_error(home):
    write_files(home, {"extensions/team/guard.py": ""})
    with pytest.raises(ConfigError, match=r"extensions/team: This folder has no __init__\.py"):
        await system_prompt(home=home)


async def test_a_misspelt_tool_filter_is_reported(home):
    write_files(home, {"extensions/team.py": f"{HEADER}@PreToolUse.on(tool='bsah')\ndef guard(): ..."})
    await system_prompt(home=home, listener=(events := []).append)
    assert of_type(events, Notification)[0].message.endswith("which no plugin has. Did you mean bash?")


async def test_a_late_function_is_imported_on_first_use_and_answers_as_itself(kit):
    package = {
        "extensions/slow/__init__.py": "from hookhost import Late, hookimpl\n@hookimpl\n"
        "def register(registry): registry.command('greet', Late(__name__, 'work.greet'))",
        "extensions/slow/work.py": f"import os\nos.mkdir({str(kit.home / 'imported')!r})\n"
        "def greet(arguments, ctx):\n    'Say hello.'\n    return f'Hello, {arguments}.'",
    }
    write_files(kit.home, package)
    async with Host(home=kit.home) as host:
        await host.run(Agent(model=FakeModel(["Hi."])), "Go.", commands=True)
        assert not (kit.home / "imported").exists()
        result = await host.run(Agent(model=FakeModel(["Hi."])), "/greet you", commands=True)
        assert result.messages[0].text == "Hello, you."
        assert host.context_for("slow").commands["greet"].description == "Say hello."


async def test_every_late_function_of_the_bundled_plugins_exists():
    async with Host() as host:
        late = [each.value for each in host.generation.registrations.all() if isinstance(each.value, Late)]
        assert late and all(callable(each.__wrapped__) for each in late)


def test_a_command_imports_no_other_late_command(cli, home):
    late = "from hookhost import Late, hookimpl\n@hookimpl\n"
    late += "def register(registry): registry.command('a', Late(__name__, 'work.a'))"
    write_files(home, {"extensions/slow/__init__.py": late, "extensions/slow/work.py": "print('imported')\na = print"})
    assert "imported" not in cli("run", "/cost").stderr
    assert "imported" in cli("run", "/a").stderr


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")
def test_a_guard_in_another_module_holds_when_python_makes_every_import_lazy(cli, home, server, project, monkeypatch):
    guard = f"{HEADER}@PreToolUse.on\ndef never(event):\n    return Deny('Not today.')"
    write_files(home, {"extensions/team/__init__.py": "from . import guards", "extensions/team/guards.py": guard})
    monkeypatch.setenv("PYTHON_LAZY_IMPORTS", "all")
    server.reply(Call("bash", {"command": "touch ran"}), "Done.")
    cli("run", "--mode=bypassPermissions", "Go.")
    assert "Not today." in server.requests[1] and not (project / "ran").exists()
