"""`hookhost` and `hookhost NAME` for a front end: opens a host as the flags say, and hands it over."""

import asyncio
import contextlib
import inspect
import sys
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import typer

from ..errors import ConfigError
from ..events import Allow, Answer, Event, TrustRequest, TurnStart, UserQuestion
from ..fronts.launch import Launch
from ..loop.context import Context
from ..loop.host import Host
from ..registry.generation import Generation
from .approval import has_terminal
from .flags import Flags
from .lock import check_lock
from .options import coding_agent, new_app
from .parameters import declare, own_parameters
from .report import Report
from .screen import private_stdin, private_stdout
from .trust import offer_trust

DEFAULT = "terminal"


class Person:
    """Passes events and questions on to the front end. It is no part of that plugin, so a reload leaves it alone."""

    name = "front_end"
    launch: Launch | None = None

    def __init__(self) -> None:
        self.report = Report(quiet=True)

    def listen(self, event: Event[Any]) -> None:
        (self.launch.listener if self.launch else self.report.event)(event)

    @UserQuestion.on(priority=-100)
    async def ask(self, event: UserQuestion, ctx: Context) -> Answer | None:
        text = await self.launch.answer(event, ctx) if self.launch and self.launch.answer else None
        return None if text is None else Answer(text)

    @TurnStart.on(role="observer", deadline=float("inf"))
    async def keep_pace(self, event: TurnStart) -> None:
        if self.launch and self.launch.drain:
            await self.launch.drain()

    @TrustRequest.on
    async def ask_for_trust(self, event: TrustRequest) -> Allow | None:
        return Allow() if self.launch and self.launch.trust and await self.launch.trust(event) else None


def start_front_end(
    name: str, arguments: list[str], function: Callable[..., Any] | None = None, loaded: Generation | None = None
) -> int:
    own = own_parameters(function, supplied=2) if function else []

    def command(**given: Any) -> int:
        extras = {each.name: given.pop(each.name) for each in own}
        flags = Flags(**given)
        if name == DEFAULT:
            if not has_terminal():
                raise ConfigError('This is no terminal. For a script, use: hookhost run "a prompt"')
            offer_trust(flags.cwd, flags.dev or ())
        # A terminal shares its keyboard with the editors and shells that it starts.
        keyboard = contextlib.nullcontext(sys.stdin.buffer) if name == DEFAULT else private_stdin()
        with private_stdout() as stdout, keyboard as stdin:
            return asyncio.run(_hand_over(name, flags, extras, stdin, stdout, loaded))

    declare(command, [*inspect.signature(Flags).parameters.values(), *own])
    app, summary = new_app(), inspect.getdoc(function) or "" if function else ""
    app.command(name, help=summary, context_settings=app.info.context_settings)(command)
    called = "hookhost" if name == DEFAULT else f"hookhost {name}"
    return int(typer.main.get_command(app).main(arguments, prog_name=called, standalone_mode=False) or 0)


async def _hand_over(
    name: str, flags: Flags, extras: dict[str, Any], stdin: BinaryIO, stdout: TextIO, loaded: Generation | None
) -> int:
    person, options = Person(), await flags.options()
    # A choice beats these flags, unless they were given to take up the very session in which it was made earlier.
    options["choices_since"] = time.time() if flags.goes_on else 0

    @contextlib.asynccontextmanager
    async def host_for(cwd: Path, loaded: Generation | None = None) -> AsyncIterator[Host]:
        async with flags.host(cwd, person.listen, [person], watch=not flags.locked).taking_over(loaded) as host:
            if flags.locked:
                await check_lock(host)
            yield host

    async with host_for(flags.cwd, loaded) as host:
        if (found := host.generation.registrations.active("front end").get(name)) is None:
            raise ConfigError(f'The {name} plugin is not loaded. Without it, use: hookhost run "a prompt"')
        prompt = " ".join(flags.words or ()) or None
        person.launch = Launch(
            host, host_for, coding_agent(flags.effort), prompt, options, stdin, stdout, person.report.event
        )
        try:
            return await found.value(host.context_for(found.plugin), person.launch, **extras) or 0
        finally:
            person.launch = None
