import subprocess
import sys

import pytest

import hookhost.events
from hookhost import Agent, Guardrail, HookhostError, Host, Trip
from hookhost.events import AddContext, Defer, Deny, Event, PreToolUse, SessionStart, SubagentEvent, TurnEnd
from hookhost.testing import FakeModel, call
from support import write_files
from support.streams import Call, Status, Think

EVENTS = [each for each in vars(hookhost.events).values() if isinstance(each, type) and Event in each.__mro__[1:]]


async def test_every_event_fires_through_real_use(server, project, home):
    fired = []

    def note(event):
        fired.append(event)

    for event in EVENTS:
        event.on(note, role="observer")

    async def ask(ctx):
        ctx.notify("Asking.")
        return await ctx.ask("Why?")

    @PreToolUse.on
    def guard(event):
        return {"rm": Deny(), "wait": Defer(), "true": hookhost.events.Ask()}.get(event.input.get("command"))

    write_files(project, {"AGENTS.md": "Be brief."})
    write_files(home, {"commands/go.md": "Go."})
    agent = Agent(preset="coding", tools=["*", ask])
    commands = [Call("bash", {"command": each}) for each in ("echo hi", "false", "rm", "true")]
    server.reply(Status(529), [Think("Hm."), "Look. " * 200, Call("ask", {}), *commands], "Done.", "Also done.")
    async with Host(
        extra_plugins=[note, guard, SessionStart.on(lambda: AddContext("Hi.")), TurnEnd.on(lambda: 1 / 0)],
        project=project,
        home=home,
        settings={"trace": True},
        listener=lambda event: isinstance(event, SubagentEvent) and note(event),
    ) as host:
        run = host.start(agent, "/go", commands=True, can_use_tool=lambda request: True)
        run.follow_up("And?")
        session = (await run).session_id

        server.reply(Call("bash", {"command": "wait"}), Status(400, "prompt is too long"))
        await host.run(Agent(tools=["bash"], model="openai/other"), "Again.", session=session, fork=True)
        with pytest.raises(HookhostError, match="too long"):
            await host.run(agent, "Go.")
        summarised = Agent(model=FakeModel(["Short."]))
        await host.run(summarised, "/compact", session=session, commands=True, settings={"compaction.keep_turns": 0})
        with pytest.raises(HookhostError, match="tripped"):
            await host.run(Agent(guardrails=[Guardrail("input", Trip, before_request=True)]), "Go.")
        with pytest.raises(HookhostError, match="limit"):
            await host.run(Agent(model=FakeModel([call("none")])), "Go.", max_turns=1)
        script = FakeModel([call("transfer_to_b"), call("agent", prompt="Go."), "Child.", "Done."])
        await host.run(Agent(model=script, handoffs=[Agent(name="b", tools=["agent"])]), "Go.")
        run = host.start(agent, "Go.")
        run.abort()
        await run
        await host.run(agent, "/mode plan", commands=True)
        await host.delete_sessions([session])
        write_files(project, {".hookhost/config.toml": ""})
        write_files(home, {"config.toml": "max_retries = 1"})
        await host.reload()

    assert {event.__name__ for event in set(EVENTS) - set(map(type, fired))} == set()
    for event in fired:  # the loop makes some without validation, which must make no difference
        validated = type(event)(**vars(event))
        assert (repr(event), event.model_dump_json()) == (repr(validated), validated.model_dump_json())


def test_type_checkers_catch_wrong_handlers(project):
    source = """
from hookhost import Context, UserMessage
from hookhost.events import Continue, Deny, PreToolUse, Stop

@PreToolUse.on
def right(event: PreToolUse) -> Deny | None: ...
@Stop.on(priority=1)
async def also_right(event: Stop, ctx: Context) -> Continue | None: ...
UserMessage(content="Right too.").content[0].type

@PreToolUse.on  # wrong
def other_event(event: Stop) -> None: ...
@PreToolUse.on  # wrong
def other_reply(event: PreToolUse) -> Continue: ...
@Stop.on(priority=1)  # wrong
async def other_async_reply(event: Stop) -> Deny: ...
@Stop.on  # wrong
def extra(event: Stop, ctx: Context, more: int) -> None: ...
""".replace(": ...", ": raise NotImplementedError")
    write_files(project, {"plugin.py": source})
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "plugin.py"], capture_output=True, text=True
    ).stdout
    flagged = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert flagged == {number for number, line in enumerate(source.split("\n"), 1) if line.endswith("# wrong")}, report
