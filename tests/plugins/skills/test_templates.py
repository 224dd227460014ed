"""Arguments, inline commands and @file."""

import shlex
import shutil

import pytest

from hookhost import ConfigError, RunBlockedError, RunFailedError
from hookhost.testing import call
from support import counted_calls, picture, write_files


@pytest.fixture
def expand(go, home):
    async def expand(body, arguments="", fields="", **options):
        write_files(home, {"commands/x.md": f"---\n{fields}\n---\n{body}"})
        return (await go(f"/x {arguments}", **options)).sent[0]

    return expand


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("$ARGUMENTS", '"a b" c'),
        ("$0|$1|$ARGUMENTS[0]|$5", "a b|c|a b|$5"),
        ("$file-old $mode [$third] $filed $HOME", "a b-old c [] $filed $HOME"),
        (r"\$1 \\$1 \$HOME", r"$1 \\c \$HOME"),
        ("$@ ${@:2}", '$@ ${@:2}\n\nARGUMENTS: "a b" c'),
    ],
)
async def test_placeholders(expand, body, text):
    assert await expand(body, '"a b" c', "arguments: [file, mode, third]") == text


async def test_a_command_needs_no_front_matter_and_its_bare_name_works_while_it_is_unique(go, home):
    write_files(home, {"commands/tidy.md": "Tidy $ARGUMENTS", "commands/db/reset.md": "Reset $0"})
    assert (await go("/tidy a.py")).sent == ["Tidy a.py"]
    assert (await go("/db:reset don't")).sent == (await go("/reset don't")).sent == ["Reset don't"]
    write_files(home, {"commands/ui/reset.md": "Other"})
    with pytest.raises(ConfigError, match="No command is named /reset"):
        await go("/reset")


async def test_what_is_typed_or_printed_is_not_expanded(expand, project):
    text = "!`touch made` @note.txt $1 ${CLAUDE_SESSION_ID}"
    write_files(project, {"note.txt": text})
    assert await expand("$ARGUMENTS", text, mode="bypassPermissions") == text
    assert await expand("!$0", "'`touch made`'", mode="bypassPermissions") == "!`touch made`"
    assert await expand("!`cat note.txt`", mode="bypassPermissions") == text
    assert not (project / "made").exists()


@pytest.mark.parametrize("place", ["$0", "'$0'", '"$0"', '"$ARGUMENTS[0]"', "$ARGUMENTS", "''\"\"$0"])
async def test_an_argument_stays_text_in_an_inline_command(expand, project, place):
    value = "a'; touch made; \" $(touch made) `touch made` \\ *"
    assert await expand(f"!`printf %s {place}`", shlex.quote(value), mode="bypassPermissions") == value
    assert not (project / "made").exists()


@pytest.mark.parametrize("command", ['echo "$(echo $0)"', "cat <<END\n$0\nEND", "echo # $0", "echo $$0", "echo $'$0'"])
async def test_where_quoting_is_not_certain_only_a_plain_word_is_taken(expand, project, command):
    body = f"!`touch first`\n```!\n{command}\n```"
    with pytest.raises(ConfigError, match="cannot be quoted safely"):
        await expand(body, "'a; b'", mode="bypassPermissions")
    assert not (project / "first").exists()
    await expand(body, "plain", mode="bypassPermissions")
    assert (project / "first").exists()


async def test_inline_forms(expand, project):
    write_files(project, {"a.txt": "A"})
    body = "One !`echo 1`, no!`echo 2`\n```!\necho 3\necho 4\n```\n[ !`grep 'x|y' a.txt`]"
    assert await expand(body) == "One 1, no!`echo 2`\n3\n4\n[ ]"
    assert "was not run" in await expand("!`echo 1`", settings={"skills.inline_commands": False})
    with pytest.raises(RunFailedError, match=r"`cat absent` failed\. Exit code 1"):
        await expand("!`cat absent`")


async def test_an_inline_command_needs_a_rule_and_never_asks(expand, project):
    grant, asked = "allowed-tools: Bash(touch *)", []
    for fields, options in (("", {}), (grant, {"deny": ["Bash(touch *)"]}), (grant, {"mode": "plan"})):
        with pytest.raises(RunBlockedError, match="`touch made` may not run"):
            await expand("!`touch made`", "", fields, can_use_tool=asked.append, **options)
    assert (asked, (project / "made").exists()) == ([], False)
    await expand("Made. !`touch made`", "", grant)
    assert (project / "made").exists()


