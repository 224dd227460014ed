"""The terminal as a person uses it."""

import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import termios
import threading
import time

import psutil
import pytest
from rich.cells import cell_len

from support import write_files
from support.cli import COMMAND
from support.streams import Call, Reply, Status, Think

ESC, UP, DOWN, ALT_ENTER, SHIFT_TAB = "\x1b", "\x1b[A", "\x1b[B", "\x1b\r", "\x1b[Z"
CTRL_C, CTRL_D, CTRL_G, CTRL_O, CTRL_T = "\x03", "\x04", "\x07", "\x0f", "\x14"
ASKING = "enter confirms"
BYPASS = ("--mode", "bypassPermissions")
WAIT_FOR_GO = Call("bash", {"command": "echo $$ > pid; echo 'at' 'work'; until [ -e go ]; do sleep 0.05; done"})
ANSWER = """# 标题 🎉
这是一段很长的中文文本，用来测试换行是否正确，with **bold** words，再来一些中文，让它超过一行的宽度。

| 名字 | n |
|---|--:|
| 苹果 🍎 | 12 |
| pear | 3 |

```python
x = 1
```
Shown: \x1b[2J\x1b]0;title\x07 The end."""  # noqa: RUF001


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def is_running(pid_file):
    pid = int(pid_file.read_text())
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("columns", "env"), [(60, {"COLORFGBG": "0;15"}), (200, {"NO_COLOR": "1"})])
def test_an_answer_and_its_cards_line_up_and_obey_no_control_sequence(start, server, project, columns, env):
    write_files(project, {"a.py": "keep\nold\n"})
    edit = Call("edit", {"file_path": "a.py", "old_string": "keep\nold", "new_string": "keep\nnew"})
    server.reply([Think("Let me see."), Call("bash", {"command": r"seq 100 130; printf '\033[3J'"}), edit], ANSWER)
    terminal = start(*BYPASS, "你好 🎉", columns=columns, **env)
    terminal.idle_after("The end.")

    rows = terminal.rows
    assert {"> 你好 🎉", "∴ Let me see.", "标题 🎉", "x = 1", "  │  keep", "  │ -old", "  │ +new"} <= set(rows)
    assert r"Shown: \x1b[2J\x1b]0;title\x07 The end." in rows and r"  │ \x1b[3J" in rows
    assert not re.search(rb"\x1b\[[23]J|\x1b\]", terminal.raw)
    assert {cell_len(row.partition("│")[0]) for row in rows if row.startswith(("名字", "苹果", "pear"))} == {8}
    assert re.search(r"sonnet.* · bypassPermissions · context \d+%\s+(· )?cache 90% · \$0\.\d+", terminal.text)
    colours = re.findall(rb"\x1b\[(?:\d+;)*(?:[349]\d)[;m]", terminal.raw)
    assert colours == [] if "NO_COLOR" in env else b"48;5;194m+new" in terminal.raw  # the light theme's green

    assert "  │ 115" not in rows
    terminal.type(CTRL_O)
    terminal.see("  │ 115")


def test_typing_steers_and_follows_up_and_escape_gives_queued_messages_back(start, server, project):
    server.reply(WAIT_FOR_GO)
    terminal = start(*BYPASS, "Go on.")
    terminal.see("│ at work")
    terminal.type(f"first\rsecond{ALT_ENTER}draft")
    terminal.until(lambda: "steer: first" in terminal.text and "follow-up: second" in terminal.text)
    terminal.type(ESC)
    terminal.idle_after("Interrupted.")
    assert terminal.draft == "first\n\nsecond\n\ndraft"
    assert not is_running(project / "pid")

    server.reply(Call("bash", WAIT_FOR_GO.input), "Steered.", "Followed up.")
    terminal.send(f"{CTRL_C}Again.")
    terminal.see("○ bash")
    terminal.type(f"afterwards{ALT_ENTER}at once\r/cost\r/mode plan\r")
    terminal.until(lambda: "next: /cost" in terminal.text and "· plan ·" in terminal.text)
    (project / "go").touch()
    terminal.idle_after("> /cost")
    assert "at once" in server.requests[-2] and "afterwards" not in server.requests[-2]
    order = ["> at once", "Steered.", "> afterwards", "Followed up.", "> /cost"]
    assert [row for row in terminal.rows if row in order] == order


