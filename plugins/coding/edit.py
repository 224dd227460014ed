"""The `edit` and `write` tools. An edit works on bytes, so all that it was not asked to change stays as it is."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from hookhost import Context, ToolError, ToolResult, Workspace

from .files import MAX_WHOLE_FILE, read_whole, reported
from .seen import changed_since_seen, checksum

MAX_DIFF_LINES = 400
MAX_DIFF_WIDTH = 250
MAX_DIFF_HUNKS = 20
LINE_END = re.compile(rb"\r?\n")


async def write(ctx: Context, file_path: str, content: str) -> ToolResult:
    """Create a file, and its folders, or replace all of its content."""
    path, data = ctx.path(file_path), content.encode()
    with reported(path):
        with contextlib.suppress(FileNotFoundError):
            if "\ufffd" in content:  # what `read` shows for a byte that is not UTF-8
                _check_encoding(await read_whole(ctx, path), content, path)
            if await changed_since_seen(ctx, path):
                raise ToolError(f"Not written: {path} has changed since you saw it. Read it again first.")
        await ctx.service(Workspace).write(path, data)
    details = {"path": str(path), "bytes": len(data), "checksum": checksum(data)}
    return ToolResult(content=f"Wrote {len(data):,} bytes to {path}.", details=details)


async def edit(ctx: Context, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> ToolResult:
    """Replace exact text in a file. old_string must occur exactly once, unless replace_all is true."""
    path = ctx.path(file_path)
    if not old_string:
        raise ToolError("old_string is empty. Use write to create a file.")
    if old_string == new_string:
        raise ToolError("old_string and new_string are the same.")
    with reported(path):
        before = await read_whole(ctx, path)
        _check_encoding(before, new_string, path)
        after, count, first_few = _replace(before, old_string.encode(), new_string.encode(), replace_all)
        await ctx.service(Workspace).write(path, after)
    details = {"path": str(path), "replacements": count, "diff": _diff(before, first_few)}
    details |= {"checksum_before": checksum(before), "checksum": checksum(after)}
    return ToolResult(content=f"Edited {path}: {count} replacement{'s' * (count != 1)}.", details=details)


def _check_encoding(content: bytes, new_string: str, path: Path) -> None:
    if b"\0" in content[:8192]:
        raise ToolError(f"{path} is a binary file, or text that is not UTF-8. It is unchanged.")
    if not new_string.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            raise ToolError(f"{path} is not UTF-8, so only ASCII text can go into it. It is unchanged.") from None


def _replace(
    content: bytes, old: bytes, new: bytes, everywhere: bool
) -> tuple[bytes, int, list[tuple[int, int, bytes]]]:
    """`read` shows every line end as LF, so LF here stands for the file's own. With a CR in `old`, all is literal."""
    literal = b"\r" in old or b"\r" not in content
    pattern = re.compile(re.escape(old) if literal else rb"\r?\n".join(map(re.escape, old.split(b"\n"))))
    if (first := pattern.search(content)) is None:
        raise ToolError(
            "old_string is not in the file. Read the file, and copy the text exactly, with its indentation."
        )
    # The second search starts inside the first match, because an overlapping one is just as ambiguous.
    if not everywhere and pattern.search(content, first.start() + (2 if first[0].startswith(b"\r\n") else 1)):
        count = max(len(pattern.findall(content)), 2)
        raise ToolError(f"old_string occurs {count} times. Include more of the lines around it, or set replace_all.")
    if (growth := len(new) - len(old)) > 0:
        room = (MAX_WHOLE_FILE - len(content)) // growth
        if next(itertools.islice(pattern.finditer(content), room, None), None):
            raise ToolError(f"The edit would make the file over {MAX_WHOLE_FILE:,} bytes. It is unchanged.")
    lines, first_end = LINE_END.split(new), LINE_END.search(content)

    def with_own_line_ends(match: re.Match[bytes]) -> bytes:
        if literal or len(lines) == 1:
            return new
        ends = LINE_END.findall(match[0])
        nearby = LINE_END.search(content, match.end(), match.end() + 1000) or first_end
        further = itertools.repeat(ends[-1] if ends else nearby[0] if nearby else b"\n")
        return (
            b"".join(line + end for line, end in zip(lines[:-1], itertools.chain(ends, further), strict=False))
            + lines[-1]
        )

    shown = itertools.islice(pattern.finditer(content), MAX_DIFF_HUNKS)
    return *pattern.subn(with_own_line_ends, content), [(*match.span(), with_own_line_ends(match)) for match in shown]


def _diff(content: bytes, replacements: Sequence[tuple[int, int, bytes]]) -> str:
    """For a screen: the lines around the first few replacements. A general diff can take minutes on a large file."""
    hunks, line, counted = [], 1, 0
    for start, end, new in replacements:
        first = content.rfind(b"\n", 0, start) + 1
        last = found if (found := content.find(b"\n", end)) >= 0 else len(content)
        line, counted = line + content.count(b"\n", counted, first), first
        before, after = (
            content[max(first, start - MAX_DIFF_WIDTH) : start],
            content[end : min(last, end + MAX_DIFF_WIDTH)],
        )
        hunks.append(f"@@ line {line} @@")
        for sign, middle in (("-", content[start:end]), ("+", new)):
            hunks += [sign + text for text in (before + middle + after).decode(errors="replace").splitlines()]
    return "\n".join(text[: 2 * MAX_DIFF_WIDTH] for text in hunks[:MAX_DIFF_LINES])
