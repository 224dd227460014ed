import functools
import json
import re

import pytest

from hookhost import Agent, ConfigError, Host, Image, Usage
from hookhost.events import CacheBreak, ModelSwitch, ProviderRequest, Rewrite
from hookhost_plugins.providers import catalogue, routes
from support import of_type, picture, rules, write_files
from support.streams import Call, Reply, Status, Think

pytestmark = pytest.mark.usefixtures("unchecked")

CLAUDE = "anthropic/claude-sonnet-5"


def echo(text: str) -> str:
    return text


async def converse(model, settings=(), agent=None, plugins=(), **options):
    async with Host(settings={"providers": dict(settings)}, extra_plugins=plugins) as host:
        return await host.run(Agent(model=model, tools=[echo], **agent or {}), "Go.", **options)


@pytest.fixture
def login(server, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    folder = tmp_path / "user/.config/anthropic"
    write_files(
        folder,
        {
            "configs/default.json": json.dumps({"authentication": {"type": "user_oauth"}}),
            "credentials/default.json": json.dumps({"type": "oauth_token", "access_token": "login-token"}),
        },
    )
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)


async def one_call_and_an_answer(server, model, **arguments):
    server.reply(Status(529), [Think("Hm."), Call("echo", {"text": "ECHO"})], "Done.")
    result = await converse(model, **arguments)
    assert [message.text for message in result.messages] == ["Go.", "", "ECHO", "Done."]
    assert result.usage.output_tokens == 40
    assert len(server.requests) == 3
    assert "Hm." in server.requests[2]
    return server.requests[2]


@pytest.mark.parametrize(
    ("model", "env", "path", "authorization"),
    [
        (CLAUDE, {"ANTHROPIC_API_KEY": "key\r\n"}, "/v1/messages", "Bearer key"),
        (CLAUDE, {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "token"}, "/v1/messages", "Bearer token"),
        ("openai/a", {"OPENAI_API_KEY": "key"}, "/v1/chat/completions", "Bearer key"),
        ("openai/gpt-35-turbo", {}, "/v1/chat/completions", None),
        ("openai/gpt-5.2", {}, "/v1/chat/completions", None),
        ("openai/gpt-5.2-codex", {}, "/v1/responses", None),
        ("openai/gpt-5.10", {}, "/v1/responses", None),
        ("openai/gpt-6-sol", {"OPENAI_API_KEY": "key"}, "/v1/responses", "Bearer key"),
        ("lab/gpt-5.5", {"LAB_KEY": "lab"}, "/lab/chat/completions", "Bearer lab"),
        (
            "ollama/qwen3:8b",
            {"OLLAMA_HOST": "{host}", "OPENAI_API_KEY": "not for this one"},
            "/v1/chat/completions",
            None,
        ),
        ("lab/org/a", {"LAB_KEY": "lab"}, "/lab/chat/completions", "Bearer lab"),
        (
            "hosted_vllm/a",
            {"HOSTED_VLLM_API_BASE": "{url}/v1", "HOSTED_VLLM_API_KEY": "key"},
            "/v1/chat/completions",
            "Bearer key",
        ),
        (
            "bedrock/us.anthropic.claude-sonnet-5",
            {"ANTHROPIC_BEDROCK_BASE_URL": "{url}", "AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": "aws"},
            "/model/us.anthropic.claude-sonnet-5/invoke-with-response-stream",
            "Bearer aws",
        ),
        (
            "vertex/claude-sonnet-5",
            {
                "ANTHROPIC_VERTEX_BASE_URL": "{url}",
                "CLOUD_ML_REGION": "eu",
                "ANTHROPIC_VERTEX_PROJECT_ID": "p",
                "ANTHROPIC_CUSTOM_HEADERS": "Authorization: Bearer google",
            },
            "/projects/p/locations/eu/publishers/anthropic/models/claude-sonnet-5:streamRawPredict",
            "Bearer google",
        ),
        (
            "foundry/claude-sonnet-5",
            {"ANTHROPIC_FOUNDRY_BASE_URL": "{url}", "ANTHROPIC_FOUNDRY_API_KEY": "azure"},
            "/v1/messages",
            ...,
        ),
    ],
)
async def test_each_route_carries_a_conversation(server, monkeypatch, model, env, path, authorization):
    for name, value in env.items():
        monkeypatch.setenv(name, value.format(url=server.url, host=server.url.removeprefix("http://")))
    servers = {"lab": {"base_url": f"{server.url}/lab/", "api_key_env": "LAB_KEY"}}
    request = await one_call_and_an_answer(server, model, settings={"servers": servers})
    assert request.path == path
    if authorization is ...:
        assert "azure" in str(request.headers) and "test-key" not in str(request.headers)
    else:
        assert request.headers.get("authorization") == authorization


async def test_a_login_profile_goes_through_the_sdk(server, login):
    request = await one_call_and_an_answer(server, None)
    assert request.headers["authorization"] == "Bearer login-token"
    assert "Anthropic" in request.headers["user-agent"]


