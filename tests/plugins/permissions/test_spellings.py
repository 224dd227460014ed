"""Rules may spell an MCP tool's name as its server does."""

import pytest

from hookhost import ConfigError
from support.mcp_server import entry

LONG = "delete_" + "x" * 70


def load(kit, servers):
    """Returns a function that gives the servers' names for the tools that run under some rules."""
    kit.load("mcp", "permissions", settings={"mcp.servers": {name: entry(*tools) for name, tools in servers.items()}})
    kit.run(["Done."])
    names = [each.name for each in kit.model.calls[0].tools]

    def running(**options):
        results = [kit.call(name, {}, session=None, **options) for name in names]
        return sorted(each.text.split()[0] for each in results if not each.is_error)

    return running


@pytest.mark.parametrize(
    ("server", "tool"),
    [("a.b", "files/get.one"), ("my__notes", LONG), ("notés", "wipe")],
    ids=["dots", "long", "accent"],
)
def test_allow_and_deny_rules_match_in_the_servers_spelling(kit, server, tool):
    running, whole = load(kit, {server: [tool, "other"]}), f"mcp__{server}"
    both = sorted([tool, "other"])
    for rule, covered in ((whole, both), (f"{whole}__*", both), (f"{whole}__{tool}", [tool])):
        assert running(allow=[rule]) == covered, rule
        assert running(deny=[rule], mode="bypassPermissions") == [each for each in both if each not in covered], rule


def test_an_allow_rule_reaches_no_other_tool_or_server_that_is_spelt_alike(kit):
    running = load(kit, {"my": ["notes", "get.item", "get_item"], "my__notes": ["wipe"]})
    assert running(allow=["mcp__my"]) == running(allow=["mcp__my__*"]) == ["get.item", "get_item", "notes"]
    assert running(allow=["mcp__my__notes"]) == ["notes"]
    assert running(allow=["mcp__my__get.item"]) == []


def test_an_allow_rule_of_which_no_letter_survives_is_refused(kit):
    with pytest.raises(ConfigError, match="mcp list --tools"):
        kit.load("permissions", settings={"permissions.allow": ["mcp__notes__读取"]})
