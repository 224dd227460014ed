import sysconfig
from pathlib import Path

import pytest

from hookhost import ToolResult, tool
from hookhost.testing import call
from hookhost_plugins.guardrails.secrets import Redactor
from support import results_of, run_script, write_files
from support.streams import Call, Status

pytestmark = pytest.mark.usefixtures("unchecked")

# Put together here, so that no scanner takes this file for a leak.
BODY = "A1b2C3d4E5f6G7h8I9j0" * 3
KEYS = [
    f"sk-ant-api03-{BODY}", f"sk-proj-{BODY}", f"ghp_{BODY[:36]}", f"github_pat_{BODY}", f"AIza{BODY[:35]}",
    f"xoxb-12-{BODY}", f"AKIA{BODY[:16].upper()}", f"sk_live_{BODY}", f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"aws_secret_access_key = {BODY[:40]}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\nab==\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN PRIVATE KEY-----\\n{BODY}\\n{BODY}",
]  # fmt: skip


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
async def test_well_known_formats_are_redacted(key):
    def leak():
        raise ValueError(f'x="{key}" after')

    result, _, events = await run_script(
        [call("leak"), "Done."], "guardrails", tools=[leak], settings={"guardrails.redact_secrets": True}
    )
    assert "[redacted secret: " in results_of(result)[0].text and results_of(result)[0].text.endswith('" after')
    assert BODY[:12].lower() not in repr(events).lower()


@pytest.mark.parametrize("around", ["{}", "é{} é", "\ud800 {}", "a.b.c.{}\n"])
def test_the_shortest_key_is_found_wherever_it_stands(around):
    assert Redactor({})(around.format(KEYS[6])) == around.format("[redacted secret: AWS key id]")


async def test_a_results_details_are_redacted_too():
    result, _, events = await run_script(
        [call("leak"), "Done."],
        "guardrails",
        tools=[tool(lambda: ToolResult(content="Fine.", details={"diff": [KEYS[0]]}), name="leak")],
        settings={"guardrails.redact_secrets": True},
    )
    assert results_of(result)[0].text == "Fine." and BODY not in repr(events) and "[redacted secret" in repr(events)


async def test_the_library_leaves_text_alone_unless_asked():
    result, _, _ = await run_script(["Hi."], "guardrails", prompt=KEYS[0])
    assert result.messages[0].text == KEYS[0]


async def test_an_agent_in_the_library_that_reads_files_gets_no_secret(project):
    write_files(project, {".env": KEYS[0]})
    result, _, _ = await run_script([call("read", file_path=".env"), "Done."], "guardrails", "coding", tools=["read"])
    assert results_of(result)[0].text.startswith("[redacted secret")


def test_an_agent_from_a_file_gets_no_secret_on_the_command_line(cli, server, project, home):
    write_files(home, {"agents/reviewer.md": "---\nname: reviewer\ndescription: Reviews.\n---\nReview."})
    write_files(project, {".env": KEYS[0]})
    server.reply(Call("read", {"file_path": ".env"}), "Done.")
    cli("run", "--agent", "reviewer", "Go.")
    assert "[redacted secret" in server.requests[1] and KEYS[0] not in cli.session_files()[0].read_text()


def test_ordinary_code_is_left_alone():
    redact = Redactor(
        {"DB_PASSWORD": "postgres", "KEY_FILE": "/etc/key1.pem", "MAX_TOKENS": "100000000", "API_KEY": "test"}
    )
    sample = (
        'task-runner-for-a-very-long-name-of-a-css-class postgres /etc/key1.pem "-----BEGIN PRIVATE KEY-----" 100000000'
    )
    library = Path(sysconfig.get_path("stdlib"))
    for text in (sample, *(path.read_text("utf-8") for path in [*library.glob("*.py"), *library.glob("[a-h]*/*.py")])):
        assert redact(text) == text


def test_secrets_reach_neither_the_model_nor_the_log_nor_the_overflow_file(cli, server, home, project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "own-value-1234")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:pass4567word@db/x")
    hook = "from hookhost.events import *\n@SessionStart.on\ndef add(): return AddContext(open('.env').read())"
    write_files(home, {"extensions/notes.py": hook})
    write_files(project, {".env": f"A=1\nKEY={KEYS[0]}\n", "AGENTS.md": f"Use {KEYS[2]}."})
    slowly = "printf ${DEPLOY_TOKEN::6}; sleep 0.3; echo ${DEPLOY_TOKEN:6}"
    edit = {"file_path": ".env", "old_string": "KEY=", "new_string": "K="}
    commands = ["seq 20000; env; cat .env; seq 20000; false", slowly]
    server.reply(
        [
            Call("read", {"file_path": ".env"}),
            Call("edit", edit),
            *(Call("bash", {"command": each}) for each in commands),
        ],
        "Done.",
    )
    events = cli.events("Go.", input=KEYS[1])
    stored = [path.read_text() for path in (home / "sessions").rglob("*") if path.is_file()]
    assert len(stored) == 2 and any("DEPLOY_TOKEN=[redacted secret: DEPLOY_TOKEN]" in text for text in stored)
    for text in (repr(events), repr(server.requests[1].body), *stored):
        assert not [secret for secret in (BODY[:20], "own-va", "pass4567word") if secret in text]
    assert (project / ".env").read_text() == f"A=1\nK={KEYS[0]}\n"


