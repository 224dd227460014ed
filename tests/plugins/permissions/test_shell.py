import pytest

from support import write_files

BYPASS = "bypassPermissions"


@pytest.fixture(autouse=True)
def files(project):
    write_files(
        project, {"a.txt": "", "src/b.py": "", "flags/--output=x": "", "links/ok": "", "nested/.git": "", ".env": ""}
    )
    write_files(project.parent, {"secret": ""})
    (project / "links/out").symlink_to(project.parent / "secret")


@pytest.mark.parametrize(
    "command",
    [
        "ls -la src && cat a.txt | head -20; pwd",
        "grep -rn '/api/' src --include='*.py' 2>/dev/null | sort | uniq -c",
        "find . -name '*.py' ! -path './x/*' -type f",
        "cd src && cat ../a.txt b.py",
        "wc -l src/*.py 2>&1",
        "git status --short && git log --oneline -5 && git diff HEAD~1 -- src",
        "sed -n '10,20p' a.txt",
        "timeout 5 cat a.txt",
        '[ -f a.txt ] && echo "yes $HOME" || echo no # a comment',
        "set -euo pipefail\nif test -d src; then\n  ls \\\n    src\nfi",
        "diff <(sort a.txt) <(sort src/b.py)",
        "cat <<'EOF' | wc -l\n$(not run)\nEOF",
        "LANG=C sort < a.txt",
        "cd src && git status",
        "sed -n -e '10,+5p' a.txt; [ 1 -ne 2 ]",
        "diff a.txt " + "x" * 300,
        "for name in a b; do echo $name; done",
    ],
)
async def test_reading_inside_the_working_folder_needs_no_rule(verdict, command):
    assert await verdict(command) == "allow", verdict.last


@pytest.mark.parametrize(
    "command",
    [
        # Flags that write or run.
        "sort -o a.txt a.txt", "sort --out=x a.txt", "sort --compress-program=sh a.txt", "uniq a.txt x",
        "find . -delete", "find . -exec rm {} +", "find . -fprint x", "sed -i s/a/b/ a.txt", "sed 's/a/b/w x' a.txt",
        "sed 1eid a.txt", "git diff --output=x", "git -c core.pager=id log", "git branch new", "git branch -D main",
        "git log --ext-diff", "rg --pre=sh x", "file -C", "date -s now", "printf -v PATH x", "printf %n PATH",
        "test -v 'a[$(id)]'", "cd flags && git diff *", "cd flags && sort *", "cat a.txt > b", "echo x >> a.txt",
        "cat < a.txt > /dev/stdin",
        # Reads outside.
        "cat ../secret", "cat /etc/passwd", "cat ~/x", "cat links/out", "cat links/*", "cat < ../secret", "ls ..",
        "cd .. && cat secret", "cd src; cat ../secret", "grep -f ../secret a.txt", "grep -R x .",
        "wc --files0-from=a.txt", "cat $FILE", "cat {a.txt,../secret}", "cat $(echo ../secret)",
        "echo ../secret | xargs cat", "diff links src", "git diff ../secret a.txt", "cd /proc/self && cat cwd/a.txt",
        "cat /proc/self/cwd/a.txt", "cat .*/secret",
        # Another program under a known name.
        "./ls", "PATH=. ls", "PATH=.; ls", "env PATH=. ls", "for PATH in .; do ls; done", "ls() { id; }; ls",
        "cd nested && git status",
        "[[ 'a[$(id)]' -ne 1 ]]", "v=1; [[ v -ne 1 ]]", "sed p -e 'w x'",
        # What the parser overlooks.
        "cat <<EOF\n`rm x`\nEOF", "echo ${x:-`rm x`}", "echo ${x#$(rm x)}", "echo a\n\\rm x", "ec\\\nho a",
        "echo $((x))", "echo 'unclosed", "ls\rrm x",
        "\u2028ls\\\n", "[| rm x ]", "[[\xa0 a == a ]]",
    ],
)  # fmt: skip
async def test_anything_else_is_asked_about(verdict, command):
    assert await verdict(command) == "ask"


