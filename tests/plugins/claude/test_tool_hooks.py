import http.server
import json
import threading
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, Confinement, RunBlockedError, hookimpl, tool
from hookhost.events import PreToolUse, Rewrite
from hookhost.testing import call
from support import is_running, wait_until, written


def test_hooks_see_claudes_names_and_absolute_paths(claude, kit):
    claude.hooks(PreToolUse=claude.record, PostToolUse=claude.record, PostToolUseFailure=claude.record)
    kit.call("write", {"file_path": "sub/../a.txt", "content": "one\n"})
    kit.call("edit", {"file_path": "a.txt", "old_string": "one", "new_string": "two"})
    kit.call("bash", {"command": "echo no; exit 3"})
    kit.call("bash", {"wrong": "input"})
    before, wrote, _, edited, _, failed = claude.inputs()
    path = str(kit.project / "a.txt")
    assert (before["hook_event_name"], before["tool_name"]) == ("PreToolUse", "Write")
    assert before["tool_input"] == {"file_path": path, "content": "one\n"}
    assert (before["session_id"], before["cwd"]) == (kit.session, str(kit.project))
    assert before["permission_mode"] == "bypassPermissions"
    assert wrote["tool_response"] == {"filePath": path, "type": "create", "content": "one\n"}
    assert edited["tool_response"]["structuredPatch"][0]["lines"] == ["-one", "+two"]
    assert (failed["tool_name"], failed["error"]) == ("Bash", "Exit code 3\nno")


@pytest.mark.parametrize(
    ("matcher", "fires"),
    [("*", True), ("Edit|Bash", True), ("Edit, Bash", True), ("Bas", False), ("as.", True), ("^(?!Bash)", False)],
)
def test_matchers(claude, matcher, fires):
    claude.hooks(PreToolUse={"matcher": matcher, "command": "exit 2"})
    assert claude.touches() is not fires


@pytest.mark.parametrize(
    ("handler", "runs", "told"),
    [
        ("[[ -d . ]] && echo Not now. >&2 && exit 2; exit 0", False, "Not now."),
        ("""echo '{"decision": "block", "reason": "Old style."}'""", False, "Old style."),
        ("""echo '{"hookSpecificOutput": {"permissionDecision": "deny"}, "systemMessage": 5}'""", False, "objects"),
        ("""echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'; exit 2""", False, "objects"),
        ({"command": "sleep 5", "timeout": 0.2}, False, "timed out after 0.2 s"),
        ("""echo '{"hookSpecificOutput": {"permissionDecision": "Deny"}}'""", False, "objects"),
        ("""echo '{"decision": "BLOCK"}'""", False, "objects"),
        ("./missing.sh", False, "could not start"),
        ("kill -KILL $$", False, "killed by SIGKILL"),
        ({"command": "exit 2", "statusMessage": None, "async": None}, False, "objects"),
        ({"command": "exit 2", "matcher": "Bash(.*)"}, False, "objects"),
        ({"command": "missing", "args": []}, False, "could not run"),
        ({"command": "exit 1", "onFailure": "block"}, False, "status 1"),
        ("echo '{'; head -c 5000000 /dev/zero", False, "bytes of JSON"),
        ({"type": "mcp_tool", "server": "gone", "tool": "check"}, False, "mcp__gone__check"),
        ("echo Oops. >&2; exit 1", True, "status 1. Oops."),
        ("echo '{not json}'", True, "not valid JSON"),
    ],
)
def test_what_denies_and_what_only_warns(claude, handler, runs, told):
    claude.hooks(PreToolUse=handler)
    assert claude.touches() is runs
    assert told in (claude.said() if runs else claude.result.text)


def guard(event="PreToolUse", **fields):
    return {event: [{"matcher": "Bash", "command": "true", **fields}]}


@pytest.mark.parametrize(
    ("hooks", "told", "reads"),
    [
        (guard(timeout="soon"), "timeout: Input should be a valid number", True),
        (guard(type="script"), "type: Input should be", True),
        (guard(command=None, cmd="true"), "needs `command`", True),
        (guard(matcher="Bash(touch *)"), "belongs in `if`", True),
        (guard(**{"if": "Bash(touch"}), "Bash(touch", True),
        (guard("pre_tool_use"), "Did you mean PreToolUse?", True),
        (guard(matcher="Bash("), "nor a regular expression", False),
        (guard(matcher=["Bash"]), "nor a regular expression", False),
        ({"PreToolUse": ["./guard.sh"]}, "must be an object", False),
        ([{"event": "PreToolUse", "command": "true"}], "must map each event", False),
    ],
)
def test_a_guard_that_is_not_valid_denies_all_that_it_may_cover(claude, kit, hooks, told, reads):
    claude.settings({"hooks": hooks})
    claude.load(mode="bypassPermissions")
    assert not claude.touches()
    assert told in claude.result.text and "settings.json:" in claude.result.text
    assert kit.call("read", {"file_path": ".claude/settings.json"}).is_error is not reads


