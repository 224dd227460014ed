"""Stubs for a long session's entries. They are made whole only if somebody asks for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from ..contracts.entries import Entry

BULKY = ("message", "call", "context")


@dataclass(slots=True, eq=False, repr=False)
class Stub:
    """What the tree and the projection need of a bulky entry, and where the rest of it is."""

    id: str
    parent_id: str | None
    type: str
    full_output: str | None
    offset: int
    size: int
    read: Callable[[Stub], Entry]
    entry: Entry | None = None


Node = Entry | Stub


def whole(node: Node) -> Entry:
    if not isinstance(node, Stub):
        return node
    node.entry = node.entry or node.read(node)
    return node.entry


class Entries(Sequence[Entry]):
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes

    @classmethod
    def copy_of(cls, entries: Sequence[Entry]) -> Entries:
        return cls(list(entries.nodes if isinstance(entries, Entries) else entries))

    def append(self, entry: Entry) -> None:
        self.nodes.append(entry)

    def __len__(self) -> int:
        return len(self.nodes)

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> Entries: ...
    def __getitem__(self, index: int | slice) -> Entry | Entries:
        return Entries(self.nodes[index]) if isinstance(index, slice) else whole(self.nodes[index])

    def __iter__(self) -> Iterator[Entry]:
        return map(whole, self.nodes)

    def __reduce__(self) -> tuple[type[Entries], tuple[list[Entry]]]:
        """A copy or a pickle holds whole entries, since it may outlast the open file that a stub reads from."""
        return Entries, (list(self),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)