@pytest.mark.parametrize(
    ("rule", "allowed", "asked"),
    [
        ("Bash(make test)", ["make test", "make  'test'"], ["make test x", "make"]),
        (
            "Bash(npm *)",
            ["npm", "npm i x", "npm i $X", "npm a && npm b | head"],
            ["npmx", "npm test && make", "npm $(make)", "npm i > ../x"],
        ),
        ("bash(npm run:*)", ["npm run", "npm run a"], ["npm runx", "npm i"]),
        ("bash(rm 'a b')", ["rm 'a b'"], ["rm a b"]),
        ("bash(rm a b)", ["rm a b"], ["rm 'a b'"]),
        ("bash(rm $(...))", [], ["rm $(ls)"]),
        ("bash(npm*)", ["npmx"], ["xnpm"]),
        ("bash(git * main)", ["git push origin main"], ["git push origin main2"]),
        (
            "bash(npm *)",
            ["time nice -n 5 nohup npm i", "NODE_ENV=test npm t", "ls | xargs npm"],
            ["NODE_OPTIONS=x npm t", "sudo npm", "'npm i'"],
        ),
        ("bash(timeout *)", [], ["timeout 5 make", "timeout --bad make"]),
        ("bash(find *)", ["find / -newer x"], ["find . -exec make ;", "find . -delete", "find . $X"]),
        ("bash(watch *)", [], ["watch make"]),
        ("bash(* --version)", ["make --version"], ["X=1 make --version", "make; make --version"]),
        (r"bash(rm \*.o)", ["rm *.o"], ["rm a.o"]),
        ("bash(git commit *)", ["git commit -m \"$(cat <<'EOF'\nFix (a) b\nEOF\n)\""], ['git commit -m "$(make)"']),
    ],
)
async def test_an_allow_rule_must_cover_every_part(verdict, rule, allowed, asked):
    assert [await verdict(each, allow=[rule]) for each in allowed + asked] == ["allow"] * len(allowed) + ["ask"] * len(
        asked
    )


@pytest.mark.parametrize(
    "command",
    [
        "rm x", "ls && rm x", "ls; rm x", "ls | rm x", "ls & rm x", "ls\nrm x", "(rm x)", "echo $(rm x)", "echo `rm x`",
        "cat <(rm x)", "X=1 rm x", "/bin/rm x", "\\rm x", "'r'm x", "timeout 5 rm x", "sudo -u root rm x",
        "env -i rm x", "ls | xargs -0 rm", "find . -exec rm {} +", "bash -c 'ls; rm x'", "eval 'rm x'",
        "if true; then rm x; fi", "case a in a) rm x;; esac", "f() { rm x; }",
        "bash -o errexit -c 'rm x'", "RM x",
    ],
)  # fmt: skip
async def test_one_part_is_enough_to_deny_in_any_mode(verdict, command):
    assert await verdict(command, deny=["bash(rm *)"], allow=["bash"], mode=BYPASS) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "$CMD x",
        "timeout 5 $CMD",
        "sudo $X",
        "echo x | bash -s a",
        "echo ${x:-`git push`}",
        "echo x | sh",
        'bash -c "$X"',
        "git $X",
        "echo push | xargs git",
    ],
)
async def test_what_a_deny_rule_cannot_be_checked_against_is_asked_about(verdict, command):
    assert await verdict(command, mode=BYPASS) == "allow"
    assert await verdict(command, mode=BYPASS, deny=["bash(git push *)"]) == "ask"


async def test_a_deny_rule_looks_past_gits_own_options_and_no_further(verdict):
    decisions = [
        await verdict(each, mode=BYPASS, deny=["bash(git push *)"])
        for each in ("git -C . push", "git add $X", "echo git push")
    ]
    assert decisions == ["deny", "allow", "allow"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat .env", "deny"), ("cat .e*v src/../.ENV", "deny"), ("awk 1 .env", "deny"), ("cp .env x", "deny"),
        ("wc < .env", "deny"), ("git show HEAD:.env", "deny"), ("echo > .env", "deny"), ("sudo cat .env", "deny"),
        ("grep -r KEY .", "ask"),
        ("grep -R KEY", "ask"), ("diff -r . src", "ask"), ("git diff --no-index .env a.txt", "deny"),
        ("source .env", "deny"), ("sort -o .env a.txt", "deny"), ("find . -name '*v' -delete", "ask"),
        ("grep -r KEY src", "allow"),
    ],
)  # fmt: skip
async def test_path_rules_reach_recognised_commands(verdict, command, expected):
    assert await verdict(command, deny=["Read(.env)"], mode=BYPASS) == expected


@pytest.mark.parametrize(
    "command",
    [
        "make a && make 'b c' > out.txt",
        "X=1 make *.o",
        "case a in a) make;; esac",
        "cat ../secret links/out",
        "cat $X",
        "make > $X",
        "git commit -m ''",
        'expr "1) fix(api): x"',
        "echo > 'x '",
    ],
)
async def test_the_offered_rules_allow_the_call(verdict, command):
    assert await verdict(command) == "ask"
    assert await verdict(command, allow=verdict.last.rules) == "allow", verdict.last


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("Rscript *", "sudo /usr/bin/Rscript a"),
        ("./deploy.sh *", "bash -c './deploy.sh x'"),
        ("git  push *", "git --git-dir .git push"),
    ],
)
async def test_a_deny_rule_matches_a_program_however_it_is_reached(verdict, rule, command):
    assert await verdict(command, deny=[f"bash({rule})"], mode=BYPASS) == "deny"
