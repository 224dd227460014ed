"""The terminal's own commands. They need no run, so they work with no model, and most of them while the agent works."""

import inspect
import time
from typing import TYPE_CHECKING

from hookhost import Command, ConfigError, Context, KeyBinding, one_line

from .completion import summary
from .dialogs import Dialog
from .keys import HELP
from .themes import theme_names

if TYPE_CHECKING:
    from .work import Work

LISTED_SESSIONS = 200
AGES = (("day", 86_400), ("hour", 3600), ("minute", 60))


class Commands:
    def __init__(self, work: Work) -> None:
        self._work, self._driver, self._transcript = work, work.driver, work.transcript
        hints = {"resume": "[ID]", "fork": "[ENTRY]", "theme": "[NAME]"}
        self.by_name = {
            each.__name__: Command(each, inspect.getdoc(each) or "", hints.get(each.__name__, ""))
            for each in (self.help, self.new, self.clear, self.resume, self.fork, self.retry, self.theme, self.quit)
        }

    async def help(self, arguments: str, ctx: Context) -> None:
        """List the commands and keys."""
        commands = sorted(self._work.terminal.commands().items())
        self._transcript.listing(
            "Commands", {f"/{name} {each.argument_hint}": summary(each) for name, each in commands}
        )
        added = {key: each.description or f"from {each.plugin}" for key, each in ctx.services(KeyBinding).items()}
        self._transcript.listing("Keys", HELP | added)

    async def new(self, arguments: str, ctx: Context) -> None:
        """Begin a new session."""
        self._must_be_idle()
        await self._driver.open_new()
        self._transcript.note("This is a new session.", "muted")

    async def clear(self, arguments: str, ctx: Context) -> None:
        """The same as /new."""
        await self.new(arguments, ctx)

    async def resume(self, id: str, ctx: Context) -> None:
        """Go on with an earlier session of this folder."""
        self._must_be_idle()
        if not (id := id or await self._pick_session(ctx)):
            return
        header = (await ctx.store.read(id)).header
        if header.cwd != str(ctx.cwd):  # that folder has its own guards, which this host has not loaded
            raise ConfigError(f"That session belongs to {header.cwd}. Open it with: hookhost --resume {header.id}")
        self._must_be_idle()
        await self._driver.open(session=header.id)
        await self._work.recall()

    async def fork(self, entry: str, ctx: Context) -> None:
        """Go on in a copy of this session, from here or from an entry or label."""
        self._must_be_idle()
        original, status = self._driver.conversation.id, self._driver.status
        await self._driver.open(session=original, fork=True, from_entry=entry or None)
        stored = status and status.usage.total_tokens  # one in which only commands ran is not
        back = f" To go back to the original: /resume {original}" if stored else ""
        self._transcript.note(f"This is the copy {self._driver.conversation.id}.{back}", "muted")

    async def retry(self, arguments: str, ctx: Context) -> None:
        """Go on with a turn that failed, was interrupted or waits for approval."""
        self._must_be_idle()
        self._driver.send(None)

    async def theme(self, name: str, ctx: Context) -> None:
        """Choose the colours, until the terminal closes. The setting terminal.theme keeps them."""
        if name := name or await self._pick("Choose a theme", {each: (each, "") for each in theme_names(ctx)}):
            self._work.terminal.use_theme(name)
            self._transcript.note(f"The theme is now {name}.", "muted")

    async def quit(self, arguments: str, ctx: Context) -> None:
        """Leave. The session is kept."""
        self._work.terminal.quit()

    async def _pick_session(self, ctx: Context) -> str:
        found = await ctx.store.summaries(ctx.cwd, LISTED_SESSIONS)
        options = {
            each.header.id: (one_line(each.name, 200), f"{_age(each.updated)} · {each.header.id}")
            for each in found
            if each.header.id != self._driver.conversation.id
        }
        if not options:
            raise ConfigError("This folder has no other session. `hookhost sessions --all` lists other folders'.")
        return await self._pick("Resume a session", options)

    async def _pick(self, title: str, options: dict[str, tuple[str, str]]) -> str:
        dialog = Dialog(title, list(options.values()), "type to search", picker=True)
        reply = await self._work.terminal.dialogs.ask(dialog)
        return list(options)[reply[0]] if isinstance(reply, list) else ""

    def _must_be_idle(self) -> None:
        if self._driver.busy:
            raise ConfigError("The agent is at work. Wait for it, or press Esc first.")


def _age(then: float) -> str:
    for unit, seconds in AGES:
        if (count := int(time.time() - then) // seconds) > 0:
            return f"{count} {unit}{'s' * (count != 1)} ago"
    return "just now"
