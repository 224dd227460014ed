"""Huge, deep and endless input is refused clearly, in a process with a cap on its memory and processor time."""

import asyncio
import base64
import contextlib
import functools
import io
import itertools
import json
import os
import resource
import signal
import struct
import sys
import traceback
import zlib

import psutil
import pytest

import hookhost.cli.app
import hookhost.cli.run
import hookhost_plugins.mcp.client
import hookhost_plugins.providers.routes  # noqa: F401
from hookhost import (
    Agent,
    AssistantMessage,
    ConfigError,
    Host,
    Image,
    LimitReachedError,
    McpServer,
    RunBlockedError,
    Text,
    ToolResult,
    hookimpl,
    tool,
)
from hookhost.events import (
    EntryAppended,
    Event,
    MessageQueued,
    Notification,
    PluginFailed,
    PreModelCall,
    PreToolUse,
    ProviderRequest,
    RunStart,
    TextDelta,
    UserPromptSubmit,
)
from hookhost.testing import FakeModel, call
from support import of_type, picture, results_of, run_script, write_files
from support.streams import Call, Reply, Think

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning"),
]
MB = 1_000_000
MEMORY, SECONDS = 500 * MB, 20


def in_capped_process(function):
    """Returns the exit status. It is a fork, since a start costs more than most of these tests."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + MEMORY,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10 * SECONDS)
        function()
        os._exit(0)
    except SystemExit as exit:
        os._exit(exit.code or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(99)


def capped(test):
    @functools.wraps(test)
    def in_child(**arguments):
        assert in_capped_process(lambda: asyncio.run(test(**arguments))) == 0

    return in_child


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Once, and not in each fork."""

    async def one_run():
        async with Host() as host:
            await host.run(Agent(model=FakeModel([call("none"), "Hi."])), "Hi.")

    asyncio.run(one_run())


@pytest.fixture
def command(project, capfd):
    """Runs `hookhost`, and returns what it said, which must be short."""

    def run(*arguments, status):
        def main():
            os.chdir(project)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
            sys.argv[1:] = arguments
            hookhost.cli.main()

        ended, said = in_capped_process(main), capfd.readouterr().err
        assert (ended, "Traceback" in said, len(said) < 1000) == (status, False, True), said[-3000:]
        return said

    return run


def sparse(path, size=1000 * MB):
    with path.open("ab") as file:
        file.truncate(size)
    return path


def failures(events):
    return [event.message for event in of_type(events, PluginFailed)]


# A model's reply


@pytest.mark.parametrize(
    ("model", "block"),
    [("anthropic", "ENDLESS"), ("anthropic", Think("ENDLESS")), ("openai", Call("read", "ENDLESS"))],
    ids=["text", "thinking", "arguments"],
)
def test_a_reply_that_never_ends_fails_the_run_and_is_not_asked_for_again(server, command, model, block):
    def endless(events):
        position = next(index for index, event in enumerate(events) if "END" in str(event))
        piece = json.loads(json.dumps(events[position]).replace("END", "x" * 100_000))
        return itertools.chain(events[:position], itertools.repeat(piece))

    server.default = Reply([block], edit=endless)
    assert "the reply went on past 32,000,000 characters" in command("run", "--model", f"{model}/m", "Go.", status=1)
    assert len(server.requests) == 1


def test_endless_events_that_show_nothing_count_towards_the_limit_too(server, command):
    piece = {"choices": [{"delta": {"refusal": "no" * 50_000}}]}
    server.default = Reply([], edit=lambda events: itertools.repeat(piece))
    assert "the reply went on past" in command("run", "--model", "openai/m", "Go.", status=1)


def test_none_of_far_too_many_calls_in_one_reply_runs(server, command, project):
    def calls(events):
        function = {"name": "write", "arguments": '{"file_path": "ran", "content": ""}'}
        pieces = [{"index": index, "id": f"c{index}", "function": function} for index in range(50_000)]
        return [{"choices": [{"delta": {"tool_calls": pieces}, "finish_reason": "tool_calls"}]}, "[DONE]"]

    server.default = Reply([], edit=calls)
    said = command("run", "--model", "openai/m", "--allow", "write", "Go.", status=1)
    assert "50,000 calls in one reply. The limit is 1,000" in said and not (project / "ran").exists()


@capped
async def test_a_hundred_of_many_calls_that_only_read_run_at_once():
    running = set()

    @tool(effect="read")
    async def look(number: int):
        """Look."""
        running.add(number)
        await asyncio.sleep(0.01)
        beside = len(running)
        running.remove(number)
        return beside

    result, *_ = await run_script([[call("look", number=each) for each in range(300)], "Done."], tools=[look])
    assert len(results_of(result)) == 300 and max(int(each.text) for each in results_of(result)) == 100