async def test_a_skill_runs_its_own_script_through_a_variable(go, home):
    text = "---\nallowed-tools: Bash(sh ${CLAUDE_SKILL_DIR}/run.sh *)\n---\nGot !`sh ${CLAUDE_SKILL_DIR}/run.sh $0`"
    write_files(home, {"skills/s/SKILL.md": text, "skills/s/run.sh": 'echo "<$1>"'})
    assert "Got <a b>" in (await go("Go.", call("skill", skill="s", args="'a b'"))).sent[-1]


async def test_mentioned_files_are_attached_under_the_rules(go, home, project, tmp_path):
    write_files(project, {"a b.txt": "ONE", "b.txt": "TWO", ".env": "KEY", "code.txt": "CODE", "p.png": picture()})
    write_files(tmp_path, {"outside.txt": "OUT"})
    write_files(home, {"commands/x.md": "See @$0 and (@b.txt), @p.png @.env @../outside.txt @alice `a @code.txt`."})
    run = await go("/x 'a b.txt'", deny=["Read(.env)"])
    assert [word in run.sent[0] for word in ("ONE", "TWO", "@alice")] == [True] * 3
    assert [word in run.sent[0] for word in ("KEY", "OUT", "CODE")] == [False] * 3
    assert [each.type for each in run.calls[0].messages[0].content].count("image") == 1
    assert len(run.warnings) == 2


GUIDE = """Write $ARGUMENTS in a command. Now: !`echo real`
```markdown
---
argument-hint: [name]
---
Test $1: !`touch ${CLAUDE_SKILL_DIR}/$1`
```
````md
```!
touch made
```
````
```sh
Also !`echo real`
```"""


async def test_the_examples_in_a_guide_to_commands_stay_as_they_are_written(go, home, expand):
    write_files(home, {"skills/guide/SKILL.md": GUIDE})
    run, shown = await go("/guide a b", mode="bypassPermissions"), GUIDE.replace("!`echo real`", "real")
    assert run.sent[0].endswith("ARGUMENTS: a b") and shown in run.sent[1]
    assert await expand(GUIDE, "a b", mode="bypassPermissions") == shown.replace("$ARGUMENTS", "a b")


@pytest.mark.parametrize("file", ["skills/guide/SKILL.md", "commands/guide.md"])
async def test_one_use_looks_for_examples_once(go, home, file):
    write_files(home, {file: GUIDE})
    with counted_calls() as calls:
        await go("/guide a b", mode="bypassPermissions")
    assert calls["hookhost_plugins.skills.template.find_examples"] == 1


async def test_in_any_other_body_a_fence_of_markdown_is_filled_in(expand):
    template = "```markdown\n---\ndescription: $0\ndate: !`echo today`\n---\n```"
    assert await expand(template, "News") == "```markdown\n---\ndescription: News\ndate: today\n---\n```"


POWERSHELL = "shell: PowerShell\nallowed-tools: PowerShell(Write-Output *)"


async def test_powershell_needs_its_own_rule_and_pwsh(expand, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    (programs / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(RunBlockedError, match="may not run"):
        await expand("!`echo 1`", "", POWERSHELL)
    with pytest.raises(RunFailedError, match="PowerShell is not installed"):
        await expand("!`Write-Output 1`", "", POWERSHELL)
    write_files(programs, {"pwsh": f'#!{programs}/bash\nprintf "%s|" "$@"'})
    (programs / "pwsh").chmod(0o755)
    given = await expand("!`Write-Output $0`", '"it\'s"', POWERSHELL)
    assert given == "-NoProfile|-NonInteractive|-Command|Write-Output 'it''s'|"
    with pytest.raises(ConfigError, match="cannot be quoted safely"):
        await expand('!`Write-Output "$(echo $0)"`', "'a; b'", POWERSHELL)


@pytest.mark.skipif(not shutil.which("pwsh"), reason="PowerShell is not installed")
async def test_an_argument_stays_text_in_powershell(expand, monkeypatch):
    monkeypatch.setenv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
    value = "a'; ni made; \u2019; \u201d \" $(ni made) `n @b, \\ #"
    script = "\n".join(f"Write-Output {place}" for place in ("$0", "'$0'", '"$0"'))
    assert (await expand(f"```!\n{script}\n```", shlex.quote(value), POWERSHELL)).split("\n") == [value] * 3
