import re
import shlex
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, Host, PermissionMode, hookimpl, tool
from hookhost.events import Deny
from hookhost.testing import FakeModel, call
from support import results_of, run_script, write_files
from support.streams import Call

BYPASS = "bypassPermissions"
MODES = ["default", "acceptEdits", "plan", "dontAsk", BYPASS]


def writing(path):
    return "write", {"file_path": path, "content": ""}


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (("read", {"file_path": "a"}), "allow allow allow allow allow"),
        (("read", {"file_path": "../a"}), "ask ask ask deny allow"),
        (writing("a"), "ask allow deny deny allow"),
        (writing("../a"), "ask ask deny deny allow"),
        (writing(".git/config"), "ask ask deny deny allow"),
        (("mkdir -p a && touch a/b && echo x > a/c",), "ask allow deny deny allow"),
        (("rm -rf build",), "ask allow deny deny allow"),
        (("cp a ../b",), "ask ask deny deny allow"),
        (("make",), "ask ask ask deny allow"),
        (("rm -rf .",), "ask ask deny deny ask"),
        (("rm -rf ~",), "ask ask deny deny ask"),
        (("rm -rf $HOME",), "ask ask deny deny ask"),
        (("chmod +x a",), "ask ask deny deny allow"),
        (("rm -rf /usr",), "ask ask deny deny ask"),
    ],
)
async def test_each_mode_decides_what_no_rule_settles(verdict, subject, expected):
    assert [await verdict(*subject, mode=mode) for mode in MODES] == expected.split()


async def test_deny_beats_ask_beats_allow_and_plan_mode_beats_allow(verdict):
    rule = ["bash(make *)"]
    assert await verdict("make", allow=rule, ask=rule, deny=rule) == "deny"
    assert await verdict("make", allow=rule, ask=rule, mode=BYPASS) == "ask"
    assert await verdict("make", allow=rule, mode="dontAsk") == "allow"
    assert await verdict("make", allow=rule, mode="plan") == "ask"
    assert await verdict(*writing("a"), allow=["Edit"], mode="plan") == "deny"


@pytest.mark.parametrize(
    "subject",
    [
        writing(".hookhost/extensions/x.py"), writing("sub/../.HookHost/config.toml"), writing("alias/config.toml"),
        writing("~/.hookhost/trust/x"), writing(".claude/settings.json"), writing(".mcp.json"),
        ("echo > .hookhost/config.toml",), ("mv .hookhost old",), ("cp -r other/.hookhost .",), ("tee alias/x",),
        ("sed -i.bak 1d .hookhost/config.toml",), ("cd .hookhost && rm config.toml",),
        ("ln -s x .hookhost/extensions/y.py",), ("rm -r $HOME/.hookhost",), ("rm -r .hook*t",), ("dd of=.hookhost/x",),
        ("rm -rf .*",), ("rm -r .{hook,x}host",),

        ("bash -c 'rm -r .hookhost'",), ("hookhost trust --yes",),
        ("uv run hookhost trust",), ("sort -o .hookhost/config.toml a",),
        ("f() { :; }; rm .hookhost/x",),
    ],
)  # fmt: skip
async def test_extensions_settings_and_trust_are_asked_about_in_every_mode(verdict, project, subject):
    write_files(project, {".hookhost/config.toml": "", "sub/a": ""})
    (project / "alias").symlink_to(".hookhost")
    for mode in MODES:
        assert await verdict(*subject, mode=mode, allow=["bash", "edit"]) != "allow", mode


async def test_accept_edits_cannot_plant_a_program_or_go_through_a_moved_link(verdict, project):
    write_files(project, {"bin/x": "", "dir/x": ""})
    (project / "dir/link").symlink_to(project.parent)
    assert await verdict("cp bin/x bin/ls", mode="acceptEdits", env={"PATH": f"{project}/bin"}) == "ask"
    assert await verdict("mv dir new && touch new/link/x", mode="acceptEdits") == "ask"
    assert await verdict("touch ./--pre=sh && rg x *", mode="acceptEdits") == "ask"
    assert await verdict("mv dir new", mode="acceptEdits") == "allow"


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        (".env", [".env", "a/b/.env", ".ENV", "a/../.env", "link"], ["x.env", ".envy"]),
        ("./.env", [".env", "a/.env"], []),
        ("*.pem", ["a/k.pem", "K.PEM"], ["pem"]),
        ("secrets/**", ["secrets/a/b", "x/secrets/a", "Secrets/a", "dirlink/a"], ["secrets2/a"]),
        ("src/ui/**", ["src/ui/a"], ["x/src/ui/a"]),
        ("/docs", ["docs/a"], ["a/docs/a"]),
        ("~/notes/**", ["~/notes/a", "../user/notes/a"], ["notes/a"]),
        ("//etc/**", ["/etc/passwd", "//etc/./passwd"], ["etc/passwd"]),
        ("/etc/passwd", ["/etc/passwd", "etc/passwd"], []),
        ("../other/**", ["../other/a"], ["other/a"]),
        ("caf\u00e9", ["cafe\u0301"], []),
    ],
)
async def test_a_deny_rule_holds_through_dots_links_and_letter_case(verdict, project, pattern, matches, misses):
    write_files(project, {"secrets/a": "", "a/x": ""})
    (project / "link").symlink_to(".env")
    (project / "dirlink").symlink_to("secrets")
    for path in matches + misses:
        for subject in (("read", {"file_path": path}), writing(path)):
            assert await verdict(*subject, deny=[f"Read({pattern})"], mode=BYPASS) == (
                "deny" if path in matches else "allow"
            ), path