@capped
async def test_an_edit_that_would_multiply_a_file_is_refused(project):
    (project / "a.txt").write_text("a" * MB)
    edit = call("edit", file_path="a.txt", old_string="a", new_string="b" * 10_000, replace_all=True)
    result, *_ = await run_script([edit, "Done."], "coding", tools=["edit"], cwd=project)
    assert "over 50,000,000 bytes" in results_of(result)[0].text and (project / "a.txt").stat().st_size == MB


# Prompts and images


@capped
async def test_a_huge_prompt_and_too_many_images_are_refused_before_any_request():
    agent, huge = Agent(model=(model := FakeModel(["Hi."]))), "x" * 300 * MB
    async with Host() as host:
        with pytest.raises(ConfigError, match="prompt is over 20,000,000 characters"):
            await host.run(agent, huge)
        with pytest.raises(ConfigError, match="may have 100 images"):
            await host.run(agent, "Look.", images=[Image.from_bytes(picture())] * 100_000)
        assert not model.calls
        run = host.start(agent, "Hello.")
        with pytest.raises(ConfigError, match="prompt is over"):
            run.steer(huge)
        assert (await run).output == "Hi."


def blank_png(side):
    def chunk(kind, data):
        return struct.pack("!I", len(data)) + kind + data + struct.pack("!I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack("!IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(side * (side // 8 + 1))))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


@pytest.mark.parametrize("side", [12_000, 16_000])
def test_a_small_file_with_a_vast_picture_is_refused_unread(server, command, project, side):
    (project / "bomb.png").write_bytes(blank_png(side))
    assert "oversized image" in command("run", "--image", "bomb.png", "Look.", status=2)


def test_an_endless_file_is_no_image(server, command):
    assert "over 50,000,000 bytes" in command("run", "--image", "/dev/zero", "Look.", status=2)


@capped
async def test_a_photograph_with_more_pixels_than_that_is_still_shrunk():
    from PIL import Image as Pillow

    Pillow.new("L", (10_000, 8000)).save(photograph := io.BytesIO(), "JPEG")
    shrunk = base64.b64decode(Image.from_bytes(photograph.getvalue()).data)
    assert Pillow.open(io.BytesIO(shrunk)).size == (2000, 1600)


# A tool's result


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: "x" * 400 * MB, "over 50,000,000 characters"),
        (lambda: bytes(60 * MB), "over 50,000,000 characters"),
        (lambda: ["x" * MB] * 10_000, "over 50,000,000 characters"),
        (lambda: ToolResult(content=[Text(text="x" * MB)] * 10_000), "over 50,000,000 characters"),
        (lambda: [Image.from_bytes(picture())] * 100_000, "over 100 images"),
        (itertools.count, "over 1,000,000 items"),
        (lambda: functools.reduce(lambda inner, _: [inner], range(10_000), []), "more than 64 levels"),
    ],
    ids=["text", "bytes", "json", "blocks", "images", "endless", "deep"],
)
@capped
async def test_a_huge_result_becomes_an_error_and_the_run_goes_on(make, problem):
    async def fetch():
        """Fetch."""
        return make()

    result, *_ = await run_script([call("fetch"), "Done."], "guardrails", tools=[fetch])
    assert result.done and problem in results_of(result)[0].text and results_of(result)[0].is_error


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"command": "cat", "args": ["/dev/zero"]}, "a line of over 50,000,000 bytes"),
        ({"url": "http://mcp.invalid/", "headersHelper": "yes"}, "printed over 100,000 bytes"),
    ],
    ids=["server", "helper"],
)
@capped
async def test_an_mcp_program_that_writes_without_end_fails_alone(entry, problem):
    agent, events = Agent(model=FakeModel(["Done."])), []
    settings = {"mcp.start_wait": 60}
    async with Host(mcp_servers=[McpServer("loud", entry)], settings=settings, listener=events.append) as host:
        assert (await host.run(agent, "Go.")).done
    assert problem in of_type(events, Notification)[0].message


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
@capped
async def test_a_remote_mcp_server_that_answers_without_end_fails_alone(encoding):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(
            f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-encoding: {encoding}\r\n\r\n".encode()
        )
        packer, spaces = zlib.compressobj(1, wbits=31), b" " * 1_000_000
        with contextlib.suppress(ConnectionError):
            while True:
                writer.write(packer.compress(spaces) if encoding == "gzip" else spaces)
                await writer.drain()
                await asyncio.sleep(0)

    url = f"http://127.0.0.1:{(await asyncio.start_server(answer, '127.0.0.1')).sockets[0].getsockname()[1]}/"
    events, settings = [], {"mcp.start_wait": 60}
    async with Host(mcp_servers=[McpServer("loud", url)], settings=settings, listener=events.append) as host:
        assert (await host.run(Agent(model=FakeModel(["Done."])), "Go.")).done
    assert "over 50,000,000 bytes" in of_type(events, Notification)[0].message


