"""Helpers that the tests share."""

import asyncio
import contextlib
import io
import sys
import time
from collections import Counter

import psutil

from hookhost import Agent, ToolMessage
from hookhost.testing import AsyncKit


async def run_script(replies, *plugins, tools=(), prompt="Go.", settings=(), agent=None, **options):
    """Run a scripted model with exactly these plugins. Returns the result, the model and the events."""
    agent = Agent(tools=list(tools), **agent or {})
    async with AsyncKit(*plugins, agent=agent, settings=dict(settings), allow_failures=True) as kit:
        result = await kit.run(replies, prompt, **{"commands": False, **options})
    return result, kit.model, kit.events


def results_of(result):
    return [message for message in result.messages if isinstance(message, ToolMessage)]


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]


@contextlib.contextmanager
def counted_calls():
    """How often each Python function is entered in this thread, by `module.name`."""
    calls, before = Counter(), sys.getprofile()

    def count(frame, kind, _):
        if kind == "call":
            calls[f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"] += 1

    sys.setprofile(count)
    try:
        yield calls
    finally:
        sys.setprofile(before)


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def picture(size=(8, 8), kind="PNG"):
    from PIL import Image

    Image.new("RGB", size, "red").save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    """The generous limit only keeps a failing test from hanging."""
    give_up = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.01)
    return value


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


def written(path):
    """A file's text once a whole line is in it, for `wait_until`."""
    return lambda: path.exists() and path.read_text().endswith("\n") and path.read_text().strip()
