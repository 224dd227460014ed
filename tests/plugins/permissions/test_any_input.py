"""Seeded fuzz tests: any rule or command gets a verdict or a clear error. FUZZ_SEEDS=100 tries more."""

import os
import random

import pytest

from hookhost import ConfigError
from hookhost_plugins.permissions.script import bare_steps
from hookhost_plugins.permissions.shell import read_script
from support import write_files

BYPASS = "bypassPermissions"
each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_SEEDS", 1))))
ODD = [*"\\'\"`$(){}[]<>|&;#!*?~=/.,:- \t\n\r\0", "\ud800", "\ufeff", "\u2028", "é", "İ", "ß", "😀", "..", "**", "\\\n"]
PROGRAMS = [
    "cat", "cp", "mv", "rm", "cd", "git", "sed", "find", "grep", "diff", "test", "printf", "uniq", "env", "sudo",
    "xargs", "timeout", "eval", "bash", "export", "set",
]  # fmt: skip
SHELL = [
    "a", "sub", "link", "loop", "-r", "-c", "-e", "-i", "-C", "--", "''", "$x", "$HOME/", "$(", "${", "$((", "<(",
    "<<E", "<<<", "\nE\n", "2>&1", "&&", "||", "[[", "]]", "if", "then", "fi", "for", "in", "do", "done", "while",
    "case", "esac", "x=",
]  # fmt: skip
TOOLS = ["bash", "Read", "edit", "WebFetch", "agent", "write", "mcp__a", "mcp__a.b__*", "*", ""]
PATTERNS = ["a", "sub", "cat ", "domain:", "timeout:", "//", "~/", "./", "[z-a]", "[!", ":*", " *"]


@pytest.fixture(autouse=True)
def files(project):
    write_files(project, {"a": "", "sub/b": ""})
    (project / "link").symlink_to("sub")
    (project / "loop").symlink_to("loop")


def jumble(chance, pieces, most):
    return "".join(chance.choice(pieces) + chance.choice(["", " "]) for _ in range(chance.randint(0, most)))


@each_seed
async def test_any_command_gets_a_verdict(verdicts, seed):
    chance = random.Random(seed)
    commands = [f"{chance.choice(PROGRAMS)} {jumble(chance, ODD + SHELL + PROGRAMS, 8)}" for _ in range(2000)]
    commands += [jumble(chance, ODD + SHELL + PROGRAMS, 20) for _ in range(500)]
    found = await verdicts(commands, mode="acceptEdits", deny=["bash(git push *)", "read(.env)"], ask=["edit(link/b)"])
    assert {"allow", "ask"} <= {each.decision for each in found.values()}


@each_seed
async def test_any_piece_repeated_many_times_gets_a_verdict(verdicts, seed):
    chance = random.Random(seed)
    commands = [f"cat {jumble(chance, ODD + SHELL + PROGRAMS, 3) * chance.choice([300, 3000])}" for _ in range(12)]
    assert "ask" in {each.decision for each in (await verdicts(commands, deny=["read(.env)"])).values()}


@each_seed
async def test_any_rule_applies_or_is_refused_in_one_line(verdict, seed):
    chance, outcomes = random.Random(seed), set()
    for _ in range(400):
        rule = f"{chance.choice(TOOLS)}({jumble(chance, ODD + PATTERNS * 3, 5)})"
        at = chance.randrange(len(rule))
        rule = chance.choice([rule, rule, rule, rule[:at], rule[:at] + chance.choice(ODD) + rule[at:]])
        try:
            outcomes.add(
                await verdict("cat $x link/b ../a > sub/c", **{chance.choice(["allow", "ask", "deny"]): [rule]})
            )
        except ConfigError as error:
            assert ("is not a rule" in str(error) or "names no tool" in str(error)) and "\n" not in str(error), rule
            outcomes.add("error")
    assert {"ask", "error"} <= outcomes


@each_seed
def test_a_line_of_bare_words_is_split_as_the_parser_splits_it(seed):
    chance, compared = random.Random(seed), 0
    pieces = [
        *PROGRAMS,
        *SHELL,
        *"|;&>-.12=%@+:,",
        ">>",
        "2>",
        ">a",
        "2>a",
        "a=b",
        "--a=b",
        "a;",
        "time",
        "unset",
        "local",
    ]
    for _ in range(20_000):
        line = " ".join(chance.choices(pieces, k=chance.randint(1, 6)))
        if (steps := bare_steps(line)) and not (script := read_script(line)).doubt:
            assert steps == script.steps, line
            compared += 1
    assert compared > 1000


EXCESSIVE = {
    "over 100,000 bytes": "ls " * 40_000,
    "over 500 commands": "ls;" * 501,
    "over 10,000 words": "rm " + "a " * 40_000,
    "over 200 levels": "echo " + "$(echo " * 100 + ")" * 100,
    "over 2,000 of the character |": "a|" * 49_000 + "a",
    "takes too long to parse": "<<a\n" * 24_000,
    "too many files": "cat " + "* " * 9000,
    "wrapped commands": "sudo eval " * 300,
    "a path that no file can have": "cat " + "../" * 30_000,
}


@pytest.mark.parametrize("limit", EXCESSIVE)
async def test_a_command_past_a_limit_is_asked_about_in_every_mode(verdict, limit):
    assert await verdict(EXCESSIVE[limit], mode=BYPASS, allow=["bash"]) == "ask"
    assert limit in verdict.last.reason


async def test_long_commands_within_the_limits_are_read(verdicts):
    document = "cat <<'EOF'\n" + "std::cout << a | b << $(c);\n" * 1500 + "EOF"
    commands = [document, "ls;" * 500, "ls && " * 150 + "ls", "echo " + "$(echo " * 60 + ")" * 60, "cat " + "a " * 4000]
    assert [each.decision for each in (await verdicts(commands)).values()] == ["allow"] * 5


async def test_long_near_misses_get_a_verdict(verdicts):
    pieces = ["{a,", "[", "[*", "*/", ".{", "$(", "=~", "%"]
    commands = [start + piece * 10_000 for piece in pieces for start in ("make ", "rm $x/")]
    assert {each.decision for each in (await verdicts(commands)).values()} == {"ask"}


@pytest.mark.parametrize(
    "command", ["find . " + "-name a -o " * 20 + "-exec rm {} +", "nice " * 40 + "rm a"], ids=["find", "nice"]
)
async def test_a_deny_rule_finds_a_command_however_late_it_starts(verdict, command):
    assert await verdict(command, mode=BYPASS, deny=["bash(rm *)"]) == "deny"


@pytest.mark.parametrize("path", ["a\0b", "../" * 30_000], ids=["NUL", "deep"])
async def test_a_path_that_no_file_can_have_is_asked_about(verdict, path):
    assert await verdict("read", {"file_path": path}, mode=BYPASS) == "ask"


async def test_a_huge_rule_is_refused_in_a_short_line(verdict):
    with pytest.raises(ConfigError, match=r"^.{,400}longer than 1,000 characters"):
        await verdict("ls", deny=[f"read({'[' * 100_000})"])
