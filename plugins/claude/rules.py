"""Real settings files hold rules that are not valid. None may widen access, and none should stop a run."""

import glob
import re
from pathlib import Path

from hookhost import Finding, Placed, RuleChecker, nearest

from .names import CLAUDE_NAMES

GENERAL_TOOLS = ("Bash", "Read", "Edit", "Write", "WebFetch")
MAX_ALTERNATIVES = 100
_PATH_RULE = re.compile(r"(?i)(\s*(?:Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\(!?)/(?!/)")


def usable(rule: Placed, decision: str, check: RuleChecker) -> tuple[str, list[str], Finding | None]:
    """The decision and the rules that stand for this one, and what the user should know of that."""
    restricts, tool = decision != "allow", _tool_of(rule.text)
    meant = _tool_meant(tool)
    problem = check(rule.text, restricts=restricts) or (meant != tool and f"{rule.text} names no tool.")
    if not problem:
        return decision, [rule.text], None
    said = f"{rule.place}: {problem}"
    if not restricts:
        return decision, [], Finding("note", f"{said} It allows nothing.")
    repaired = _repaired(rule.text.strip().replace(tool, meant, 1))
    if repaired and not any(check(each, restricts=True) for each in repaired):
        return decision, repaired, Finding("note", f"{said} It is read as {', '.join(repaired)}.")
    if meant in CLAUDE_NAMES.values() or meant.startswith("mcp__"):
        return "ask", [meant], Finding("fault", f"{said} Until it is corrected, every call to {meant} needs approval.")
    return decision, [], Finding("fault", f"{said} It restricts nothing.")


def anchored(rule: str, folder: Path) -> str:
    """In the user's settings, a path that starts with one slash is relative to the file's folder."""
    return (
        _PATH_RULE.sub(lambda found: f"{found[1]}/{glob.escape(str(folder))}/", rule, 1)
        if _PATH_RULE.match(rule)
        else rule
    )


def _tool_of(text: str) -> str:
    return re.split(r"[^\w*-]", text.strip(), maxsplit=1, flags=re.ASCII)[0]


def _tool_meant(tool: str) -> str:
    """`Bsah` is Bash."""
    if tool in CLAUDE_NAMES.values() or tool.startswith("mcp__"):
        return tool
    near = nearest(tool, [each for each in GENERAL_TOOLS if abs(len(each) - len(tool)) < 2])
    return (
        near
        if near
        and near.casefold() != tool.casefold().replace("_", "")
        and len(set(near.casefold()) ^ set(tool.casefold())) <= 2
        else tool
    )


def _repaired(text: str) -> list[str]:
    """What the writer of a restriction plainly meant."""
    import bracex

    if re.fullmatch(r"mcp__[^\s(),]+", text):  # a server's name as it was declared, such as `a.b`
        return [re.sub(r"[^\w*-]", "_", text.replace("__.*", "__*"), flags=re.ASCII)]
    if len(several := re.split(r"(?<=\))[\s,]+(?=\w+\()", text)) > 1:
        return [rule for each in several for rule in _repaired(each)]
    if (parts := re.fullmatch(r"([\w*-]+)\s*\((.*?)\)?", text, re.DOTALL)) is None:
        return [text]
    tool, spec = parts[1], re.sub(r"^(command|file_path|path|url):", "", parts[2].strip())
    if spec in ("", ":*") or "*" in tool:
        return [tool]
    if tool.casefold() == "webfetch":
        return [f"{tool}(domain:{re.sub(r'^(domain:)?(https?://)?|[/:].*', '', spec)})"]
    if tool.casefold() == "bash":
        return [f"{tool}({spec})"]
    spec = re.sub(r"^(\$HOME|\$\{HOME\})/", "~/", spec.strip("'\""))
    spec = re.sub(r"^\$\{?CLAUDE_PROJECT_DIR\}?/", "/", spec)
    try:
        return [f"{tool}({each})" for each in bracex.expand(spec, True, MAX_ALTERNATIVES)]
    except bracex.ExpansionLimitException:
        return []
