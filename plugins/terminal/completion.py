"""What `/` and `@` offer."""

import asyncio
import contextlib
import heapq
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from hookhost import Command, Context, HookhostError, Workspace

LIMIT = 50
LISTING_SECONDS = 5
# A repository's own settings could name a program to run as its file monitor.
LIST_FILES = (
    "{ git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard || "
    "find . -maxdepth 8 \\( -name '.?*' -o -name node_modules -o -name __pycache__ \\) -prune -o -type f -print0; "
    "} 2>/dev/null | head -c 30000000"
)


class Suggestion(NamedTuple):
    """`text` takes the place of the `replaces` characters before the cursor."""

    text: str
    replaces: int
    label: str
    description: str = ""


class Completer:
    """`changed` is called when the files have been listed."""

    def __init__(
        self, ctx: Context, commands: Callable[[], Mapping[str, Command]], changed: Callable[[], None]
    ) -> None:
        self._ctx, self._find_commands, self._changed = ctx, commands, changed
        self._commands: Mapping[str, Command] | None = None
        self._files = Names()
        self._listing: asyncio.Task[None] | None = None

    def forget(self) -> None:
        """Commands and files may have come and gone."""
        if self._listing:
            self._listing.cancel()
        self._commands = self._listing = None

    def suggest(self, before_cursor: str) -> list[Suggestion]:
        if typed := re.fullmatch(r"/([^\s/]*)", before_cursor):
            commands = self._commands = self._commands or self._find_commands()
            return [
                Suggestion(
                    f"/{name} ", len(typed[0]), f"/{name} {commands[name].argument_hint}", summary(commands[name])
                )
                for name in Names(commands).best(typed[1], scattered=False)
            ]
        if typed := re.search(r"(?<!\S)@(\S{0,200})\Z", before_cursor[-202:]):
            self._listing = self._listing or asyncio.create_task(self._list_files())
            return [Suggestion(_mention(path), len(typed[0]), path) for path in self._files.best(typed[1])]
        return []

    async def _list_files(self) -> None:
        ctx, output = self._ctx, bytearray()
        with contextlib.suppress(OSError, HookhostError):  # a timeout too leaves what was listed by then
            async with asyncio.timeout(LISTING_SECONDS):
                await ctx.service(Workspace).execute(LIST_FILES, ctx.cwd, ctx.env, output.extend)
        files = {path.removeprefix("./") for path in output.decode(errors="replace").split("\0")[:-1]}
        self._files = Names(files | {f"{path.rpartition('/')[0]}/" for path in files if "/" in path})
        self._changed()


def summary(command: Command) -> str:
    return command.description.partition("\n")[0].replace("`", "")


class Names:
    """Folded and put in order once, so that a key costs little even among 100,000 files."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        in_order = sorted(sorted(names), key=lambda name: name.count("/", 0, -1))
        self._names = [(name.casefold(), name) for name in in_order]

    def best(self, typed: str, *, scattered: bool = True) -> list[str]:
        """Those that start so come first, then those that hold it, then those that hold its letters in order."""
        typed = typed.casefold()
        starting, in_last_part, elsewhere = list[str](), list[str](), list[str]()
        for folded, name in self._names:
            if typed in folded:
                last = folded.rstrip("/").rpartition("/")[2]
                starts = last.startswith(typed) or folded.startswith(typed)
                (starting if starts else in_last_part if typed in last else elsewhere).append(name)
                if len(starting) == LIMIT:
                    break
        found = [*starting, *in_last_part[:LIMIT], *elsewhere[:LIMIT]][:LIMIT]
        if not scattered or len(found) == LIMIT:
            return found
        in_order = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, typed))).match
        loose = ((len(name), name) for folded, name in self._names if in_order(folded) and typed not in folded)
        return [*found, *(name for _, name in heapq.nsmallest(LIMIT - len(found), loose))]


def _mention(path: str) -> str:
    return f'@"{path}" ' if " " in path else f"@{path}" if path.endswith("/") else f"@{path} "
