"""Any body and any arguments give a text or a `ConfigError`. The seeds are fixed, so a failure repeats."""

import contextlib
import random
import shlex
import subprocess

import pytest

from hookhost import ConfigError
from hookhost_plugins.skills.template import Filler, counts_from_one, find_examples, mentions, pieces

PLACEHOLDERS = ["$0", "$1", "$ARGUMENTS", "$ARGUMENTS[1]", "$file", "${file}", "$file-old", "${DIR}", "$" + "9" * 12]
PIECES = [*PLACEHOLDERS, *"\n\n  \t\\\"'`$!@#(){}[]<;|\0é字٣", "!`", "\n```!\n", "\n```\n", "~~~", "$(", "<<", "a"]
HOSTILE = [*"\n \\\"'`$;&|()<>*#!", "$(touch ran)", "`touch ran`", "; touch ran;", "$0", "a"]


def fill(body, arguments):
    filler = Filler(arguments, ["file", "mode"], {"DIR": lambda: "/a b"})
    counts_from_one(body)
    parts = pieces(body, find_examples(body))
    filled = [(filler.text(text), command and filler.command(command)) for text, command, _ in parts]
    return filled, [filler.path(each) for each in mentions(body)]


@pytest.mark.parametrize("seed", range(3))
def test_any_body_is_filled_in_or_refused(seed):
    chance, filled = random.Random(seed), 0
    for _ in range(1500):
        body, arguments = ("".join(chance.choices(PIECES, k=chance.randrange(most))) for most in (25, 8))
        with contextlib.suppress(ConfigError):
            parts, _ = fill(body, arguments)
            filled += 1
            assert "$" in body or len(parts) > 1 or parts == [(body, None)]
    assert filled > 1200


def test_bash_takes_any_argument_as_text_wherever_it_stands(project):
    chance, commands, wanted = random.Random(1), [], ""
    for _ in range(300):
        word = "".join(chance.choices(HOSTILE, k=chance.randint(1, 6)))
        place = chance.choice(["-$0-", '"-$0-"', "'-$0-'", "\"-\"$0'-'", "-'$0'\"-\""])
        commands.append(Filler(shlex.quote(word), (), {}).command(f"printf %s {place}"))
        wanted += f"-{word}-"
    done = subprocess.run(["bash"], input="\n".join(commands), cwd=project, capture_output=True, text=True, check=True)
    assert done.stdout == wanted and not list(project.iterdir())


@pytest.mark.parametrize(
    "unit", ["\\", "\n```!", "\n~~~", "`", " !", "$a-", "a-", "@", "\n ", "${", "\n```md\n```", "```a"]
)
def test_a_long_run_of_one_thing_is_read(unit):
    """Were any pattern quadratic, this would take minutes."""
    body = f"${unit * (200_000 // len(unit))} z"
    assert fill(body, "")[0] == [(body, None)]


@pytest.mark.parametrize(
    ("body", "arguments", "error"),
    [
        ("$0 " * 1001, "a", "over 1,000 placeholders"),
        ("$ARGUMENTS " * 900, "a" * 10_000, "over 5,000,000 characters"),
        (" !`true`" * 101, "", "over 100 inline commands"),
    ],
    ids=["placeholders", "size", "commands"],
)
def test_past_a_limit_the_error_names_it(body, arguments, error):
    with pytest.raises(ConfigError, match=error):
        fill(body, arguments)
