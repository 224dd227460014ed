"""What a shell command would run, read and change."""

import itertools
import os
import re
from collections.abc import Sequence

from hookhost import Context

from .actions import Run, ShellActions
from .files import Files
from .indirect import INDIRECT, hides_code, moves_unseen
from .programs import RECOGNISED, behaviour, is_recognised
from .script import RESERVED, START, Command, Redirect, parse
from .words import Word
from .wrappers import (
    EVALUATORS,
    EXACT_ONLY,
    LEADS_ON,
    changes_folder,
    inner_script,
    is_harmless,
    needs_exact_rule,
    possible_commands,
    unknown_program,
    unwrap,
)

MAX_NESTING = 3
NO_FILE = ("/dev/null", "/dev/stdout", "/dev/stderr")
SOCKETS = ("/dev/tcp/", "/dev/udp/")  # to bash, in a redirection
MOVERS = ("mv ", "cp ")
_PLAIN = re.compile(r"[\w./:,+@%=-]++(?: [\w./:,+@%=-]++)*+")
# Of a program that no table knows, with plain arguments, there is nothing to learn beyond its text.
_SIMPLE = re.compile(r"([a-z][a-z0-9_-]*+)(?: [\w./:,+@%=-]++)*+", re.ASCII)
_TELLS_MORE = RECOGNISED | LEADS_ON | EXACT_ONLY | RESERVED | {"echo"}


def read_command(actions: ShellActions, source: str, ctx: Context) -> None:
    """Fills in `actions`. If this raises `Uncheckable`, what was found by then can still be denied."""
    try:
        files = Files(ctx)
        _add_script(actions, source, files.start, files, 0)
    finally:
        texts = [actions.source, *actions.suspects]
        for run in actions.runs:
            texts += run.source, run.text or run.source
        actions.texts = dict.fromkeys(texts)


def _add_script(actions: ShellActions, source: str, start: list[str], files: Files, depth: int) -> None:
    steps, doubt = parse(source)
    actions.doubt = actions.hidden = doubt
    for step in steps:
        folders = start
        if step.folders != START:
            reached = (to if to[0] == "~" else os.path.join(base, to) for base in start for to in step.folders)
            folders = sorted({str(files.ctx.path(folder)) for folder in reached})
            files.spend(len(folders))
            if files.ctx.env.get("CDPATH"):
                actions.doubt = "cd, with CDPATH set"
        if isinstance(step, Redirect):
            _add_redirect(actions, step, folders, files)
        elif (simple := _SIMPLE.fullmatch(step.source)) and simple[1] not in _TELLS_MORE:
            actions.runs.append(Run(step.source, step.source, True, None, ()))
            actions.suspects.append(step.source)
        else:
            _add_command(actions, step, folders, files, depth)
    if actions.accesses and not actions.doubt:
        actions.doubt = _changes_its_own_ground(actions)


def _add_redirect(actions: ShellActions, step: Redirect, folders: list[str], files: Files) -> None:
    if step.target.text.startswith(SOCKETS):
        actions.doubt = step.target.text
    elif not (step.target.known and step.target.text in NO_FILE):
        for folder in folders:
            targets = files.expanded([step.target], folder) if step.target.pattern else [step.target]
            found = files.named("edit" if step.writes else "read", targets, folder)
            actions.redirects += found
            actions.accesses += found


