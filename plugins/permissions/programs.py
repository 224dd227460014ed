"""What well-known programs do with their arguments. A program or option that is not listed may do anything."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from .options import Options
from .words import Word

HERE = Word(".")


class Behaviour(NamedTuple):
    """`only` is set if the command is known to do nothing else. `deep` says that it goes through whole folders.

    A `selective` command changes only some of what is in them.
    """

    only: Literal["reads", "edits"] | None = None
    reads: Sequence[Word] = ()
    edits: Sequence[Word] = ()
    deep: bool = False
    selective: bool = False


# These read nothing but their arguments.
PURE = {
    "basename": Options("az", "s"),
    "dirname": Options("z"),
    "false": Options(),
    "id": Options("ugGnr"),
    "nproc": Options(),
    "pwd": Options("LP"),
    "seq": Options("w", "sf", numbers=True),
    "sleep": Options(),
    "tr": Options("cCdst"),
    "true": Options(),
    "type": Options("atpP"),
    "uname": Options("asnrvmpio"),
    "which": Options("as"),
    "whoami": Options(),
}
# These read the files that their operands name.
READERS = {
    "cat": Options("AbeEnstTuv", long="number show-all"),
    "cd": Options(),
    "cmp": Options("bls"),
    "comm": Options("123"),
    "cut": Options("ns", "bcdf"),
    "diff": Options("abBiqsuwy", "U", "brief color unified"),
    "du": Options("abchkmsx", "d", "apparent-size exclude= max-depth= summarize"),
    "file": Options("bi", long="brief mime mime-type"),
    "head": Options("qv", "cn", "bytes= lines=", numbers=True),
    "ls": Options("1aAcCdFghGilmnopqrRsStuUvxX", long="all almost-all color group-directories-first sort= time-style="),
    "md5sum": Options(),
    "nl": Options("", "bnsvw"),
    "readlink": Options("efmn"),
    "realpath": Options("ems"),
    "sha1sum": Options(),
    "sha256sum": Options(),
    "sort": Options("bdfghMnrsuVz", "kt", "numeric-sort reverse unique"),
    "stat": Options("t", "c", "format= printf="),
    "tac": Options(),
    "tail": Options("qv", "cn", "bytes= lines=", numbers=True),
    "uniq": Options("cdiu"),
    "wc": Options("clLmw", long="bytes chars lines words"),
}
SEARCH_NAMES = "after-context= before-context= color context= count files-with-matches fixed-strings ignore-case "
SEARCH_NAMES += "invert-match line-number max-count= no-filename only-matching quiet regexp= word-regexp "
GREP = Options(
    "abcEFGhHiIlLnoPqrsvwxzZ", "ABCem", SEARCH_NAMES + "exclude= exclude-dir= include= recursive", numbers=True
)
RG = Options("cFhHiIlnNoPqsSuUvwx", "ABCegmMtT", SEARCH_NAMES + "files glob= hidden json no-heading no-ignore type=")
FIND_TESTS = "! ( ) -a -and -depth -empty -executable -ls -not -o -or -print -print0 -prune -quit -readable -xdev"
FIND_VALUED = "-iname -ipath -maxdepth -mindepth -mmin -mtime -name -path -perm -printf -regex -size -type"
SED_ADDRESS = r"(?:\+?\d+|\$|/[^/\\\[\n]*/)"
SED_SCRIPT = re.compile(
    rf"(?:(?:{SED_ADDRESS}(?:,{SED_ADDRESS})?)?"
    r"(?:[pdq]|s([/|#])(?:(?:(?!\1)[^\\\[\n]|\\.)*\1){2}[gIp\d]*)(?:; ?|\Z))+"
)

GIT_DIFF = (
    "cached check color compact-summary diff-filter= ignore-all-space name-only name-status no-color no-ext-diff "
)
GIT_DIFF += "no-patch numstat patch shortstat staged stat summary unified word-diff "
GIT_LOG = "abbrev-commit after= all author= before= date= decorate first-parent follow format graph grep= max-count= "
GIT_LOG += "merges no-merges oneline pretty reverse since= until="
GIT = {
    "blame": Options("elsw", "L", "porcelain"),
    "branch": Options("arv", long="all list remotes show-current verbose"),
    "describe": Options(long="abbrev always long tags"),
    "diff": Options("bMpRswU0123456789", long=GIT_DIFF),
    "log": Options("iMpswU0123456789", "GnS", GIT_DIFF + GIT_LOG),
    "ls-files": Options("cdmosz", long="cached deleted exclude-standard modified others"),
    "merge-base": Options(long="is-ancestor"),
    "remote": Options("v", long="verbose"),
    "rev-parse": Options("q", long="abbrev-ref git-dir is-inside-work-tree short show-toplevel verify"),
    "show": Options("pswU0123456789", long=GIT_DIFF + GIT_LOG),
    "status": Options("bsuz", long="branch ignored porcelain short untracked-files"),
    "tag": Options("l", long="list"),
}
# With no operand these list. With one they would create or change something.
GIT_LISTS = ("branch", "remote", "tag")
GIT_READS = frozenset({"blame", "diff", "grep", "log", "show"})

EDITORS = {
    "cp": Options("afnprRv", long="force recursive"),
    "mkdir": Options("pv", long="parents"),
    "mv": Options("fnv", long="force"),
    "rm": Options("dfrRv", long="force recursive"),
    "rmdir": Options("v"),
    "tee": Options("a", long="append"),
    "touch": Options("acm"),
}
# Path rules apply to the arguments of these too, but they never run unasked.
OTHER_READERS = (".", "awk", "base64", "bat", "hexdump", "jq", "less", "more", "od", "sed", "source", "strings", "xxd")
SEARCHERS = ("egrep", "fgrep", "grep", "rg")
OTHER_EDITORS = ("chgrp", "chmod", "chown", "dd", "install", "ln", "patch", "rsync", "shred", "truncate", "unlink")


def is_recognised(program: str) -> bool:
    return program.rpartition("/")[2].casefold() in RECOGNISED


def behaviour(words: Sequence[Word]) -> Behaviour:
    name, arguments = words[0].text, words[1:]
    if name in ("echo", ":"):
        return Behaviour("reads")
    if not is_recognised(name):
        return _ANYTHING
    if all(word.known for word in arguments) and (known := _SPECIAL.get(name, _listed)(name, arguments)):
        return known
    return _guessed(name.rpartition("/")[2].casefold(), arguments)


def _guessed(name: str, arguments: Sequence[Word]) -> Behaviour:
    """With a path before its name, or an option that is not listed, any argument of a known program may be a file."""

    def given(pattern: str) -> bool:
        return any(re.match(pattern, word.text) for word in arguments)

    if name == "git" and GIT_READS.isdisjoint([word.text for word in arguments]):
        return _ANYTHING
    files = [Word(re.sub(r"^(--?[\w-]+|[io]f)=", "", word.text), word.known, tilde=word.tilde) for word in arguments]
    files = [word for word in files if word.text and not word.text.startswith("-")]
    recursive = given(r"-[a-zA-Z]*[rR]|--.*recurs")
    writes_too = (name in ("sed", "perl") and given(r"-\w*i|--in")) or (name == "sort" and given(r"-\w*o|--o"))
    if name in EDITORS or name in OTHER_EDITORS or writes_too:
        return Behaviour(edits=files, deep=recursive or name in ("mv", "rsync"))
    if name in SEARCHERS:
        deep = recursive or name == "rg"
        return Behaviour(reads=[*files, HERE] if deep and len(files) < 2 else files, deep=deep)
    if name in READERS or name in OTHER_READERS or name == "git":
        return Behaviour(reads=files, deep=name == "diff")
    return _ANYTHING


def _listed(name: str, arguments: Sequence[Word]) -> Behaviour | None:
    options = PURE.get(name) or READERS.get(name) or EDITORS.get(name)
    if options is None or (split := options.split(arguments)) is None:
        return None
    operands = [word for word in split[1] if word.text != "-" or name in EDITORS]
    if name in EDITORS:
        if name == "cp":
            return Behaviour("edits", operands[:-1], operands[-1:], deep=True)
        return Behaviour("edits", edits=operands, deep=name in ("rm", "mv"))
    if name == "uniq" and len(split[1]) > 1:  # the second is its output
        return Behaviour(reads=split[1][:1], edits=split[1][1:])
    reads = () if name in PURE else operands or ([HERE] if name in ("ls", "du") else [])
    return Behaviour("reads", reads, deep=name == "diff")


def _search(name: str, arguments: Sequence[Word]) -> Behaviour | None:
    if (split := (RG if name == "rg" else GREP).split(arguments)) is None:
        return None
    given, operands = split
    # A word that a wildcard gave may be the pattern here and a file to bash, which sorts in its own way.
    if not given & {"e", "regexp", "files"} and operands and operands[0].pattern is None:
        operands = operands[1:]
    deep = name == "rg" or bool(given & {"r", "recursive"})
    return Behaviour("reads", operands or ([HERE] if deep else []), deep=deep)


def _find(name: str, arguments: Sequence[Word]) -> Behaviour | None:
    count = next((at for at, word in enumerate(arguments) if word.text[:1] in "-!("), len(arguments))
    rest = iter(arguments[count:])
    for word in rest:
        if word.text in FIND_VALUED.split():
            next(rest, None)
        elif word.text not in FIND_TESTS.split():
            deletes = any(each.text == "-delete" for each in arguments)
            return Behaviour(edits=(arguments[:count] or [HERE]) if deletes else (), deep=True, selective=True)
    return Behaviour("reads", arguments[:count] or [HERE])


def _sed(name: str, arguments: Sequence[Word]) -> Behaviour | None:
    """Its scripts can write files and run commands, so only printing, deleting and plain substitution are known."""
    in_place = any(word.text == "-i" for word in arguments)
    texts = [word.text for word in arguments]
    skipped = (
        ("-i", "-e")
        if texts.count("-e") == 1 and all(each[:1] == "-" for each in texts[: texts.index("-e")])
        else ("-i",)
    )
    split = Options("nEr").split([word for word in arguments if word.text not in skipped])
    if split is None or not split[1] or split[1][0].pattern or not SED_SCRIPT.fullmatch(split[1][0].text):
        return None
    return Behaviour("edits", edits=split[1][1:]) if in_place else Behaviour("reads", split[1][1:])


def _git(name: str, arguments: Sequence[Word]) -> Behaviour | None:
    arguments = arguments[1:] if arguments and arguments[0].text == "--no-pager" else arguments
    if [word.text for word in arguments] == ["stash", "list"]:
        return Behaviour("reads")
    options = GIT.get(arguments[0].text) if arguments else None
    if (
        options is None
        or (split := options.split(arguments[1:])) is None
        or (arguments[0].text in GIT_LISTS and split[1])
    ):
        return None
    in_revisions = [Word(word.text.rpartition(":")[2]) for word in split[1] if ":" in word.text]
    return Behaviour("reads", [*split[1], *in_revisions])


def _test(name: str, arguments: Sequence[Word]) -> Behaviour | None:
    """-v, and a comparison of anything but plain numbers, evaluate their operands, which can run commands."""
    joined = re.sub(
        r"(?<![^\0])\d+\0-(eq|ne|lt|le|gt|ge)\0\d+(?![^\0])", "", "\0".join(word.text for word in arguments)
    )
    if any(text.startswith("-") and not re.fullmatch(r"-[adefnorswxzL]", text) for text in joined.split("\0")):
        return None
    return Behaviour("reads", [word for word in arguments if not word.text.startswith("-")])


def _matching(pattern: str) -> Callable[[str, Sequence[Word]], Behaviour | None]:
    """For a program that is harmless if its arguments, joined by NULs, match."""

    def check(name: str, arguments: Sequence[Word]) -> Behaviour | None:
        joined = "\0".join(word.text for word in arguments)
        return Behaviour("reads") if re.fullmatch(pattern, joined, re.DOTALL) else None

    return check


_SPECIAL: dict[str, Callable[[str, Sequence[Word]], Behaviour | None]] = {
    "command": _matching(r"-v(\0[\w.+-]+)+"),
    "date": _matching(r"(-u\0?)?(\+[^\0]*)?"),
    "exit": _matching(r"\d*"),
    "find": _find,
    "git": _git,
    "grep": _search,
    "printf": _matching(r"(?!-)(?:[^%\0]|%%|%-?\d*\.?\d*[sdfq])*+(\0.*)?"),  # -v and %n set variables
    "rg": _search,
    "sed": _sed,
    "test": _test,
    "set": _matching(r"([-+][eux]+\0?|[-+][eux]*o\0pipefail\0?)+"),
}
RECOGNISED = {*_SPECIAL, *PURE, *READERS, *EDITORS, *OTHER_READERS, *SEARCHERS, *OTHER_EDITORS, "perl"}
_ANYTHING = Behaviour()
