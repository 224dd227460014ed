"""For the tests of memory."""

import zlib

import pytest

from hookhost import Agent, UserMessage
from hookhost.testing import FakeModel

ONLY_SQLITE = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
TOPICS = [("dog", "puppy", "pet"), ("car", "vehicle", "sedan"), ("tea", "drink", "oolong")]


def by_topic(texts):
    """A tiny embedder. Words of one topic mean the same, and a text with none of them is like nothing else."""
    vectors = []
    for text in texts:
        vector = [float(any(word in text.lower() for word in topic)) for topic in TOPICS] + [0.0] * 253
        vector[3 + zlib.crc32(text.encode()) % 253] = 0.1
        vectors.append(vector)
    return vectors


async def say(host, prompt, replies=("Noted.",), *, agent=None, **options):
    """One run in a new session, unless one is given. Returns the model, with the run's `result`."""
    model = FakeModel(replies)
    model.result = await host.run(agent or Agent(), prompt, model=model, **options)
    return model


def texts(model, request=0):
    return [message.text for message in model.calls[request].messages]


def notes(model, tag, request=0):
    found = (each for each in model.calls[request].messages if isinstance(each, UserMessage))
    return "\n".join(each.text for each in found if each.source == "memory" and f"<{tag}>" in each.text)


async def command(host, name, **arguments):
    """What `hookhost memory NAME` prints."""
    from hookhost_plugins.memory import commands

    return await getattr(commands, name)(host.context_for("memory"), **arguments)