def test_approval_shows_everything_and_keys_typed_earlier_do_not_answer_it(start, server, project):
    command = "\n".join(f"touch file{number}" for number in range(100))
    write_files(project, {"notes.txt": "same\nbefore\n"})
    typing, seen = threading.Event(), threading.Event()
    server.reply(
        lambda _: typing.wait(60) and Call("bash", {"command": command}),
        Call("write", {"file_path": "notes.txt", "content": "same\nafter\n"}),
        "Written.",
    )
    terminal = start("Go on.")

    def drum_on_enter():
        while not seen.wait(0.02):
            terminal.type("\r")
            typing.set()

    # In a thread, since reading the screen can take longer than the pause that gives a dialog the keys.
    (drummer := threading.Thread(target=drum_on_enter, daemon=True)).start()
    terminal.see("Allow this bash call?")
    seen.set()
    drummer.join()
    terminal.see(ASKING)
    assert all(f"  │ {line}" in terminal.rows for line in command.split("\n"))
    terminal.send("Write the notes instead.")
    terminal.until(lambda: "Allow this write call?" in terminal.text and ASKING in terminal.text)
    assert not (project / "file0").exists() and "said: Write the notes instead." in server.requests[-1]
    assert {"  │  same", "  │ -before", "  │ +after"} <= set(terminal.rows)
    terminal.send("")
    terminal.see("Written.")
    assert (project / "notes.txt").read_text() == "same\nafter\n"


def test_a_plan_is_put_to_the_user_as_a_plan(start, server):
    server.reply(Call("exit_plan_mode", {"plan": "## Steps\n1. Edit **one** file."}), "Begun.")
    terminal = start("--mode", "plan", "Plan it.")
    terminal.see(ASKING)
    assert {"  │ 1. Edit one file.", "Go ahead with this plan?"} <= set(terminal.rows)
    terminal.send("")
    terminal.idle_after("Begun.")
    assert "acceptEdits" in terminal.text


def test_the_spinner_times_the_step_that_it_names(start, server, project):
    seen = threading.Event()
    server.reply(WAIT_FOR_GO, Status(500), lambda _: seen.wait(60) and "Done.")
    terminal = start(*BYPASS, "Go.")
    terminal.until(lambda: re.search(r"Running · (?![01] )\d+ s", terminal.text))
    (project / "go").touch()
    terminal.see("Trying again · ")
    step, in_all = re.search(r"Trying again · (\d+) s, (\d+) s in all", terminal.text).groups()
    seen.set()
    assert int(step) < int(in_all)


def test_text_that_comes_back_to_the_editor_or_from_a_plugin_is_never_run(start, server, project, home):
    extension = """
from hookhost import hookimpl

@hookimpl
def register(registry):
    registry.command("relay", lambda arguments, ctx: ctx.follow_up("!touch relayed"))
"""
    write_files(home, {"extensions/relay.py": extension})
    server.reply(WAIT_FOR_GO, "One.", "Two.", "Three.")
    terminal = start(*BYPASS, "Go on.", ready="│ at work", EDITOR="echo edited >>")
    terminal.type("!true\rtouch drafted")
    terminal.until(lambda: "next: !true" in terminal.text and terminal.draft == "touch drafted")
    terminal.type(ESC)
    terminal.idle_after("Interrupted.")
    terminal.send("")
    terminal.idle_after("One.")
    terminal.type(pasted("!touch pasted\n" * 11) + CTRL_G)
    terminal.until(lambda: (terminal.draft or "").endswith("edited"))
    terminal.send("")
    terminal.idle_after("Two.")
    terminal.send("/relay")
    terminal.idle_after("Three.")
    assert all(f"touch {name}" in server.requests[-1] for name in ("drafted", "pasted", "relayed"))
    assert [path.name for path in project.iterdir()] == ["pid"]


def test_typed_text_outlives_its_dialog_and_the_window(start, server, home):
    server.reply(Call("bash", {"command": "touch made"}))
    terminal = start("Go on.", ready=ASKING)
    terminal.type(f"Use make{CTRL_C}")
    terminal.idle_after("Interrupted.")
    assert terminal.draft == "Use make"
    terminal.process.send_signal(signal.SIGHUP)
    assert terminal.status() == 130 and "Use make" in (home / "history.jsonl").read_text()


