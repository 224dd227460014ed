"""What a branch of the log amounts to: the model's context, and what the loop must do next."""

import copy
import itertools
from typing import Any

from ..contracts.compaction import estimate_tokens
from ..contracts.entries import (
    AgentEntry,
    ContextEntry,
    Entry,
    PromptEntry,
    RunEntry,
    Section,
    StateEntry,
)
from ..contracts.messages import AssistantMessage, Message, ToolCall, ToolMessage, Usage, UserMessage
from ..contracts.tools import ToolSpec
from .updates import is_update, undeclared, update_between

_OWN_BLOCKS = ("thinking", "opaque")


class Projection:
    """Takes entries one at a time, at a cost that does not depend on those before.

    Whatever the log holds, `messages` is a history that providers accept: it starts with the user, call ids are
    unique, and each call is followed by exactly one result.

    `system` and `tools` are the prefix. `declared` also holds the tools that messages added for the model `added_for`.
    """

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.system = ""
        self.sections: tuple[Section, ...] = ()
        self.tools: tuple[ToolSpec, ...] = ()
        self.declared: dict[str, ToolSpec] = {}
        self.added_for: str | None = None
        self.holder: AgentEntry | None = None
        self.prompt: PromptEntry | None = None
        self.model: str | None = None
        self.chosen_model: str | None = None
        self.state: dict[str, dict[str, Any]] = {}
        self.cache: dict[Any, Any] = {}
        self.cache_owner: object = None
        self.open_calls: dict[str, ToolCall] = {}
        self.started: set[str] = set()
        self.waiting: dict[str, dict[str, Any] | None] = {}
        self.waiting_settings: dict[str, Any] = {}
        self.output_folders: set[str] = set()
        self._counted = self._tokens = 0
        self._usage: Usage | None = None
        self._results: dict[str, ToolMessage | None] = {}
        self._held: list[Message] = []
        self._renamed: dict[str, str] = {}
        self._call_ids: set[str] = set()
        self._stored: dict[str, Message] = {}

    def copy(self) -> Projection:
        other = Projection()
        vars(other).update({name: copy.copy(value) for name, value in vars(self).items()})
        return other

    def apply(self, entry: Entry) -> None:
        # A resume comes here for every entry, so the usual ones are told by `type`. isinstance is slow on models.
        if entry.type == "message":
            self._add(message := entry.message, entry.id)
            if message.role == "assistant":
                if message.model:
                    self.model = self.chosen_model = message.model
                if message.usage is not None:
                    self._counted, self._usage, self._tokens = len(self.messages), message.usage, 0
        elif entry.type != "call":
            self._apply_change(entry)
        elif entry.call_id in self.open_calls and entry.state == "started":
            self.started.add(entry.call_id)
        elif entry.call_id in self.open_calls and entry.state == "waiting":
            self.waiting[entry.call_id] = entry.input

    def _apply_change(self, entry: Entry) -> None:
        match entry:
            case RunEntry():
                self.chosen_model = entry.model or self.chosen_model
                self.waiting_settings = self.waiting_settings if entry.settings is None else entry.settings
            case AgentEntry():
                self.holder = entry
            case PromptEntry():
                self._change_prompt(entry)
            case ContextEntry():
                self._replace(entry)
            case StateEntry():
                self.state[entry.plugin] = entry.data

    def history(self) -> list[Message]:
        """The messages, with the results so far of a turn that is not over."""
        return [*self.messages, *filter(None, self._results.values()), *self._held]

    def tokens(self) -> int:
        """The size of the next request: what the provider last counted, and an estimate of what has come since."""
        if not self._counted:
            tools = "".join(tool.model_dump_json() for tool in self.declared.values())
            self._tokens = estimate_tokens(self.system + tools)
        self._tokens += estimate_tokens(self.messages[self._counted :])
        self._counted = len(self.messages)
        return self._tokens + (self._usage.total_tokens if self._usage else 0)

    def latest_reply(self) -> AssistantMessage:
        return next(each for each in reversed(self.messages) if isinstance(each, AssistantMessage))

    def latest_results(self) -> tuple[ToolMessage, ...]:
        """The results that the latest reply's calls have so far, in the order of the calls."""
        since_reply = itertools.takewhile(lambda each: each.role != "assistant", reversed(self.messages))
        finished = [each for each in since_reply if isinstance(each, ToolMessage)]
        return (*reversed(finished), *filter(None, self._results.values()))

    def references(self, messages: tuple[Message, ...]) -> tuple[str | Message, ...]:
        """These messages for a ContextEntry: by id where the log already holds them."""
        ids = {id(message): key for key, message in self._stored.items()}
        return tuple(ids.get(id(message), message) for message in messages)

    def interrupted(self, call: ToolCall) -> ToolMessage:
        """The result of a call that will never get its own."""
        if call.id in self.started:
            text = (
                "The call was interrupted while it ran, and may have taken effect in part. Check before repeating it."
            )
        else:
            text = "The call was interrupted, and has no result."
        return ToolMessage(call_id=call.id, tool=call.name, content=call.error or text, is_error=True)

    def _add(self, message: Message, key: str | None = None) -> None:
        if message.role == "tool":
            message = self._add_result(message)
        elif message.role == "user" and message.source and self.open_calls:
            self._held.append(message)  # nothing may come between a call and its result
        else:
            if self.open_calls:
                self._close_calls()
            if message.role == "assistant":
                message = self._open_calls(message)
                if not self.messages:
                    self.messages.append(UserMessage(content="(Earlier messages are left out.)", source="host"))
            self.messages.append(message)
        if key:
            self._stored[key] = message

    def _open_calls(self, message: AssistantMessage) -> AssistantMessage:
        self._renamed.clear()
        blocks = []
        for block in message.content:
            if block.type == "tool_call":
                given = id = block.id
                while not id or id in self._call_ids:
                    self._renamed[given] = id = f"{id or 'call'}_{len(self._call_ids)}"
                    block = block.model_copy(update={"id": id})
                self._call_ids.add(id)
                self.open_calls[id], self._results[id] = block, None
            blocks.append(block)
        return message.model_copy(update={"content": tuple(blocks)}) if self._renamed else message

    def _add_result(self, result: ToolMessage) -> ToolMessage:
        if result.call_id not in self.open_calls and result.call_id in self._renamed:
            result = result.model_copy(update={"call_id": self._renamed[result.call_id]})
        if result.full_output:
            self.output_folders.add(result.full_output.rpartition("/")[0])
        if self.open_calls.pop(result.call_id, None):
            self.started.discard(result.call_id)
            self.waiting.pop(result.call_id, None)
            self._results[result.call_id] = result
            if not self.open_calls:  # results are stored as they finish, and sent in the order of their calls
                self.messages += [*filter(None, self._results.values()), *self._held]
                self._results.clear()
                self._held.clear()
        return result

    def _close_calls(self) -> None:
        for call in list(self.open_calls.values()):
            self._add_result(self.interrupted(call))

    def _change_prompt(self, new: PromptEntry) -> None:
        old, self.prompt = self.prompt, new
        if old is None and not any(map(is_update, self.messages)):
            self._adopt_prompt()
        elif old is None or (old.tools != new.tools and new.appended_for is None):
            self._new_prefix()
        elif update := update_between(old, new, undeclared(new.tools, self.declared)):
            self.declared |= {spec.name: spec for spec in update.added_tools}
            self.added_for = new.appended_for if update.added_tools else self.added_for
            self._add(update)

    def _replace(self, entry: ContextEntry) -> None:
        self._close_calls()
        self.messages = []
        self._call_ids.clear()
        for position, item in enumerate(entry.messages):
            if isinstance(item, str):
                if item in self._stored:
                    self._add(self._stored[item], item)
            elif not is_update(item):
                self._add(item, f"{entry.id}.{position}")
        self._close_calls()
        self._new_prefix()

    def _new_prefix(self) -> None:
        """Thinking is signed together with all that came before it, so none of it holds after a change."""
        self.messages = [each for each in self.messages if each.role != "user" or not is_update(each)]
        replies = (each for each in self.messages if each.role == "assistant")
        signed = {id(each): each for each in replies for block in each.content if block.type in _OWN_BLOCKS}
        if plain := {key: _plain(each) for key, each in signed.items()}:
            self._stored = {key: plain.get(id(message), message) for key, message in self._stored.items()}
            self.messages = [plain.get(id(message), message) for message in self.messages]
        self._held = [message for message in self._held if not is_update(message)]
        self._adopt_prompt()
        self.cache = {}
        self._counted, self._usage = 0, None

    def _adopt_prompt(self) -> None:
        if self.prompt:
            self.sections, self.tools, self.added_for = self.prompt.sections, self.prompt.tools, None
            self.system = "\n\n".join(section.text for section in self.sections)
            self.declared = {spec.name: spec for spec in self.tools}


def _plain(reply: AssistantMessage) -> AssistantMessage:
    """Without a provider's own blocks. A hosted tool's result, for one, may have lost its call."""
    return reply.model_copy(update={"content": tuple(each for each in reply.content if each.type not in _OWN_BLOCKS)})
