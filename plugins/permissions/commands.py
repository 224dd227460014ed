"""What a shell command would run, read and change."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from hookhost import Context

from .actions import Access, Kind, Run, ShellActions, located
from .programs import Behaviour, behaviour
from .script import START, Command, Redirect, parse
from .words import Word
from .wrappers import LEADS_ON, inner_script, is_harmless, needs_exact_rule, possible_commands, unknown_program, unwrap

MAX_MATCHES = 2000
MAX_NESTING = 3
NO_FILE = ("/dev/null", "/dev/stdout", "/dev/stderr")
MOVERS = ("mv ", "cp ")
_PLAIN = re.compile(r"[\w./:,+@%=-]++(?: [\w./:,+@%=-]++)*+")


def shell_actions(source: str, ctx: Context, depth: int = 0) -> ShellActions:
    steps, doubt = parse(source)
    actions, start = ShellActions(source.strip(" \t\n"), doubt, doubt), [str(ctx.cwd)]
    for step in steps:
        folders = start
        if step.folders != START:
            folders = sorted({str(ctx.path(folder)) for folder in step.folders})
            if ctx.env.get("CDPATH"):
                actions.doubt = "cd, with CDPATH set"
        if isinstance(step, Command):
            _add_command(actions, step, folders, ctx, depth)
        else:
            _add_redirect(actions, step, folders, ctx)
    if actions.accesses and not actions.doubt:
        actions.doubt = _changes_its_own_ground(actions)
    return actions


def _add_redirect(actions: ShellActions, step: Redirect, folders: list[str], ctx: Context) -> None:
    if not (step.target.known and step.target.text in NO_FILE):
        for folder in folders:
            targets = _expanded([step.target], folder, ctx) if step.target.pattern else [step.target]
            found = _accesses("edit" if step.writes else "read", targets, folder, ctx)
            actions.redirects += found
            actions.accesses += found


def _add_command(actions: ShellActions, command: Command, folders: list[str], ctx: Context, depth: int) -> None:
    words, assigned = unwrap(command.words, command.assigned)
    harmless_setting = not assigned or all(is_harmless(name, exported=bool(words)) for name in assigned)
    if not words:
        actions.runs.append(Run(command.source, None, False, "reads" if harmless_setting else None, ()))
        return

    texts, known, patterns, _ = zip(*words)  # noqa: B905
    name, text, all_known, has_patterns = texts[0], " ".join(texts), all(known), any(patterns)
    only, accesses = None, []
    for folder in folders:
        found = behaviour(_expanded(words, folder, ctx) if has_patterns else words)
        holds = found.only and harmless_setting and not _goes_astray(name, found, folder, ctx)
        only = found.only if holds and (folder == folders[0] or found.only == only) else None
        if found.reads or found.edits:
            accesses += _files(name, found, folder, ctx)
    exact = not harmless_setting or (only is None and needs_exact_rule(words))
    plain = not exact and all_known and text.count(" ") == len(words) - 1 and bool(_PLAIN.fullmatch(text))
    actions.runs.append(Run(command.source, None if exact else text, plain, only, accesses))
    actions.accesses += accesses

    is_only_itself = name not in LEADS_ON and "/" not in name and name == name.casefold()
    if is_only_itself and words is command.words and all_known and not has_patterns and not text.startswith("git -"):
        actions.suspects.append(text)
    else:
        _add_suspects(actions, command, words, folders, ctx, depth)


def _add_suspects(
    actions: ShellActions, command: Command, words: Sequence[Word], folders: list[str], ctx: Context, depth: int
) -> None:
    """For rules that restrict: whatever else a command may turn out to run. `words` are without its wrappers."""
    for suspect in possible_commands(command.words):
        actions.suspects.append(_joined(suspect))
        if first_vague := next((at for at, word in enumerate(suspect) if not word.known or word.pattern), 0):
            actions.open_ended.append(_joined(suspect[:first_vague]) + " ")
        if suspect[0].text != words[0].text:
            for folder in folders:
                actions.accesses += _files(suspect[0].text, behaviour(_expanded(suspect, folder, ctx)), folder, ctx)
        if (code := inner_script(suspect)) is not None:
            _add_inner(actions, code, ctx, depth)
    if unseen := unknown_program(words):
        actions.hidden = actions.hidden or unseen.text
    if not words[-1].known:  # xargs adds arguments of its own
        actions.open_ended.append(_joined(list(itertools.takewhile(lambda word: word.known, words))) + " ")


def _add_inner(actions: ShellActions, code: Word, ctx: Context, depth: int) -> None:
    if not code.known or depth >= MAX_NESTING:
        actions.hidden = actions.hidden or code.text or "its arguments"
        return
    inner = shell_actions(code.text, ctx, depth + 1)
    actions.suspects += inner.suspects
    actions.open_ended += inner.open_ended
    actions.accesses += inner.accesses
    actions.hidden = actions.hidden or inner.hidden


def _goes_astray(name: str, found: Behaviour, folder: str, ctx: Context) -> bool:
    """Whether, in this folder, a known program may do more than its arguments say."""
    match name:
        case "git":  # a repository's configuration can name programs to run, so only the project's own is trusted
            return not _in_own_repository(Path(folder).resolve(), ctx.cwd)
        case "diff":  # comparing folders, and copying into one that exists, go through whatever links are in them
            return any(os.path.isdir(located(word.text, folder)) for word in found.reads)
        case "cp":
            return any(os.path.isdir(_target(folder, word, found.edits[0], ctx)) for word in found.reads)
        case _:
            return False


def _in_own_repository(folder: Path, cwd: Path) -> bool:
    if folder != cwd and not folder.is_relative_to(cwd):
        return False
    between = [folder, *folder.parents][: len(folder.parts) - len(cwd.parts)] if folder != cwd else []
    marks = [f"{cwd}/HEAD", *(f"{each}/{name}" for each in between for name in (".git", "HEAD"))]
    return not any(map(os.path.lexists, marks))


def _files(name: str, found: Behaviour, folder: str, ctx: Context) -> list[Access]:
    accesses, edits = _accesses("read", found.reads, folder, ctx, deep=found.deep), found.edits
    if not edits:
        return accesses
    sources = found.reads if name == "cp" else edits[:-1]
    if name in ("cp", "mv") and edits[-1].known and all(word.known for word in sources):
        for source in sources:
            accesses.append(Access.of("edit", edits[-1].text, _target(folder, source, edits[-1], ctx), deep=True))
        edits = [] if name == "cp" and sources else edits[:-1] if sources else edits
    changed = _accesses("edit", edits, folder, ctx, deep=found.deep, removes=name in ("rm", "rmdir", "mv"))
    return accesses + ([each._replace(selective=True) for each in changed] if found.selective else changed)


def _target(folder: str, source: Word, destination: Word, ctx: Context) -> str:
    path = _located(destination, folder, ctx)
    return located(os.path.basename(source.text.rstrip("/")), path) if os.path.isdir(path) else path


def _accesses(
    kind: Kind, words: Iterable[Word], folder: str, ctx: Context, *, deep: bool = False, removes: bool = False
) -> list[Access]:
    found = []
    for word in words:
        if not word.known:
            found.append(Access(kind, word.text, removes=removes))
            if usual := re.fullmatch(r"\$\{?(HOME|PWD)\}?(/[^$]*)?", word.text):  # what it most likely is, as well
                start = ctx.path("~") if usual[1] == "HOME" else folder
                found.append(Access.of(kind, word.text, f"{start}{usual[2] or ''}", deep, removes))
        elif word.text != "/dev/null":
            found.append(Access.of(kind, word.text, _located(word, folder, ctx), deep, removes))
    return found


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


def _expanded(words: Sequence[Word], folder: str, ctx: Context) -> list[Word]:
    """With wildcards replaced by what they match, since a file may be a link or be named like an option."""
    expanded: list[Word] = []
    for word in words:
        if word.pattern is None:
            expanded.append(word)
            continue
        pattern = glob.escape(str(ctx.path("~"))) + word.pattern[1:] if word.tilde else word.pattern
        if (matches := _matches(pattern, folder)) is None:
            expanded.append(Word(word.text, known=False))
        else:
            expanded += [Word(match, pattern=word.pattern) for match in matches] or [word]
    return expanded


def _matches(pattern: str, folder: str) -> list[str] | None:
    """None if there are too many, at any level on the way."""
    matches: list[str] = []
    for end in [*(found.start() for found in re.finditer(r"(?<=[^/])/", pattern)), len(pattern)]:
        matches = list(itertools.islice(glob.iglob(pattern[:end], root_dir=folder), MAX_MATCHES + 1))
        if len(matches) > MAX_MATCHES:
            return None
    return sorted(matches)


def _located(word: Word, folder: str, ctx: Context) -> str:
    return str(ctx.path(word.text)) if word.tilde else located(word.text, folder)


def _joined(words: Sequence[Word]) -> str:
    return " ".join([word.text for word in words])
