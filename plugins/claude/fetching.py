"""Where the plugin folders of `claude.plugins` are. Only `hookhost claude fetch` downloads one, and never a run."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from hookhost import ConfigError, Context, HookhostError, Option, Placed, one_line, place

IN_PROJECT = (".claude/plugins", ".hookhost/plugins")
GIT_SECONDS = 300
_URL = r"(?:https?|ssh|git|file)://|[\w.-]+@[\w.-]+:"
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Source:
    """`[NAME@]PATH` or `[NAME@]URL[#REF]`. `gated` means that the folder is in the project's snapshot."""

    name: str | None
    folder: Path
    url: str | None = None
    ref: str = ""
    gated: bool = False

    @classmethod
    def of(cls, spec: Placed, ctx: Context) -> Source:
        named = re.fullmatch(rf"([\w.-]+)@((?:[./~]|{_URL}).*)", text := spec.text.strip())
        name, location = named.groups() if named else (None, text)
        project = ctx.project if spec.folder not in (None, ctx.home) else None
        if re.match(_URL, location):
            url, _, ref = location.partition("#")
            if project and not _COMMIT.fullmatch(ref):
                raise ConfigError(f"{spec.place}: a project must name the commit that is trusted: URL#FULL_HASH.")
            if ctx.home is None:
                raise ConfigError(f"{spec.place}: a host needs a user's folder to keep what is fetched.")
            key = hashlib.sha256(f"{url}#{ref}".encode()).hexdigest()[:16]
            last = re.sub(r"[^\w.-]", "-", re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git")).strip(".")
            return cls(name, ctx.home / "claude/plugins" / key / (last or "plugin"), url, ref)
        base = project.root if project else spec.folder or ctx.cwd
        folder = Path(os.path.normpath(base / (ctx.path(location) if location.startswith("~") else location)))
        if project and not any(project.root / each in folder.parents for each in IN_PROJECT):
            raise ConfigError(
                f"{spec.place}: the trust gate does not cover {location}. Put it, or a link to it, in .claude/plugins/."
            )
        if project and not folder.resolve().is_relative_to(project.root):
            raise ConfigError(f"{spec.place}: {location} links out of the project, so it cannot be trusted with it.")
        return cls(name, folder, gated=bool(project))

    @property
    def shown(self) -> str:
        return _without_login(self.url) if self.url else place(self.folder)


def fetch(
    ctx: Context, update: Annotated[bool, Option("--update", help="Fetch again those that are here.")] = False
) -> str:
    """Fetch the Claude plugin folders that the setting claude.plugins names by git URL."""
    sources = {(found := Source.of(spec, ctx)).folder: found for spec in ctx.settings.plugins}
    lines = []
    for source in (each for each in sources.values() if each.url):
        before = _commit(source.folder) if source.folder.is_dir() else None
        now = _fetch(source) if before is None or (update and before != source.ref) else before
        change = "fetched" if before is None else "unchanged" if now == before else f"updated from {before[:12]}"
        lines.append(f"{source.shown} is at {now} ({change}).")
    return "\n".join(lines) or "The setting claude.plugins names no git URL."


def _fetch(source: Source) -> str:
    """Beside its place, so that a failure leaves the earlier copy as it was."""
    source.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=source.folder.parent) as scratch:
        (draft := Path(scratch, "new")).mkdir()
        _git(draft, "init", "--quiet", "--template=")
        _git(draft, "fetch", "--quiet", "--depth=1", "--", source.url or "", source.ref or "HEAD")
        _git(draft, "checkout", "--quiet", "--detach", "FETCH_HEAD")
        commit = _commit(draft)
        if _COMMIT.fullmatch(source.ref) and commit != source.ref:
            raise HookhostError(f"{source.shown} sent the commit {commit}, and not {source.ref}.")
        if source.folder.exists():
            shutil.move(source.folder, Path(scratch, "old"))
        draft.rename(source.folder)
    return commit


def _commit(folder: Path) -> str:
    return _git(folder, "--git-dir=.git", "rev-parse", "HEAD")


def _git(folder: Path, *arguments: str) -> str:
    """The user's own credentials apply, but no variable that would point git at another repository."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not re.fullmatch(r"GIT_(\w*DIR\w*|WORK_TREE|INDEX_FILE)", name)
    }
    command = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=GIT_SECONDS)
    except FileNotFoundError:
        raise HookhostError("git is not installed.") from None
    except subprocess.TimeoutExpired:
        raise HookhostError(f"git {arguments[0]} took over {GIT_SECONDS} s.") from None
    if done.returncode:
        raise HookhostError(f"git failed: {one_line(_without_login(done.stderr.decode(errors='replace')), 300)}")
    return done.stdout.decode().strip()


def _without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "", text)
