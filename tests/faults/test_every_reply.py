"""Each reply that each event accepts, given once in real use, has the effect that the event promises."""

import pytest

import hookhost.events
from hookhost import Agent, AssistantMessage, HookhostError, Host, Image, Section, UserMessage, tool
from hookhost.events import (
    Allow,
    Ask,
    CacheBreak,
    Defer,
    Deny,
    EndRun,
    EntryAppended,
    Event,
    PluginFailed,
    Rewrite,
)
from support import of_type, picture, write_files
from support.streams import Call, Reply, Status, Think

MARK = "MARK-31"
EVENTS = [each for each in vars(hookhost.events).values() if isinstance(each, type) and Event in each.__mro__[1:]]
CASES = [
    pytest.param(event, kind, field, id=f"{event.__name__}-{field or kind.__name__}")
    for event in EVENTS
    for kind in event.replies()
    for field in (event.rewritable if kind is Rewrite else [None])
]
# A new value, and the text by which it is known.
REWRITES = {
    "sections": ([Section(name="only", plugin="test", text=MARK)], MARK),
    "messages": ([UserMessage(content=MARK)], MARK),
    "message": (AssistantMessage(content=MARK), MARK),
    "model": ("openai/mark-31", "mark-31"),
    "effort": ("low", '"effort": "low"'),
    "input": ({"text": MARK}, MARK),
    "headers": ({"x-mark": MARK}, MARK),
    "tools": (["echo", "grep"], '"name": "grep"'),
    "agent": ("Explore", "Explore"),
    "images": ([Image.from_bytes(picture())], "image/png"),
}
ONLY_SHOWN = ("TextDelta", "ThinkingDelta", "ToolCallDelta", "ToolProgress", "MessageQueued")


async def echo(ctx, text: str) -> str:
    ctx.progress("Working.")
    await ctx.add_context("By the way.")
    return f"{text} {await ctx.ask('Why?')}"


def deploy(text: str = "Up.") -> str:
    return text


class Use:
    """Each step uses some features, and between them they fire every event that takes a reply."""

    def __init__(self, host, server, home, project):
        self.host, self.server, self.home, self.project = host, server, home, project
        tools = [tool(echo, effect="read"), tool(deploy, needs_approval=True), "agent"]
        self.agent = Agent(tools=tools, handoffs=[Agent(name="other")], model="anthropic/claude-opus-5")
        self.results, self.errors = [], []

    async def run(self, prompt, *script, steer=None, **options):
        self.server.script.clear()
        self.server.reply(*script)
        session = self.results[0].session_id if self.results else None
        run = self.host.start(self.agent, prompt, session=session, commands=True, **options)
        if steer:
            run.follow_up(steer)
        self.results.append(await run.outcome())

    async def reload(self, folder, files):
        write_files(folder, files)
        try:
            await self.host.reload()
        except HookhostError as error:
            self.errors.append(str(error))

    def steps(self):
        calls = [Call("echo", {"text": "Hi."}), Call("missing", {})]
        yield self.run("Go.", [Think("Hm."), "Look. " * 500, *calls], steer="And?")
        yield self.run("Deploy.", Call("deploy", {}))
        yield self.run("Delegate.", Call("agent", {"prompt": "Help."}))
        yield self.run("Again.", Status(400, "prompt is too long"), settings={"compaction.auto": False})
        yield self.run("/compact", settings={"compaction.keep_turns": 0, "compaction.strategies": ["summary"]})
        yield self.run("Elsewhere.", Call("transfer_to_other", {}), fork=True)
        yield self.reload(self.home, {"config.toml": "max_retries = 1"})
        yield self.reload(self.project, {".hookhost/config.toml": "max_retries = 2"})


@pytest.mark.parametrize(("event", "kind", "field"), CASES)
async def test_a_reply_has_its_effect(server, home, project, event, kind, field):
    value, sign = REWRITES.get(field, (MARK, MARK))
    events, sent_before = [], []
    server.default = Reply(["Done."])

    @event.on(**{"role": "rewriter"} if field else {})
    async def reply_once():
        if not sent_before:
            sent_before.append(len(server.requests))
            return Rewrite(**{field: value}) if field else kind(MARK)
        return None

    async with Host(home=home, project=project, extra_plugins=[reply_once], listener=events.append) as host:
        use = Use(host, server, home, project)
        for step in use.steps():
            await step
            if sent_before:
                break
        assert sent_before, "the event never fired"
        results, sent_by_then = list(use.results), len(server.requests)
        trust = host.generation.project.trust
        await use.run("Go on.")

    assert not of_type(events, PluginFailed)
    assert use.results[-1].done, "the session cannot go on"
    later = "".join(f"{each.headers}{each.text}" for each in server.requests[sent_before[0] :])
    shown = "".join(each.model_dump_json() for each in events if not isinstance(each, event | CacheBreak))
    if kind is EndRun:
        assert (results[-1].status, results[-1].reason, sent_by_then) == ("blocked", MARK, sent_before[0])
    elif kind is Defer:
        assert [call.reason for call in results[-1].waiting] == [MARK]
    elif event.__name__ == "TrustRequest":
        assert (trust == "trusted") == (kind is Allow)
    elif kind is Allow:
        (entry, *_) = [each.entry for each in of_type(events, EntryAppended) if MARK in each.model_dump_json()]
        assert entry.state == "started"
    elif kind is Ask:
        assert MARK in of_type(events, hookhost.events.PermissionRequest)[0].reason
    elif kind is Deny:
        assert MARK in f"{results[-1].reason}{use.errors}{later}{shown}"
    elif event.__name__ == "PermissionRequest":
        assert [each.input for each in of_type(events, event)] == [value]
    elif event.__name__ in ONLY_SHOWN:
        assert of_type(events, event)[0].text == MARK and MARK not in later
    elif field == "agent":
        assert {each.agent for each in of_type(events, hookhost.events.SubagentEvent)} == {sign}
    else:
        assert sign in later