def test_a_new_session_keeps_the_chosen_mode_even_if_a_hook_refuses_the_model(start, home, server):
    once = "test ! -f asked || { echo Too dear. >&2; exit 2; }; touch asked"
    write_files(home, {"config.toml": f"[[claude.hooks]]\nevent = 'PreModelSwitch'\ncommand = '{once}'"})
    terminal = start(*BYPASS)
    terminal.send("/model opus")
    terminal.idle_after("The model is now")
    terminal.send(f"{SHIFT_TAB * 3}/new")
    terminal.until(lambda: "Too dear." in terminal.text and "sonnet-5-6 · plan" in terminal.text)


def test_a_new_session_keeps_what_was_chosen_and_does_not_go_back_to_the_flags(start, server):
    server.reply("Planned.")
    terminal = start(*BYPASS)
    terminal.send("/model opus")
    terminal.until(lambda: "opus-5-6 · bypassPermissions" in terminal.text and "esc interrupts" not in terminal.text)
    terminal.send(f"{SHIFT_TAB * 3}/new\r/fork\rGo on.")
    terminal.idle_after("Planned.")
    assert "This is a new session." in terminal.text and "opus-5-6 · plan" in terminal.text
    assert server.requests[0].body["model"] == "claude-opus-5-6"
    assert "This is the copy" in terminal.text and "/resume" not in terminal.text  # the original was never written


def test_the_model_asks_and_a_subagent_shows_its_progress(start, server, project):
    question = {"question": "Which?", "multiSelect": True, "options": [{"label": each} for each in "ABC"]}
    server.reply(
        Call("ask_user_question", {"questions": [question]}),
        Call("agent", {"prompt": "Wait.", "description": "A long wait"}),
        WAIT_FOR_GO,
        "The child is done.",
        "All done.",
    )
    terminal = start(*BYPASS, "--tool", "ask_user_question,agent", "Go on.", ready=ASKING)
    terminal.send(f" {DOWN}{DOWN} ")
    terminal.see("1 call · bash echo")
    assert "The user answered: A, C" in server.requests[1]
    (project / "go").touch()
    terminal.idle_after("All done.")
    assert "  │ The child is done." in terminal.rows and "↳" not in terminal.text


def test_the_editor_completes_pastes_runs_commands_and_keeps_a_private_history(start, server, project, home):
    write_files(project, {"src/数据.py": "", "src/other.py": ""})
    server.reply("One.", "Two.")
    terminal = start(EDITOR="echo ' edited' >>")
    terminal.send("!echo from the' 'shell")
    terminal.idle_after("│ from the shell")
    terminal.type(f"a{ESC}#")
    terminal.until(lambda: terminal.draft == "a#")
    terminal.type("\x7f\x7f")
    terminal.type("Read\\\r@数")
    terminal.see("→ src/数据.py")
    terminal.type(f"\t{CTRL_G}")
    terminal.until(lambda: terminal.draft == "Read\n@src/数据.py  edited")
    terminal.send("")
    terminal.idle_after("One.")
    assert "from the shell" in server.requests[0] and r"Read\n@src/数据.py  edited" in server.requests[0]

    terminal.type(pasted("!touch ran\r" + "more\r" * 30))
    terminal.until(lambda: terminal.draft == "[Pasted #1: 31 lines]")
    terminal.send("")
    terminal.idle_after("Two.")
    assert r"!touch ran\nmore\nmore" in server.requests[1] and not (project / "ran").exists()
    terminal.send(f"!echo done' 'now # ghp_{'A1b2C3' * 6}")
    terminal.idle_after("│ done now")
    terminal.type(CTRL_D)
    assert terminal.status() == 0
    assert "ghp_" not in (home / "history.jsonl").read_text()
    assert stat.S_IMODE((home / "history.jsonl").stat().st_mode) == 0o600

    with (home / "history.jsonl").open("ab") as file:
        file.write(b'\xff{"cut')
    terminal = start("--continue")
    terminal.see("Two.")
    terminal.type("\x12shell")
    terminal.see("> !echo from the' 'shell\nsearch: shell")