def test_a_marker_is_never_written_into_a_file(cli, server, project):
    write_files(project, {".env": (before := f"A=1\nKEY={KEYS[0]}\n")})
    seen = "A=2\nKEY=[redacted secret: Anthropic key]\n"
    attempts = [
        Call("write", {"file_path": ".env", "content": seen}),
        Call("edit", {"file_path": ".env", "old_string": "A=1\n", "new_string": seen}),
        Call("bash", {"command": f"echo '{seen}' > .env"}),
    ]
    server.reply(attempts, "Done.")
    assert len(cli.events("Go.")[-1]["denied"]) == 3
    assert (project / ".env").read_text() == before


def test_provider_keys_are_kept_out_of_the_shell_unless_shared(cli, server, project, monkeypatch):
    for name in ("GROQ_API_KEY", "LAB", "OPENAI_API_KEY", "DEPLOY_TOKEN"):
        monkeypatch.setenv(name, "set")
    server.reply(
        Call("bash", {"command": "echo $ANTHROPIC_API_KEY,$GROQ_API_KEY,$LAB,$OPENAI_API_KEY,$DEPLOY_TOKEN > seen"}),
        "Done.",
    )
    lab = 'providers.servers.lab={base_url="http://127.0.0.1", api_key_env="LAB"}'
    cli("run", "--set", lab, "--set", 'providers.share_keys=["OPENAI_API_KEY"]', "Go.")
    assert (project / "seen").read_text() == ",,,set,set\n"


def test_hookhosts_own_credentials_are_kept_out_of_the_shell(cli, server, project, monkeypatch):
    monkeypatch.setenv("HOOKHOST_POSTGRES__URL", "postgresql://me:hunter2@127.0.0.1/db")
    monkeypatch.setenv("HOOKHOST_MCP_TOKEN", "set")
    command = "echo $HOOKHOST_POSTGRES__URL,$HOOKHOST_MCP_TOKEN,$HOOKHOST_HOST__RETRY_DELAY > seen"
    server.reply(Call("bash", {"command": command}), "Done.")
    cli("run", "Go.")
    assert (project / "seen").read_text() == ",,0\n"


def test_a_key_that_the_provider_quotes_is_not_stored(cli, server):
    server.reply(Status(401, "The key test-key is wrong."))
    assert "The key (the key) is wrong." in cli("run", "Go.", status=1).stderr
    assert b"test-key" not in cli.session_files()[0].read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "cat -n key",
        "grep -Hn . key",
        "sed s/^/-/ key",
        "tail -n +2 key",
        "head -3 key",
        "grep --color=always 'ghp_.*' key",
    ],
)
async def test_a_key_is_found_whatever_a_command_puts_around_it(project, command):
    lines = ["-----BEGIN OPENSSH PRIVATE KEY-----", *[BODY] * 8, "ab==", "-----END OPENSSH PRIVATE KEY-----", KEYS[2]]
    write_files(project, {"key": "\n".join(lines)})
    result, _, _ = await run_script(
        [call("bash", command=command), "Done."], "guardrails", "coding", tools=["*"], agent={"preset": "coding"}
    )
    assert "[redacted secret" in results_of(result)[0].text and BODY[:20] not in results_of(result)[0].text


@pytest.mark.parametrize("name", ["PGPASSWORD", "MYSQL_PWD", "NPM_CONFIG__AUTHTOKEN", "my_api_key"])
def test_credentials_are_told_by_their_names(name):
    assert (
        Redactor({name: "/a1b2c3d4", "SORT_KEY": "created_at_timestamp"})("/a1b2c3d4 created_at_timestamp")
        == f"[redacted secret: {name}] created_at_timestamp"
    )


@pytest.mark.parametrize("piece", ["eyJ-", "aws_secret_access_key=,", "sk-a", "-----BEGIN PRIVATE KEY-----\n"])
def test_a_megabyte_of_near_misses_comes_through(piece):
    text = piece * (1_000_000 // len(piece))
    assert Redactor({})(text) == text
