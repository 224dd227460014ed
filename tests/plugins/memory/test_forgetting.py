from pathlib import Path

import pytest

from hookhost import ConfigError
from hookhost.testing import call
from support.memory import by_topic, command, notes, say

TABLES = ("spaces", "threads", "messages", "terms", "vectors", "sketches", "observations")


def rows(store):
    if "://" in store:
        from psycopg import connect
    else:
        from sqlite3 import connect
    connection = connect(store)
    found = {table: connection.execute(f"select * from memory_{table}").fetchall() for table in TABLES}
    connection.close()
    return found


@pytest.mark.parametrize("what", ["resource", "thread", "session"])
async def test_forgetting_leaves_no_trace_and_touches_nothing_else(opened, store, what):
    scope = "resource" if what == "resource" else "thread"
    async with opened(embedder=by_topic, working_template="Pet:", working_scope=scope) as host, opened() as other:
        await say(host, "My puppy is small.", resource="b")
        await command(host, "index")
        before = rows(store)
        replies = [call("update_working_memory", memory="Pet: zanzibar"), "Noted."]
        model = await say(host, "My puppy is zanzibar.", replies, resource="a", thread="t")
        await command(host, "index")
        assert "zanzibar" in await command(host, "search", words=["pet"], resource="a")

        if what == "session":
            await other.delete_sessions([model.result.session_id])
        else:
            assert model.result.session_id in await command(other, "forget", **{what: "t" if what == "thread" else "a"})
        assert "zanzibar" not in str(after := rows(store)) and {**after, "spaces": 0} == {**before, "spaces": 0}
        if "://" not in store:
            assert all(b"zanzibar" not in file.read_bytes() for file in Path(store).parent.iterdir())
        assert not notes(await say(host, "My pet?", resource="a", thread="t"), "recalled")


async def test_indexing_again_leaves_nothing_of_the_old_model(opened, store):
    for embedder in (by_topic, lambda texts: by_topic(texts)):
        async with opened(resource="a", embedder=embedder) as host:
            await say(host, "My puppy is small.")
            await command(host, "index")
    assert (len(rows(store)["vectors"]), len(rows(store)["sketches"])) == (4, 1)


async def test_forgetting_needs_something_that_exists_to_be_named(opened):
    async with opened(resource="a") as host:
        await say(host, "Hello", thread="t")
        for arguments, error in [
            ({}, "Say what to forget"),
            ({"resource": ""}, "no resource named"),
            ({"resource": "b", "thread": "t"}, "b has no thread named t"),
            ({"messages": [1, 99]}, "No message has the number 99"),
        ]:
            with pytest.raises(ConfigError, match=error):
                await command(host, "forget", **arguments)
        assert await command(host, "show") == "resource a: 2 messages in 1 thread"


async def test_a_run_whose_thread_is_forgotten_does_not_bring_it_back(opened):
    async with opened(resource="a", thread="t") as host:

        async def forget(request):
            await command(host, "forget", thread="t")
            return "Noted."

        await say(host, "Hello", [forget])
        assert await command(host, "show") == "Nothing is remembered."


async def test_working_memory_that_outlasts_its_thread_is_reported_and_listed(opened):
    async with opened(working_template="City:") as host, opened() as plain:
        await say(host, "Hi", [call("update_working_memory", memory="Oslo"), "Ok."], resource="a", thread="t")
        await command(host, "show")
        assert "working memory stays" in await command(plain, "forget", thread="t")
        assert await command(plain, "show") == "resource a: 0 messages in 0 threads, and working memory"
        assert "working memory stays" not in await command(plain, "forget", resource="a")
