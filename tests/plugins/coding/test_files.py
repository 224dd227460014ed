import os
import resource
import stat

import pytest

from hookhost import Agent, Host, Workspace, hookimpl
from hookhost.testing import FakeModel, call
from support import picture, results_of, run_script, write_files
from support.streams import Call

pytestmark = pytest.mark.usefixtures("unchecked")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\n", "b", "X", b"a\r\nX\nc\r\n"),
        (b"n=1\n# ol\xe9\n", "n=1", "n=2", b"n=2\n# ol\xe9\n"),
        (b"\xef\xbb\xbfa\r\nb", "a", "é", b"\xef\xbb\xbf\xc3\xa9\r\nb"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nnew\nb", b"a\r\nnew\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"x = (a.*)\n", "(a.*)", "\\1 \\g<0>", b"x = \\1 \\g<0>\n"),
    ],
)
async def test_an_edit_changes_only_the_bytes_asked_for(use, project, before, old, new, after):
    (project / "f").write_bytes(before)
    assert not (await use("edit", file_path="f", old_string=old, new_string=new)).is_error
    assert (project / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "old", "new", "message"),
    [
        (b"a a", "a", "b", "occurs 2 times"),
        (b"aaa", "aa", "b", "occurs 2 times"),
        (b"a", "z", "b", "not in the file"),
        (b"a", "", "b", "is empty"),
        (b"a", "a", "a", "the same"),
        (b"ol\xe9 a", "a", "é", "not UTF-8"),
        ("a".encode("utf-16"), "a", "bc", "not UTF-8"),
    ],
)
async def test_a_doubtful_edit_is_refused_and_the_file_untouched(use, project, before, old, new, message):
    (project / "f").write_bytes(before)
    result = await use("edit", file_path="f", old_string=old, new_string=new)
    assert result.is_error and message in result.text
    assert (project / "f").read_bytes() == before


async def test_a_file_that_is_not_utf8_is_not_written_back_as_read_showed_it(use, project):
    (project / "f").write_bytes(b"ol\xe9 1")
    content = (await use("read", file_path="f")).text.replace("1", "2")
    assert "not UTF-8" in (await use("write", file_path="f", content=content)).text
    assert (project / "f").read_bytes() == b"ol\xe9 1"
    assert not (await use("write", file_path="new", content=content)).is_error


READ, EDIT = (
    Call("read", {"file_path": "./f"}),
    Call("edit", {"file_path": "f", "old_string": "old", "new_string": "a"}),
)
WRITE = Call("write", {"file_path": "f", "content": "new"})


@pytest.mark.parametrize(
    ("earlier", "replaced"),
    [
        ([], True),
        ([EDIT], True),
        ([READ, Call("bash", {"command": "echo more >> f"})], False),
        ([READ, Call("bash", {"command": "echo more >> f"}), EDIT], False),
        ([READ], True),
        ([READ, EDIT], True),
        ([READ, Call("write", {"file_path": "f", "content": "mine"})], True),
        ([READ, Call("bash", {"command": "echo more >> f"}), READ], True),
    ],
)
async def test_write_undoes_no_change_that_the_model_has_not_seen(project, earlier, replaced):
    (project / "f").write_text("old text")
    model = FakeModel([*(call(each.name, **each.input) for each in (*earlier, WRITE)), "Done."])
    async with Host(plugins=["coding"]) as host:
        result = (await host.run(Agent(model=model, tools=["*"]), "Go.")).steps[-2].results[0]
    assert ((project / "f").read_text() == "new") == replaced == ("has changed" not in result.text)


def test_a_resumed_session_remembers_what_was_read(cli, server, project):
    (project / "f").write_text("old text")
    server.reply(READ, "Read.", WRITE, "Refused.")
    cli("run", "Go.")
    (project / "f").write_text("a person's edit")
    assert "has changed" in cli("run", "--continue", "Now write.").stderr
    assert (project / "f").read_text() == "a person's edit"
    assert "checksum" not in server.requests[-1]


@pytest.mark.parametrize("tools", [["write"], ["read"]])
async def test_a_plugin_or_an_agent_that_cannot_read_may_replace_a_file(project, tools):
    async def save(ctx):
        return await ctx.call_tool("write", WRITE.input)

    (project / "f").write_text("old text")
    first = call("write", file_path="f", content="mine") if tools == ["write"] else call("read", file_path="f")
    last = call("write", **WRITE.input) if tools == ["write"] else call("save")
    model = FakeModel([first, lambda request: (project / "f").write_text("changed") and last, "Done."])
    async with Host(plugins=["coding"]) as host:
        await host.run(Agent(model=model, tools=[save, *tools]), "Go.")
    assert (project / "f").read_text() == "new"


async def test_replace_all_gives_a_count_and_a_diff(use, project):
    (project / "f").write_text("a\nb\na\n")
    result = await use("edit", file_path="f", old_string="a", new_string="c", replace_all=True)
    assert (project / "f").read_text() == "c\nb\nc\n"
    assert result.details["replacements"] == 2
    assert result.details["diff"] == "@@ line 1 @@\n-a\n+c\n@@ line 3 @@\n-a\n+c"


