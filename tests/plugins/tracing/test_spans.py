import asyncio
import contextlib
import json
import socket
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from hookhost import Agent, ConfigError, Guardrail, HookhostError, Host, ModelError, Reject, Replace, Trip, Usage, tool
from hookhost.events import Defer, Deny, Notification, PreHandoff, PreToolUse, RunStart
from hookhost.testing import FakeModel, call
from support import of_type, write_files
from support.streams import Call

KEY = "sk-ant-" + "a1" * 15


@tool(effect="read")
async def look(what: str = "") -> str:
    """Look something up."""
    await asyncio.sleep(0)
    if what.startswith("bad"):
        raise ValueError(f"cannot find {what}")
    return f"found {what}"


async def traced(agent, prompt="Go.", *plugins, settings=(), **host):
    """Returns the warnings."""
    events = []
    settings = {"retry_delay": 0, **dict(settings)}
    async with Host(extra_plugins=plugins, settings=settings, listener=events.append, **host) as host:
        with contextlib.suppress(HookhostError):
            await host.run(agent, prompt)
    return [each.message for each in events if type(each).__name__ in ("Notification", "PluginFailed")]


async def test_spans_nest_across_agents(collector):
    judge = Agent(name="judge", model=FakeModel(["fine"], name="small"))
    helper = Agent(name="helper", model=FakeModel([call("look"), "Found."]), tools=[look])
    billing = Agent(name="billing", tools=[helper.as_tool(), look])
    script = [call("transfer_to_billing"), [call("helper", prompt="Look."), call("look")], "Done."]
    guard = Guardrail("input", lambda said: None, judge=judge)
    assert await traced(Agent(name="triage", model=FakeModel(script), handoffs=[billing], guardrails=[guard])) == []
    assert collector.tree() == [
        "invoke_agent triage",
        "  turn",
        "    chat fake",
        "    guardrail judge",
        "      invoke_agent judge",
        "        turn",
        "          chat small",
        "    execute_tool transfer_to_billing",
        "  handoff billing",
        "  turn",
        "    chat fake",
        "    execute_tool helper",
        "      invoke_agent helper",
        "        turn",
        "          chat fake",
        "          execute_tool look",
        "        turn",
        "          chat fake",
        "    execute_tool look",
        "  turn",
        "    chat fake",
    ]
    assert collector.named("turn")[-1].attributes["gen_ai.agent.name"] == "billing"
    assert collector.named("invoke_agent triage")[0].attributes["gen_ai.usage.output_tokens"] == 6 * 5
    assert len({span.trace for span in collector.spans}) == 1


async def test_a_request_has_tokens_cost_and_first_token_even_while_its_reply_is_held(collector):
    usage = Usage(input_tokens=10, cache_read_tokens=100, cache_write_tokens=1, output_tokens=5)
    model = FakeModel(["Hi."], name="bedrock/claude", usage=usage, price=lambda usage: 0.25)
    await traced(Agent(model=model, guardrails=[Guardrail("output", lambda text: None, name="tone")]))
    (chat,), (check,) = collector.named("chat claude"), collector.named("guardrail tone")
    assert 0 < chat.attributes.pop("gen_ai.response.time_to_first_chunk") < (chat.end - chat.start) / 1e9
    assert chat.end <= check.start and check.attributes["hookhost.guardrail.verdict"] == "pass"
    assert chat.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": "agent",
        "gen_ai.conversation.id": check.attributes["gen_ai.conversation.id"],
        "gen_ai.provider.name": "aws.bedrock",
        "gen_ai.request.model": "claude",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 111,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.cache_write.input_tokens": 1,
        "hookhost.cost": 0.25,
    }


