"""Annotations are not evaluated as a function is defined, so they may name what is imported only for type checkers."""

import pytest

import hookhost
from hookhost import Agent, ConfigError, Host, Workflow
from hookhost.testing import FakeModel, call
from support import results_of, write_files

CHECKER_ONLY = """
import functools
from typing import TYPE_CHECKING, Literal
from hookhost import Reject, guardrail, hookimpl
from hookhost.events import Deny, PreToolUse

if TYPE_CHECKING:
    from decimal import Decimal
    from hookhost import Context, Registry

type Unit = Literal["kg", "g"]

def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **named):
        return function(*arguments, **named)
    return wrapper

def weigh(amounts: list[int], unit: Unit, ctx: Context) -> Decimal | str:
    'Add up.'
    return f"{sum(amounts)} {unit}"

def total(amounts: list[int], ctx: Context) -> int:
    return sum(amounts)

def price(amounts: list[Decimal]) -> int:
    return 0

@guardrail("output")
def no_prices(text: str, ctx: Context) -> Reject | None:
    return Reject("No prices.") if "$" in text else None

def double(ctx: Context, number: int) -> Decimal | str:
    return str(number * 2)

@PreToolUse.on(tool="weigh")
@logged
def no_grams(event: PreToolUse, ctx: Context) -> Deny | None:
    return Deny("Use kg.") if event.input["unit"] == "g" else None

@hookimpl
@logged
def register(registry: Registry) -> None:
    registry.cli_command("double", double)
"""


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["deferred", "as text"])
def source(request):
    return request.param + CHECKER_ONLY


@pytest.fixture
def names(source):
    exec(source, scope := {"__name__": "team"})
    return scope


async def test_a_tool_a_handler_and_a_guardrail_work(names, unchecked):
    calls = [call("weigh", amounts=[1, "2"], unit=unit) for unit in ("kg", "g", "lb")]
    model = FakeModel([calls, "$5", "Done."])
    agent = Agent(model=model, tools=[names["weigh"]], guardrails=[names["no_prices"]])
    async with Host(plugins=["guardrails", names["no_grams"]]) as host:
        result = await host.run(agent, "Go.")
    assert result.output == "Done."
    weighed, denied, invalid = (each.text for each in results_of(result))
    assert weighed == "3 kg"
    assert "Use kg." in denied
    assert "'kg' or 'g'" in invalid


async def test_a_step_works(names):
    async with Host() as host:
        assert (await Workflow("sum").then(names["total"]).run(host, [1, 2])).output == 3


def test_a_command_works(source, cli, home):
    write_files(home, {"extensions/team.py": source})
    assert cli("double", "21").stdout == "42\n"


def test_a_type_that_values_are_checked_against_must_exist(names):
    with pytest.raises(ConfigError, match=r"Tool price .* name 'Decimal' is not defined"):
        hookhost.tool(names["price"])
    with pytest.raises(ConfigError, match=r"step price .* name 'Decimal' is not defined"):
        Workflow("price").then(names["price"]).input_type  # noqa: B018
