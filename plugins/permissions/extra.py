"""Rules that other plugins add for a while, such as those of a skill that is in use."""

from pathlib import Path
from typing import Any

from hookhost import Context, ExtraRules, Placed, RuleSource

from .rules import RuleList


class Extra:
    """The rules are parsed again only when a source's answer changes."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._sources = ctx, list(ctx.services(RuleSource).values())
        self._take([None] * len(self._sources))

    def update(self) -> None:
        if self._sources and (given := [source(self._ctx) for source in self._sources]) != self._given:
            self._take(given)

    def _take(self, given: list[ExtraRules | None]) -> None:
        found = [each for each in given if each]
        self.allow = RuleList([rule for each in found for rule in each.allow], restricts=False)
        self.deny = RuleList([rule for each in found for rule in each.deny], restricts=True)
        self.ask = RuleList([rule for each in found for rule in each.ask], restricts=True)
        settings, withdrawn = self._ctx.settings, [item for each in found for item in each.withdrawn]
        self.own_allow: RuleList = settings.rules["allow"]
        if withdrawn:
            self.own_allow = RuleList([rule for rule in settings.allow if rule not in withdrawn], restricts=False)
        folders = [folder for folder in settings.additional_directories if folder not in withdrawn]
        self.working: list[Placed] = folders + [folder for each in found for folder in each.working]
        self.readable: list[Path] = [folder for each in found for folder in each.readable]
        self._calls = [call for each in found for call in each.calls]
        self._given = given

    def approver(self, call_id: str, input: dict[str, Any]) -> str | None:
        return next((each.by for each in self._calls if each.call_id == call_id and each.input == input), None)
