"""The order in which rules, protected files and the mode have their say on a call."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hookhost import ConfigError, Confinement, Context, OpenCall, Placed, Tool, nearest
from hookhost.events import Allow, Ask, Defer, Deny, PermissionRequest, PreToolUse

from . import modes, remembered
from .actions import Actions, actions_of
from .extra import Extra
from .names import names_of, plain_name
from .needs import Need, Needs
from .places import MENTIONS_OWN_FILES, Places
from .restrictions import Restrictions
from .rules import Rule, RuleList, problem_with

Verdict = Allow | Ask | Defer | Deny
RISING = ("allow", "ask", "defer", "deny")
GENERAL_NAMES = ("bash", "read", "edit", "write", "webfetch")


class Policy:
    """One run's rules and folders."""

    def __init__(self, ctx: Context) -> None:
        self._extra = Extra(ctx)
        self._ctx, self._places, self._rules = ctx, Places(ctx, self._extra), ctx.settings.rules
        self._own_denials = self._restrictions(self._rules["deny"], blocks_edits=True)
        # A child that works in another folder is still held to the rules as they apply in its parent's.
        self._above = Policy.of(parent) if (parent := ctx.parent) else None
        self._own_questions = self._restrictions(self._rules["ask"], blocks_edits=False)
        self._check_tool_names()
        modes.check_names(ctx)
        for name in modes.in_force(ctx):
            modes.named(name, ctx)

    @classmethod
    def of(cls, ctx: Context) -> Policy:
        policy: Policy = ctx.cache.get("policy") or ctx.cache.setdefault("policy", cls(ctx))
        policy._extra.update()
        return policy

    async def judge(self, event: PreToolUse) -> Verdict:
        ctx = self._ctx
        tool = ctx.tool(event.tool)
        assert tool, "the host fires PreToolUse only for a tool that exists"
        actions = actions_of(tool, event.input, ctx)
        for denials in self._denials():
            if rule := denials.covering(actions):
                return Deny(f"It matches {rule}.")

        needs, verdicts = self._needs(actions), []
        for name in modes.in_force(ctx):
            verdicts.append(self._settled(event, actions, needs, name) or await self._ask_mode(event, needs, name))
        verdict = max(verdicts, key=lambda each: RISING.index(each.decision)) if verdicts[1:] else verdicts[0]
        if isinstance(verdict, Ask) and (silent := modes.asking_nobody(ctx)):
            return Deny(f"{verdict.reason} The mode {silent} asks nobody.", verdict.rules)
        return verdict

    def _settled(self, event: PreToolUse, actions: Actions, needs: Sequence[Need], mode_name: str) -> Verdict | None:
        """None if the call is left for the mode to decide."""
        mode, changes = modes.named(mode_name, self._ctx), []
        if mode.changes_nothing:
            if event.tool == modes.EXIT_PLAN:
                return Ask("The plan needs approval before any change is made.")
            changes = [need for need in needs if not need.reads]
            if edits := [need for need in changes if need.edits]:
                return Deny(f"It {_listed(edits)}, and the mode {mode_name} changes nothing.")
        if actions.excess:
            return Ask(f"It cannot be checked, because it has {actions.excess}.")
        if question := self._question(actions, cautious=not mode.skips_caution):
            return Ask(question)
        if changes:
            return Ask(f"It {_listed(changes)}, which may change something, and the mode is {mode_name}.")
        if not needs:
            return Allow("It only reads, inside the working folders.")
        if None not in (rules := dict.fromkeys([need.covered_by for need in needs])):
            return Allow(f"Allowed by {' and '.join(map(str, rules))}.")
        if approver := self._extra.approver(event.call_id, event.input):
            return Allow(f"Allowed by {approver}.")
        if event.owner == "agent":
            return Allow("It is the caller's own tool.")
        confinements = self._ctx.services(Confinement).values() if actions.tool.in_workspace else ()
        return Allow("It runs in the sandbox.") if any(each.in_force(self._ctx) for each in confinements) else None

    def _needs(self, actions: Actions) -> list[Need]:
        only_reads = actions.tool.effect == "read" and not (actions.scripts or actions.urls)
        if only_reads and all(map(self._places.at_hand, actions.files)):  # the usual call, which needs no allow rule
            return []
        needs = Needs(allowed := self._allowed(), self._places, actions.tool).of(actions)
        if actions.tool.name.startswith("mcp__") and not all(need.covered_by for need in needs):
            from .spellings import allowing

            if rule := allowing(actions.tool, actions.input, allowed, self._ctx):
                return [need._replace(covered_by=rule) for need in needs]
        return needs

    def _question(self, actions: Actions, *, cautious: bool) -> str | None:
        """What must be asked whatever the allow rules and the mode say."""
        for questions in self._questions():
            if rule := questions.covering(actions):
                return f"It matches {rule}."
        for access in actions.accesses:
            if access.kind == "edit" and (why := self._places.protection(access, cautious=cautious)):
                return f"{access.written} {why}."
        for script in actions.scripts:
            if " hookhost trust " in f" {' ; '.join(script.suspects)} ":
                return "It would change which projects are trusted."
            if script.hidden and MENTIONS_OWN_FILES.search(script.source):
                return f"It names hookhost's own files, and `{script.hidden}` cannot be checked."
        for restrictions in self._denials() + self._questions():
            if doubt := restrictions.doubt(actions):
                return doubt
        return None

    async def _ask_mode(self, event: PreToolUse, needs: Sequence[Need], mode_name: str) -> Verdict:
        left = [need for need in needs if need.covered_by is None]
        only_edits = all(need.edits and need.at_hand for need in left)
        answer = modes.named(mode_name, self._ctx).decide(
            OpenCall(event.tool, event.input, f"It {_listed(left)}.", only_edits), self._ctx
        )
        verdict = answer if isinstance(answer, Verdict) or not inspect.isawaitable(answer) else await answer
        if not isinstance(verdict, Verdict):
            return Deny(f"The mode {mode_name} returned {verdict!r:.80}, which is no verdict.")
        if isinstance(verdict, Allow):
            return Allow(f"The mode {mode_name} allows it. {verdict.reason}".strip())
        offered = [rule for need in left for rule in need.rules] if all(need.rules for need in left) else []
        # A rule made from a call must not break the runs that it is saved for.
        sound = not any(problem_with(rule, restricts=False) for rule in offered)
        return type(verdict)(verdict.reason, tuple(dict.fromkeys(offered)) if sound else ())

    async def approved_since(self, request: PermissionRequest) -> Allow | None:
        """A plugin may approve a call once it is asked about. That lifts no more than an allow rule would."""
        if not self._extra.approver(request.call_id, request.input):
            return None
        call = {"call_id": request.call_id, "tool": request.tool, "input": request.input}
        verdict = await self.judge(PreToolUse.model_validate({**call, "effect": "execute", "owner": ""}))
        return verdict if isinstance(verdict, Allow) else None

    def covers(self, rule: str, name: str, input: dict[str, Any]) -> bool:
        if (tool := self._ctx.tool(name)) is None:
            return False
        rules = Restrictions(RuleList([Placed(text=rule, place="")], restricts=True), self._places, blocks_edits=False)
        actions = actions_of(tool, input, self._ctx)
        return bool(rules.covering(actions) or actions.excess or rules.doubt(actions))

    def hides(self, tool: str, folder: Path) -> Callable[[str], bool]:
        """A search is not asked about file by file, so what an ask rule covers shows only in a search of that place."""
        tests = [each.screen(tool, folder, approved=False) for each in self._denials()]
        tests += [each.screen(tool, folder, approved=True) for each in self._questions()]
        return lambda name: any(covers(name) for covers in tests)

    def denies_tool(self, name: str) -> bool:
        tool = self._ctx.tool(name) if (denials := self._denials()) else None
        return tool is not None and any(each.rules.whole(names_of(tool, *tool.aliases).families) for each in denials)

    def restricts_tool(self, name: str) -> bool:
        lists = (self._rules["ask"], self._rules["deny"], self._extra.ask, self._extra.deny)
        return any(rule.tool == plain_name(name) for rules in lists for rule in rules.rules)

    def allows_tool(self, name: str) -> Rule | None:
        return next(filter(None, (rules.whole((plain_name(name),)) for rules in self._allowed())), None)

    def _check_tool_names(self) -> None:
        """A rule for a tool that this agent lacks may be meant for another. One for `Bsah` is a mistake."""
        own = {plain_name(each.name) for each in self._ctx.agent.tools if isinstance(each, Tool)}
        for name, rule in {rule.tool: rule for rules in self._rules.values() for rule in rules.rules}.items():
            if name not in GENERAL_NAMES and name not in own and "*" not in name and not self._ctx.tool(name):
                near = nearest(name, [each for each in GENERAL_NAMES if abs(len(each) - len(name)) < 2])
                if near and len(set(near) ^ set(name)) <= 2:
                    text = " ".join(rule.source.text.split())
                    raise ConfigError(f"{rule.source.place}: {text:.200} names no tool. Did you mean {near}?")

    def _restrictions(self, rules: RuleList, *, blocks_edits: bool) -> list[Restrictions]:
        return [Restrictions(rules, self._places, blocks_edits=blocks_edits)] if rules.rules else []

    def _denials(self) -> list[Restrictions]:
        if not (self._above or self._extra.deny.rules):
            return self._own_denials
        extra = self._restrictions(self._extra.deny, blocks_edits=True)
        return [*self._own_denials, *extra, *(self._above._denials() if self._above else ())]

    def _questions(self) -> list[Restrictions]:
        extra = self._restrictions(self._extra.ask, blocks_edits=False)
        return [*self._own_questions, *extra, *(self._above._questions() if self._above else ())]

    def _allowed(self) -> list[RuleList]:
        lists = (self._extra.own_allow, remembered.parsed(self._ctx), self._extra.allow)
        return [each for each in lists if each.rules]


def _listed(needs: Sequence[Need]) -> str:
    things = list(dict.fromkeys([need.what[:200] for need in needs]))
    return "; ".join(things[:3]) + (f"; and {len(things) - 3} more" if len(things) > 3 else "")
