"""What is PostgreSQL's own. The tests that every store passes are in tests/host/session and tests/plugins/history."""

import asyncio

import psycopg
import pytest

from hookhost import Agent, ConfigError, HookhostError, Host
from hookhost.testing import FakeModel

END_WRITERS = """
SELECT pg_terminate_backend(pid, 10000) FROM pg_locks
WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def execute(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(query)


async def new_session(host, prompt="Go."):
    return (await host.run(Agent(model=FakeModel(["Hi."])), prompt)).session_id


@pytest.mark.parametrize(
    "loss", [END_WRITERS, "UPDATE hookhost_sessions SET writer = writer + 1"], ids=["cut", "fenced"]
)
async def test_a_stale_writer_cannot_append(in_postgres, postgres_url, loss):
    async with Host() as host:
        stored, stale = await host.store.open(id := await new_session(host))
        execute(postgres_url, loss)
        with pytest.raises(HookhostError, match=r"database failed|Another writer"):
            await stale.append(stored.entries[-1])
        await stale.close()
        again, writer = await host.store.open(id)
        await writer.close()
        assert again == stored


async def test_hosts_that_start_at_once_make_the_tables_once_and_keep_any_text(in_postgres):
    async def run():
        async with Host() as host:
            await new_session(host, "a\0'; --")
            return await host.store.summaries()

    listings = await asyncio.gather(*(run() for _ in range(4)))
    assert [each.first_prompt for each in max(listings, key=len)] == ["a\0'; --"] * 4


async def test_damage_and_newer_tables_are_named(in_postgres, postgres_url):
    async with Host() as host:
        id = await new_session(host)
        execute(postgres_url, "UPDATE hookhost_entries SET entry = '{' WHERE position = 2")
        assert (await host.store.read(id)).damage == [f"Session {id}: entry 2 is damaged and was skipped."]
    execute(postgres_url, "UPDATE hookhost_sessions_version SET version = 2")
    async with Host() as host:
        with pytest.raises(HookhostError, match="from a newer hookhost"):
            await host.store.read(id)


@pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "x/hunter2", "hunter2%zz", "x hunter2"])
async def test_the_password_is_in_no_message(tmp_path, password):
    url = f"postgresql://user:{password}@/db?host={tmp_path}"
    with pytest.raises(HookhostError) as caught:
        async with Host(settings={"host.store": "postgres", "postgres.url": url}) as host:
            await new_session(host)
    assert "hunter2" not in str(caught.value) and "\n" not in str(caught.value)


async def test_a_malformed_host_name_is_an_ordinary_error():
    async with Host(settings={"host.store": "postgres", "postgres.url": "postgresql://me@a..b/x"}) as host:
        with pytest.raises(HookhostError, match="label empty"):
            await host.store.summaries()


@pytest.mark.parametrize(("store", "message"), [("postgres", "set postgres.url"), ("postgre", "Did you mean postgres")])
async def test_a_store_that_cannot_be_made_stops_the_start(store, message):
    with pytest.raises(ConfigError, match=message):
        await Host(settings={"host.store": store}).__aenter__()


async def test_a_second_reading_fetches_only_the_new_entries(in_postgres):
    async with Host() as host:
        first = (await host.store.read(id := await new_session(host))).entries
        await host.run(Agent(model=FakeModel(["Again."])), "More.", session=id)
        once, twice = await asyncio.gather(host.store.read(id), host.store.read(id))
    async with Host() as other:
        assert once == twice == await other.store.read(id)
    assert len(once.entries) > len(first) and once.entries[0] is first[0]


async def test_after_a_restore_the_session_goes_on_from_what_the_database_has(in_postgres, postgres_url):
    async def say(host, *prompts):
        for prompt in prompts:
            await host.run(Agent(model=model), prompt, session=id)

    model = FakeModel(["Yes."] * 5)
    async with Host() as host:
        backed_up = len((await host.store.read(id := await new_session(host))).entries)
        await say(host, "Lost.", "Lost too.")
        execute(postgres_url, f"DELETE FROM hookhost_entries WHERE position > {backed_up}")
        execute(postgres_url, f"UPDATE hookhost_sessions SET length = {backed_up}")
        await say(host, "One.", "Two.")
    assert [each.text for each in model.calls[-1].messages][2::2] == ["One.", "Two."]
