from collections import Counter

import pytest

from hookhost import Agent
from hookhost.events import BuildPrompt, InstructionsLoaded, Rewrite
from hookhost.testing import call
from support import counted_calls, write_files


def test_imports(claude, kit):
    kit.write("CLAUDE.md", "See @docs/a.md, @AGENTS.md and @someone. Not `@code.md`.\n```\n@code.md\n```")
    kit.write("AGENTS.md", "AGENTS TEXT"), kit.write("code.md", "CODE TEXT")
    kit.write("docs/a.md", "\ufeffFIRST\r\n<!-- A NOTE -->\r\n@b.md @../CLAUDE.md")
    for name, text in {"b": "@c.md", "c": "@d.md", "d": "FOURTH @e.md @a.md", "e": "FIFTH"}.items():
        kit.write(f"docs/{name}.md", text)
    claude.load(trusted=False)
    kit.run()
    counts = [claude.sent().count(text) for text in ("FIRST", "FOURTH", "AGENTS TEXT", "FIFTH", "CODE TEXT", "A NOTE")]
    assert counts == [1, 1, 1, 0, 0, 0]
    assert "e.md is left out" in claude.said()


@pytest.mark.parametrize("trusted", [True, False])
def test_an_untrusted_project_pulls_in_nothing_from_outside(claude, kit, trusted):
    outside = kit.write(kit.home.parent / "notes.md", "OUTSIDE")
    (kit.project / "link.md").symlink_to(outside)
    kit.write("CLAUDE.md", f"@~/notes.md @{outside} @../user/notes.md @link.md @.git/config")
    kit.write(".git/config", "GIT"), kit.write(".claude/rules/a.md", "RULE"), kit.write(".claude/CLAUDE.md", "INNER")
    claude.load(trusted=trusted)
    kit.run(
        [call("read", file_path=".claude/rules/none.md"), call("read", file_path=".claude/CLAUDE.md", offset=9), "."]
    )
    assert [claude.sent().count(text) for text in ("OUTSIDE", "GIT", "RULE", "INNER")] == [int(trusted)] * 4


def test_a_deny_rule_holds_for_an_import(claude, kit):
    kit.write("CLAUDE.md", "@.env"), kit.write(".env", "HIDDEN")
    claude.hooks(permissions={"deny": ["Read(.env)"]})
    kit.run()
    assert "HIDDEN" not in claude.sent()


def test_the_users_file_comes_first_and_the_local_one_last(claude, kit):
    files = [claude.user / "CLAUDE.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"]
    for number, path in enumerate(files):
        kit.write(path, f"PART {number}")
    claude.hooks(InstructionsLoaded=claude.record)
    kit.run(), kit.run()
    positions = [claude.sent().index(f"PART {number}") for number in range(4)]
    assert positions == sorted(positions)
    assert sorted(each["memory_type"] for each in claude.inputs()) == ["Local", "Project", "Project", "User"]


def test_a_rule_with_paths_and_a_deeper_file_wait_for_a_matching_file(claude, kit):
    kit.write(".claude/rules/web/style.md", "---\npaths:\n  - src/**/*.{ts,tsx}\n---\nUSE TABS")
    kit.write("src/CLAUDE.md", "DEEPER"), kit.write("src/ui/a.tsx", ""), kit.write("b.ts", "")
    claude.load()
    kit.run([call("read", file_path="b.ts"), "Done."])
    assert ("USE TABS" in claude.sent(), "DEEPER" in claude.sent()) == (False, False)
    for _ in range(2):
        kit.run([call("read", file_path="src/ui/a.tsx"), "Done."])
    assert (claude.sent().count("USE TABS"), claude.sent().count("DEEPER")) == (1, 1)


def test_a_hook_hears_what_made_a_file_load(claude, kit):
    kit.write(".claude/rules/web.md", "---\npaths: '*.ts'\n---\nSee @../../more.md"), kit.write("more.md", "MORE")
    claude.hooks(InstructionsLoaded=claude.record)
    kit.run([call("read", file_path=str(touched := kit.write("a.ts", ""))), "Done."])
    rule, imported = claude.inputs()
    assert (rule["globs"], rule["trigger_file_path"]) == (["*.ts"], str(touched))
    assert imported["parent_file_path"] == rule["file_path"]


