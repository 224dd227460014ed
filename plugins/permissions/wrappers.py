"""Commands that run other commands."""

import os
import re
from collections.abc import Iterator, Sequence

from .script import ASSIGNMENT, RESERVED
from .words import Word

# These pass their arguments on as a command, unchanged. The pattern is for what comes first, joined by NULs.
TRANSPARENT = {
    "builtin": r"",
    "command": r"",
    "env": r"([A-Za-z_]\w*=[^\0]*\0)*",
    "nice": r"(-n\0-?\d+\0|-\d+\0)?",
    "noglob": r"",
    "nohup": r"",
    "stdbuf": r"(-[ioe]\w+\0)+",
    "time": r"(-p\0)?",
    "timeout": r"((-[sk]\0\w+|--(signal|kill-after)=\w+|--preserve-status|--foreground)\0)*[\d.]+[smhd]?\0",
    "xargs": r"",
}
SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
# A rule with a wildcard does not allow these: they run, or set up to run, what their own name does not tell.
EXACT_ONLY = frozenset(
    {
        *TRANSPARENT, "flock", "ionice", "setsid", "watch",
        ".", "[", "alias", "bind", "cd", "compgen", "complete", "declare", "enable", "eval", "exec", "export", "fc",
        "getopts", "hash", "jobs", "let", "local", "mapfile", "popd", "printf", "pushd", "read", "readarray",
        "readonly", "set", "shopt", "source", "test", "trap", "typeset", "unset", "wait",
    }
)  # fmt: skip
FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir", "-delete", "-fls", "-fprint", "-fprint0", "-fprintf")
RUNNERS = frozenset(
    {*TRANSPARENT, "chroot", "doas", "exec", "find", "flock", "ionice", "jobs", "setsid", "strace", "sudo", "watch"}
)
ELSEWHERE = {"env": r"-[iv]*C|--ch", "find": r"-(exec|ok)dir", "sudo": r"-D|--chdir"}
EVALUATORS = ("eval", "trap", "watch")
LEADS_ON = RUNNERS | {*SHELLS, *EVALUATORS}
HARMLESS_VARIABLES = re.compile(
    r"CI|COLUMNS|DEBUG|FORCE_COLOR|LANG|LC_[A-Z]+|NO_COLOR|NODE_ENV|PYTHONDONTWRITEBYTECODE|PYTHONUNBUFFERED|"
    r"RUST_BACKTRACE|RUST_LOG|TZ"
)
GIT_VALUED = ("-C", "-c", "--git-dir", "--namespace", "--work-tree")
MAX_WRAPPERS = 10


def unwrap(words: Sequence[Word], assigned: tuple[str, ...]) -> tuple[Sequence[Word], tuple[str, ...]]:
    """The command inside any transparent wrappers, and the variables `assigned` with those that `env` sets."""
    for _ in range(MAX_WRAPPERS):
        if not words or (pattern := TRANSPARENT.get(words[0].text)) is None:
            break
        found = re.match(pattern, "".join(f"{word.text}\0" for word in words[1:]))
        count = 1 + (found[0].count("\0") if found else len(words))
        name = words[count].text if count < len(words) else "-"
        plain = all(word.known and not word.pattern for word in words[: count + 1])
        # A wrapped `cd` would move the shell unnoticed.
        if not plain or not re.fullmatch(r"[\w./][\w./+-]*", name) or name in RESERVED or name == "cd":
            break
        assigned += tuple(match[1] for word in words[1:count] if (match := ASSIGNMENT.match(word.text)))
        words = [*words[count:], Word("...", known=False)] if words[0].text == "xargs" else words[count:]
    return words, assigned


def needs_exact_rule(words: Sequence[Word]) -> bool:
    if words[0].text == "find":
        return any(word.text in FIND_RUNS or not word.known for word in words)
    return words[0].text in EXACT_ONLY


def is_harmless(variable: str, *, exported: bool) -> bool:
    """A script's own lower-case variables change no program's behaviour, with a few exceptions."""
    own = not exported and variable.islower() and not re.search(r"proxy|^npm_|^histchars|^auto_resume", variable)
    return own or bool(HARMLESS_VARIABLES.fullmatch(variable))


def possible_commands(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Every command that these words may run, as written and by its bare name. For rules that restrict."""
    starts = range(len(words) if _bare(words[0]).text in RUNNERS else 1)
    for start in (at for at in starts if at == 0 or not words[at].text.startswith("-")):
        bare = _bare(words[start])
        names = {each.text: each for each in (words[start], bare, Word(bare.text.casefold(), bare.known))}
        yield from ([name, *words[start + 1 :]] for name in names.values())
        command = [bare, *words[start + 1 :]]
        while bare.text == "git" and command[1:] and command[1].text.startswith("-"):  # options before the subcommand
            command = [bare, *command[3 if command[1].text in GIT_VALUED else 2 :]]
            yield command


def unknown_program(words: Sequence[Word]) -> Word | None:
    """The word after a runner and its options, if only the shell knows what it is."""
    if _bare(words[0]).text in RUNNERS - {"find"}:
        first = next((word for word in words[1:] if not re.match(r"-|\d|\w+=", word.text)), None)
        return first if first and not first.known else None
    return None


def changes_folder(words: Sequence[Word]) -> bool:
    """Whether a runner starts its command in another folder, so that relative paths mean something else."""
    option = ELSEWHERE.get(words[0].text)
    return option is not None and any(re.match(option, word.text) for word in words[1:])


def inner_script(words: Sequence[Word]) -> Word | None:
    """The shell code that a command runs. It is not known if it comes from the command's input."""
    name, arguments = words[0].text, words[1:]
    if name in EVALUATORS:
        arguments = arguments[1:] if arguments and arguments[0].text == "--" else arguments
        known = all(word.known and not word.pattern for word in arguments)
        return Word(" ".join(word.text for word in arguments), known)
    if name not in SHELLS:
        return None
    letters, operands, rest = "", [], iter(arguments)
    for word in rest:
        if not word.text.startswith(("-", "+")) or not word.known:
            operands.append(word)
        elif not operands and word.text in ("--rcfile", "--init-file"):
            next(rest, None)
        elif not operands and not word.text.startswith("--"):
            letters += word.text
            for _ in re.findall("[oO]", word.text):
                next(rest, None)
    if "s" in letters or not operands or operands[0].text.startswith(("/dev/", "/proc/")):  # as `<(...)` does too
        return Word("its input", known=False)
    first = operands[0]
    if (not first.known or first.pattern) and not re.match(r"[\w./]", first.text):  # it may turn out to be -c
        return Word(first.text, known=False)
    return first if "c" in letters else None


def _bare(word: Word) -> Word:
    return Word(os.path.basename(word.text), word.known and not word.pattern)
