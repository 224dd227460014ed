"""Any text gives fields or a `ConfigError`. The seeds are fixed, so a failure repeats."""

import contextlib
import json
import random

import pytest

from hookhost import ConfigError, read_front_matter

KEYS = ["name", "description", "allowed-tools", "hooks", "Context", '"model"', "x.y", "user-invocable"]
PIECES = [
    *"\n\n\n    \t\r\\\"'`#:,-[]{}()|>*&!%@?\0\x85\u2028\ufeff\uff1aaé字",
    *("---", "...", ": ", "\n  ", "\n- ", "\n  k: ", "|\n  ", ">-\n  ", "&a ", "*a", "<<: ", "true", "0x", "1e9"),
    *("!!int ", "!!bool ", "!!float ", "!!binary ", "!!timestamp ", "!!set ", "!!python/name:os.system "),
    *("2026-13-45", "2026-01-01", '"\\ud83d"', '"\\UFFFFFFFF"', '"\\x', "9" * 5000, "1:1:1", ".nan"),
]


def ask_everything(text):
    answers = []
    with contextlib.suppress(ConfigError):
        header = read_front_matter(text)
        for key in header.fields:
            answers += [header.text(key), header.word(key), header.items(key), header.items(key, spaces=False)]
            with contextlib.suppress(ConfigError):
                answers.append(header.flag(key, True))
            with contextlib.suppress(ConfigError):
                answers.append(header.value(key))
    return answers


@pytest.mark.parametrize("seed", range(3))
def test_any_text_gives_values_that_can_be_stored_or_a_clear_error(seed):
    chance, answered = random.Random(seed), 0
    for _ in range(250):
        fields = [f"{key}: {''.join(chance.choices(PIECES, k=chance.randrange(7)))}" for key in chance.sample(KEYS, 3)]
        answers = ask_everything("\n".join(["---", *fields, "---", "Body."]))
        answered += bool(json.dumps(answers, ensure_ascii=False, allow_nan=False).encode() != b"[]")
    assert answered > 180


@pytest.mark.parametrize("unit", ["\n#", "\n", " ", "] ", "(", ' "', "\\", "\nuser: x", "\n- ", "\n-"])
def test_a_long_run_of_one_thing_is_read(unit):
    """Were any pattern quadratic, this would take minutes."""
    header = read_front_matter(f"---\ndescription: [a\nb{unit * (99_000 // len(unit))}\n z\n---\nBody.")
    assert header.text("description").endswith("z") and header.items("description") and header.body == "Body."


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("x" * 100_001, "over 100,000 characters"),
        ("[" * 40 + "]" * 40, "more than 32 levels"),
        ("[" * 50_000, "more than 32 levels"),
        ("&a [*a]", "more than 32 levels"),
        ("[&a0 x, " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(25)) + "]", "over 10,000 values"),
    ],
    ids=["long", "deep", "very deep", "circular", "multiplied"],
)
def test_past_a_limit_the_error_names_it(value, error):
    with pytest.raises(ConfigError, match=error):
        read_front_matter(f"---\nhooks: {value}\n---\n").value("hooks")