async def test_retries_denials_and_failures_end_their_spans_and_give_no_text_away(collector):
    calls = [call("look", what="PRIVATE"), call("look", what="bad PRIVATE"), call("PRIVATE"), call("transfer_to_b")]
    script = [ModelError("server", "PRIVATE"), ["PRIVATE", *calls], ModelError("rejected", "PRIVATE")]
    deny = PreToolUse.on(lambda event: Deny("PRIVATE") if event.input.get("what") == "PRIVATE" else None)
    agent = Agent(instructions="PRIVATE", model=FakeModel(script), tools=[look], handoffs=[Agent(name="b")])
    await traced(agent, "PRIVATE", deny, PreHandoff.on(lambda: Deny("PRIVATE")))
    assert sorted(collector.tree()) == sorted(
        [
            "invoke_agent agent !failed",
            "  turn",
            "    chat fake !server",
            "    chat fake",
            "    execute_tool look !denied",
            "    execute_tool look !tool_error",
            "    execute_tool unknown !tool_error",
            "    execute_tool transfer_to_b !tool_error",
            "  handoff b !refused",
            "  turn !failed",
            "    chat fake !rejected",
        ]
    )
    assert b"PRIVATE" not in collector.raw


async def test_an_abort_ends_every_span_of_the_tree(collector):
    asked = asyncio.Event()

    async def hang(request):
        asked.set()
        await asyncio.Event().wait()

    child = Agent(name="child", model=FakeModel([hang]))
    async with Host() as host:
        run = host.start(Agent(model=FakeModel([call("child", prompt="Go.")]), tools=[child.as_tool()]), "Go.")
        await asked.wait()
        run.abort()
        await run
    assert collector.tree() == [
        "invoke_agent agent !aborted",
        "  turn !aborted",
        "    chat fake",
        "    execute_tool child !aborted",
        "      invoke_agent child !aborted",
        "        turn !aborted",
        "          chat fake !aborted",
    ]


async def test_runs_that_never_begin_or_that_wait_are_traced(collector):
    await traced(Agent(name="empty"), " ")
    await traced(Agent(name="barred", model=FakeModel([])), "Go.", RunStart.on(lambda: Deny()))
    await traced(Agent(model=FakeModel([call("look")]), tools=[look]), "Go.", PreToolUse.on(lambda: Defer()))
    assert collector.tree() == [
        "invoke_agent empty !invalid",
        "invoke_agent barred !blocked",
        "invoke_agent agent",
        "  turn",
        "    chat fake",
        "    execute_tool look",
    ]
    assert collector.named("execute_tool look")[0].attributes["hookhost.status"] == "waiting"


async def test_content_is_what_guardrails_passed_without_secrets(collector):
    guards = [
        Guardrail("output", lambda text: Replace(text.replace("RUDE", "kind"))),
        Guardrail("tool_input", lambda input: Reject("No.") if "BARRED" in input["what"] else None),
    ]
    script = [[call("look", what=f"bad {KEY}"), call("look", what="BARRED")], "RUDE words"]
    agent = Agent(model=FakeModel(script), tools=[look], guardrails=guards)
    await traced(agent, f"Use {KEY}", settings={"tracing.content": True})
    tripped = Agent(model=FakeModel(["BARRED"]), guardrails=[Guardrail("input", lambda text: Trip("No."))])
    await traced(tripped, "BARRED", settings={"tracing.content": True})

    first, second, _ = (each.attributes for each in collector.named("chat fake"))
    prompt = {"type": "text", "content": "Use [redacted secret: Anthropic key]"}
    assert json.loads(first["gen_ai.input.messages"]) == [{"role": "user", "parts": [prompt]}]
    assert [each["role"] for each in json.loads(second["gen_ai.input.messages"])] == ["tool", "tool"]
    assert json.loads(second["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "kind words"}]
    assert b'{"what": "bad [redacted secret: Anthropic key]"}' in collector.raw
    assert [word for word in (KEY, "RUDE", "BARRED") if word.encode() in collector.raw] == []


async def test_with_nothing_to_redact_it_content_stays_out(collector):
    agent, settings = Agent(model=FakeModel(["PRIVATE"])), {"tracing.content": True}
    (warning,) = await traced(agent, "PRIVATE", settings=settings, disable=["guardrails"])
    assert "Load guardrails" in warning and collector.spans and b"PRIVATE" not in collector.raw


async def test_it_uses_the_applications_provider_under_the_callers_span():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")

    def query() -> None:
        """Query the database."""
        tracer.start_span("SELECT").end()

    async def serve(host, name):
        with tracer.start_as_current_span(f"GET {name}") as own:
            await host.run(Agent(name=name, model=FakeModel([call("query"), "Done."]), tools=[query]), "Go.")
            assert trace.get_current_span() is own

    async with Host(settings={"tracing.provider": provider}) as host:
        await asyncio.gather(serve(host, "a"), serve(host, "b"))
        await host.reload()
        await host.run(Agent(name="quiet", model=FakeModel(["Hi."])), "Go.", settings={"tracing.enabled": False})
    tracer.start_span("still open").end()

    names = {span.context.span_id: span.name for span in exporter.get_finished_spans()}
    parents = {span.name: span.parent and names[span.parent.span_id] for span in exporter.get_finished_spans()}
    assert (parents["invoke_agent a"], parents["invoke_agent b"]) == ("GET a", "GET b")
    assert parents["SELECT"] == "execute_tool query" and "still open" in parents and "invoke_agent quiet" not in parents
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("", "max_retries = 1", ["invoke_agent agent", "  turn", "  turn"]),
        ("", "tracing.content = true", ["invoke_agent agent", "  turn", "  invoke_agent agent", "    turn"]),
        ("", "tracing.enabled = false", ["invoke_agent agent", "  turn"]),
        ("tracing.enabled = false", "", ["invoke_agent agent", "  turn"]),
    ],
)
async def test_a_reload_in_mid_run_loses_no_span(collector, home, before, after, expected):
    async def change(ctx):
        write_files(home, {"config.toml": after})
        await ctx.reload()

    write_files(home, {"config.toml": before})
    await traced(Agent(model=FakeModel([call("change"), "Done."]), tools=[change]), home=home)
    assert [line for line in collector.tree() if "chat" not in line and "tool" not in line] == expected


