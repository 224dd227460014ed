import asyncio
import os
import subprocess
import sys

import pytest

from hookhost import ConfigError, hookimpl
from hookhost.events import (
    Continue,
    Defer,
    Deny,
    HostShutdown,
    Notification,
    PluginsReloaded,
    PreToolUse,
    RunStart,
    Stop,
    ToolStart,
    TurnEnd,
)
from hookhost.testing import call

GREETER = """
from hookhost import hookimpl

@hookimpl
def register(registry):
    registry.tool(lambda: {!r}, name="greet")
"""


@PreToolUse.on(tool="bash")
def no_force_push(event):
    return Deny("It needs a review.") if "--force" in event.input["command"] else None


def count(ctx) -> int:
    ctx.state["count"] = ctx.state.get("count", 0) + 1
    return ctx.state["count"]


def test_a_call_passes_the_gates(kit):
    kit.load(no_force_push, "coding")
    assert "needs a review" in kit.call("bash", {"command": "echo --force"}).text
    assert kit.call("bash", {"command": "pwd"}).text.strip() == str(kit.project)
    assert len(kit.seen(ToolStart)) == 1


def test_a_call_switches_on_an_optional_tool(kit):
    kit.load("coding", "tools")
    kit.write("notes/a.txt", "")
    assert "a.txt" in kit.call("glob", {"pattern": "**/*.txt"}).text


def test_a_deferred_call_says_why_it_has_no_result(kit):
    kit.load(PreToolUse.on(lambda: Defer("Later.")), tools=[count])
    with pytest.raises(AssertionError, match=r"the run is waiting.*Later"):
        kit.call("count")


def test_runs_and_calls_share_a_session_until_told_otherwise(kit):
    kit.load(tools=[count])
    assert kit.run([call("count"), "One."]).output == "One."
    assert kit.model.calls[1].messages[-1].text == "1"
    assert [kit.call("count").text, kit.call("count", session=None).text, kit.call("count").text] == ["2", "1", "2"]


def test_one_event_fires_alone_with_its_usual_fields_filled_in(kit):
    kit.load(no_force_push, "coding")
    before = len(kit.events)
    outcome = kit.fire(PreToolUse, tool="bash", input={"command": "git push --force"})
    assert (outcome.verdict.decision, outcome.event.owner) == ("deny", "coding")
    assert kit.events[before:] == [outcome.event]
    assert kit.fire(Stop(text="", continuations=0)).replies == []


def test_a_fired_handler_has_the_ctx_of_a_run(kit):
    @Stop.on
    async def check(ctx):
        ctx.notify(f"Check {count(ctx)} after {len(ctx.messages)} messages.")
        return Continue((await ctx.call_tool("read", {"file_path": "todo.txt"})).text)

    kit.write("todo.txt", "Add tests.")
    kit.load(check, "coding")
    assert "Add tests." in kit.fire(Stop, text="Done.").all(Continue)[0][1].reason
    kit.fire(Stop, text="Done.")
    assert kit.seen(Notification)[-1].message == "Check 2 after 0 messages."


@pytest.mark.parametrize(("fields", "message"), [({}, "also give tool"), ({"tol": "bash"}, "Did you mean tool")])
def test_a_wrong_field_is_named(kit, fields, message):
    kit.load()
    with pytest.raises(ConfigError, match=message):
        kit.fire(PreToolUse, **fields)


@pytest.mark.parametrize("event", [PreToolUse, TurnEnd])
def test_a_handler_that_raises_fails_the_test_unless_that_is_expected(kit, event):
    broken = event.on(lambda: 1 / 0)
    kit.load(broken, tools=[count])
    with pytest.raises(AssertionError, match=r"test_kit.py:\d+.*ZeroDivisionError"):
        kit.call("count")
    kit.load(broken, tools=[count], allow_failures=True)
    assert kit.call("count").is_error == (event is PreToolUse)


@pytest.mark.parametrize("path", ["greeter.py", ".hookhost/extensions/greeter.py"])
def test_a_plugin_is_reloaded_when_the_test_says_so(kit, path):
    file = kit.write(path, GREETER.format("Hello."))
    kit.load(*[file] if path == "greeter.py" else [])
    kit.write(path, GREETER.format("Hi."))
    assert [kit.call("greet").text for _ in range(2)] == ["Hello.", "Hello."]
    kit.reload()
    assert kit.call("greet").text == "Hi."
    assert kit.seen(PluginsReloaded)[0].loaded == ("greeter",)


def test_a_project_can_be_left_untrusted(kit):
    kit.write(".hookhost/extensions/greeter.py", GREETER.format("Hello."))
    kit.load(trusted=False)
    assert kit.host.tools == {}


def test_background_tasks_run_during_a_wait_and_end_with_the_host(kit):
    async def tick(ctx):
        for word in ("One.", "Two."):
            await asyncio.sleep(0.01)
            ctx.notify(word)

    @hookimpl
    def register(registry):
        registry.task(tick)

    kit.load(register)
    assert [kit.wait_for(Notification).message for _ in range(2)] == ["One.", "Two."]
    with pytest.raises(AssertionError, match="No RunStart fired"):
        kit.wait_for(RunStart, seconds=0.01)
    kit.unload()
    assert kit.events[-1] == HostShutdown()


def test_a_stored_session_is_replayed_against_other_plugins(kit, tmp_path):
    kit.load("coding")
    kit.run([call("bash", command="echo --force >> log"), "Done."])
    assert kit.replay(kit.session).differences == []
    copy = next((kit.home / "sessions").rglob("*.jsonl")).rename(tmp_path / "old.jsonl")

    kit.load("coding", no_force_push)
    (difference,) = kit.replay(copy).differences
    assert (difference.kind, difference.then) == ("call", "allow") and "needs a review" in difference.now
    assert (kit.project / "log").read_text() == "--force\n"


async def test_an_async_test_gets_a_host_on_its_own_loop(kit):
    reached = asyncio.Event()

    async def signal() -> None:
        reached.set()

    async with kit.open(tools=[signal]) as live:
        await asyncio.gather(reached.wait(), live.call("signal"))
    assert len(kit.seen(ToolStart)) == 1
    with pytest.raises(ConfigError, match=r"async with kit\.open"):
        kit.load()


def test_any_project_has_the_fixture_and_its_other_tests_are_left_alone(kit):
    kit.write("greeter.py", GREETER.format("Hello."))
    kit.write(
        "test_greeter.py",
        f"""
import os

def test_with(kit):
    kit.load("greeter.py")
    assert kit.call("greet").text == "Hello."
    assert not {{"MISTRAL_API_KEY", "HOOKHOST_MODEL", "CLAUDE_CONFIG_DIR"}} & set(os.environ)

def test_without():
    assert (os.environ["MISTRAL_API_KEY"], os.environ["HOME"]) == ("mine", {os.environ["HOME"]!r})
    assert os.getcwd() == {str(kit.project)!r}
""",
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:asyncio", "-W", "error", f"--basetemp={kit.home}"],
        env=os.environ | {"MISTRAL_API_KEY": "mine", "HOOKHOST_MODEL": "mine", "CLAUDE_CONFIG_DIR": "mine"},
        capture_output=True,
        text=True,
    )
    assert "2 passed" in done.stdout, done.stdout


def test_the_kit_imports_without_pytest():
    subprocess.run(
        [sys.executable, "-c", "import sys; sys.modules['pytest'] = None; import hookhost.testing"], check=True
    )
