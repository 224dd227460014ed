"""Seeded sessions that mix all that can happen to one. The strict server must take every request.

For a longer search: TEST_SEEDS=500 pytest tests/faults/test_any_sequence.py
"""

import asyncio
import itertools
import os
import random

import pytest

from hookhost import Agent, Handoff, Host, JsonlStore, tool
from hookhost.events import CacheBreak, EntryAppended, Notification, PluginFailed, TurnEnd
from hookhost.session.projection import Projection
from hookhost.session.restore import project as restored
from hookhost.session.tree import SessionTree
from support import of_type, picture, rules, write_files
from support.streams import Call, Reply, Status, Think

MODELS = ["anthropic/claude-opus-5", "anthropic/claude-sonnet-4-5", "openai/gpt-5"]
SEARCH = {"type": "server_tool_use", "name": "web_search", "input": {}}
EXTENSION = """
from hookhost import hookimpl

@hookimpl
def register(registry):
    registry.prompt_section("edition", "Edition {0}.")
    registry.tool(lambda: "Hello.", name="greet_{0}", effect="read")
"""


@tool(effect="read")
def page(size: int) -> str:
    return "word " * size


def replies(chance):
    def reply(request):
        if "You summarise" in request:
            return "SUMMARY"
        if chance.random() < 0.03:
            return Status(529)
        offered = [each.get("function", each) for each in request.body.get("tools", ())]
        blocks = [Think("Hm.")] * (chance.random() < 0.7)
        if any(each.get("type", "").startswith("web_search") for each in offered) and chance.random() < 0.3:
            id = f"srvtoolu_{chance.getrandbits(40)}"
            blocks += [SEARCH | {"id": id}, {"type": "web_search_tool_result", "tool_use_id": id, "content": []}]
        calls = [
            *(Call("page", {"size": chance.choice([1, 300, 3000])}) for _ in range(3)),
            Call("tool_search", {"query": chance.choice(["rare", "scarce"])}),
            Call("rare", {}),
            Call("skill", {"skill": "house"}),
            Call("todo_write", {"todos": [{"content": "TASK", "status": "pending"}]}),
            Call("read", {"file_path": "a.png"}),
            Call("deploy", {}),
            Call("transfer_to_other", {}),
            Call(f"greet_{chance.randrange(3)}", {}),
        ]
        blocks += ["So.", *chance.sample(calls, chance.choice([0, 1, 1, 2, 3]))]
        if chance.random() < 0.05:
            return Reply(blocks, edit=lambda events: events[: len(events) // 2], then="cut")
        return Reply(blocks)

    return reply


def facts(projection):
    return {name: value for name, value in vars(projection).items() if name not in ("_stored", "_renamed", "_tokens")}


class Player:
    """Takes random steps in one conversation, and notes what it then expects."""

    def __init__(self, seed, server, home):
        self.chance, self.server, self.home = random.Random(seed), server, home
        self.store, self.hands_off = JsonlStore(home / "sessions"), seed % 3 == 2
        self.model, self.extra = self.chance.choice(MODELS), []
        self.events, self.breaks, self.went_back, self.stored = [], set(), set(), {}
        self.run = self.result = self.abort_in = None
        self.crashed = False

    def listen(self, event):
        self.events.append(event)
        if isinstance(event, CacheBreak):
            self.breaks.add(len(self.server.requests))
        if isinstance(event, EntryAppended):
            self.stored.setdefault(self.run.session_id, []).append(event.entry)
        if self.abort_in is not None and next(self.abort_in, None) is None:
            self.abort_in = None
            asyncio.get_running_loop().call_soon(self.run.abort)

    @TurnEnd.on
    async def reload_sometimes(self, ctx):
        if not ctx.parent and self.sometimes(0.1):
            write_files(self.home, {"extensions/edition.py": EXTENSION.format(self.chance.randrange(3))})
            await ctx.reload()

    def sometimes(self, share):
        return self.chance.random() < share

    def agent(self):
        rare = [tool(lambda: "Rare.", name=name, deferred=True, effect="read") for name in ("rare", "scarce")]
        tools = ["*", page, *rare, tool(lambda: "Up.", name="deploy", needs_approval=True), "todo_write"]
        if self.sometimes(0.4):
            self.extra = self.chance.choice([[], [], ["web_search"], [tool(lambda: "New.", name="extra")]])
        handoffs = [Handoff(Agent(name="other", tools=tools))] * self.hands_off
        return Agent(tools=[*tools, *self.extra], handoffs=handoffs)

    async def step(self, host):
        chance, id = self.chance, self.result and self.result.session_id
        self.model = chance.choice(MODELS) if self.sometimes(0.25) else self.model
        waiting = self.result and self.result.status == "waiting" and not self.crashed
        prompts = ["Go.", "Go.", "/compact", "/house"] if id else ["Go."]  # a command alone begins no session
        prompt = None if waiting and self.sometimes(0.7) else chance.choice(prompts)
        options = {"model": self.model, "mode": chance.choice(["default", "acceptEdits", "plan"]), "commands": True}
        if id and prompt == "Go." and self.sometimes(0.2):
            options["fork"] = True
        if id and prompt == "Go." and self.sometimes(0.15):
            options["from_entry"] = chance.choice((await self.store.read(id)).entries).id
            self.goes_back()
        self.abort_in = iter(range(chance.randrange(60))) if id and self.sometimes(0.25) else None
        self.run = host.start(self.agent(), prompt, session=id, **options)
        if prompt is None:
            self.run.approve()
        elif prompt == "Go." and self.sometimes(0.3):
            self.run.steer("Also this.")
        result, self.abort_in, self.crashed = await self.run, None, False
        if result.session_id in self.stored:  # a fork that was aborted at once leaves no session
            self.result = result
        if result.status == "aborted":
            self.goes_back()  # its request may be on its way, and arrive after the next one
        if id == result.session_id and self.sometimes(0.15):
            self.crash()

    def crash(self):
        """As if the process had died while it wrote one of the last few records."""
        (file,) = self.home.glob(f"sessions/**/{self.result.session_id}.jsonl")
        lines, stored = file.read_bytes().splitlines(keepends=True), self.stored[self.result.session_id]
        if lost := self.chance.randrange(min(8, len(stored))):
            file.write_bytes(b"".join(lines[:-lost]) + lines[-lost][: self.chance.choice([0, 10, 100])].rstrip(b"}\n"))
            del stored[-lost:]
            self.crashed = True
            self.goes_back()

    def goes_back(self):
        self.went_back |= {len(self.server.requests) + ahead for ahead in (0, 1)}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 30 if os.environ.get("CI") else 6))))
