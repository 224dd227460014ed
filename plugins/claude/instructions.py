"""The instruction files that the prompt plugin does not read: imports, rules, and those in .claude/ or deeper down."""

import itertools
import os
import re
from collections.abc import Awaitable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from hookhost import (
    ConfigError,
    Context,
    FileScreen,
    Finding,
    Section,
    any_matches,
    decode_text,
    place,
    read_front_matter,
    tag_instructions,
    touched_files,
)
from hookhost.events import AddContext, BuildPrompt, InstructionsLoaded, PostToolUse, Rewrite

from .places import user_folder

MAX_HOPS = 4
MAX_BYTES = 1_000_000  # of all that is added to one prompt, or after one call
NAMES = ("CLAUDE.md", "CLAUDE.local.md")
_CODE = r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`"


class Loaded(NamedTuple):
    """`reason` is one of Claude's, for its InstructionsLoaded hooks, and `more` are further fields of theirs."""

    path: Path
    text: str
    reason: str
    from_user: bool
    more: Mapping[str, object] = {}

    def __str__(self) -> str:
        return tag_instructions(self.path, self.text)


class Instructions:
    """Each real file is loaded once. `problems` has a sentence for each that is left out."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._project = ctx, ctx.project
        self._top = (ctx.project.repository or ctx.project.root) if ctx.project else None
        self._seen: set[str] = set()
        self._folders: set[Path] = set()
        self._entered: set[str] = set()  # those that hold a touched file, as text from the project's root
        self._waiting: list[tuple[list[str], Loaded]] = []
        self._room = MAX_BYTES
        self.problems: list[str] = []

    def at_start(self, in_prompt: list[Path]) -> Iterator[Loaded]:
        """`in_prompt` are the files that another plugin has loaded, without their imports."""
        ctx, project = self._ctx, self._project
        self._seen.update(map(os.path.realpath, in_prompt))
        if ctx.home:
            yield from self._file(user_folder() / "CLAUDE.md", "session_start", from_user=True)
        for path in in_prompt:
            if not is_excluded(path, ctx) and (text := self._read(path)) and "@" in text:
                yield from self._imports(Loaded(path, text, "", path.parent == ctx.home), 1)
        if project and project.trusted and (text := project.snapshot.text(".claude/CLAUDE.md")):
            yield from self._with_imports(Loaded(project.root / ".claude/CLAUDE.md", text, "session_start", False))
        for folder in project.down_to(ctx.cwd) if project else ():
            self._folders.add(folder)
            if ctx.home:  # it is one person's, so a lock file must not hold it
                yield from self._file(folder / "CLAUDE.local.md", "session_start", from_user=False)
        yield from self._rules()

    def after(self, event: PostToolUse) -> Awaitable[AddContext | None] | None:
        """This runs after every call, and mostly nothing can have come into play."""
        touched, entered = touched_files(event, self._ctx), len(self._entered)
        for file in touched:
            self._entered.add(file.rpartition("/")[0])
        if self._project and touched and (self._waiting or len(self._entered) > entered):
            return self._for_files(self._project.root, touched)
        return None

    async def _for_files(self, root: Path, touched: list[str]) -> AddContext | None:
        ctx, self._room, found = self._ctx, MAX_BYTES, list[Loaded]()
        for folder in (each for file in touched for each in self._new_folders(root, Path(file))):
            if folder.name != ".claude":  # that one is behind the trust gate
                found += [
                    each for name in NAMES for each in self._file(folder / name, "nested_traversal", from_user=False)
                ]
        for rule in [each for each in self._waiting if any_matches(each[0], touched)]:
            self._waiting.remove(rule)
            found += self._with_imports(rule[1])
        messages = ctx.messages if found else ()
        known = [each.text for each in messages if each.role == "user" and each.source == ctx.plugin]
        new = [each for each in found if not any(str(each) in text for text in known)]
        await self.announce(new, trigger_file_path=str(root / touched[0]))
        return AddContext("\n\n".join(map(str, new)), pinned=True) if new else None

    async def announce(self, files: list[Loaded], **more: str) -> None:
        ctx = self._ctx
        for each in files:
            ctx.scratch.setdefault("reasons", {})[str(each.path)] = each.reason, {**more, **each.more}
            await ctx.emit(InstructionsLoaded(path=str(each.path)))
        for problem in set(self.problems) - ctx.lasting.setdefault("warned", set()):
            ctx.lasting["warned"].add(problem)
            ctx.notify(problem, warning=True)

    def findings(self) -> Iterator[Finding]:
        folders = self._project.down_to(self._ctx.cwd) if self._project else []
        in_prompt = [
            path for folder in folders for name in ("AGENTS.md", "CLAUDE.md") if (path := folder / name).is_file()
        ]
        yield from (Finding("ok", f"{place(each.path)} is in the prompt.") for each in self.at_start(in_prompt))
        yield from (Finding("ok", f"{place(each.path)} waits for {', '.join(globs)}.") for globs, each in self._waiting)
        yield from (Finding("fault", problem) for problem in self.problems)

    def _new_folders(self, root: Path, file: Path) -> list[Path]:
        """Those above a file that have not been looked at, from the top down."""
        upwards = (root / each for each in file.parents)
        self._folders.update(new := list(itertools.takewhile(lambda each: each not in self._folders, upwards)))
        return new[::-1]

    def _rules(self) -> Iterator[Loaded]:
        for shelf in self._ctx.shelves("rules"):
            self.problems += shelf.problems
            for name, content in shelf.folder.files.items():
                if not name.casefold().endswith(".md") or "/." in f"/{name}":
                    continue
                path = shelf.folder.root / name
                try:
                    header = read_front_matter(decode_text(content, name))
                except ConfigError as error:
                    self.problems.append(f"{place(path)} is left out: {error}")
                    continue
                globs = header.items("paths", spaces=False)
                rule = Loaded(
                    path, header.body, "path_glob_match" if globs else "session_start", shelf.origin == "user"
                )
                if globs:
                    self._waiting.append((globs, rule._replace(more={"globs": globs})))
                else:
                    yield from self._with_imports(rule)

    def _file(self, path: Path, reason: str, *, from_user: bool, hops: int = 0) -> Iterator[Loaded]:
        if reason != "nested_traversal":
            self._ctx.watch(path)
        if not os.path.isfile(path) or (real := Path(os.path.realpath(path))).as_posix() in self._seen:  # noqa: PTH113
            return
        if why := self._objection(path, real, from_user=from_user, hops=hops):
            self.problems.append(f"{place(path)} is left out: {why}.")
        elif text := self._read(path):
            yield from self._with_imports(Loaded(path, text, reason, from_user), hops)

    def _objection(self, path: Path, real: Path, *, from_user: bool, hops: int) -> str | None:
        if hops > MAX_HOPS:
            return f"imports go at most {MAX_HOPS} files deep"
        inside = self._top and real.is_relative_to(self._top) and ".git" not in real.relative_to(self._top).parts
        if not (from_user or inside or (self._project and self._project.trusted)):
            return "it is outside a project that is not trusted"
        screens = self._ctx.services(FileScreen).values()
        if any(
            screen.hides("read", Path("/"), self._ctx)(str(each)[1:]) for screen in screens for each in (path, real)
        ):
            return "a rule keeps it from the model"
        return None

    def _with_imports(self, file: Loaded, hops: int = 0) -> Iterator[Loaded]:
        if (real := os.path.realpath(file.path)) in self._seen or is_excluded(file.path, self._ctx):
            return
        self._seen.add(real)
        file = file._replace(text=_without_comments(file.text).strip())
        if len(file.text) > self._room:
            self.problems.append(f"{place(file.path)} is left out: instructions are over {MAX_BYTES:,} bytes in all.")
        elif file.text:
            self._room -= len(file.text)
            yield file
            yield from self._imports(file, hops + 1)

    def _imports(self, file: Loaded, hops: int) -> Iterator[Loaded]:
        """`@word` is only text where there is no such file."""
        prose = re.sub(_CODE, " ", _without_comments(file.text), flags=re.DOTALL | re.MULTILINE)
        for written in dict.fromkeys(re.findall(r"(?<![^\s(*_])@((?:\\ |[^\s\0])+)", prose)):
            whole = written.replace("\\ ", " ")
            names = (whole, whole.partition("#")[0].rstrip(".,;:!?)*_\"'"))
            paths = (self._ctx.path(name) if name.startswith("~/") else file.path.parent / name for name in names)
            if path := next(filter(os.path.isfile, paths), None):
                for each in self._file(Path(os.path.normpath(path)), "include", from_user=file.from_user, hops=hops):
                    yield each._replace(more=each.more or {"parent_file_path": str(file.path)})

    def _read(self, path: Path) -> str | None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ConfigError(f"it is over {MAX_BYTES:,} bytes.")
            return decode_text(path.read_bytes(), path.name)
        except (ConfigError, OSError) as error:
            self.problems.append(f"{place(path)} is left out: {getattr(error, 'strerror', error)}")
            return None


async def at_start(event: BuildPrompt, ctx: Context) -> Rewrite | None:
    """The user's go before the project's own section, and the project's after it."""
    instructions = ctx.scratch["later instructions"] = Instructions(ctx)
    others = [Path(each) for each in ctx.scratch.get("instructions", ()) if each not in ctx.scratch.get("reasons", ())]
    files = list(instructions.at_start(others))
    await instructions.announce(files)
    if not files:
        return None
    sections = list(event.sections)
    names = [each.name for each in sections]
    at = next((index for index, name in enumerate(names) if name in ("project_context", "skills", "cwd")), len(names))
    for name, from_user, index in (
        ("claude_project", False, at + ("project_context" in names)),
        ("claude_user", True, at),
    ):
        if text := "\n\n".join(str(each) for each in files if each.from_user is from_user):
            sections.insert(index, Section(name=name, plugin=ctx.plugin, text=text))
    return Rewrite(sections=sections)


def is_excluded(path: Path, ctx: Context) -> bool:
    """By its own path or, for a link, by that of its target."""
    globs = [glob for each in ctx.settings_files for glob in getattr(each, "excludes", ())]
    return bool(globs) and any_matches(globs, [str(path)[1:], os.path.realpath(path)[1:]])


def _without_comments(text: str) -> str:
    """Block-level HTML comments, outside code, are notes for people."""
    if "<!--" not in text:
        return text
    pattern = rf"{_CODE}|^[ \t]*(?P<comment><!--.*?(?:-->[ \t]*\n?|\Z))"
    return re.sub(pattern, lambda found: "" if found["comment"] else found[0], text, flags=re.DOTALL | re.MULTILINE)
