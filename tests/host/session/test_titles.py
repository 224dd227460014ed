from hookhost import Agent, Host
from hookhost.events import UserPromptSubmit
from hookhost.testing import FakeModel


@UserPromptSubmit.on
def rename(event, ctx):
    if event.prompt.startswith("Name: "):
        ctx.title = event.prompt.removeprefix("Name: ")


async def test_lists_show_the_latest_title_in_every_store(each_store, home):
    for store in (None, home / "sessions"):
        async with Host(extra_plugins=[rename], store=store, home=home) as host:
            session, names, agent = None, [], Agent(model=FakeModel(["Done."] * 4))
            for prompt in ("Go.", 'Name: "one"\nline', "More.", "Name: two"):
                session = (await host.run(agent, prompt, session=session)).session_id
                names.append((await host.store.summaries())[0].name)
            assert names == ["Go.", '"one" line', '"one" line', "two"]