async def test_an_allow_rule_reaches_no_further_than_it_says(verdict, project):
    write_files(project, {"src/a": ""})
    (project / "src/link").symlink_to("../other")
    paths = ["src/a/b", "x/src/a", "SRC/a", "src/../a", "src/link", "docs/a.md", "docs/deep/a.md"]
    decisions = [await verdict(*writing(path), allow=["Edit(src/**)", "Edit(docs/*)"]) for path in paths]
    assert decisions == ["allow", "ask", "ask", "ask", "ask", "allow", "ask"]


async def test_a_link_that_appears_during_a_run_is_seen_by_the_next_verdict(project):
    write_files(project.parent, {"project/dir/a": "inside", "elsewhere/a": "outside"})
    read, swap = call("read", file_path="dir/a"), call("bash", command="rm -r dir; ln -s ../elsewhere dir")
    result, _, _ = await run_script([read, swap, read, "Done."], "permissions", "coding", tools=["*"], allow=["bash"])
    assert [each.is_error for each in results_of(result)] == [False, False, True]


async def test_an_exception_lifts_an_earlier_rule_and_extra_folders_are_working_folders(verdict):
    rules = ["Read(*.env)", "Read(!sample.env)"]
    assert [await verdict("read", {"file_path": each}, deny=rules) for each in ("a.env", "sample.env")] == [
        "deny",
        "allow",
    ]
    assert await verdict(*writing("sample.env"), deny=["Edit(*.env)", rules[1]]) == "deny"
    assert await verdict("cat ../lib/a", settings={"permissions.additional_directories": ["../lib"]}) == "allow"


async def test_rules_and_modes_cover_other_plugins_tools_by_what_they_declare():
    @hookimpl
    def register(registry):
        registry.tool(lambda to: "", name="save", effect="write", paths=["to"])
        registry.tool(lambda line: "", name="remote", commands=["line"])
        registry.tool(lambda url: "", name="web_fetch", effect="read", urls=["url"])
        registry.tool(lambda subagent_type, model="": "", name="agent")
        registry.tool(lambda: "", name="mcp__db__query")

    cases = [
        ("save", {"to": "a"}, {"mode": "acceptEdits"}, "allow"),
        ("save", {"to": ".env"}, {"deny": ["Edit(.env)"]}, "deny"),
        ("remote", {"line": "ls; rm x"}, {"deny": ["Bash(rm *)"]}, "deny"),
        ("web_fetch", {"url": "https://A.test./x"}, {"allow": ["WebFetch(domain:a.test)"]}, "allow"),
        ("web_fetch", {"url": "https://a.test@b.test"}, {"allow": ["WebFetch(domain:a.test)"]}, "ask"),
        ("web_fetch", {"url": "https://b.test\\@a.test"}, {"allow": ["WebFetch(domain:a.test)"]}, "ask"),
        ("web_fetch", {"url": "https://x.y.a.test"}, {"deny": ["WebFetch(domain:*.a.test)"]}, "deny"),
        ("web_fetch", {"url": "https://a.test"}, {"deny": ["WebFetch(domain:*.a.test)"]}, "ask"),
        ("web_fetch", {"url": "https://a.test"}, {"allow": ["WebFetch(domain:*)"]}, "allow"),
        ("agent", {"subagent_type": "Explore"}, {"allow": ["Task(Explore)"]}, "allow"),
        ("agent", {"subagent_type": "x", "model": "opus"}, {"allow": ["Agent"], "deny": ["Agent(model:op*)"]}, "deny"),
        ("mcp__db__query", {}, {}, "ask"),
        ("mcp__db__query", {}, {"allow": ["mcp__db"]}, "allow"),
        ("mcp__db__query", {}, {"allow": ["mcp__db__*"], "deny": ["mcp__*"]}, "deny"),
    ]
    async with Host(extra_plugins=[register]) as host:
        for name, input, options, expected in cases:
            assert (await host.why(Agent(tools=["*"]), name, input, **options)).verdict.decision == expected, (
                input,
                options,
            )