def test_new_resume_fork_and_retry_move_between_sessions(start, server, cli):
    server.reply("Noted apples.", Status(400, "Not now."), "Noted pears.", "In the copy.")
    terminal = start("I like apples.")
    terminal.idle_after("Noted apples.")
    terminal.send("/new\rI like pears.")
    terminal.idle_after("Not now.")
    terminal.send("/retry")
    terminal.idle_after("Noted pears.")
    assert "apples" not in server.requests[-1]
    terminal.send("/resume")
    terminal.see(ASKING)
    terminal.send("APPL")
    terminal.see("This is session")
    terminal.send("/fork\rAnd now?")
    terminal.idle_after("In the copy.")
    assert "apples" in server.requests[-1] and "pears" not in server.requests[-1]
    assert sorted("And now?" in path.read_text() for path in cli.session_files()) == [False, False, True]
    terminal.send("/quit")
    assert terminal.status() == 0
    assert f"hookhost --resume {cli.session_files()[-1].stem}" in terminal.text


def test_with_no_key_it_says_what_to_do_and_commands_work(start, cli):
    terminal = start(ready="export ANTHROPIC_API_KEY", columns=60)
    terminal.send("/hel")
    terminal.see("shift+tab")
    names = "help model effort mode new resume fork tree rewind compact context cost plugins reload why export quit"
    assert set(names.split()) <= set(re.findall(r"^  /(\w+)", terminal.text, re.MULTILINE))
    terminal.send("/mode")
    terminal.idle_after(f"files, and asks\n{' ' * 21}before the rest.")  # a listing wraps under its last column
    terminal.send(f"{SHIFT_TAB}A prompt.")
    terminal.until(lambda: "No model is set" in terminal.text and terminal.draft == "A prompt.")
    terminal.see("no model · acceptEdits")
    terminal.type(CTRL_C * 3)
    assert terminal.status() == 0
    assert termios.tcgetattr(terminal.device)[3] & termios.ICANON
    assert terminal.raw.rindex(b"\x1b[?2004l") > terminal.raw.rindex(b"\x1b[?2004h")


EXTENSION = """
import os
from pathlib import Path
from hookhost import Submit, Theme, View, hookimpl

@hookimpl
def register(registry):
    @registry.tool(effect="read")
    def weather(city: str, ctx) -> str:
        "The weather."
        print("a stray \\x1b[2Jprint")
        os.write(1, b"and a child's\\n")
        ctx.record("visit", city)
        return "sunny"

    registry.tool_renderer("weather", lambda input, result: View("in " + input["city"], "**Sun**", "markdown"))
    registry.entry_renderer("visit", lambda entry: View(f"visited {entry.data}"))
    registry.status_item("branch", lambda ctx: "on main")
    registry.key_binding("ctrl+t", lambda draft, ctx: draft.upper())
    registry.key_binding("alt+s", lambda draft, ctx: Submit("Weather?"))
    registry.key_binding("enter", lambda draft, ctx: None)
    registry.resources(Path(__file__).parents[1] / "shipped")
    registry.theme("pink", Theme({"accent": "#ff00af"}))
"""


def test_plugins_add_to_the_screen_follow_a_reload_and_fail_alone(start, server, home, project):
    write_files(
        home, {"extensions/mine.py": EXTENSION, "shipped/README": "", "config.toml": '[terminal]\ntheme = "pink"'}
    )
    server.reply(Call("weather", {"city": "Oslo"}), "One.", Call("weather", {"city": "Rome"}), "Two.")
    terminal = start(*BYPASS, ready="on main")
    terminal.type(f"quiet{CTRL_T}")
    terminal.until(lambda: terminal.draft == "QUIET")
    terminal.type(f"{ESC}s")
    terminal.idle_after("One.")
    terminal.see("and a child's")
    assert {"● weather in Oslo", "  │ Sun", "● mine visited Oslo", r"a stray \x1b[2Jprint"} <= set(terminal.rows)
    assert "mine cannot bind the key enter" in terminal.text and b"38;5;199" in terminal.raw
    assert terminal.draft == "QUIET"

    broken = EXTENSION.replace("draft.upper()", "1 / 0").replace('"on main"', "ctx.nothing").replace('"**Sun**"', "5")
    write_files(home, {"extensions/mine.py": broken})
    terminal.see("mine's status item branch failed")
    terminal.type(f"{CTRL_T}{ESC}s")
    terminal.idle_after("Two.")
    assert "mine's key ctrl+t failed" in terminal.text and "mine's renderer of weather failed" in terminal.text
    assert {"● weather Rome", "  │ sunny"} <= set(terminal.rows) and "on main" not in terminal.text

    write_files(project, {".hookhost/themes/Pink.toml": '\ufeffBase = "Dark"\r\naccent = "#00FF00"\r\n'})
    terminal.see(ASKING)
    assert '+accent = "#00FF00"' in terminal.text and b"38;5;46" not in terminal.raw
    terminal.send("2")
    terminal.until(lambda: b"38;5;46" in terminal.raw)
    write_files(home, {"shipped/themes/bad.toml": 'acent = "red"'})
    terminal.send(f"{CTRL_C}/theme bad")
    terminal.until(lambda: "no role named acent. Did you mean accent?" in " ".join(terminal.text.split()))


