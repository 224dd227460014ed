import asyncio
import json

import pytest
from pydantic import BaseModel

from hookhost import ConfigError, Host
from hookhost.testing import call
from support import results_of
from support.memory import notes, say

TEMPLATE = "- Name:\n- City:"


class Address(BaseModel):
    city: str
    street: str


class Profile(BaseModel):
    age: int
    address: Address
    likes: list[str] = []


async def update(host, *changes, **options):
    model = await say(host, "Hi", [*(call("update_working_memory", **each) for each in changes), "Ok."], **options)
    return results_of(model.result)


async def shown(host, **options):
    return "\n".join(notes(await say(host, "Hi", **options), "working_memory").split("\n")[2:-1])


async def test_a_template_is_replaced_and_shared_by_a_resources_threads(opened):
    async with opened("permissions", working_template=TEMPLATE) as host:
        await update(host, {"memory": "- City: Oslo"}, {"memory": "- City: Lima"}, resource="a", thread="t")
        assert await shown(host, resource="a", thread="u") == "- City: Lima"
        assert await shown(host, resource="b") == ""
        (tool,) = (await say(host, "Hi", resource="a")).calls[0].tools
        assert TEMPLATE in tool.description
        assert (await say(host, "Hi")).calls[0].tools == ()


async def test_it_can_belong_to_a_thread(opened):
    async with opened(resource="r", working_template=TEMPLATE, working_scope="thread") as host:
        await update(host, {"memory": "- City: Oslo"}, thread="t")
        assert (await shown(host, thread="t"), await shown(host, thread="u")) == ("- City: Oslo", "")


async def test_a_schema_is_merged(opened):
    async with opened(resource="r", working_schema=Profile) as host:
        first = {"age": 40, "address": {"city": "Oslo"}, "likes": ["tea"]}
        await update(host, first, {"address": {"street": "Main"}, "likes": ["jazz"], "age": None})
        assert json.loads(await shown(host)) == {"address": {"city": "Oslo", "street": "Main"}, "likes": ["jazz"]}


async def test_a_wrong_update_is_refused_and_changes_nothing(opened):
    async with opened(resource="r", working_schema=Profile) as host:
        _, *refused = await update(host, {"age": 40}, {"age": "old"}, {"agee": 1}, {"likes": ["x" * 30_000]})
        for result, cause in zip(refused, ["age: Input should be", "no field agee", "20,000 characters"], strict=True):
            assert result.is_error and cause in result.text
        assert await shown(host) == '{"age": 40}'


async def test_of_two_updates_at_once_neither_is_lost(opened):
    async with opened(resource="r", working_schema=Profile) as one, opened(resource="r", working_schema=Profile) as two:
        await asyncio.gather(update(one, {"age": 40}), update(two, {"likes": ["tea"]}))
        assert json.loads(await shown(one)) == {"age": 40, "likes": ["tea"]}


async def test_it_is_shown_again_only_when_another_session_has_changed_it(opened):
    async with opened(resource="r", working_template=TEMPLATE, recall=0) as host:
        first = await say(host, "Hi", [call("update_working_memory", memory="Oslo"), "Ok."])
        assert await shown(host, session=first.result.session_id) == ""
        await update(host, {"memory": "Lima"})
        assert await shown(host, session=first.result.session_id) == "Lima"


async def test_a_template_and_a_schema_exclude_each_other(opened):
    with pytest.raises(ConfigError, match="either working_template or working_schema"):
        async with opened(working_template=TEMPLATE, working_schema=Profile):
            pass


async def test_removing_a_secret_leaves_the_other_fields(opened):
    pasted = "-----BEGIN RSA PRIVATE KEY-----\nMII" + "aB3x" * 12
    async with opened("guardrails", resource="r", working_schema=Profile) as host:
        await update(host, {"age": 40, "likes": [pasted, "tea"]}, {"address": {"city": "Oslo"}})
        kept = json.loads(await shown(host))
        assert (kept["age"], kept["likes"][1], kept["address"]) == (40, "tea", {"city": "Oslo"})
        assert "aB3x" not in str(kept)


async def test_a_template_and_a_schema_together_are_refused():
    both = {"memory.working_template": "# Notes", "memory.working_schema": "hookhost:Usage"}
    with pytest.raises(ConfigError, match="not both"):
        async with Host(settings=both):
            pass
