"""Finds the deny or ask rule that covers a call."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hookhost import Tool

from .actions import Access, Actions
from .index import Index
from .names import host_of, main_input, plain_name
from .places import Places
from .rules import Rule, RuleList

MAX_WALK = 50_000
WRITING_TOOLS = ("edit", "write", "multiedit", "notebookedit")


class Restrictions:
    """`blocks_edits` makes a rule against reading a file hold for changing it too."""

    def __init__(self, rules: RuleList, places: Places, *, blocks_edits: bool) -> None:
        self.rules, self._anchors = rules, places.anchors
        self._for_kind = {"read": ("read",), "edit": (*WRITING_TOOLS, "read") if blocks_edits else WRITING_TOOLS}

    def covering(self, actions: Actions) -> Rule | None:
        rules, names = self.rules, actions.names
        if rule := rules.whole(names.families):
            return rule
        if actions.scripts and (shell := rules.among(names.shell)).rules:
            for script in actions.scripts:
                for text in script.texts:
                    if rule := shell.for_command(text):
                        return rule
        for access in actions.accesses:
            if rule := rules.whole((access.kind,)):
                return rule
            if (index := self._for_access(access, actions)).rules:
                for path in access.paths:
                    if found := index.for_path(path, self._anchors):
                        return found[0]
        for url in actions.urls:
            if (host := host_of(url)) and (rule := rules.among(names.web).for_host(host)):
                return rule
        return _for_inputs(own, actions.tool, actions.input) if (own := rules.among(names.own)).rules else None

    def doubt(self, actions: Actions) -> str | None:
        """Why a rule might cover the call, although none is seen to."""
        rules, names = self.rules, actions.names
        for script in actions.scripts:
            if script.hidden and rules.among((*names.shell, *WRITING_TOOLS, "read")).rules:
                return f"The command cannot be checked against the rules, because of `{script.hidden}`."
            for start in script.open_ended:
                if rule := rules.among(names.shell).for_command_that_starts(start):
                    return f"`{start}...` may turn out to match {rule}."
        if actions.urls and rules.among(names.web).rules and any(host_of(url) is None for url in actions.urls):
            return "The URL's host cannot be checked against the rules."
        room = MAX_WALK
        for access in actions.accesses:
            if (access.deep or not access.paths) and (index := self._for_access(access, actions)).rules:
                if not access.paths:
                    return f"`{access.written}` cannot be checked against the rules before the command runs."
                for path in _below(access.paths[-1]):
                    if (room := room - 1) < 0:
                        return f"{access.written} holds too many files to check against the rules."
                    if found := index.for_path(path, self._anchors):
                        return f"{access.written} holds {path}, which {found[0]} covers."
        return None

    def screen(self, tool: str, folder: Path, *, approved: bool) -> Callable[[str], bool]:
        """Whether a rule covers reading a path in the folder. If `approved`, not one that covers the folder too."""
        index, anchors = self.rules.among(("read", plain_name(tool))), self._anchors
        if not index.rules:
            return lambda name: False
        roots = {os.path.normpath(folder), os.path.realpath(folder)}
        settled = {rule for root in roots for rule in index.for_path(root, anchors)} if approved else set()
        return lambda name: any(not settled.issuperset(index.for_path(f"{root}/{name}", anchors)) for root in roots)

    def _for_access(self, access: Access, actions: Actions) -> Index:
        general = self._for_kind[access.kind]
        return self.rules.among(general + actions.names.own if access in actions.files else general)


def _below(folder: str) -> Iterator[str]:
    return (f"{root}/{name}" for root, folders, files in os.walk(folder) for name in (*folders, *files))


def _for_inputs(own: Index, tool: Tool, input: dict[str, Any]) -> Rule | None:
    """The rule, among those that name the tool itself, for the value of an input that is of no declared kind."""
    declared = (*tool.paths, *tool.commands, *tool.urls)
    for field, value in input.items():
        if field in declared or isinstance(value, dict | list):
            continue
        if rule := own.for_field(field, value if isinstance(value, str) else json.dumps(value)):
            return rule
    return None if declared else own.for_command(main_input(tool, input))
