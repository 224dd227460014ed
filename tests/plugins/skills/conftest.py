from types import SimpleNamespace

import pytest

from hookhost import Agent, Host, MemoryStore
from hookhost.events import Notification
from hookhost.testing import FakeModel
from support import of_type, results_of


@pytest.fixture
def go(home, project):
    """Runs a prompt in a new host with the installed plugins. Sessions last from one call to the next."""
    store = MemoryStore()

    async def go(prompt, *replies, plugins=(), settings=(), tools=("*",), window=None, **options):
        model, events = FakeModel([*replies, "Done."], window=window), []
        host = Host(
            home=home, project=project, store=store, extra_plugins=plugins, settings=settings, listener=events.append
        )
        async with host:
            result = await host.run(Agent(model=model, tools=tools), prompt, commands=True, cwd=project, **options)
        return SimpleNamespace(
            session=result.session_id,
            status=result.status,
            calls=model.calls,
            events=events,
            results=[each.text for each in results_of(result)],
            sent=[each.text for each in model.calls[-1].messages] if model.calls else [],
            warnings=[each.message for each in of_type(events, Notification) if each.level == "warning"],
        )

    return go