@pytest.mark.parametrize("trusted", [True, False])
def test_a_trusted_file_can_exclude_instructions(claude, kit, trusted):
    kit.write("CLAUDE.md", "THEIRS @a.md"), kit.write("a.md", "IMPORTED"), kit.write("AGENTS.md", "KEPT")
    kit.write(claude.user / "rules/b.md", "RULE")
    excludes = ["**/CLAUDE.md", f"{claude.user}/rules/**"]
    claude.settings({"claudeMdExcludes": excludes, "hooks": claude.table(InstructionsLoaded=claude.record)})
    claude.load(trusted=trusted)
    kit.run()
    assert [each in claude.sent() for each in ("THEIRS", "IMPORTED", "RULE", "KEPT")] == [*[not trusted] * 3, True]
    assert [each["file_path"] for each in claude.inputs()] == [str(kit.project / "AGENTS.md")] * trusted


def test_a_replay_sees_imports_as_a_run_does(claude, kit):
    kit.write("CLAUDE.md", "See @a.md"), kit.write("a.md", "FIRST")
    claude.hooks(InstructionsLoaded=claude.record)
    session, heard = kit.run().session_id, claude.inputs()
    assert kit.replay(session).differences == []
    kit.write("a.md", "SECOND")
    (difference,) = kit.replay(session).differences
    assert "SECOND" in difference.now
    assert claude.inputs() == heard


def test_a_file_in_a_known_folder_costs_no_look_at_the_disk_and_one_resolved_path(kit):
    def calls_for(count, *plugins):
        folder = f"src{count}{len(plugins)}"
        reads = [call("read", file_path=str(kit.write(f"{folder}/{each}.txt", "x"))) for each in range(count)]
        kit.load("coding", *plugins, agent=Agent(tools=["*"], preset="coding"))
        kit.run()
        with counted_calls() as calls:
            kit.run([*reads, "Done."])
        return Counter({name: n for name, n in calls.items() if name.startswith(("pathlib", "posixpath", "generic"))})

    calls_for(2, "claude", "skills")  # for what is imported late
    with_them, without = (calls_for(21, *each) - calls_for(1, *each) for each in (("claude", "skills"), ()))
    added = {name.rpartition(".")[2]: n // 20 for name, n in (with_them - without).items() if n >= 20}
    assert added["join"] == 1 and added.keys() <= {"join", "normpath", "_get_sep", "__str__"}


@pytest.mark.parametrize("path", ["src/new/b.txt", "~/../project/src/new/b.txt", "src/old/../new//b.txt"])
def test_a_file_that_appears_during_a_run_is_found_with_its_folder(claude, kit, path):
    def then_read(request):
        kit.write("src/new/CLAUDE.md", "APPEARED"), kit.write("src/new/b.txt", "")
        return call("read", file_path=path)

    kit.write("src/old/a.txt", "")
    claude.load()
    kit.run([call("read", file_path="src/old/a.txt"), then_read, "Done."])
    assert claude.sent().count("APPEARED") == 1


def test_a_rule_waits_on_in_a_folder_that_was_looked_at(claude, kit):
    kit.write(".claude/rules/web.md", "---\npaths: '*.ts'\n---\nUSE TABS")
    claude.load()
    kit.run([*(call("read", file_path=str(kit.write(name, ""))) for name in ("src/a.py", "src/a.ts")), "Done."])
    assert "USE TABS" in claude.sent()


def test_an_excluded_file_is_left_out_whatever_becomes_of_its_text(claude, kit):
    @BuildPrompt.on(role="rewriter", priority=5000)
    def shout(event):
        return Rewrite(sections=[each.model_copy(update={"text": each.text.upper()}) for each in event.sections])

    kit.write("CLAUDE.md", "theirs"), kit.write("AGENTS.md", "kept")
    claude.settings({"claudeMdExcludes": ["**/CLAUDE.md"]})
    claude.load(shout)
    kit.run()
    assert "KEPT" in claude.sent() and "THEIRS" not in claude.sent()
    assert [each.path for each in kit.seen(InstructionsLoaded)] == [str(kit.project / "AGENTS.md")]


@pytest.mark.parametrize("excluded", ["SAME", b"\xff is not UTF-8", None], ids=["copy", "unreadable", "linked"])
def test_an_excluded_file_is_never_read(claude, kit, excluded):
    write_files(kit.project, {"AGENTS.md": excluded or "SAME"})
    kit.write("CLAUDE.md", "SAME") if excluded else (kit.project / "CLAUDE.md").symlink_to("AGENTS.md")
    claude.settings({"claudeMdExcludes": ["**/AGENTS.md"]})
    claude.load()
    kit.run()
    assert claude.sent().count(f'<instructions from="{kit.project}/CLAUDE.md">\nSAME\n</instructions>') == bool(
        excluded
    )