ENDS_BETWEEN_FRAMES = """
import asyncio
from prompt_toolkit.application import get_app
from hookhost import hookimpl

async def press(draft, ctx):
    screen, drawn = get_app(), asyncio.Event()

    def ration_a_frame_and_end():
        screen.invalidate()
        screen.pace(busy=False)
        drawn.set()

    screen.after_render += lambda _: drawn.is_set() or asyncio.get_running_loop().call_soon(ration_a_frame_and_end)
    screen.pace(busy=True)
    screen.invalidate()
    await drawn.wait()
    return "alive"

@hookimpl
def register(registry):
    registry.key_binding("ctrl+t", press)
"""


def test_the_screen_stays_alive_when_a_run_ends_while_a_frame_is_put_off(start, home):
    write_files(home, {"extensions/race.py": ENDS_BETWEEN_FRAMES})
    terminal = start()
    terminal.type(CTRL_T)
    terminal.until(lambda: terminal.draft == "alive")


WAKER = """
from hookhost import Agent, hookimpl

@hookimpl
def register(registry):
    registry.key_binding("ctrl+t", lambda draft, ctx: ctx.start(Agent(), "Wake up.", session=draft or None) and None)
"""


def test_runs_that_a_plugin_starts_are_shown(start, server, home, cli):
    write_files(home, {"extensions/waker.py": WAKER})
    server.reply(
        "Hello.", Reply(["Woken in this session"], edit=lambda events: events[:-3], then="stall"), "Elsewhere."
    )
    terminal = start("Say hello.")
    terminal.idle_after("Hello.")
    terminal.type(f"{cli.session_files()[0].stem}{CTRL_T}")
    terminal.see("Woken in this session")
    terminal.type(ESC)
    terminal.idle_after("Interrupted.")
    terminal.type(f"\x15{CTRL_T}")
    terminal.see("  │ Elsewhere.")


@pytest.mark.parametrize("ending", ["hang-up", "SIGTERM", "Ctrl-C"])
def test_a_sudden_end_leaves_no_child_and_a_session_that_resumes(start, server, project, cli, ending):
    server.reply(WAIT_FOR_GO, "Resumed.")
    closed, pipe = os.pipe()
    os.close(closed)
    terminal = start(*BYPASS, "Go on.", ready="│ at work", stdout=pipe)
    os.close(pipe)
    if ending == "hang-up":
        terminal.hang_up()
        assert terminal.process.wait(60) == 130
    elif ending == "Ctrl-C":
        terminal.type(CTRL_C)
        terminal.idle_after("Interrupted.")
        assert not is_running(project / "pid")
        terminal.type(CTRL_D)
        assert terminal.status() == 0
        assert termios.tcgetattr(terminal.device)[3] & termios.ECHO
    else:
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.status() == 130
        assert termios.tcgetattr(terminal.device)[3] & termios.ECHO
    assert not is_running(project / "pid")
    assert cli("run", "--continue", "Where were we?").stdout == "Resumed.\n"


