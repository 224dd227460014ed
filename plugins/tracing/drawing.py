"""A timeline as text."""

from collections.abc import Iterator

from hookhost import one_line

from .timeline import Node

HEADINGS = ("", "time", "tokens in", "out", "cost", "")


def draw(root: Node) -> str:
    rows = [HEADINGS, *_rows(root, "", "")]
    first, *widths, _ = [max(len(row[column]) for row in rows) for column in range(len(HEADINGS))]
    lines = (
        [label.ljust(first), *map(str.rjust, figures, widths, strict=True), note] for label, *figures, note in rows
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _rows(node: Node, branch: str, indent: str) -> Iterator[tuple[str, ...]]:
    figures = ("", "", "")
    if spent := node.spent():
        cost = "unknown" if spent.cost is None else f"${spent.cost:.4f}"
        figures = (f"{spent.usage.context_tokens:,}", f"{spent.usage.output_tokens:,}", cost)
    yield (branch + one_line(node.label, 60), _duration(node.end - node.start), *figures, one_line(node.note, 70))
    for child in (children := sorted(node.children, key=lambda each: each.start)):
        last = child is children[-1]
        yield from _rows(child, indent + ("└ " if last else "├ "), indent + ("  " if last else "│ "))


def _duration(seconds: float) -> str:
    if seconds <= 0:
        return ""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