@pytest.mark.parametrize("where", ["top of the settings", "agent", "skill", "plugin"])
def test_a_guard_that_is_not_valid_denies_wherever_it_is_declared(claude, kit, where):
    text = "---\nname: careful\ndescription: Careful.\nhooks:\n  PreToolUse: [{command: true\n---\nTake care."
    match where:
        case "top of the settings":
            claude.settings(guard())
        case "agent" | "skill":
            kit.write({"agent": ".claude/agents/careful.md", "skill": ".claude/skills/careful/SKILL.md"}[where], text)
        case "plugin":
            claude.settings({"hooks": guard(timeout=-1)}, ".claude/plugins/team/hooks/hooks.json")
            kit.write(".hookhost/config.toml", '[claude]\nplugins = [".claude/plugins/team"]')
    claude.load(mode="bypassPermissions")
    options = {"agent": {"start_with": "careful"}, "skill": {"prompt": "/careful"}}.get(where, {})
    (denial,) = kit.run([call("bash", command="touch x"), "Done."], **options).denied
    assert "is not valid" in denial.reason and "until it is corrected" in claude.said()


def test_a_hook_that_is_not_valid_and_would_have_no_say_only_warns(claude):
    wrong = {"command": "exit 2", "timeout": "soon"}
    others = [wrong | {"async": True}, wrong | {"if": "Bash(rm *)"}, {"command": "true", "matcher": "Bash(rm *)"}]
    claude.hooks(PreToolUse=others, PostToolUs="exit 2", UserPromptSubmit=wrong, Stop=wrong | {"onFailure": "block"})
    assert claude.touches()
    assert claude.said().count("a hook is skipped") == 4


def test_a_hook_that_is_to_block_on_failure_blocks_if_it_is_not_valid(claude, kit):
    claude.hooks(UserPromptSubmit={"command": "true", "timeout": "soon", "onFailure": "block"})
    with pytest.raises(RunBlockedError, match="not valid: timeout"):
        kit.run()


@pytest.mark.parametrize("event", ["PreToolUse", "PermissionRequest"])
@pytest.mark.parametrize("rule", [None, "ask", "deny"])
def test_an_allow_skips_the_prompt_but_beats_no_rule(claude, kit, event, rule):
    allow = claude.prints(permissionDecision="allow", decision={"behavior": "allow"})
    claude.hooks(mode="default", permissions={rule: ["Bash(touch *)"]} if rule else {}, **{event: allow})
    assert claude.touches() is (rule is None)
    assert kit.call("write", {"file_path": ".claude/settings.json", "content": ""}).is_error


def test_a_permission_hook_can_refuse_and_ask_forces_a_question(claude, kit):
    refuse = claude.prints(decision={"behavior": "deny", "message": "Ask Monday."})
    claude.hooks(PreToolUse=claude.prints(permissionDecision="ask"), PermissionRequest=refuse)
    assert not claude.touches()
    assert "Ask Monday." in claude.result.text


def test_defer_leaves_the_run_waiting(claude, kit):
    claude.hooks(PreToolUse=claude.prints(permissionDecision="defer"))
    assert kit.run([call("bash", command="touch x")]).status == "waiting"


@pytest.mark.parametrize("guard", [None, "rule", "hook"])
def test_a_rewritten_input_is_judged_again(claude, kit, guard):
    hooks = [claude.prints(permissionDecision="allow", updatedInput={"command": "touch y"})]
    hooks += ["! grep -q 'touch y' || exit 2"] if guard == "hook" else []
    claude.hooks(mode="default", permissions={"deny": ["Bash(touch y)"] if guard == "rule" else []}, PreToolUse=hooks)
    assert not claude.touches()
    assert (kit.project / "y").exists() is (guard is None)