def test_run_shows_live_progress_and_ends_with_its_cost(start, server):
    seen = threading.Event()
    server.reply(Reply(["The answer \x1b[2J."], edit=lambda events: [*events[:-1], lambda: seen.wait(60), events[-1]]))
    terminal = start("run", "Go.", ready=r"Writing... The answer \x1b[2J.")
    seen.set()
    assert terminal.status() == 0
    assert re.fullmatch(r"The answer \\x1b\[2J\.\n\[1 turn, 1,130 tokens, \$0\.\d+, session \w+\]\s*", terminal.text)


@pytest.mark.skipif(
    not shutil.which("tmux") and not os.environ.get("CI"),
    reason="Unlike tmux, pyte does not wrap rows again after a resize.",
)
def test_a_resize_leaves_one_editor_and_loses_no_row(server, project, tmp_path):
    def tmux(*arguments):
        return subprocess.check_output(
            ["tmux", "-u", "-f", os.devnull, "-S", "tmux", *arguments], text=True, cwd=tmp_path
        )

    def rows_when(condition):
        deadline = time.monotonic() + 60
        while not condition(rows := tmux("capture-pane", "-p", "-S", "-").split("\n")):
            assert time.monotonic() < deadline, "\n".join(rows)
        return rows

    lines = [f"Line {number}." for number in range(40)]
    server.reply(["\n".join(lines), WAIT_FOR_GO])
    command = shlex.join([str(COMMAND), *BYPASS, "Go on."])
    tmux("new-session", "-d", "-x", "200", "-y", "24", "-c", project, f"TERM=xterm-256color {command}")
    try:
        rows_when(lambda rows: "  │ at work" in rows)
        for columns in (60, 120, 50):
            tmux("resize-window", "-x", str(columns))
            tmux("send-keys", f" {columns}")
            rows = rows_when(
                lambda rows, columns=columns: (
                    any(row.endswith(f" {columns}") for row in rows)
                    and [row for row in rows if "─" in row] == ["─" * columns] * 2
                )
            )
            assert [row for row in rows if row.startswith("Line")] == lines
            assert rows.count("  │ at work") == 1
    finally:
        (project / "go").touch()
        tmux("kill-server")


def hooks_in(home, **commands):
    tables = (f"[[claude.hooks]]\nevent = '{event}'\n{rest}\n" for event, rest in commands.items())
    write_files(home, {"config.toml": "".join(tables)})


def test_hooks_hear_of_each_session_that_is_left_or_begun(start, home, server, project):
    hooks_in(home, **dict.fromkeys(("SessionStart", "SessionEnd"), "command = 'cat >> log'"))
    server.reply("One.", "Two.", "Three.", "Four.")
    terminal = start("Go on.")
    terminal.idle_after("One.")
    terminal.send("/clear\r/new\rAgain.")
    terminal.idle_after("Two.")
    first = json.loads((project / "log").read_text().splitlines()[0])["session_id"]
    terminal.send(f"/resume {first}\rMore.")
    terminal.idle_after("Three.")
    terminal.send("/fork\rIn the copy.")
    terminal.idle_after("Four.")
    terminal.send("/quit")
    assert terminal.status() == 0
    heard = map(json.loads, (project / "log").read_text().splitlines())
    assert [(each.get("source"), each.get("reason"), each["session_id"] == first) for each in heard] == [
        ("startup", None, True),
        (None, "clear", True),
        ("clear", None, False),
        (None, "resume", False),
        ("resume", None, True),
        (None, "resume", True),
        ("fork", None, False),
        (None, "prompt_input_exit", False),
    ]


def test_hooks_reach_an_idle_terminal(start, home, server, project):
    ring = json.dumps({"terminalSequence": "\x1b]9;Changed\a", "systemMessage": "The file changed."})
    write_files(project, {"ring": ring})
    hooks_in(
        home,
        FileChanged="matcher = 'go'\ncommand = 'cat ring'",
        SessionStart="asyncRewake = true\ncommand = 'until test -f fail; do sleep 0.05; done; echo Red. >&2; exit 2'",
    )
    server.reply("One.", "I will mend it.")
    terminal = start("Go on.")
    terminal.idle_after("One.")
    (project / "go").touch()
    terminal.until(lambda: b"\x1b]9;Changed\a" in terminal.raw and "The file changed." in terminal.text)
    (project / "fail").touch()
    terminal.idle_after("I will mend it.")
    assert "Red." in server.requests[-1]