async def test_the_callers_own_functions_run_unasked_unless_a_rule_or_their_mark_says_otherwise():
    plain, careful = tool(lambda: "ran", name="plain"), tool(lambda: "ran", name="careful", needs_approval=True)

    async def outcomes(**options):
        result, _, _ = await run_script(
            [[call("plain"), call("careful")], "Done."], "permissions", tools=[plain, careful], **options
        )
        return [each.text == "ran" for each in results_of(result)]

    assert await outcomes() == await outcomes(mode=BYPASS) == [True, False]
    assert await outcomes(deny=["plain"], allow=["careful"]) == [False, True]


async def test_a_wholly_denied_tool_is_hidden_and_still_refused(project):
    result, model, _ = await run_script(
        [call("bash", command="touch x"), "Done."], "permissions", "coding", tools=["*"], deny=["Bash", "Edit"]
    )
    assert [spec.name for spec in model.calls[0].tools] == ["read"]
    assert "the rule Bash" in results_of(result)[0].text and not (project / "x").exists()


async def test_any_plugin_can_add_a_mode():
    @hookimpl
    def register(registry):
        registry.permission_mode(
            "friday", PermissionMode(lambda call, ctx: Deny(f"Not on a Friday. {call.reason}"), "It is Friday.")
        )

    result, model, _ = await run_script(
        [call("bash", command="make"), "Done."], "permissions", "coding", register, tools=["*"], mode="friday"
    )
    assert results_of(result)[0].text == "Denied by permissions: Not on a Friday. It runs `make`."
    assert model.calls[0].system == "It is Friday."


async def test_plan_mode_hands_back_for_approval_and_then_edits(project):
    edit, hand_back = call("write", file_path="a", content=""), call("exit_plan_mode", plan="Write a.")
    answers = iter([False, True])
    script = [edit, hand_back, edit, hand_back, edit, "Done."]
    result, model, _ = await run_script(
        script, "permissions", "coding", tools=["write"], mode="plan", can_use_tool=lambda request: next(answers)
    )
    assert [each.is_error for each in results_of(result)] == [True, True, True, False, False]
    assert "plan mode" in model.calls[0].system and (project / "a").exists()


@pytest.mark.parametrize(
    ("answer", "runs"),
    [
        ('{"reason": "Asked for.", "allow": true}', True),
        ('{"reason": "Risky.", "allow": false}', False),
        (OSError("Down."), False),
    ],
)
async def test_in_auto_mode_a_model_judges_what_the_rules_leave_open(project, answer, runs):
    write_files(project, {"notes": "INJECTED"})
    script = [call("read", file_path="notes"), call("bash", command="ln -s notes made"), answer, "Done."]
    _, model, _ = await run_script(
        script, "permissions", "coding", "limits", tools=["*"], mode="auto", prompt="Link it.", max_turns=3
    )
    assert (project / "made").exists() == runs
    case = model.calls[2].messages[0].text
    assert "Link it." in case and "ln -s notes made" in case and "INJECTED" not in case


def test_rules_come_from_files_and_flags_and_an_untrusted_project_can_only_tighten(cli, home, project):
    write_files(home, {"config.toml": '[permissions]\nallow = ["bash(make *)"]'})
    theirs = '[permissions]\nmode = "bypassPermissions"\nallow = ["bash(npm *)"]\n'
    theirs += 'deny = [\n  "read(.env)",\n  # no\n  "bash(make clean)",\n]'
    write_files(project, {".hookhost/config.toml": theirs})
    assert f"Allowed by the rule bash(make *) ({home}/config.toml:2)" in cli("why", "bash(make)").stdout
    assert (
        "deny. It matches the rule bash(make clean) (.hookhost/config.toml:7)" in cli("why", "bash(make clean)").stdout
    )
    assert cli("why", "bash(npm i)").stdout.endswith("The call needs approval. To allow it: --allow 'bash(npm i)'\n")
    assert cli("why", "Bash(npm i)", "--allow", "bash(npm i)").stdout.endswith("The call runs.\n")
    cli("trust", "--yes")
    assert cli("why", "edit(a.py)").stdout.endswith("The call runs.\n")


def test_why_shows_every_plugins_verdict_and_runs_nothing(cli, home, project):
    guards = "from hookhost.events import *\n@PreToolUse.on\ndef stop(): return Deny('Never.')\n"
    guards += "@PreToolUse.on\ndef fine(): ..."
    write_files(home, {"extensions/team.py": guards})
    write_files(project, {"build/a": ""})
    shown = cli("why", "bash(rm -rf build)", "--mode", "acceptEdits").stdout
    assert "permissions.check_call: allow. The mode acceptEdits allows it." in shown
    assert "team.stop: deny. Never." in shown and "team.fine: no objection." in shown
    assert shown.endswith("The call is denied.\n") and (project / "build/a").exists() and not cli.session_files()
    assert "Did you mean bash?" in cli.error("why", "bsah(ls)")


