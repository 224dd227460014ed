import asyncio
import re

import pytest

from hookhost import Agent, CustomEntry, Host, Usage
from hookhost.events import EntryAppended
from hookhost.testing import FakeModel, call
from support import of_type, run_script, until, write_files
from support.rules import extends
from support.streams import Call


class Cached(FakeModel):
    """Writing to its cache costs 5, and reading from it `read`."""

    cache_seconds = 0.1

    def __init__(self, replies, read):
        def price(usage):
            return usage.cache_write_tokens * 5 + usage.cache_read_tokens * read

        super().__init__(replies, usage=Usage(cache_write_tokens=1), price=price)
        self.warmed = 0

    async def warm(self, request, emit):
        self.warmed += 1
        return Usage(cache_read_tokens=1)


@pytest.mark.parametrize(("read", "times"), [(1, 2), (2, 0)])
async def test_the_cache_is_warmed_only_while_the_expected_saving_exceeds_the_price(read, times):
    model = Cached([call("slow"), "Done."], read)

    async def slow():
        await until(lambda: model.warmed >= times)
        await asyncio.sleep(0.3)

    result, _, events = await run_script(model, "context", tools=[slow])
    assert model.warmed == times and result.cost == 10 + times * read
    assert sum(isinstance(each.entry, CustomEntry) for each in of_type(events, EntryAppended)) == times


async def test_nothing_is_warmed_once_the_run_is_over():
    model = Cached([call("none"), "Done."], 1)
    await run_script(model, "context")
    await asyncio.sleep(0.15)
    assert model.warmed == 0


@pytest.mark.parametrize(("model", "warms"), [("sonnet", True), ("openai/any", False)])
async def test_warming_repeats_the_request_and_asks_for_no_output(server, model, warms):
    async def warm(ctx):
        return await ctx.warm_cache()

    server.reply(Call("warm", {}))
    async with Host() as host:
        result = await host.run(Agent(model=model, tools=[warm], stop_at=["warm"]), "Go.")
    assert result.output is warms and len(server.requests) == 1 + warms
    assert extends(server.requests[-1].body, server.requests[0].body)
    assert result.usage.cache_read_tokens == 1000 * (1 + warms)


def test_the_chart_shows_the_next_request_and_stores_nothing(cli, server, project):
    write_files(project, {"AGENTS.md": "Be brief. \x1b[2J" * 100, "a.txt": "word " * 400})
    server.reply(Call("read", {"file_path": "a.txt"}), "Done.")
    cli("run", "Go.")
    stored = cli.session_files()[0].read_bytes()

    shown = cli("context", "--continue", "--full").stdout
    assert re.search(r"project_context +prompt +3\d\d █", shown) and re.search(r"results of read +coding +500 █", shown)
    assert "of the 1,000,000 that anthropic/claude-sonnet-5-6 takes" in shown
    assert "word word" in shown and "\x1b" not in shown
    assert [path.read_bytes() for path in cli.session_files()] == [stored]


def test_the_chart_needs_no_model_nor_utf_8_and_is_in_the_help(cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    shown = cli("context", "--mode", "plan").stdout
    assert "exit_plan_mode" in shown and "Be brief" not in shown
    assert "context " in cli("--help").stdout and "--full" in cli("context", "--help").stdout
    assert "No permission mode is named plam" in cli.error("context", "--mode", "plam")
