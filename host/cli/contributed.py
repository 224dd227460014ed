"""`hookhost NAME`, for the commands that plugins add."""

import asyncio
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import typer

from ..concurrency import resolved
from ..errors import ConfigError, choices, did_you_mean
from ..loop.host import Host
from .front_end import start_front_end
from .options import Disable, Set, add_command, flag_layers, new_app, user_folder
from .parameters import declare, own_parameters
from .report import Report
from .screen import private_stdin, private_stdout, show
from .survey import survey

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def add_forwarder(app: typer.Typer, name: str, built_in: Sequence[str], summary: str = "") -> None:
    """The plugin's own options are not known until it has loaded, so this command takes any and hands them on."""

    def forward(context: typer.Context, disable: Disable = None, assignments: Set = None) -> int:
        with private_stdout(), private_stdin():
            loaded = survey(assignments, disable)
        for words in (sys.argv[1:3], [name]):
            if front_end := loaded.registrations.active("front end").get(" ".join(words)):
                return start_front_end(front_end.name, sys.argv[1 + len(words) :], front_end.value, loaded)
        home, layers = user_folder(), flag_layers(assignments, disable)
        host = Host(
            home=home, project=Path.cwd(), store=home / "sessions", settings=layers, listener=Report(quiet=False).event
        )
        return asyncio.run(_run(host.taking_over(loaded), name, _with_separator(context.args), built_in))

    add_command(app, forward, name, help=summary, context_settings=PASS_THROUGH)


def _with_separator(arguments: list[str]) -> list[str]:
    """The first parse drops `--`, and the command's own needs it too, or it takes what follows for options."""
    if "--" not in sys.argv:
        return arguments
    place = len(arguments) - len(sys.argv[sys.argv.index("--") + 1 :])
    return [*arguments[:place], "--", *arguments[place:]] if place >= 0 else arguments


def summaries() -> dict[str, str]:
    """For the help, which must work whatever state the project is in."""
    with contextlib.suppress(ConfigError):
        registrations = survey().registrations
        commands = registrations.active("front end") | registrations.active("CLI command")
        return {name: inspect.getdoc(each.value) or "" for name, each in commands.items()}
    return {}


def subcommand_help(group: str) -> str:
    found = {name: text.partition("\n")[0] for name, text in summaries().items() if name.startswith(f"{group} ")}
    return "\n".join(["\b", *(f"{name:<16} {text}" for name, text in found.items())])  # \b keeps the lines apart


async def _run(host: Host, name: str, arguments: list[str], built_in: Sequence[str]) -> int:
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr):
            await stack.enter_async_context(host)
        commands = host.generation.registrations.active("CLI command")
        if arguments[:1] in (["-h"], ["--help"]) and _is_group(name, commands, ()):
            show(subcommand_help(name).removeprefix("\b\n"))
            return 0
        if arguments and (f"{name} {arguments[0]}" in commands or _is_group(name, commands, built_in)):
            name, arguments = f"{name} {arguments[0]}", arguments[1:]
        if (command := commands.get(name)) is None:
            front_ends = host.generation.registrations.names("front end")
            siblings = [each for each in (*commands, *front_ends) if each.startswith(f"{name.partition(' ')[0]} ")]
            hint = choices(name, siblings) or did_you_mean(name, [*built_in, *commands, *front_ends])
            raise ConfigError(f"There is no command named {name}.{hint}")
        parsed = _parse(name, command.value, arguments)
        if not isinstance(parsed, dict):  # it was asked for its help
            return 0
        outcome: str | int | None = await resolved(command.value(host.context_for(command.plugin), **parsed))
        if isinstance(outcome, str):
            show(outcome)
        return outcome if isinstance(outcome, int) else 0


def _is_group(name: str, commands: Collection[str], built_in: Sequence[str]) -> bool:
    """Whether only a subcommand can follow this name."""
    return name in built_in or (name not in commands and any(each.startswith(f"{name} ") for each in commands))


def _parse(name: str, function: Callable[..., Any], arguments: list[str]) -> object:
    @functools.wraps(function)
    def collect(**given: object) -> dict[str, object]:
        return given

    declare(collect, own_parameters(function, supplied=1))
    app = new_app()
    app.command(name, context_settings=app.info.context_settings)(collect)
    return typer.main.get_command(app).main(arguments, prog_name=f"hookhost {name}", standalone_mode=False)
