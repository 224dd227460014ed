"""A model server that plays a list of replies in either format, a few characters to a delta."""

import json
import re
from collections import deque

from mock_model import Handler, MockModel, dumps

from support.streams import Reply, chat_events, messages_events

DELTA = 6  # characters
STREAMED = re.compile(r'"(?:text|thinking|partial_json|content|reasoning_content|arguments)":(?="[^"])')
SUMMARISER = b"You summarise the earlier part"
SUMMARY = "Goal: read the code.\nDone so far: many files have been read.\n" * 20


def in_deltas(event):
    """One event's JSON, as several that each carry a piece of its text."""
    if not (found := STREAMED.search(event)):
        return [event]
    text, end = json.JSONDecoder().raw_decode(event, found.end())
    head, tail = event[: found.end()], event[end:]
    return [f"{head}{dumps(text[at : at + DELTA])}{tail}" for at in range(0, len(text), DELTA)]


class Player(Handler):
    def answer(self, record, body, build):
        """The body is not parsed, and its size stands for its tokens, so that compaction starts when it would."""
        server, chat, tokens = self.server, record["path"].endswith("/chat/completions"), len(body) // 4
        if SUMMARISER in body:
            blocks = [SUMMARY]
        elif server.replies:
            blocks, server.last_body = server.replies.popleft(), body
        else:
            blocks, server.unexpected = ["Nothing is left to say."], True
        lines = []
        for event in (chat_events if chat else messages_events)(Reply(blocks), {"model": "mock", "messages": []}):
            if isinstance(event, str):
                lines.append(f"data: {event}\n\n")
                continue
            if "message" in event:
                event["message"]["usage"] = {"input_tokens": tokens, "output_tokens": 1}
            elif chat and "usage" in event:
                event["usage"] = {"prompt_tokens": tokens, "completion_tokens": 20}
            name = "" if chat else f"event: {event['type']}\n"
            lines += [f"{name}data: {each}\n\n" for each in in_deltas(dumps(event))]
        self.send_events(record, lines, 0)


class ScriptedModel(MockModel):
    """A reply is a list of the blocks of `support.streams`."""

    def __init__(self):
        super().__init__(None, lambda record: None)
        self.RequestHandlerClass = Player
        self.play([])

    def play(self, replies):
        self.replies, self.unexpected, self.last_body = deque(replies), False, b""
