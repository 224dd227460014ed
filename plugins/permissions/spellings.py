"""Allow rules that spell an MCP tool's name as its server or Claude Code does, where it has another here.

Two tools can share such a spelling. Restricting both is safe, but allowing both is not, so it allows neither.
"""

import fnmatch
from collections.abc import Sequence

from hookhost import Context, Tool

from .names import claude_spelling, main_input, plain_name
from .rules import Rule, RuleList


def allowing(tool: Tool, input: dict[str, object], allowed: Sequence[RuleList], ctx: Context) -> Rule | None:
    for rule in (rule for rules in allowed for rule in rules.for_servers):
        pattern = claude_spelling(rule.tool)
        reach = _reach(pattern, tool)
        if reach and (not rule.spec or (reach == "tool" and rule.command.matches(main_input(tool, input)))):
            rivals = [each for each in ctx.all_tools if each.name != tool.name and _reach(pattern, each)]
            if all(reach == "server" and _server(each.name) == _server(tool.name) for each in rivals):
                return rule
    return None


def _reach(pattern: str, tool: Tool) -> str | None:
    """Whether the pattern names this "tool" alone, or covers it as one of its "server", or neither."""
    names = [plain_name(each) for each in (tool.name, *tool.aliases)]
    if pattern in names:
        return "tool"
    # A server's name may hold `__`. It ends where the part that follows our own name for the server begins.
    ours = _server(names[0])
    ends = [each.removeprefix(ours) for each in names if each.startswith(f"{ours}__")]
    for name in names:
        server = next((name.removesuffix(end) for end in ends if name.endswith(end)), ours)
        if pattern == server or (pattern.startswith(f"{server}__") and fnmatch.fnmatchcase(name, pattern)):
            return "server"
    return None


def _server(name: str) -> str:
    return "__".join(name.split("__")[:2])
