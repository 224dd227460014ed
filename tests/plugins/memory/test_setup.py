import asyncio
import importlib.util
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from hookhost import ConfigError, Host
from support.databases import required
from support.memory import ONLY_SQLITE, by_topic, command, notes, say, texts


@pytest.fixture
def real_model(original_env, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", original_env.get("XDG_CACHE_HOME") or f"{original_env['HOME']}/.cache")
    return lambda variable: required(variable, f"the extra `embeddings`, and a model such as local/NAME in {variable}")


def change(store, sql):
    connect = importlib.import_module("psycopg").connect if "://" in store else sqlite3.connect
    with closing(connect(store)) as connection:
        connection.execute(sql)
        connection.commit()


def test_while_it_is_off_it_imports_and_writes_nothing(home):
    script = f"""
import asyncio, sys
from hookhost import Agent, Host
from hookhost.testing import FakeModel

async def main():
    async with Host(plugins=["memory"], home={str(home)!r}) as host:
        await host.run(Agent(model=FakeModel(["Hi."])), "Hello")
asyncio.run(main())
print([name for name in sys.modules if name in ("numpy", "sqlite3") or name.endswith("memory.archive")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert not (home / "memory").exists()


async def test_the_files_are_private(home):
    async with Host(plugins=["memory"], home=home, settings={"memory.embedder": "none"}) as host:
        assert await command(host, "show") == "Nothing is remembered." and not (home / "memory").exists()
        await say(host, "Hello", thread="t")
        assert {file.stat().st_mode & 0o777 for file in (home / "memory").iterdir()} == {0o600}


async def test_a_host_with_no_folder_remembers_until_it_closes():
    async with Host(plugins=["memory"], settings={"memory.embedder": "none"}) as host:
        await say(host, "Hello", thread="t")
        assert texts(await say(host, "Again", thread="t")) == ["Hello", "Noted.", "Again"]


async def test_another_format_is_refused(opened, store):
    async with opened() as host:
        await say(host, "Hello", thread="t")
    change(store, "update memory_format set version = 2")
    async with opened() as host:
        with pytest.raises(ConfigError, match="in format 2, and this hookhost reads 1"):
            await say(host, "Hello", thread="t")


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"memory.store": "notes.txt"}, "cannot open .*notes.txt: file is not a database"),
        ({"memory.store": "mysql://x"}, "takes a file's path or a URL that starts with postgresql"),
        ({"memory.store": "postgresql://me:hunter2@/x?wrong"}, "not a valid PostgreSQL URL"),
        ({"memory.store": "postgresql://me@a..b/x"}, "cannot use PostgreSQL: .*label empty"),
        ({"memory.embedder": "minilm"}, "is none, local/NAME or PROVIDER/NAME"),
        ({"memory.working_schema": "nowhere:Profile"}, "memory.working_schema"),
    ],
)
async def test_a_wrong_setting_stops_the_run_and_says_why(home, settings, error):
    home.mkdir(exist_ok=True)
    (home / "notes.txt").write_text("Not a database. " * 20)
    async with Host(plugins=["memory"], home=home) as host:
        with pytest.raises(ConfigError, match=error):
            await say(host, "Hello", thread="t", settings=settings)
    assert (home / "notes.txt").read_text() == "Not a database. " * 20


@pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "x/hunter2", "hunter2%zz", "x hunter2"])
async def test_the_password_is_in_no_message(tmp_path, password):
    url = f"postgresql://user:{password}@/db?host={tmp_path}"
    async with Host(plugins=["memory"], settings={"memory.store": url, "memory.embedder": "none"}) as host:
        with pytest.raises(
            ConfigError, match="not a valid" if password[:2] in ("x@", "x/") else "PostgreSQL"
        ) as caught:
            await say(host, "Hello", thread="t")
    assert "hunter2" not in str(caught.value)


@ONLY_SQLITE
async def test_what_could_not_be_written_is_written_later(opened, store, warnings):
    async with opened(thread="t") as host:
        await say(host, "One")
        await command(host, "show")
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("alter table memory_terms rename to away")
            await say(host, "Two", settings={"memory.recall": 0})
            await command(host, "show")
            connection.execute("alter table away rename to memory_terms")
        assert "could not be written" in warnings()[0]
    async with opened(thread="t") as host:
        assert texts(await say(host, "Three")) == ["One", "Noted.", "Two", "Noted.", "Three"]


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
async def test_a_connection_that_the_server_dropped_fails_no_run(opened, store, warnings):
    import psycopg

    async with opened(thread="t") as host:
        await say(host, "One")
        await command(host, "show")
        with psycopg.connect(store) as connection:
            connection.execute(
                "select pg_terminate_backend(pid, 10000) from pg_stat_activity where datname = current_database()"
                " and backend_type = 'client backend' and pid <> pg_backend_pid()"
            )
        assert texts(await say(host, "Two")) == ["One", "Noted.", "Two"]
    assert warnings() == []


async def test_a_search_that_fails_half_way_leaves_the_connection_usable(opened, store):
    def tiny(texts):  # some of these numbers are too small for 16 bits
        return [[number or 1e-30 for number in vector] for vector in by_topic(texts)]

    async with opened(resource="r", embedder=tiny) as host:
        await say(host, "We adopted a puppy.")
        await command(host, "index")
        assert "puppy" in await command(host, "search", words=["pet"], limit=1)
    change(store, "update memory_sketches set size = 7")
    async with opened(resource="r", embedder=tiny) as host:
        with pytest.raises(ValueError, match="reshape") as held:
            await command(host, "search", words=["pet"])
        assert "2 messages" in await asyncio.wait_for(command(host, "show"), 10), held


@ONLY_SQLITE
async def test_without_fastembed_recall_is_by_keywords_and_says_so(opened, warnings, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    async with opened(resource="r", embedder=None) as host:
        await say(host, "My locker code is 4417.")
        assert "4417" in notes(await say(host, "Locker?"), "recalled")
        with pytest.raises(ConfigError, match="needs fastembed"):
            await say(host, "Hello", settings={"memory.embedder": "local/any"})
    (warning,) = warnings()
    assert "keywords alone" in warning


@ONLY_SQLITE
@pytest.mark.parametrize(
    ("variable", "said", "queries"),
    [
        (
            "TEST_EMBEDDER",
            ["Peanuts make me ill.", "The train leaves at six.", "I sold my car."],
            ["food allergies", "railway timetable", "automobile trade"],
        ),
        (
            "TEST_MULTILINGUAL_EMBEDDER",
            ["我对花生过敏", "火车六点出发", "小狗很可爱"],
            ["哪些食物不能吃", "铁路时刻表", "宠物"],
        ),
    ],
)
async def test_a_real_model_finds_by_meaning(opened, real_model, variable, said, queries):
    async with opened(resource="r", embedder=real_model(variable)) as host:
        for text in said:
            await say(host, text)
        await command(host, "index")
        for query, text in zip(queries, said, strict=True):
            assert text in await command(host, "search", words=[query], limit=2)
    async with opened(resource="r") as host:  # no word is shared
        assert {await command(host, "search", words=[query]) for query in queries} == {"Nothing matches."}


@ONLY_SQLITE
async def test_a_model_that_is_slow_to_load_still_serves_the_first_prompt(opened, real_model, monkeypatch):
    async with opened(resource="r", embedder=(embedder := real_model("TEST_EMBEDDER"))) as host:
        await say(host, "Peanuts make me ill.")
        await command(host, "index")
    import onnxruntime

    load = onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *args, **named: time.sleep(5) or load(*args, **named))
    async with opened(resource="r", embedder=embedder) as host:
        assert "Peanuts" in notes(await say(host, "food allergies"), "recalled")


async def test_the_command_line_remembers_shows_searches_and_forgets(cli, home, server, monkeypatch):
    monkeypatch.setenv("HOOKHOST_MEMORY__EMBEDDER", "none")
    server.reply("It is 4417.")
    async with Host(plugins=["memory"], home=home, settings={"memory.embedder": "none"}) as host:
        await say(host, "My locker code is 4417.\x1b[2J", resource="me")
    cli("run", "--resource", "me", "--thread", "gym", "What is my locker code?")
    assert "user: My locker code is 4417." in server.requests[-1]
    assert cli("memory").stdout == "resource me: 4 messages in 2 threads\n"
    found = cli("memory", "search", "locker", "4417", "--resource", "me").stdout
    assert "My locker code is 4417." in found and "\x1b" not in found
    assert cli("memory", "forget", "--resource", "me").stdout.startswith("Forgotten.")
    assert b"4417" not in (home / "memory/memory.db").read_bytes()


async def test_a_name_that_is_not_utf8_or_a_damaged_file_is_an_error_of_one_line(cli, home):
    async with Host(plugins=["memory"], home=home, settings={"memory.embedder": "none"}) as host:
        await say(host, "Hello", resource="me")
    assert "not valid UTF-8" in cli.error("memory", "--resource", "\udcff")
    with closing(sqlite3.connect(home / "memory/memory.db")) as connection:
        connection.execute("drop table memory_messages")
    assert "memory.store failed" in cli.error("memory", status=1)
