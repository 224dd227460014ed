"""Sorts what a call would do into what allow rules cover, and what is left open."""

import glob
import re
from collections.abc import Sequence
from typing import NamedTuple

from hookhost import Tool

from .actions import Access, Actions, Run, ShellActions
from .index import Index
from .names import host_of, main_input, names_of
from .patterns import literal_command
from .places import Places, within
from .rules import Rule, RuleList

_NEEDS_NO_ESCAPE = re.compile(r"[\w./-]+")


class Need(NamedTuple):
    """Something that needs leave: what it is, and the rule that gives it or else the rules that would."""

    what: str
    covered_by: Rule | None
    rules: tuple[str, ...]
    reads: bool = False
    edits: bool = False
    at_hand: bool = False


class Needs:
    """One call's needs. Reading inside the working folders needs nothing."""

    def __init__(self, allowed: Sequence[RuleList], places: Places, tool: Tool) -> None:
        self._allowed, self._places, self._tool, self._names = allowed, places, tool, names_of(tool)
        self._found: list[Need] = []

    def of(self, actions: Actions) -> list[Need]:
        tool, names = self._tool, self._names
        whole = self._whole(names.families)
        for access in actions.files:
            self._add_access(access, names.files, whole, plain_edit=tool.effect == "write")
        for script in actions.scripts:
            self._add_script(script, whole)
        for url in actions.urls:
            host = host_of(url)
            found = (rules.among(names.web).for_host(host) for rules in self._allowed) if host else ()
            offer = (f"{tool.name}(domain:{host})",) if host else ()
            rule = whole or next(filter(None, found), None)
            self._found.append(Need(f"fetches {host or url}", rule, offer, reads=tool.effect == "read"))
        if actions.opaque:
            rule = whole or _for_command(
                [rules.among(names.own) for rules in self._allowed], main_input(tool, actions.input)
            )
            self._found.append(Need(f"calls {tool.name}", rule, (tool.name,), edits=tool.effect == "write"))
        return self._found

    def _add_script(self, script: ShellActions, whole: Rule | None) -> None:
        indexes = [rules.among(self._names.shell) for rules in self._allowed]
        whole = whole or _spelt_out(indexes, script.source)
        if script.doubt:
            what = f"uses syntax that cannot be checked: `{script.doubt}`"
            self._found.append(Need(what, whole, self._offer(script.source)))
            return
        for run in script.runs:
            if run.only != "reads" or run.accesses:
                rule = whole or (_for_command(indexes, run.text, run.plain) if run.text else None)
                self._add_run(run, rule or _spelt_out(indexes, run.source))
        for access in script.redirects:
            self._add_access(access, (access.kind,), whole, () if access.paths else self._offer(script.source))

    def _add_run(self, run: Run, rule: Rule | None) -> None:
        if run.only == "reads":
            for access in run.accesses:
                self._add_access(access, ("read",), rule)
            return
        at_hand = run.only == "edits" and all(map(self._places.at_hand, run.accesses))
        text = run.text if run.text and run.plain else run.source
        edits = run.only == "edits" or bool(run.accesses and any(access.kind == "edit" for access in run.accesses))
        self._found.append(Need(f"runs `{text}`", rule, () if rule else self._offer(text), False, edits, at_hand))

    def _add_access(
        self,
        access: Access,
        names: tuple[str, ...],
        whole: Rule | None,
        offer: tuple[str, ...] = (),
        *,
        plain_edit: bool = True,
    ) -> None:
        at_hand, reads, paths = self._places.at_hand(access), access.kind == "read", access.paths
        if reads and at_hand:
            return
        rule = whole or self._whole(names)
        if paths and not rule:  # both the link and what it leads to must be allowed
            rule = self._for_path(names, paths[0]) if len(paths) == 1 or self._for_path(names, paths[1]) else None
        if not (offer or rule):
            offer = tuple(f"{names[0]}({_pattern_for(path, str(self._places.anchors.cwd))})" for path in paths)
        what = f"{'reads' if reads else 'changes'} {paths[-1] if paths else access.written}"
        what += "" if at_hand or not paths else ", outside the working folders"
        self._found.append(Need(what, rule, offer, reads, not reads, at_hand and plain_edit))

    def _offer(self, command: str) -> tuple[str, ...]:
        return (f"{self._tool.name}({literal_command(command)})",)

    def _whole(self, names: tuple[str, ...]) -> Rule | None:
        for rules in self._allowed:
            if rule := rules.whole(names):
                return rule
        return None

    def _for_path(self, names: tuple[str, ...], path: str) -> Rule | None:
        for rules in self._allowed:
            if found := rules.among(names).for_path(path, self._places.anchors):
                return found[0]
        return None


def _spelt_out(indexes: list[Index], text: str) -> Rule | None:
    for index in indexes:
        if text in index.exact:
            return index.exact[text]
    return None


def _for_command(indexes: list[Index], text: str, exact_too: bool = True) -> Rule | None:
    for index in indexes:
        if rule := index.for_command(text, exact_too):
            return rule
    return None


def _pattern_for(path: str, cwd: str) -> str:
    path = "/" + path.lstrip("/")
    pattern = f"./{path[len(cwd) :].lstrip('/') or '.'}" if within(path, cwd) else f"/{path}"
    if _NEEDS_NO_ESCAPE.fullmatch(pattern):
        return pattern
    return re.sub(r"\s$", r"[\g<0>]", glob.escape(pattern.replace("\\", "\\\\")))
