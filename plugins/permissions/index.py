"""Finds the rules that match a command, a path or a host, without trying them all."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from .patterns import Anchors, CommandPattern, host_matches, segments

if TYPE_CHECKING:
    from .rules import Rule


class Index:
    """Rules with patterns. What a pattern means depends on what the tool declares, so each table is made late."""

    def __init__(self, rules: Sequence[Rule], *, restricts: bool) -> None:
        self.rules, self._restricts = rules, restricts

    @functools.cached_property
    def exact(self) -> dict[str, Rule]:
        """Those without a wildcard, by the command that they spell out."""
        return {rule.command.head: rule for rule in reversed(self.rules) if not rule.command.has_wildcard}

    def for_command(self, text: str, exact_too: bool = True) -> Rule | None:
        if exact_too and text in self.exact:
            return self.exact[text]
        program, _, rest = text.partition(" ")
        if table := self._wildcards.get(program):
            for second in (rest.partition(" ")[0], None):
                for rule in table.get(second, ()):
                    if rule.command.matches(text):
                        return rule
        if None in self._wildcards:
            return next((rule for rule in self._wildcards[None][None] if rule.command.matches(text)), None)
        return None

    def for_command_that_starts(self, start: str) -> Rule | None:
        """A rule that could match, whatever comes after this start."""
        candidates = (rule for key in (start.partition(" ")[0], "") for rule in self._by_program.get(key, ()))
        return next((rule for rule in candidates if rule.command.could_follow(start)), None)

    def for_path(self, path: str, anchors: Anchors) -> list[Rule]:
        parts, table = segments(path, fold=self._restricts), self._by_segment
        candidates = [*table.get(None, ())]
        for part in parts:
            if part in table:
                candidates += table[part]
            if "." in part:
                candidates += table.get(f"*.{part.rpartition('.')[2]}", ())
        if not candidates:
            return candidates
        whole = "/".join(parts)
        hits = [
            each for each in candidates if each.path.text in whole and each.path.matches(parts, anchors, each.folder)
        ]
        if exceptions := [rule for rule in hits if rule.path.negated]:
            return [rule for rule in hits if not rule.path.negated and not any(_lifts(by, rule) for by in exceptions)]
        return hits

    def for_host(self, host: str) -> Rule | None:
        return next((rule for rule in self._by_field.get("domain", ()) if host_matches(_value(rule), host)), None)

    def for_field(self, field: str, value: str) -> Rule | None:
        for rule in self._by_field.get(field, ()):
            if CommandPattern(_value(rule)).matches(value):
                return rule
        return None

    @functools.cached_property
    def _wildcards(self) -> dict[str | None, dict[str | None, list[Rule]]]:
        """By their first word and then their second, with None for one that a wildcard stands in."""
        table: dict[str | None, dict[str | None, list[Rule]]] = {}
        for rule in self.rules:
            if rule.command.has_wildcard:
                first, second, *_ = *rule.command.first_words, None, None
                table.setdefault(first, {}).setdefault(second, []).append(rule)
        return table

    @functools.cached_property
    def _by_program(self) -> dict[str, list[Rule]]:
        return _grouped(self.rules, lambda rule: "".join(rule.command.first_words[:1]))

    @functools.cached_property
    def _by_segment(self) -> dict[str | None, list[Rule]]:
        return _grouped(self.rules, lambda rule: rule.path.key)

    @functools.cached_property
    def _by_field(self) -> dict[str, list[Rule]]:
        return _grouped((rule for rule in self.rules if ":" in rule.spec), lambda rule: rule.spec.partition(":")[0])


def _lifts(exception: Rule, rule: Rule) -> bool:
    """An exception lifts only earlier rules of its own file, so that a project cannot undo the user's."""
    same_list = (exception.tool, exception.folder) == (rule.tool, rule.folder)
    return same_list and exception.position > rule.position and rule.path.relative


def _value(rule: Rule) -> str:
    return rule.spec.partition(":")[2].strip()


def _grouped[K](rules: Iterable[Rule], key: Callable[[Rule], K]) -> dict[K, list[Rule]]:
    groups: dict[K, list[Rule]] = {}
    for rule in rules:
        groups.setdefault(key(rule), []).append(rule)
    return groups
