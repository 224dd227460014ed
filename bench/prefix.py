"""How much of a request repeats the last, over 500 turns with compactions, a new mode, a skill and a reload.

Requests go to the tests' strict server, and are compared as a provider caches them: tools, system prompt, messages.
"""

import asyncio
import itertools
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from hookhost import Agent, Host
from hookhost.events import CacheBreak, PostCompact
from support import of_type, write_files
from support.rules import plain, prefix_of
from support.server import ModelServer
from support.streams import Call, Reply

RUNS, TURNS, WINDOW = 5, 100, 200_000
MODELS = ("anthropic/claude-sonnet-5-6", "openai/gpt-6.2-sol")
SKILL = "---\ndescription: Review code.\n---\n" + "Check each function.\n" * 100
EXTENSION = """
from hookhost import hookimpl

@hookimpl
def register(registry):
    registry.prompt_section("style", "Use British spelling.")
    registry.tool(lambda: 1, name="count", description="Count.")
"""


def with_usage(events, tokens):
    """Compaction goes by the provider's count, which this server otherwise keeps fixed."""
    text = json.dumps(events)
    return json.loads(re.sub(r'("(?:input|prompt)_tokens"): \d+', rf"\1: {tokens}", text))


class Meter:
    """Answers each request, and keeps only the last of the conversation. A summary's request repeats nothing."""

    def __init__(self, server):
        self.server, self.last, self.turns, self.sent, self.repeated = server, [], itertools.count(1), 0, 0

    def __call__(self, request):
        self.server.requests.clear()
        start = [prefix_of(request.body), request.body.get("instructions")]
        parts = [json.dumps(each) for each in (start, *plain(request.body.get("input") or request.body["messages"]))]
        self.sent += (size := sum(map(len, parts)))
        if not request.body.get("tools"):
            return "A summary of the work so far. " * 100
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(self.last, parts, strict=False))
        self.repeated += sum(len(part) for part, _ in same)
        self.last, turn = parts, next(self.turns)
        blocks = [Call("read", {"file_path": f"{turn}.txt"})] if turn % TURNS else ["Done."]
        return Reply(blocks, edit=lambda events: with_usage(events, size // 4))


async def measure(model, root):
    words = random.Random(1)
    files = {
        f"{n}.txt": "\n".join(words.randbytes(30).hex() for _ in range(words.randint(10, 150))) for n in range(500)
    }
    write_files(root, files | {"home/skills/review/SKILL.md": SKILL})
    with ModelServer() as server:
        server.default = meter = Meter(server)
        env = {"ANTHROPIC_BASE_URL": server.url, "OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_API_KEY": "key"}
        agent, session, events = Agent(model=model, preset="coding", tools=["*"]), None, []
        settings = {f'providers.windows."{model}"': WINDOW}
        async with Host(home=root / "home", settings=settings, listener=events.append) as host:
            for run in range(RUNS):
                if run == 3:
                    write_files(root, {"home/extensions/team.py": EXTENSION})
                    await host.reload()
                options = {"mode": "plan" if run == 1 else "default", "commands": True, "env": os.environ | env}
                result = await host.run(
                    agent, "/review" if run == 2 else "Read on.", session=session, cwd=root, **options
                )
                session = result.session_id
    assert not server.refusals and next(meter.turns) == RUNS * TURNS + 1
    compactions, breaks = (len(of_type(events, kind)) for kind in (PostCompact, CacheBreak))
    print(f"| {model} | {meter.repeated / meter.sent:.1%} | {compactions} | {breaks} |")


print("| model | bytes repeated | compactions | new prefixes |\n|---|---|---|---|")
for name in MODELS:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(name, Path(folder).resolve()))