# Files and settings

DEEP = "[" * 100_000
BAD_TOML = {
    "lists": (f"a = {DEEP}", "nested more than 64"),
    "dotted": ("a." * 200_000 + "a = 1", "nested more than 64"),
    "quoted": ("[" + '"a" . ' * 200_000 + "a]", "nested more than 64"),
    "number": ("a = " + "1" * 100_000, "digits"),
    "long": ("a = 1\n" * 500_000, "over 2,000,000 characters"),
}


@pytest.mark.parametrize("kind", BAD_TOML)
def test_settings_too_deep_or_long_are_refused_even_in_a_project_that_is_not_trusted(command, project, kind):
    write_files(project, {".hookhost/config.toml": BAD_TOML[kind][0]})
    said = command("run", "Go.", status=2)
    assert "config.toml" in said and BAD_TOML[kind][1] in said


def test_very_many_settings_take_time_in_proportion(command, home):
    write_files(home, {"config.toml": "".join(f"k{index}=1\n" for index in range(50_000))})
    assert "there is no setting host.k0" in command("run", "Go.", status=2)


@pytest.mark.parametrize("assignment", [f"host.env={DEEP}", "host." * 20_000 + "a=1"], ids=["value", "key"])
def test_a_deep_setting_on_the_command_line_is_refused(command, assignment):
    assert "--set host." in command("run", "--set", assignment, "Go.", status=2)


def test_a_deep_or_huge_lock_file_is_refused(command, project):
    write_files(project, {"hookhost.lock": f"version = 1\na = {DEEP}"})
    assert "nested more than 64" in command("lock", "--check", status=2)
    sparse(project / "hookhost.lock")
    assert "over 5,000,000 bytes" in command("lock", "--check", status=2)


@pytest.mark.parametrize("start", [DEEP[:50_000], ""], ids=["deep", "huge"])
def test_a_deep_or_huge_trust_record_approves_nothing(command, project, home, start):
    write_files(project, {".hookhost/SYSTEM.md": "Be brief."})
    command("trust", "--yes", status=0)
    (record,) = home.glob("trust/*.jsonl")
    record.write_text(start)
    sparse(record)
    assert "hookhost trust" in command("run", "Go.", status=2)


@capped
async def test_a_deep_or_huge_line_of_a_session_costs_only_that_line(tmp_path):
    agent, events = Agent(model=FakeModel(["One.", "Two."])), []
    async with Host(store=tmp_path / "sessions", listener=events.append) as host:
        first = await host.run(agent, "Count.")
        (path,) = tmp_path.glob("sessions/*/*.jsonl")
        *head, last = path.read_text().splitlines(keepends=True)
        path.write_text("".join([*head, DEEP, "\n"]))
        with sparse(path, 320 * MB).open("a") as file:
            file.write(f"\n{last}")
        second = await host.run(agent, "Go on.", session=first.session_id)
    assert [each.text for each in second.messages] == ["Count.", "One.", "Go on.", "Two."]
    said = " ".join(each.message for each in of_type(events, Notification))
    assert f"line {len(head) + 1} is damaged" in said and f"line {len(head) + 2} is damaged" in said


@capped
async def test_an_entry_too_long_to_read_back_is_not_written(tmp_path):
    async def keep(ctx):
        """Keep."""
        ctx.record("big", ["x" * MB] * 200)

    agent, events = Agent(model=FakeModel([call("keep"), "Done."]), tools=[keep]), []
    async with Host(store=tmp_path / "sessions", listener=events.append) as host:
        assert (await host.run(agent, "Go.")).done
    assert "was not stored: it is over 200,000,000 bytes" in of_type(events, Notification)[0].message


# Plugins that run away


class Ping(Event[None]):
    """Ping."""


@capped
async def test_a_handler_that_fires_its_own_event_twice_is_stopped():
    class Echo:
        @hookimpl
        def register(self, registry):
            registry.event(Ping)

        @RunStart.on
        @Ping.on
        async def again(self, ctx):
            await ctx.emit(Ping())
            await ctx.emit(Ping())

    *_, events = await run_script(["Done."], Echo())
    assert "Ping sets itself off without end" in failures(events)[0] and len(of_type(events, Ping)) == 2 * 12


