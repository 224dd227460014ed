"""From a branch to its projection, without reading the messages that its last change of context left behind."""

from collections.abc import Iterable

from ..contracts.entries import ContextEntry, Entry, MessageEntry, RunEntry
from ..contracts.messages import AssistantMessage, ToolMessage
from .lazy import BULKY, Entries, Node, Stub, whole
from .projection import Projection


def project(path: Entries) -> Projection:
    last = next((at for at in reversed(range(len(path.nodes))) if path.nodes[at].type == "context"), 0)
    if last and (projection := _up_to_context(path[: last + 1])):
        return _apply(path.nodes[last + 1 :], projection)
    return _apply(path.nodes, Projection())


def _model_of(entry: Entry) -> str | None:
    match entry:
        case MessageEntry(message=AssistantMessage(model=model)) | RunEntry(model=model):
            return model
    return None


def _apply(nodes: Iterable[Node], projection: Projection) -> Projection:
    """What was decided about a call matters only if no result follows, so it is read only then."""
    calls: list[Node] = []

    def apply_calls() -> None:
        for call in calls if projection.open_calls else ():
            projection.apply(whole(call))
        calls.clear()

    for node in nodes:
        if node.type == "call":
            calls.append(node)
            continue
        entry = whole(node)
        if calls and not (entry.type == "message" and entry.message.role == "tool"):
            apply_calls()
        projection.apply(entry)
    apply_calls()
    return projection


def _up_to_context(path: Entries) -> Projection | None:
    """None if only the whole path gives the right answer."""
    if not isinstance(context := path[-1], ContextEntry):
        return None
    # A message that an earlier context entry brought in is named ENTRY.POSITION.
    keys = [item for item in context.messages if isinstance(item, str)]
    named = {context.id, *keys, *(key.rpartition(".")[0] for key in keys)}
    projection = _apply((node for node in path.nodes if node.type not in BULKY or node.id in named), Projection())
    # A call whose id was empty or used before got a new one, which depends on all calls before it. Without those, its
    # result no longer matches, and the projection makes one up.
    if any(isinstance(item, ToolMessage) for item in projection.references(tuple(projection.messages))):
        return None
    projection.model = next(
        (_model_of(each) for each in reversed(path) if each.type == "message" and _model_of(each)), None
    )
    projection.chosen_model = next(filter(None, map(_model_of, reversed(path))), None)
    files = (_full_output(node) for node in path.nodes if node.type == "message")
    projection.output_folders.update(file.rpartition("/")[0] for file in files if file)
    return projection


def _full_output(node: Node) -> str | None:
    if isinstance(node, Stub):
        return node.full_output
    return node.message.full_output if node.type == "message" and node.message.role == "tool" else None