def _add_command(actions: ShellActions, command: Command, folders: list[str], files: Files, depth: int) -> None:
    words, assigned = unwrap(command.words, command.assigned)
    harmless_setting = not assigned or all(is_harmless(name, exported=bool(words)) for name in assigned)
    if assigned or (words and command.words[0].text in INDIRECT):
        if moves_unseen(command.words):
            actions.doubt = actions.hidden = command.source[:60]
        elif hides_code(command, assigned):
            actions.hidden = actions.hidden or command.source[:60]
    if not words:
        actions.runs.append(Run(command.source, None, False, "reads" if harmless_setting else None, ()))
        return

    texts, known, patterns, _ = zip(*words)  # noqa: B905
    name, text, all_known, has_patterns = texts[0], " ".join(texts), all(known), any(patterns)
    only, accesses = None, []
    for folder in folders:
        found = behaviour(files.expanded(words, folder) if has_patterns else words)
        if found.reads or found.edits:
            accesses += files.touched(name, found, folder)
        holds = found.only and harmless_setting and not files.lead_astray(name, found, folder)
        only = found.only if holds and (folder == folders[0] or found.only == only) else None
    exact = not harmless_setting or (only is None and needs_exact_rule(words))
    plain = not exact and all_known and text.count(" ") == len(words) - 1 and bool(_PLAIN.fullmatch(text))
    actions.runs.append(Run(command.source, None if exact else text, plain, only, accesses))
    actions.accesses += accesses

    is_only_itself = name not in LEADS_ON and "/" not in name and name == name.casefold()
    if is_only_itself and words is command.words and all_known and not has_patterns and not text.startswith("git -"):
        actions.suspects.append(text)
    else:
        _add_suspects(actions, command, words, folders, files, depth)


def _add_suspects(
    actions: ShellActions, command: Command, words: Sequence[Word], folders: list[str], files: Files, depth: int
) -> None:
    """For rules that restrict: whatever else a command may turn out to run. `words` are without its wrappers."""
    for suspect in possible_commands(command.words):
        actions.suspects.append(text := _joined(suspect))
        files.spend(len(suspect) * len(folders) + len(text) // 100)
        if first_vague := next((at for at, word in enumerate(suspect) if not word.known or word.pattern), 0):
            actions.open_ended.append(_joined(suspect[:first_vague]) + " ")
        if suspect[0].text != words[0].text and is_recognised(suspect[0].text):
            for folder in folders:
                actions.accesses += files.touched(suspect[0].text, behaviour(files.expanded(suspect, folder)), folder)
        if (code := inner_script(suspect)) is not None:
            _add_inner(actions, code, folders, files, depth, same_shell=suspect[0].text in EVALUATORS)
        if changes_folder(suspect):
            actions.hidden = actions.hidden or text[:60]
    if unseen := unknown_program(words):
        actions.hidden = actions.hidden or unseen.text
    if not words[-1].known:  # xargs adds arguments of its own
        actions.open_ended.append(_joined(list(itertools.takewhile(lambda word: word.known, words))) + " ")


def _add_inner(
    actions: ShellActions, code: Word, folders: list[str], files: Files, depth: int, *, same_shell: bool
) -> None:
    if not code.known or depth >= MAX_NESTING:
        actions.hidden = actions.hidden or code.text or "its arguments"
        return
    files.spend(len(code.text))
    _add_script(inner := ShellActions(code.text), code.text, folders, files, depth + 1)
    actions.suspects += inner.suspects
    actions.open_ended += inner.open_ended
    actions.accesses += inner.accesses
    actions.hidden = actions.hidden or inner.hidden
    if same_shell and any(each.partition(" ")[0] in ("cd", "pushd", "popd") for each in inner.suspects):
        actions.doubt = actions.hidden = code.text[:60]


def _changes_its_own_ground(actions: ShellActions) -> str | None:
    """Wildcards and paths are resolved before the command runs, which is wrong if it first changes what they find."""
    if "*" in actions.source or "?" in actions.source:
        changed = [*actions.redirects, *(each for run in actions.runs for each in run.accesses)]
        if any(each.kind == "edit" and each.paths and os.path.basename(each.paths[0])[:1] == "-" for each in changed):
            return "a wildcard, which could match a new file that is named like an option"
    if len(actions.runs) + len(actions.redirects) > 1:
        for run in actions.runs:
            if run.accesses and (run.text or run.source).startswith(MOVERS):
                moved = [each.paths[0] for each in run.accesses if each.paths and each.deep]
                if any(os.path.islink(path) or os.path.isdir(path) for path in moved):
                    return "a moved folder or link, which later paths may lead through"
    return None


def _joined(words: Sequence[Word]) -> str:
    return " ".join([word.text for word in words])