def test_a_compound_command_with_a_denied_part_is_refused_whole(cli, server, project):
    write_files(project, {"x": ""})
    server.reply([Call("bash", {"command": f"touch ran {joint} rm x"}) for joint in ("&&", ";")], "Done.")
    cli("run", "--mode", BYPASS, "--deny", "bash(rm *)", "Go.")
    assert [path.name for path in project.iterdir()] == ["x"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("bash(rm *", "is not a rule"), ("bash()", "brackets are empty"), ("Read, Edit", "one in each rule"),
        ("bash(a) bash(b)", "two rules"), ("WebFetch(https://a.test)", "domain:"),
        ("read(*.{env,pem})", "no quotes, variables or braces"), ("bash(command:rm *)", "main input"),
        ("Bsah(rm *)", "Did you mean bash?"),
    ],
)  # fmt: skip
async def test_a_rule_that_cannot_be_parsed_is_reported_with_its_line(home, project, rule, message):
    write_files(project, {".hookhost/config.toml": f'[permissions]\r\ndeny = [\r\n"read(a)",\r\n"{rule}",\r\n]'})
    with pytest.raises(ConfigError) as caught:
        async with Host(plugins=["coding", "permissions"], home=home, project=project) as host:
            await host.run(Agent(model=FakeModel([])), "Go.")
    assert ".hookhost/config.toml:4: " in str(caught.value) and message in str(caught.value)


def test_a_rule_that_cannot_be_parsed_stops_the_run(cli, server, project):
    write_files(project, {".hookhost/config.toml": '\ufeff[permissions]\ndeny = ["bash(rm *"]'})
    last = cli("run", "Go.", status=2).stderr.splitlines()[-1]
    assert last.startswith("hookhost: .hookhost/config.toml:2: ") and "--disable" not in last and not server.requests


def test_the_readmes_recipe_for_ci_edits_files_and_runs_only_what_it_allows(cli, server, project):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    line = re.search(r"^hookhost (run --mode acceptEdits .*) </dev/null$", readme, re.MULTILINE)[1]
    commands = [Call("bash", {"command": each}) for each in ("pytest --version", "make")]
    server.reply([Call("write", {"file_path": "fix.py", "content": ""}), *commands], "Done.")
    shown = cli(*shlex.split(line)).stderr
    assert (project / "fix.py").exists() and re.findall("to allow it: (.*)", shown) == ["--allow 'bash(make)'"]


def test_the_parser_is_imported_only_for_a_command_that_needs_it(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imports = [cli("why", f"bash({each})").stderr for each in ("npm test 2>&1 | tail -5", "ls 'a b'")]
    assert ["tree_sitter" in each for each in imports] == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mode": "acceptEdit"}, "Did you mean acceptEdits?"), ({"allow": ["*"]}, "only after mcp__")],
)
async def test_a_wrong_mode_or_rule_in_code_is_an_error(options, message):
    with pytest.raises(ConfigError) as caught:
        await run_script(FakeModel([]), "permissions", **options)
    assert message in str(caught.value)


def test_the_agent_may_read_the_long_output_that_it_is_pointed_to(cli, server):
    def read_it(request):
        path = request.body["messages"][-1]["content"][0]["content"][0]["text"].split("is in ")[1].split(". ]")[0]
        return Call("read", {"file_path": path, "offset": 50_000, "limit": 1})

    server.reply(Call("bash", {"command": "seq 100000"}), read_it, "Done.")
    assert cli.events("Go.")[-1]["denied"] == []
    assert "Lines 50000 to 50000" in server.requests[-1]


def test_a_deferred_plan_can_be_approved_with_a_message_and_the_next_prompt_plans_again(cli, server, project):
    server.reply(Call("exit_plan_mode", {"plan": "Touch."}), *[Call("bash", {"command": "echo >> made"}), "Done."] * 2)
    cli("run", "--mode", "plan", "--defer", "Go.", status=5)
    cli("run", "--continue", "--approve", "Go ahead.")
    cli("run", "--continue", "--mode", "plan", "More.")
    assert (project / "made").read_text() == "\n"


def test_a_new_prompt_for_a_waiting_session_keeps_its_rules(cli, server, project):
    server.reply(Call("bash", {"command": "make"}), Call("bash", {"command": "touch y"}), "Done.")
    cli("run", "--defer", "--deny", "bash(touch *)", "Go.", status=5)
    cli("run", "--continue", "--mode", "acceptEdits", "Do something else.")
    assert not (project / "y").exists()
