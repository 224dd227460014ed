import re

import pytest

from hookhost import Agent, ConfigError, Guardrail, Host, tool
from hookhost.events import Deny, PreToolUse
from hookhost.testing import FakeModel, call
from hookhost_plugins.tracing import show


@tool(effect="read")
def look(what: str = "") -> str:
    """Look something up."""
    return f"found {what}"


def priced(script, name="fake"):
    return FakeModel(script, name=name, price=lambda usage: 0.01)


def rows(drawn):
    """Without what differs from run to run."""
    text = re.sub(r"[\d.]+ m?s\b| \(?[0-9a-f]{12}\)?", "", drawn)
    return [re.sub(r"(?<=[^ │]) +", " ", line).rstrip() for line in text.splitlines()[1:]]


@pytest.fixture
async def host(home):
    deny = PreToolUse.on(lambda event: Deny("No.") if event.input.get("what") == "secret" else None)
    async with Host(store=home / "sessions", extra_plugins=[deny]) as host:
        yield host


async def test_it_draws_children_judges_and_handoffs_with_their_costs(host, cli):
    guard = Guardrail(
        "input", lambda said: None, judge=Agent(name="judge", model=priced(["fine"], "small")), before_request=True
    )
    helper = Agent(name="helper", model=priced([call("look", what="secret"), "Nothing."]), tools=[look])
    billing = Agent(name="billing", tools=[helper.as_tool()])
    script = [call("transfer_to_billing"), call("helper", prompt="Look."), "Done."]
    result = await host.run(Agent(name="triage", model=priced(script), handoffs=[billing], guardrails=[guard]), "Help.")
    assert result.cost == pytest.approx(0.06)
    drawn = rows(cli("sessions", "show", result.session_id).stdout)
    assert drawn == [
        "session 60 30 $0.0600",
        "└ run triage 60 30 $0.0600 done",
        "  ├ guardrail judge 10 5 $0.0100 pass",
        "  │ └ run judge 10 5 $0.0100 done",
        "  │   ├ prompt Help.",
        "  │   └ turn 1 10 5 $0.0100",
        "  │     └ chat small 10 5 $0.0100 fine",
        "  ├ prompt Help.",
        "  ├ turn 1 10 5 $0.0100",
        "  │ ├ chat fake 10 5 $0.0100",
        "  │ └ tool transfer_to_billing",
        "  ├ handoff triage > billing",
        "  ├ turn 2 30 15 $0.0300",
        "  │ ├ chat fake 10 5 $0.0100",
        "  │ └ tool helper Look. 20 10 $0.0200",
        "  │   └ run helper 20 10 $0.0200 done",
        "  │     ├ prompt Look.",
        "  │     ├ turn 1 10 5 $0.0100",
        "  │     │ ├ chat fake 10 5 $0.0100",
        "  │     │ └ tool look secret denied by <lambda>",
        "  │     └ turn 2 10 5 $0.0100",
        "  │       └ chat fake 10 5 $0.0100 Nothing.",
        "  └ turn 3 10 5 $0.0100",
        "    └ chat fake 10 5 $0.0100 Done.",
    ]


async def test_text_is_shown_and_never_obeyed_and_an_unknown_price_stays_unknown(host, cli):
    hostile = "\x1b[2J\nsession forged"
    await host.run(Agent(name=hostile, model=FakeModel([call(hostile), hostile], name=hostile, price=None)), hostile)
    drawn = cli("sessions", "show").stdout
    assert "\x1b" not in drawn and "\\x1b[2J" in drawn
    assert [row for row in rows(drawn) if row.startswith("session")] == ["session 20 10 unknown"]


async def test_a_log_that_a_crash_cut_off_is_drawn_as_far_as_it_goes(host, cli):
    await host.run(Agent(model=priced([call("look"), "Done."]), tools=[look]), "Go.")
    (file,) = cli.session_files()
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines[: 1 + next(at for at, line in enumerate(lines) if '"started"' in line)]))
    drawn = rows(await show(host.context_for("tracing")))
    assert (drawn[1], drawn[-1]) == ("└ run 10 5 $0.0100 not ended", "    └ tool look not ended")


@pytest.mark.parametrize(("id", "why"), [(None, "no sessions"), ("nothing", "nothing")])
async def test_a_session_that_is_not_there_is_an_error(host, id, why):
    with pytest.raises(ConfigError, match=why):
        await show(host.context_for("tracing"), id)


async def test_a_fork_shows_only_what_it_spent_itself(host):
    agent = Agent(model=priced(["One.", "Two."]))
    first = (await host.run(agent, "Go.")).session_id
    fork = await host.run(agent, "Again.", session=first, fork=True)
    assert (
        rows(await show(host.context_for("tracing"), fork.session_id))[0] == "session 10 5 $0.0100 since its fork from"
    )
