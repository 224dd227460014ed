"""A session as one HTML page. It has no script and loads nothing, and its policy forbids both."""

import base64
import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from hookhost import (
    AssistantMessage,
    ConfigError,
    ContextEntry,
    Entry,
    Image,
    MessageEntry,
    PromptEntry,
    RunEntry,
    SessionTree,
    ToolCall,
    ToolMessage,
    UserMessage,
    one_line,
)

from .outline import call_gist, rows

OPENING = b"<!doctype html>\n<!-- A hookhost session -->"


def is_export(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(OPENING)) == OPENING
    return False


def save_page(id: str, cwd: str, tree: SessionTree, path: Path) -> Path:
    """Like the session, the page is readable by its owner alone. It replaces an earlier export, but no other file."""
    path = path / f"session-{id}.html" if path.is_dir() else path
    try:
        if path.is_file() and path.stat().st_size and not is_export(path):
            raise ConfigError(f"{path} exists, and is not an exported session. Name another file.")
        page = render(id, cwd, tree).encode(errors="replace")
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(page)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def render(id: str, cwd: str, tree: SessionTree) -> str:
    import jinja2

    templates = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"gist": call_gist, "inputs": _inputs, "pieces": _pieces, "source": _source, "when": _when}
    templates.filters["one_line"] = one_line
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    messages = [entry.message for entry in tree.entries if isinstance(entry, MessageEntry)]
    prompts = [each.text for each in messages if isinstance(each, UserMessage) and each.source is None]
    replies = [each for each in messages if isinstance(each, AssistantMessage)]
    costs = [each.cost for each in replies if each.cost is not None]
    return templates.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        id=id,
        cwd=cwd,
        title=one_line(prompts[0], 80) if prompts else f"Session {id}",
        started=tree.entries[0].time if tree.entries else None,
        models=[*dict.fromkeys(each.model for each in replies if each.model)],
        turns=len(replies),
        tokens=sum(each.usage.total_tokens for each in replies if each.usage),
        cost=sum(costs) if len(costs) == len(replies) else None,
        rows=rows(tree, _is_shown),
        results=_results(tree),
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _is_shown(entry: Entry) -> bool:
    match entry:
        case MessageEntry():
            return not isinstance(entry.message, ToolMessage)  # a result is shown with its call
        case RunEntry():
            return entry.status != "done"
        case _:
            return isinstance(entry, PromptEntry | ContextEntry)


def _results(tree: SessionTree) -> dict[str, list[tuple[ToolCall, ToolMessage | None]]]:
    """Each reply's calls with their results, by the reply's entry."""
    paired = {}
    for entry in tree.entries:
        if isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage):
            calls, found, at = entry.message.tool_calls, list[ToolMessage](), entry.id
            while len(found) < len(calls) and (children := tree.children.get(at)):
                at, message = children[-1].id, getattr(children[-1], "message", None)
                if isinstance(message, AssistantMessage):
                    break
                found += [message] if isinstance(message, ToolMessage) else []
            # The host renames a call whose id is empty or used before. Its result then has the new id.
            ids = [call.id for call in calls]
            by_id = {each.call_id: each for each in found if each.call_id in ids}
            renamed = (each for each in found if each.call_id not in ids)
            paired[entry.id] = [(call, by_id.pop(call.id, None) or next(renamed, None)) for call in calls]
    return paired


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Text as prose, fenced code and inline code. No other Markdown is read, so nothing becomes a link or an image."""
    lines, fence = list[str](), ""
    for line in [*text.split("\n"), None]:
        mark = re.fullmatch(r" {0,3}(`{3,})([\w+#.-]*) *\r?", line or "")
        if line is not None and not (mark and (not fence or (mark[1].startswith(fence) and not mark[2]))):
            lines.append(line)
            continue
        if fence:
            yield "block", "\n".join(lines)
        else:
            for position, piece in enumerate(re.split(r"(?<!`)`([^`\n]+)`(?!`)", "\n".join(lines).strip("\n"))):
                yield "code" if position % 2 else "prose", piece
        lines, fence = [], mark[1] if mark and not fence else ""


def _inputs(call: ToolCall) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
        for name, value in call.input.items()
    }


def _source(image: Image) -> str:
    """Empty for what is not a plain picture. A session file may come from anywhere."""
    url = f"data:{image.media_type};base64,{image.data}"
    return url if re.fullmatch(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+", url) else ""


def _when(seconds: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
    except OverflowError, OSError, ValueError:
        return ""
