"""A PermissionRequest hook's `updatedPermissions`. They hold for the session: a changed file would lose its trust."""

from typing import Any

from hookhost import ConfigError, Context, RuleChecker, one_line

from .declared import Hook
from .places import RULES


async def apply(updates: Any, hook: Hook, ctx: Context) -> None:
    for update in updates if isinstance(updates, list) else [updates]:
        try:
            await _apply(update, hook, ctx)
        except ConfigError as error:
            ctx.notify(f"The {hook} gave {one_line(str(update), 200)}, which is ignored. {error}", warning=True)


async def _apply(update: Any, hook: Hook, ctx: Context) -> None:
    match update:
        case {"type": "setMode", "mode": str(mode)}:
            if mode.strip().casefold() == "bypasspermissions" and ctx.status.mode != "bypassPermissions":
                raise ConfigError("Only the user can choose that mode.")
            await ctx.choose(mode="default" if mode == "manual" else mode)
        case {"type": "addRules", "behavior": "allow" | "deny" as behavior, "rules": list(rules)}:
            added = [[behavior, _rule(each, behavior, ctx), f"the {hook}"] for each in rules]
            known = ctx.root.state.setdefault(RULES, [])
            known += [each for each in added if each not in known]
        case _:
            raise ConfigError("A hook can set the mode, and add allow and deny rules.")


def _rule(given: Any, behavior: str, ctx: Context) -> str:
    if not (isinstance(given, dict) and (tool := given.get("toolName"))):
        raise ConfigError("A rule needs a toolName.")
    rule = f"{tool}({content})" if (content := given.get("ruleContent")) else str(tool)
    if problem := ctx.service(RuleChecker)(rule, restricts=behavior == "deny"):
        raise ConfigError(problem)
    return rule