async def test_requests_are_valid_and_grow_at_the_end_and_no_entry_is_lost(server, home, project, seed):
    write_files(home, {"skills/house/SKILL.md": "Rules of the house.\n\nRULE-7"})
    write_files(project, {"a.png": picture()})
    player, server.default = Player(seed, server, home), replies(random.Random(seed))
    settings = {"unanswered": "defer", "providers.windows": dict.fromkeys(MODELS, 8000)}
    async with Host(
        home=home, store=player.store, settings=settings, listener=player.listen, extra_plugins=[player]
    ) as host:
        for _ in range(14):
            await player.step(host)
        player.run = host.start(player.agent(), "Go.", session=player.result.session_id, model=player.model)
        last = await player.run

    for id, appended in player.stored.items():
        kept = {entry.id: entry for entry in (await player.store.read(id)).entries}
        assert [(entry.type, entry.id in kept) for entry in appended if kept.get(entry.id) != entry] == []

    # A resume from any entry finds the context that the run had.
    path, whole = SessionTree((await player.store.read(last.session_id)).entries).path(), Projection()
    for length, entry in enumerate(path, start=1):
        whole.apply(entry)
        assert entry.type != "context" or facts(restored(path[:length])) == facts(whole)
    assert facts(restored(path)) == facts(whole) and whole.history() == last.messages

    assert not of_type(player.events, PluginFailed)
    assert not [each for each in of_type(player.events, Notification) if "failed" in each.message]
    sent = [(at, each) for at, each in enumerate(server.requests) if "You summarise" not in each]
    for (at, earlier), (until, later) in itertools.pairwise(sent):
        between = range(at + 1, until + 1)
        if player.went_back.isdisjoint(between):
            assert "RULE-7" in later or "RULE-7" not in earlier
            if earlier.body["model"] == later.body["model"] and player.breaks.isdisjoint(between):
                assert rules.extends(earlier.body, later.body)
