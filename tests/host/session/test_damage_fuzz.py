"""Whatever becomes of a session's lines, it can be listed, shown and carried on. The seeds are fixed."""

import contextlib
import json
import random
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, Host, JsonlStore
from hookhost.events import PluginFailed
from hookhost.session import records
from hookhost.testing import FakeModel
from support import of_type

LINES = Path(__file__).with_name("format-1.jsonl").read_bytes().splitlines()
VALUES = [None, True, -1, 1e308, 10**400, float("nan"), "", "a/b", "\ud83d", "\0", [], {}, [[]], "context", "message"]
BYTES = [b"\0", b"\xff", b"\n", b'"', b"{", b"[" * 5000, b'{"a":' * 5000, b"9" * 5000, b'"type":"context"', b"\\u"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def harmed(chance):
    entries = [json.loads(line) for line in LINES]
    for _ in range(chance.randrange(4)):
        holder, key = chance.choice(list(places(chance.choice(entries))))
        if isinstance(holder, dict) and chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = chance.choice([*VALUES, *(json.loads(line)["id"] for line in LINES)])
    lines = [json.dumps(each, separators=(",", ":")).encode() for each in entries]
    for _ in range(chance.randrange(3)):
        at, other = (chance.randrange(len(lines)) for _ in range(2))
        cut = chance.choice([0, chance.randrange(len(lines[at]) + 1)])
        lines[at] = chance.choice(
            [lines[other], lines[at][:cut], lines[at][:cut] + chance.choice(BYTES) + lines[at][cut:]]
        )
    return b"\n".join(lines)


def is_acceptable(messages):
    """It starts with the user, and each call is followed by its one result."""
    owed, used = [], []
    for message in messages:
        if message.role == "tool" and owed[:1] == [message.call_id]:
            used.append(owed.pop(0))
        elif message.role == "tool" or owed:
            return False
        elif message.role == "assistant":
            owed = [call.id for call in message.tool_calls]
    return messages[0].role == "user" and not owed and len(used) == len(set(used))


@pytest.mark.parametrize(("seed", "recent_bytes"), [(0, records.RECENT_BYTES), (1, 0), (2, 1000)])
async def test_a_harmed_session_goes_on_or_is_refused_clearly(tmp_path, project, monkeypatch, seed, recent_bytes):
    monkeypatch.setattr(records, "RECENT_BYTES", recent_bytes)
    chance, events, carried_on = random.Random(seed), [], 0
    (file := tmp_path / "store/folder/old.jsonl").parent.mkdir(parents=True)
    async with Host(store=JsonlStore(tmp_path / "store"), listener=events.append) as host:
        for _ in range(40):
            file.write_bytes(harmed(chance))
            assert len(await host.store.summaries(unprompted=True)) == 1
            model = FakeModel(["Hi."])
            with contextlib.suppress(ConfigError):
                for prompt in ("/tree", "On."):
                    await host.run(Agent(model=model), prompt, session="old", commands=True, cwd=project)
                assert is_acceptable(model.calls[0].messages) and model.calls[0].messages[-1].text == "On."
                carried_on += 1
    assert carried_on > 30 and not of_type(events, PluginFailed)