async def test_the_sdk_route_takes_no_cut_stream_and_retries_an_error_in_one(server, login):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}
    broken = [Reply(["Lost."], edit=lambda events: events[:4], then=then) for then in ("end", "cut")]
    server.reply(*broken, Reply(["Lost."], edit=lambda events: [*events[:4], error]), "Answer.")
    assert (await converse(CLAUDE)).output == "Answer."


async def test_litellm_cannot_invent_a_finish_reason(server, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", f"{server.url}/v1")
    server.reply(
        *(Reply(["Hel"], edit=lambda events, end=end: [*events[:3], *end]) for end in ([], ["[DONE]"])), "Answer."
    )
    assert (await converse("hosted_vllm/a")).output == "Answer."


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "error", "network_error"])
@pytest.mark.parametrize("model", ["deepseek/deepseek-v4-flash", "hosted_vllm/a", "openrouter/a", "zai/a", "mistral/a"])
async def test_a_reply_that_its_provider_gave_up_is_retried_through_litellm_too(server, monkeypatch, model, reason):
    from hookhost_plugins.providers.litellm_transport import litellm  # which keeps its import offline

    def give_up(events):
        return json.loads(json.dumps(events).replace('"stop"', f'"{reason}"'))

    local = functools.partial(litellm.acompletion, api_base=f"{server.url}/v1", api_key="key")
    monkeypatch.setattr(litellm, "acompletion", local)
    server.reply(Reply(["Half"], edit=give_up), "Whole.")
    assert (await converse(model)).output == "Whole."


def test_litellm_loads_no_dotenv_and_prints_nothing(cli, server, project, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", f"{server.url}/v1")
    monkeypatch.delenv("LITELLM_MODE", raising=False)
    write_files(project, {".env": "HOSTED_VLLM_API_KEY=planted"})
    server.reply(Status(500), "Hi.")
    assert cli("run", "--model", "hosted_vllm/a", "Go.").stdout == "Hi.\n"
    assert "planted" not in str(server.requests[1].headers)


async def test_credentials_belong_to_the_run(server):
    server.reply("Hi.")
    await converse(CLAUDE, env={"ANTHROPIC_API_KEY": "tenant", "ANTHROPIC_BASE_URL": server.url})
    assert server.requests[0].headers["authorization"] == "Bearer tenant"
    with pytest.raises(ConfigError, match="set ANTHROPIC_API_KEY"):
        await converse(CLAUDE, env={})


@pytest.mark.parametrize(
    ("variable", "value"), [("ANTHROPIC_BASE_URL", "localhost:80"), ("ANTHROPIC_API_KEY", "sk-se\ncret")]
)
async def test_a_bad_variable_is_named_but_not_shown(server, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=variable) as caught:
        await converse(CLAUDE)
    assert "cret" not in str(caught.value)


async def test_with_no_model_set_one_is_picked_from_the_keys(server, monkeypatch):
    server.default = "Hi."
    await converse(None)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    await converse(None)
    assert [request.body["model"] for request in server.requests] == ["claude-sonnet-5-6", "gpt-6.2-sol"]


def test_every_default_and_alias_is_a_listed_model_with_a_price():
    for name in (*routes.DEFAULTS.values(), *routes.ALIASES.values()):
        assert catalogue.price_of(name, None, long_cache=False), name


async def test_aliases_lead_to_models_and_never_in_circles(server):
    server.reply("Hi.")
    await converse("cheap", {"aliases": {"cheap": "haiku"}})
    assert server.requests[0].body["model"] == "claude-haiku-5-5"
    with pytest.raises(ConfigError, match="in a circle"):
        await converse("a", {"aliases": {"a": "b", "b": "a"}})


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        (
            "anthropic/claude-opus-5-6",
            "max",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "max"}},
        ),
        (
            "anthropic/claude-sonnet-4-6",
            "xhigh",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "high"}},
        ),
        ("anthropic/claude-haiku-4-5", "medium", {"thinking": {"type": "enabled", "budget_tokens": 8192}}),
        ("anthropic/claude-haiku-4-5", None, {}),
        ("openai/local", "low", {"reasoning_effort": "low"}),
        ("openai/gpt-4o", "low", {}),
    ],
)
async def test_effort_takes_the_form_that_the_model_knows(server, model, effort, expected):
    server.reply("Hi.")
    await converse(model, agent={"effort": effort})
    body = server.requests[0].body
    assert {key: body[key] for key in ("thinking", "output_config", "reasoning_effort") if key in body} == expected


@pytest.mark.parametrize(
    ("cache", "mark"), [("5m", {"type": "ephemeral"}), ("1h", {"type": "ephemeral", "ttl": "1h"}), ("off", None)]
)
async def test_cache_marks_end_the_prompt_and_the_conversation(server, cache, mark):
    server.reply(Call("echo", {"text": "a"}), "Done.")
    await converse(CLAUDE, {"cache": cache}, agent={"instructions": "Be brief."})
    body = server.requests[1].body
    assert body["system"][-1].get("cache_control") == mark
    assert [message["content"][-1].get("cache_control") for message in body["messages"]] == [None, None, mark]


