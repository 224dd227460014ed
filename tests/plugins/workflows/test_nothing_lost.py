"""A value arrives whole or its step fails, and a run can always be picked up where it stood."""

import asyncio
import contextlib
import datetime
import functools
import os
import resource
from typing import Any, Literal

import pytest
from pydantic import BaseModel, SecretStr, create_model

from hookhost import ConfigError, Host, Suspend, Workflow, step, tool
from support import write_files


class Login(BaseModel):
    password: SecretStr


class Score(BaseModel):
    best: float


def ask(value: Any, resume: Any) -> Any:
    if resume is None:
        raise Suspend("Go on?")
    return value


@contextlib.contextmanager
def files_of_at_most(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1)


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ({"best": [float("inf")]}, "holds inf"),
        (Score(best=float("nan")), "holds nan"),
        (Login(password="hunter2"), "holds a secret"),
        (nested(200), "levels deep"),
    ],
    ids=["infinity", "nan", "secret", "deep"],
)
async def test_a_value_that_would_not_come_back_as_it_was_is_refused(value, why):
    giving, asking = Workflow("giving").then(lambda: value).then(ask), Workflow("asking").then(ask)
    async with Host() as host:
        failed = await giving.run(host)
        assert why in failed.reason and why in (await giving.resume(host, failed.id)).reason
        with pytest.raises(ConfigError, match=why):
            await asking.run(host, value)
        id = (await asking.run(host, nested(100))).id
        with pytest.raises(ConfigError, match=why):
            await asking.resume(host, id, value)
        assert (await asking.resume(host, id, True)).output == nested(100)


async def test_a_question_that_cannot_be_saved_fails_its_step():
    def deep(resume: bool | None) -> None:
        raise Suspend(nested(199))

    flow = Workflow("deep").then(deep)
    async with Host() as host:
        failed = await flow.resume(host, (await flow.run(host)).id)
    assert failed.reason.startswith("Step deep failed. Its question has no JSON form")


async def test_a_tools_long_result_is_passed_on_whole_or_not_at_all():
    @tool
    def repeat(times: int) -> str:
        return "é\r\n" * times

    flow = Workflow("long").then(repeat)
    async with Host(settings={"host.max_tool_output": 2000}) as host:
        long, huge = [await flow.run(host, {"times": times}) for times in (30_000, 400_000)]
        with files_of_at_most(1_100_000):
            lost = await flow.run(host, {"times": 400_000})
    assert long.output == "é\r\n" * 30_000
    assert "over 1,000,000 bytes" in huge.reason and "the rest was not kept" in lost.reason


@pytest.mark.parametrize("sync", [False, True])
async def test_the_journal_is_on_disk_when_a_run_stops_and_with_sync_after_each_step(home, monkeypatch, sync):
    synced, unsynced = {}, []

    def fsync(descriptor):
        synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    def look() -> None:
        (journal,) = (path.stat() for path in home.glob("workflows/*.jsonl"))
        unsynced.append(journal.st_size > synced[journal.st_ino])

    monkeypatch.setattr(os, "fsync", fsync)
    flow = Workflow("synced").then(look).then(step(look, name="second")).then(ask)
    async with Host(home=home, plugins=["workflows"], settings={} if sync else {"workflows.sync": False}) as host:
        await flow.run(host)
    look()
    assert unsynced == [False, not sync, False]


async def test_no_step_starts_once_a_plugin_has_ended_the_run():
    ran = []

    async def check(ctx) -> None:
        ctx.end_run("Not today.")

    async def pay() -> None:
        ran.append(1)

    async with Host(plugins=["workflows"]) as host:
        result = await Workflow("ended").then(check).then(pay).run(host)
    assert (result.status, result.reason, ran) == ("failed", "Not today.", [])


async def test_a_step_whose_own_task_was_cancelled_is_retried():
    tries = []

    @step(retries=1, retry_delay=0)
    async def flaky() -> int:
        tries.append(1)
        if len(tries) == 1:
            raise asyncio.CancelledError
        return len(tries)

    async with Host() as host:
        assert (await Workflow("cancelled").then(flaky).run(host)).output == 2


async def test_defaults_and_the_order_of_fields_and_choices_are_no_change_of_type():
    def flow(**fields):
        def review(form: create_model("Form", **fields), resume: bool | None) -> bool:
            return ask(True, resume)

        return Workflow("form").then(review)

    def now():
        return datetime.datetime, datetime.datetime.now()

    first = flow(default=(int, ...), kind=(Literal["a", "b"], ...), at=now())
    async with Host() as host:
        id = (await first.run(host, {"default": 1, "kind": "a"})).id
        with pytest.raises(ConfigError, match="review has other types"):
            await flow(default=(str, ...), kind=(Literal["a", "b"], ...), at=now()).resume(host, id, True)
        same = flow(at=now(), kind=(Literal["b", "a"], ...), default=(int, ...))
        assert (await same.resume(host, id, True)).status == "done"


async def test_a_record_that_the_disk_has_no_room_for_leaves_the_journal_whole():
    flow = Workflow("full").then(lambda: "x" * 900_000)
    async with Host(plugins=["workflows"]) as host:
        with files_of_at_most(800_000):
            failed = await flow.run(host)
        assert "too large" in failed.reason and len((await flow.resume(host, failed.id)).output) == 900_000


def test_an_unreadable_journal_does_not_end_the_listing(cli, home):
    write_files(home, {"workflows/odd.jsonl/inside": ""})
    listed = cli("workflow", "list")
    assert listed.returncode == 0 and "odd.jsonl cannot be read" in listed.stderr