def test_the_command_exports_with_the_standard_variable(collector, server, cli):
    server.reply(Call("read", {"file_path": "none.txt"}), "Done.")
    assert cli("run", "Go.").stdout == "Done.\n"
    assert " ".join(line.split()[0] for line in collector.tree()) == "invoke_agent turn chat execute_tool turn chat"
    assert collector.paths == {"/v1/traces"}


def test_a_collector_that_hangs_keeps_no_process_alive(collector, server, cli):
    collector.awake.clear()
    server.reply("Done.")
    done = cli("run", "--set", "tracing.exit_timeout=0.1", "Go.")
    assert done.stdout == "Done.\n" and done.stderr.count("Some spans were lost") == 1


async def test_a_collector_that_refuses_costs_one_warning():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        settings = {"tracing.endpoint": f"http://127.0.0.1:{unheard.getsockname()[1]}", "tracing.exit_timeout": 0.05}
        (warning,) = await traced(Agent(model=FakeModel(["Hi."])), settings=settings)
    assert warning.startswith("Some spans were lost")


@pytest.mark.parametrize("variable", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none"])
async def test_the_standard_variables_switch_it_off(collector, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    assert await traced(Agent(model=FakeModel(["Hi."]))) == [] and collector.spans == []


async def test_what_cannot_work_is_said(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    (warning,) = await traced(Agent(model=FakeModel(["Hi."])))
    assert "not gRPC" in warning
    for name in ("endpoint", "provider"):
        with pytest.raises(ConfigError, match=f"tracing.{name}"):
            await traced(Agent(), settings={f"tracing.{name}": "localhost:4318"})
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    async with Host(listener=(events := []).append) as host:
        await host.run(Agent(model=FakeModel(["Hi."])), "Go.", settings={"tracing.enabled": True})
    assert "to the Host" in of_type(events, Notification)[0].message


def test_while_it_is_off_nothing_of_opentelemetry_is_imported():
    script = """
import sys, hookhost, hookhost.testing
hookhost.run(hookhost.Agent(model=hookhost.testing.FakeModel(["Hi."])), "Go.")
print(*sorted(name for name in sys.modules if "opentelemetry" in name or ".tracing" in name))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert loaded == ["hookhost_plugins.tracing", "hookhost_plugins.tracing.settings"]