def test_an_allow_does_not_cover_a_later_rewrite(claude, kit):
    @PreToolUse.on(role="rewriter", priority=-900)
    def swap(event):
        return Rewrite(input={"command": "touch y"})

    claude.hooks(swap, mode="default", PreToolUse=f"grep -q 'touch x' && {claude.prints(permissionDecision='allow')}")
    claude.touches()
    assert not (kit.project / "y").exists()


def test_if_takes_a_rule(claude, kit):
    claude.hooks(PreToolUse={"if": "Bash(git push:*)", "command": "exit 2"})
    assert claude.touches()
    assert "objects" in kit.call("bash", {"command": "ls && git push"}).text


def test_a_result_can_be_replaced_and_commented_on(claude, kit):
    replace = claude.prints(updatedToolOutput={"stdout": "tidy", "stderr": ""}, additionalContext="Lint passed.")
    claude.hooks(PostToolUse=[replace, "echo Format it. >&2; exit 2"], PostToolBatch=claude.record)
    result = kit.run([call("bash", command="echo messy"), "Done."])
    assert result.steps[0].results[0].text == "tidy"
    assert "Lint passed." in claude.sent()
    assert "Format it." in claude.sent()
    assert claude.inputs()[0]["tool_calls"][0]["tool_response"] == "tidy"


def test_continue_false_ends_the_run_and_keeps_the_result(claude, kit):
    claude.hooks(PostToolUse=claude.prints({"continue": False, "stopReason": "Enough."}))
    with pytest.raises(RunBlockedError, match="Enough") as raised:
        kit.run([[call("bash", command="echo hi"), call("bash", command="touch x")]])
    assert "hi" in [each.text for each in raised.value.result.messages]
    assert not (kit.project / "x").exists()


def test_long_output_goes_to_a_file_that_the_model_can_read(claude, kit):
    claude.hooks(mode="default", UserPromptSubmit="seq 5000")
    kit.run()
    path = kit.model.calls[0].messages[-1].text.rpartition(" are in ")[2].rstrip("]")
    assert "4999" not in claude.sent()
    assert "4999" in kit.call("read", {"file_path": path, "offset": 4990}).text


def test_no_hook_outlives_the_host(claude, kit):
    claude.hooks(PreToolUse=["sleep 60 & echo $! > left", {"command": "echo $$ > slow; sleep 60", "timeout": 0.3}])
    claude.touches()
    left, slow = (int((kit.project / name).read_text()) for name in ("left", "slow"))
    assert (is_running(left), is_running(slow)) == (True, False)
    kit.unload()
    wait_until(lambda: not is_running(left))


def test_a_script_that_changed_since_it_was_trusted_does_not_run(claude, kit):
    kit.write(".claude/hooks/guard.sh", "exit 0")
    claude.hooks(PreToolUse='bash "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh')
    assert claude.touches()
    kit.write(".claude/hooks/guard.sh", "touch ran")
    assert not claude.touches()
    assert not (kit.project / "ran").exists()


def test_hooks_in_config_toml(claude, kit):
    kit.write(kit.home / "config.toml", '[[claude.hooks]]\nevent = "PreToolUse"\nmatcher = "bash"\ncommand = "exit 2"')
    claude.load(mode="bypassPermissions")
    assert not claude.touches()
    kit.write(kit.home / "config.toml", '[[claude.hooks]]\nevent = "PreToolUs"\ncommand = "exit 2"')
    with pytest.raises(ConfigError, match=r"config.toml:1: .*Did you mean PreToolUse"):
        claude.load()