@pytest.mark.parametrize("path", ["alias/f", "alias/../f", "hard"])
async def test_an_edited_file_stays_the_same_file(use, project, path):
    write_files(project, {"real/f": "old text", "real/sub/keep": ""})
    (project / "real/f").chmod(0o751)
    (project / "real/sub/f").symlink_to("../f")
    (project / "alias").symlink_to("real/sub")
    (project / "hard").hardlink_to(project / "real/f")
    await use("edit", file_path=path, old_string="old text", new_string="new")
    assert (project / "real/f").read_text() == (project / "hard").read_text() == "new"
    assert (project / "alias").is_symlink() and (project / "real/sub/f").is_symlink()
    assert stat.S_IMODE((project / "real/f").stat().st_mode) == 0o751


async def test_two_edits_in_one_reply_both_land(project):
    (project / "f").write_text("a\nb\n")
    edits = [call("edit", file_path="f", old_string=each, new_string=each.upper()) for each in "ab"]
    result, _, _ = await run_script([[*edits, call("read", file_path="f")], "Done."], "coding", tools=["*"])
    assert results_of(result)[2].text == "A\nB"


def test_a_write_that_the_disk_cannot_hold_keeps_the_old_content(cli, server, project):
    (project / "f").write_text(old := "start" + "x" * 90_000)
    server.reply(Call("edit", {"file_path": "f", "old_string": "start", "new_string": "y" * 15_000}), "Sorry.")
    cli("run", "Go.", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert "File too large" in server.requests[1]
    assert (project / "f").read_text() == old


async def test_write_makes_folders_and_writes_exactly(project):
    first = call("write", file_path="a/b/c.txt", content="é\r\nlonger")
    second = call("write", file_path=str(project / "a/b/c.txt"), content="é\r\n")
    await run_script([first, second, "Done."], "coding", tools=["*"])
    assert (project / "a/b/c.txt").read_bytes() == "é\r\n".encode()


async def test_read_gives_a_range_and_says_how_to_go_on(use, project):
    (project / "f").write_bytes(b"\xef\xbb\xbf" + b"".join(b"line %d\r\n" % n for n in range(1, 100_001)))
    assert (
        await use("read", file_path="f", limit=2)
    ).text == "line 1\nline 2\n[Lines 1 to 2. The file goes on: read it with offset=3.]"
    assert (await use("read", file_path="f", offset=99_999)).text == "line 99999\nline 100000"
    assert (
        await use("read", file_path="f", offset=100_001)
    ).text == "There is no line 100001: the file has 100000 lines."
    middle = await use("read", file_path="f", offset=22_000)
    assert middle.text.split("\n")[:-1] == [f"line {n}" for n in range(22_000, 24_000)]


async def test_read_bounds_long_lines_and_wide_files(use, project):
    (project / "f").write_text("x" * 3_000_000 + "\n" + ("y" * 1000 + "\n") * 100)
    result = await use("read", file_path="f")
    assert "The line is cut here" in result.text and "offset=42" in result.text
    assert result.full_output is None


@pytest.mark.parametrize(
    ("content", "kinds", "is_error"),
    [
        (picture(kind="GIF"), ["text", "image"], False),
        (b'{"ok":true}', ["text"], False),
        (picture()[:40], ["text"], True),
        (b"\0\1", ["text"], True),
    ],
    ids=["image", "json", "cut image", "binary"],
)
def test_a_file_is_judged_by_content_and_the_next_turn_succeeds(cli, server, project, content, kinds, is_error):
    (project / "a.png").write_bytes(content)
    server.reply(Call("read", {"file_path": "a.png"}), "One.", "Two.")
    cli("run", "Go.")
    cli("run", "--continue", "More.")
    (result,) = server.requests[2].body["messages"][2]["content"]
    assert ([block["type"] for block in result["content"]], result.get("is_error", False)) == (kinds, is_error)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing", "No such file"),
        (".", "Is a folder"),
        ("pipe", "not a regular file"),
        ("/dev/zero", "not a regular file"),
    ],
)
async def test_what_is_no_file_is_an_error_and_never_a_wait(use, project, path, message):
    os.mkfifo(project / "pipe")
    assert message in (await use("read", file_path=path)).text
    assert (await use("edit", file_path=path, old_string="a", new_string="b")).is_error


async def test_another_workspace_takes_over_all_four_tools(project):
    class Elsewhere:
        content = b""

        async def read(self, path, offset, size):
            return self.content[offset : offset + size]

        async def write(self, path, content):
            self.content = content

        async def execute(self, command, cwd, env, output):
            output(b"remote " + self.content)
            return 0

        @hookimpl
        def register(self, registry):
            registry.provide(Workspace, self, replace=True)

    calls = [
        call("write", file_path="f", content="a"),
        call("edit", file_path="f", old_string="a", new_string="b"),
        call("read", file_path="f"),
        call("bash", command="touch local"),
    ]
    result, _, _ = await run_script([calls, "Done."], "coding", Elsewhere, tools=["*"])
    assert [each.text for each in results_of(result)][2:] == ["b", "remote b"]
    assert not list(project.iterdir())