@pytest.mark.parametrize(
    ("event", "act"),
    [
        (Notification, lambda ctx: ctx.notify("Again.")),
        (EntryAppended, lambda ctx: ctx.record("again")),
        (MessageQueued, lambda ctx: ctx.follow_up("Again.")),
    ],
    ids=["notify", "record", "follow_up"],
)
@capped
async def test_a_handler_that_causes_its_own_event_later_is_stopped_and_the_run_goes_on(event, act):
    class Echo:
        @RunStart.on
        async def begin(self, ctx):
            act(ctx)

        @event.on
        def again(self, ctx):
            act(ctx)

    result, _, events = await run_script(itertools.repeat("Done."), Echo())
    assert result.done and "sets itself off without end" in failures(events)[0]


@capped
async def test_a_gate_that_makes_the_call_that_it_judges_is_stopped():
    @PreToolUse.on
    async def check(ctx):
        await ctx.call_tool("look", {})
        await ctx.call_tool("look", {})

    def look():
        """Look."""

    result, _, events = await run_script([call("look"), "Done."], check, tools=[look])
    assert result.done and "A call to look sets itself off" in failures(events)[0]


@capped
async def test_a_judge_that_is_asked_about_its_own_request_is_stopped():
    @PreModelCall.on
    async def check(ctx):
        await ctx.run_agent(Agent(name="judge"), "Is this safe?", aside=True)

    with pytest.raises(RunBlockedError, match="agent judge sets itself off"):
        await run_script(itertools.repeat("Yes."), check)


@capped
async def test_a_handler_that_steers_for_each_prompt_ends_the_run():
    @UserPromptSubmit.on
    async def again(ctx):
        ctx.steer("Again.")

    with pytest.raises(LimitReachedError, match="1,000 steering messages in one turn"):
        await run_script(itertools.repeat("Done."), again)


@pytest.mark.parametrize(
    ("act", "problem"),
    [
        (lambda ctx: ctx.progress("Busy."), "50,000 events are waiting"),
        (lambda ctx: ctx.record("busy"), "20,000 records with no other entry"),
        (lambda ctx: ctx.steer("Again."), "1,000 messages are queued"),
        (lambda ctx: ctx.add_context("Also."), "20,000 records with no other entry"),
        (lambda ctx: ctx.add_context("x" * 21 * MB), "adds is over 20,000,000 characters"),
        (lambda ctx: ctx.notify("x" * 21 * MB), "notice is over 20,000,000 characters"),
        (lambda ctx: ctx.progress("x" * 21 * MB), "progress is over 20,000,000 characters"),
    ],
    ids=["progress", "record", "steer", "context", "long context", "long notice", "long progress"],
)
@capped
async def test_a_tool_that_floods_fails_and_the_run_goes_on(act, problem):
    async def flood(ctx):
        """Flood."""
        while True:
            if waiting := act(ctx):
                await waiting

    async with Host(plugins=[]) as host:
        result = await host.run(Agent(model=FakeModel([call("flood"), "Done."]), tools=[flood]), "Go.")
    assert result.done and problem in results_of(result)[0].text


@capped
async def test_a_callers_own_message_has_the_limit_of_a_prompt():
    async with Host(plugins=[]) as host:
        with pytest.raises(ConfigError, match="One of the messages is over 20,000,000 characters"):
            await host.run(Agent(model=FakeModel([])), "Go.", messages=[AssistantMessage(content="x" * 21 * MB)])


# Readers that do not read


@pytest.mark.parametrize(
    "make",
    [
        lambda: itertools.repeat(TextDelta(text="x"), 300_000),
        lambda: (ProviderRequest(model="m", headers={}, payload=body) for body in [bytes(10 * MB)] * 100),
    ],
    ids=["deltas", "requests"],
)
@capped
async def test_a_reader_that_falls_far_behind_is_told_so_and_nothing_more_is_kept_for_it(make):
    class Talker:
        name = "talker"

        async def respond(self, request, emit):
            for event in make():
                await emit(event)
            return AssistantMessage(content="Done.")

    async with Host(plugins=[]) as host:
        events, read = (run := host.start(Agent(model=Talker()), "Go.")).events(), 0
        assert (await run).done
        with pytest.raises(LimitReachedError, match="behind the run"):
            async for _ in events:
                read += 1
    assert 50 < read < sum(1 for _ in make())
