"""AGENTS.md and CLAUDE.md: the user's own, and then the project's from its root down to the working folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from hookhost import ConfigError, Context, FileScreen, InstructionFilter, decode_text, tag_instructions
from hookhost.events import InstructionsLoaded

NAMES = ("agents.md", "claude.md")
MAX_BYTES = 1_000_000


async def project_context(ctx: Context) -> str | None:
    texts: dict[str, Path] = {}
    for path in _files(ctx):
        if text := _read(path).strip():
            texts.setdefault(text, path)  # one file is often a link to the other, or a copy of it
    for path in texts.values():
        await ctx.emit(InstructionsLoaded(path=str(path)))
    return "\n\n".join(tag_instructions(path, text) for text, path in texts.items()) or None


def _files(ctx: Context) -> Iterator[Path]:
    if ctx.home:
        yield from _named_in(ctx.home, ctx)
    if (project := ctx.project) is None:
        return
    top = project.repository or project.root
    for folder in project.down_to(ctx.cwd) or [top]:
        for path in _named_in(folder, ctx):
            if why := _objection(path, top, project.trusted, ctx):
                ctx.notify(f"{path} links {why}, so it was skipped.", warning=True)
            else:
                yield path


def _objection(path: Path, top: Path, trusted: bool, ctx: Context) -> str | None:
    """A link could put `.env`, or a token in `.git/config`, into the prompt with no call for a gate to judge."""
    if (real := path.resolve()) == path:
        return None
    if not trusted and not real.is_relative_to(top):
        return "out of a project that is not trusted"
    if not trusted and real.suffix.casefold() != ".md":
        return "to a file that is not Markdown, in a project that is not trusted"
    if any(screen.hides("read", Path("/"), ctx)(str(real)[1:]) for screen in ctx.services(FileScreen).values()):
        return "to a file that a rule keeps from the model"
    return None


def _named_in(folder: Path, ctx: Context) -> list[Path]:
    names = [name for name in os.listdir(folder) if name.casefold() in NAMES] if folder.is_dir() else []  # noqa: PTH208
    for name in {*names, "AGENTS.md", "CLAUDE.md"}:
        ctx.watch(folder / name)
    paths = (folder / name for name in sorted(names, key=lambda name: (name.casefold(), name)))
    filters = ctx.services(InstructionFilter).values()
    return [path for path in paths if path.is_file() and not any(excludes(path, ctx) for excludes in filters)]


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes, which is too much for a prompt.")
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
