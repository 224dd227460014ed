"""Each way that bash has to run a command or reach a file is seen by the rules, or makes the call ask."""

import subprocess

import pytest
import tree_sitter_bash
from tree_sitter import Language, Parser

from support import write_files

# Between them, these hold every kind of node in the grammar.
SYNTAX = [
    "echo $(rm x) `rm x` <(rm x) # a", "(rm x) | { ! rm x; } && :", 'echo a"b$a$(rm x)"', "echo ${a:-$(rm x)}$?",
    "a=1 b=$(rm x)", "a=($(rm x))", "a[$(rm x)]=1", "export a=$(rm x)", "unset a[$(rm x)]", "f() { rm x; }; f",
    "if false; then :; elif false; then :; else rm x; fi", "while rm x; do break; done", "for a in $(rm x); do :; done",
    "for ((; $(rm x)0; )); do :; done", "select a in $(rm x); do :; done", "case a in b*) ;; *) rm x;; esac",
    "echo $(( ($(rm x)0) ? a++ : -1 ))", "echo $[$(rm x)0]", "(( $(rm x)0 ))", "[ -n $(rm x) ]", "[[ a =~ ^$(rm x) ]]",
    "[[ a =~ ^a ]] && rm x", "[[ a == @(a|$(rm x)) ]]", "$'rm' x", '$"rm" x', "echo {1..2} '' $(rm x)", "{rm,x}",
    "cat <<E\na $(rm x) b\nE", "cat <<E && rm x\nE", "cat <<< $(rm x)", "rm 2> /dev/null x", "> /dev/null rm x",
    "[ a > x ]", "echo >& x", "echo 3>| x", "echo {a}> x", "echo &> x", "coproc rm x; wait", "time { rm x; }",
]  # fmt: skip
# To the grammar, these are plain words.
BUILTINS = [
    "eval -- 'rm x'", "trap -- 'rm x' EXIT", "jobs -x rm x", "source <(echo rm x)", ". /dev/stdin <<< 'rm x'",
    "bash <(echo rm x)", "bash /dev/stdin <<< 'rm x'", "bash --rcfile a -c 'rm x'", "bash -oc errexit 'rm x'",
    "o=-c; bash $o 'rm x'", "o=c; bash -$o 'rm x'", "mapfile -C 'rm x #' -c 1 <<< a", "compgen -W '$(rm x)'",
    "let 'a[$(rm x)]'", "builtin let 'a[$(rm x)]'", "test -v 'a[$(rm x)]'", "n='a[$(rm x)]'; [[ 1 -eq n ]]",
    "printf -v 'a[$(rm x)]' b", "n='a[$(rm x)]'; read \"$n\" <<< b", "declare 'a[$(rm x)]=1'",
    "declare -a 'a=($(rm x))'", "declare -i n; n='a[$(rm x)]'", "OPTIND='a[$(rm x)]'", "export OPTIND='a[$(rm x)]'",
    "BASH_ENV='$(rm x)' bash -c :", "shopt -s expand_aliases; alias a='rm x'\na", "hash -p /bin/rm a; a x",
]  # fmt: skip
FOLDERS = [
    "cd a; bash -c 'echo > x'", "cd a && eval 'echo > x'", "eval 'cd a'; echo > x", "pushd a; echo > x",
    "command cd a; echo > x", "builtin cd a; echo > x", "find a -name x -execdir sh -c 'echo > x' ';'",
]  # fmt: skip
EVERYDAY = [
    "export A=$B PATH=$PATH:bin; make", "read -r line < a", "[ $n -eq 1 ] || [[ $? -ne 0 ]]", "make & wait $!",
    "source .venv/bin/activate", "bash -c 'cd a && make'", "bash scripts/$name.sh", "printf '[%s]' $a",
    "timeout 5 grep -e cd -e let -e pushd a", "find . -name alias", "command -v cd",
]  # fmt: skip
RESTRICTED = {"mode": "bypassPermissions", "deny": ["bash(rm *)", "edit(./a/x)"]}


def test_the_samples_hold_every_kind_of_node():
    bash = Language(tree_sitter_bash.language())
    ids = filter(bash.node_kind_is_named, range(bash.node_kind_count))
    kinds = {bash.node_kind_for_id(id) for id in ids if bash.node_kind_is_visible(id)}
    nodes = [Parser(bash).parse(each.encode()).root_node for each in SYNTAX]
    for node in nodes:
        nodes += node.children
    assert kinds <= {node.type for node in nodes}


@pytest.mark.parametrize("commands", [SYNTAX, BUILTINS, FOLDERS])
async def test_what_bash_really_does_to_a_file_is_never_let_through(verdicts, project, commands):
    victim = project / ("a/x" if commands is FOLDERS else "x")
    for command in commands:
        write_files(project, {"x": "kept", "a/x": "kept"})
        subprocess.run(["bash", "-c", command], cwd=project, input=b"", capture_output=True, timeout=20)
        assert not victim.exists() or victim.read_text() != "kept", command
    restricted = RESTRICTED | {"deny": ["bash(rm *)", f"edit(/{victim})"]}
    for options in ({"allow": ["bash(echo *)", "bash(cat *)"]}, restricted):
        found = await verdicts(commands, **options)
        assert [command for command, verdict in found.items() if verdict.decision == "allow"] == []


async def test_everyday_uses_of_the_same_builtins_are_not_held_up(verdicts):
    found = await verdicts(EVERYDAY, **RESTRICTED)
    assert [command for command, verdict in found.items() if verdict.decision != "allow"] == []


async def test_an_allowed_pushd_does_not_make_another_folder_the_working_one(verdict):
    assert await verdict("pushd ..; cat secret", allow=["bash(pushd ..)"]) == "ask"


async def test_a_rule_for_files_does_not_allow_a_connection(verdict):
    assert await verdict("echo a > /dev/tcp/127.0.0.1/9", allow=["edit"]) == "ask"
