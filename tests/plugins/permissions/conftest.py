import pytest

from hookhost import Agent, Host
from hookhost.events import PreToolUse
from hookhost.testing import FakeModel, call


@pytest.fixture
async def verdict(home, project):
    """The decision on a call: `await verdict("ls")` for a command, or `await verdict("read", {...})`."""
    async with Host(plugins=["coding", "permissions"], home=home, project=project) as host:

        async def verdict(subject, input=None, **options):
            tool, input = ("bash", {"command": subject}) if input is None else (subject, input)
            verdict.last = _not_from_a_crash((await host.why(Agent(tools=["*"]), tool, input, **options)).verdict)
            return verdict.last.decision

        yield verdict


@pytest.fixture
def verdicts(project):
    """The verdicts on many commands, from one run, which is far quicker."""

    async def verdicts(commands, **options):
        found = []

        async def judge_all(ctx):
            for command in commands:
                about = {"call_id": "1", "tool": "bash", "effect": "execute", "owner": "coding"}
                found.append((await ctx.emit(PreToolUse(input={"command": command}, **about))).verdict)

        agent = Agent(model=FakeModel([call("judge_all")]), tools=[judge_all], stop_at=["judge_all"])
        async with Host(plugins=["coding", "permissions"]) as host:
            await host.run(agent, "Go.", **options)
        return {command: _not_from_a_crash(each, command) for command, each in zip(commands, found, strict=True)}

    return verdicts


def _not_from_a_crash(verdict, subject=""):
    assert "failed on PreToolUse" not in verdict.reason, (subject[:200], verdict.reason)
    return verdict