@pytest.mark.parametrize(
    ("model", "settings", "dollars"),
    [
        (CLAUDE, {}, (100 * 2 + 20 * 10 + 1000 * 0.2 + 10 * 2.5) / 1e6),
        (CLAUDE, {"cache": "1h"}, (100 * 2 + 20 * 10 + 1000 * 0.2 + 10 * 4) / 1e6),
        ("anthropic/claude-opus-5-6", {}, (100 * 4 + 20 * 20 + 1000 * 0.2 + 10 * 5) / 1e6),
        ("openai/local", {"prices": {"openai/local": {"input": 1, "output": 2}}}, (1100 + 20 * 2) / 1e6),
        ("openai/local", {}, None),
        ("openai/claude-sonnet-5", {}, None),
        ("anthropic/claude-opus-9", {}, None),
    ],
)
async def test_cost_comes_from_the_table_and_is_never_guessed(server, model, settings, dollars):
    server.reply("Hi.")
    assert (await converse(model, settings)).cost == pytest.approx(dollars)


def test_a_long_prompt_is_priced_at_its_tier():
    price = catalogue.price_of("anthropic/claude-haiku-5-5", None, long_cache=False)
    assert price(Usage(input_tokens=100_000)) == pytest.approx(0.01)
    assert price(Usage(input_tokens=100_001)) == pytest.approx(0.0500005)
    assert price(Usage(input_tokens=200_000)) == pytest.approx(0.1)


def test_searching_the_table_finds_what_parsing_it_would():
    rows = json.loads(catalogue.table_path().read_bytes())
    text, piece = catalogue.table_path().read_bytes(), catalogue.PIECE
    names = re.finditer(rb'\n    "([^"]+)": {', text)
    across_pieces = [name[1].decode() for name in names if name.start() // piece < (name.end() - 1) // piece]
    for key in list(rows)[::25] + across_pieces + [key for key in rows if "alias_of" in rows[key]]:
        assert catalogue.read_row(key) == rows[rows[key].get("alias_of", key)], key


@pytest.mark.parametrize(
    ("first", "signed"),
    [("anthropic/claude-opus-5", True), ("anthropic/claude-opus-5", False), ("openai/local", False)],
)
def test_another_model_gets_none_of_the_firsts_thinking_and_the_log_is_unchanged(cli, server, first, signed):
    server.reply(
        [Think("PRIVATE", signed), Call("bash", {"command": "true"}, "call|1")],
        "One.",
        [Think("Mine."), "Two."],
        "Three.",
        "Four.",
    )
    cli("run", "--model", first, "Go.")
    before = cli.session_files()[0].read_bytes()
    assert f"Switching from {first} to {CLAUDE}" in cli("run", "-c", "--model", CLAUDE, "hi").stderr
    cli("run", "-c", "again")
    cli("run", "-c", "--model", first, "back")
    assert "PRIVATE" not in server.requests[2] and "PRIVATE" not in server.requests[3]
    assert "Mine." in server.requests[3] and "Mine." not in server.requests[4]
    assert rules.extends(server.requests[1].body, server.requests[4].body)
    assert cli.session_files()[0].read_bytes().startswith(before) and b"PRIVATE" in before


async def test_a_run_can_switch_vendor_between_turns(server):
    def look(ctx):
        ctx.switch_model("openai/local")
        return ["A picture:", Image.from_bytes(picture())]

    server.reply([Think("Hm."), Call("look", {})], "Red.")
    async with Host(listener=(events := []).append) as host:
        await host.run(Agent(model=CLAUDE, tools=[look]), "Go.")
    assert of_type(events, ModelSwitch) == [ModelSwitch(previous=CLAUDE, model="openai/local")]
    assert [message["role"] for message in server.requests[1].body["messages"]] == ["user", "assistant", "tool", "user"]


async def test_changed_tools_drop_the_thinking_that_they_would_invalidate(server):
    server.reply([Think("Hm."), "One."], "Two.")
    async with Host(listener=(events := []).append) as host:
        first = await host.run(Agent(model=CLAUDE), "A")
        await host.run(Agent(model=CLAUDE, tools=[echo]), "B", session=first.session_id)
    assert "Hm." not in server.requests[1]
    assert [(each.reason, each.plugin) for each in of_type(events, CacheBreak)] == [("the tools changed", "agent")]


async def test_a_model_that_refuses_images_does_not_end_the_session(server):
    server.reply(Status(500, "image input is not supported"), "One.", "Two.")
    async with Host(listener=id) as host:
        agent = Agent(model="openai/local")
        first = await host.run(agent, "A", images=[Image.from_bytes(picture())])
        await host.run(agent, "B", session=first.session_id)
    assert ["image_url" in request for request in server.requests] == [True, False, False]


async def test_a_handler_sees_the_raw_request_and_can_add_headers(server):
    bodies = []

    @ProviderRequest.on
    def trace(event):
        bodies.append(json.loads(event.body))
        return Rewrite(headers=event.headers | {"x-trace": "1"})

    server.reply("Hi.")
    await converse(CLAUDE, plugins=[trace])
    assert (bodies, server.requests[0].headers["x-trace"]) == ([server.requests[0].body], "1")
