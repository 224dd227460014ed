"""A change of the prompt or the tools, as a message. Requests then still only grow at the end."""

from collections.abc import Iterator, Mapping, Sequence

from ..contracts.entries import PromptEntry
from ..contracts.messages import Message, UserMessage
from ..contracts.tools import ToolSpec

OPENING = "<system-update>"


def is_update(message: Message) -> bool:
    return message.role == "user" and message.source == "host" and message.text.startswith(OPENING)


def undeclared(tools: Sequence[ToolSpec], declared: Mapping[str, ToolSpec]) -> tuple[ToolSpec, ...]:
    """The tools that the model could not call by the definitions that it has. Words can tell it of any other change."""
    return tuple(
        spec for spec in tools if spec.name not in declared or declared[spec.name].input_schema != spec.input_schema
    )


def update_between(old: PromptEntry, new: PromptEntry, added: tuple[ToolSpec, ...]) -> UserMessage | None:
    changes = "\n\n".join([*_section_changes(old, new), *_tool_changes(old, new, added)])
    text = f"{OPENING}\n{changes}\n</system-update>"
    return UserMessage(content=text, source="host", added_tools=added) if changes else None


def _section_changes(old: PromptEntry, new: PromptEntry) -> Iterator[str]:
    before, after = ({section.name: section.text for section in each.sections} for each in (old, new))
    for name, text in before.items():
        if after.get(name) != text:
            yield f'The instructions that begin "{text[:60]}{"..." * (len(text) > 60)}" no longer apply.'
    for name, text in after.items():
        if before.get(name) != text:
            yield f"Follow these {'instead' if name in before else 'too'} ({name}):\n{text}"


def _tool_changes(old: PromptEntry, new: PromptEntry, added: Sequence[ToolSpec]) -> Iterator[str]:
    before, after = ({spec.name: spec for spec in each.tools} for each in (old, new))
    if gone := [name for name in before if name not in after]:
        yield f"These tools are no longer available: {', '.join(gone)}."
    if added:
        yield f"These tools are now available: {', '.join(spec.name for spec in added)}."
    for name, spec in after.items():
        if before.get(name) != spec and spec not in added:
            yield f"The tool {name} is available, with this description:\n{spec.description}"
