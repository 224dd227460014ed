"""A handler of PermissionRequest that changes the input."""

import pytest

from hookhost import Agent, CallEntry, Host, tool
from hookhost.events import Allow, Ask, Deny, PermissionRequest, PreToolUse, Rewrite
from hookhost.testing import FakeModel, call


@PreToolUse.on
def guard(event):
    return {"live": Ask("Live?"), "stage": Ask("Stage?"), "moon": Deny("Too far.")}.get(event.input["to"])


def deploy(to: str) -> str:
    return f"Sent to {to}."


def deployer():
    return Agent(model=FakeModel([call("deploy", to="live"), "Done."]), tools=[tool(deploy)])


@pytest.mark.parametrize(
    ("changes", "asked", "result"),
    [
        ({"live": "test"}, [], "Sent to test."),
        ({"live": "stage"}, ["Stage?"], "Sent to stage."),
        ({"live": "live"}, ["Live?"], "Sent to live."),
        ({"live": "moon"}, [], "Too far."),
        ({"live": ["a"]}, [], "is not valid for deploy"),
        ({"live": "stage", "stage": "live"}, [], "changed already"),
    ],
)
async def test_the_new_input_passes_every_gate_and_only_it_is_asked_about(changes, asked, result):
    @PermissionRequest.on(role="rewriter")
    def change(event):
        return Rewrite(input={"to": changes[to]}) if (to := event.input["to"]) in changes else None

    events = []
    async with Host(plugins=[guard, change], listener=events.append) as host:
        done = await host.run(deployer(), "Go.", can_use_tool=lambda request: True)
        assert result in done.steps[0].results[0].text
        assert [each.reason for each in events if isinstance(each, PermissionRequest)] == asked
        assert (await host.replay(deployer(), done.session_id)).differences == []


async def test_an_approval_of_the_old_input_lapses_and_a_later_one_is_of_the_new():
    @PermissionRequest.on(role="rewriter")
    def change(event):
        return Rewrite(input={"to": "stage"}, verdict=Allow()) if event.input["to"] == "live" else None

    async with Host(plugins=[guard, change], settings={"unanswered": "defer"}) as host:
        waiting = await host.run(agent := deployer(), "Go.")
        assert [each.input for each in waiting.waiting] == [{"to": "stage"}]
        run = host.start(agent, session=waiting.session_id)
        run.approve()
        assert (await run).steps[0].results[0].text == "Sent to stage."
        *_, entry = (each for each in (await host.store.read(run.session_id)).entries if isinstance(each, CallEntry))
        assert [each.reason for each in entry.verdicts] == [
            "Live?",
            'It changed the input to {"to": "stage"}',
            "Stage?",
            "Approved.",
        ]