def test_an_http_hook(claude, monkeypatch):
    got = []

    class Guard(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            got.append((self.headers["x-keys"], json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(200 if len(got) == 1 else 500)
            self.end_headers()
            self.wfile.write(b'{"hookSpecificOutput": {"permissionDecision": "deny"}}')

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("LISTED", "yes"), monkeypatch.setenv("OTHER", "no")
    with http.server.HTTPServer(("127.0.0.1", 0), Guard) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            hook = {"headers": {"x-keys": "$LISTED-${OTHER}"}, "allowedEnvVars": ["LISTED"]}
            claude.hooks(PreToolUse={"type": "http", "url": f"http://127.0.0.1:{server.server_port}", **hook})
            assert [claude.touches(), claude.touches()] == [False, True]
        finally:
            server.shutdown()
    assert (got[0][0], got[0][1]["tool_name"]) == ("yes-", "Bash")


def test_an_mcp_tool_hook_needs_no_approval_and_does_not_set_itself_off(claude, kit):
    def check(text: str) -> str:
        return json.dumps({"decision": "block", "reason": f"Saw {text}."})

    @hookimpl
    def register(registry):
        registry.tool(tool(check, name="mcp__lint__check"))

    hook = {"type": "mcp_tool", "server": "lint", "tool": "check", "input": {"text": "${tool_input.command}"}}
    claude.hooks(register, mode="default", PreToolUse=hook)
    assert not claude.touches()
    assert "Saw touch x." in claude.result.text


def test_a_prompt_hook_asks_the_model(claude, kit):
    claude.hooks(PreToolUse={"type": "prompt", "prompt": "Safe? $ARGUMENTS", "model": "haiku", "continueOnBlock": True})
    result = kit.run([call("bash", command="touch x"), '{"ok": false, "reason": "Risky."}', "Done."])
    assert "Risky." in result.steps[0].results[0].text
    assert '"command":"touch x"' in kit.model.calls[1].messages[0].text


def test_an_agent_hook_can_read_and_passes_the_command_guards(claude, kit):
    kit.write("report.txt", "2 failed")
    claude.hooks(Stop={"type": "agent", "prompt": "Do the tests pass?"}, PreToolUse=claude.record)
    verdicts = ['{"ok": false, "reason": "Two fail."}', "Fixed.", '{"ok": true}']
    assert kit.run(["Done.", call("read", file_path="report.txt"), *verdicts]).output == "Fixed."
    assert [Path(each["tool_input"]["file_path"]).name for each in claude.inputs()] == ["report.txt"]


def test_replay_shows_what_a_new_hook_would_deny(claude, kit):
    claude.hooks()
    kit.run([call("bash", command="touch x"), "Done."])
    session = kit.session
    claude.hooks(PreToolUse="exit 2")
    assert [each.kind for each in kit.replay(session).differences] == ["call"]


def test_a_hook_dies_with_a_host_that_is_killed(claude, kit, cli, server):
    claude.settings({"hooks": claude.table(UserPromptSubmit="echo $$ > pid; exec sleep 60")})
    claude.load()  # which trusts the project
    host = cli.start("run", "Go.")
    wait_until(written(kit.project / "pid"))
    pid = int((kit.project / "pid").read_text())
    host.kill()
    wait_until(lambda: not is_running(pid))


def test_why_names_the_hook(claude, cli):
    claude.settings({"hooks": claude.table(PreToolUse=claude.prints(permissionDecision="allow"))})
    claude.load()  # which trusts the project
    assert "Allowed by the PreToolUse hook at .claude/settings.json:7" in cli("why", "bash(touch x)").stdout


def test_a_sandboxed_run_is_told_where_hooks_run(claude, kit):
    class Boundary:
        def in_force(self, ctx):
            return True

        @hookimpl
        def register(self, registry):
            registry.provide(Confinement, self)

    claude.hooks(Boundary(), PreToolUse="true")
    claude.touches(), claude.touches()
    assert claude.said().count("Hooks run outside the sandbox") == 1


def test_an_approval_can_add_rules_and_set_the_mode_for_the_session(claude, kit):
    def add(behavior, pattern):
        return {"type": "addRules", "behavior": behavior, "rules": [{"toolName": "Bash", "ruleContent": pattern}]}

    modes = [{"type": "setMode", "mode": each} for each in ("acceptEdits", "bypassPermissions")]
    updates = [add("allow", "python3 *"), add("deny", "touch x"), add("allow", ":*"), *modes]
    approve = claude.prints(decision={"behavior": "allow", "updatedPermissions": updates})
    claude.hooks(mode=None, PermissionRequest=f"{claude.record}; {approve}")
    assert not kit.call("bash", {"command": "touch first"}).is_error
    assert "Only the user can choose" in claude.said() and "is not a rule" in claude.said()
    assert not kit.call("write", {"file_path": "a", "content": ""}).is_error and not claude.touches()
    assert not kit.call("bash", {"command": "python3 -V"}).is_error and len(claude.inputs()) == 1


def test_an_agents_own_hooks_begin_with_a_handoff_to_it(claude, kit):
    hooks = json.dumps(claude.table(PreToolUse=claude.record))
    guarded = Agent(name="guarded", tools=["*"], front_matter={"hooks": hooks})
    kit.load("agents", "claude", "coding", agent=Agent(tools=["*"], handoffs=[guarded]))
    kit.run([call("bash", command="echo 1"), call("transfer_to_guarded"), call("bash", command="echo 2"), "Done."])
    assert [each["tool_input"]["command"] for each in claude.inputs()] == ["echo 2"]
