"""Finds the command that the arguments name, and imports only that one."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

from .options import add_command, new_app

# Each is the function of that name in the module of that name, which is imported only when it is needed.
COMMANDS = ("run", "demo", "trust", "why", "plugins", "events", "doctor", "sessions", "replay", "lock")


def root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """An agent harness: a small loop, typed events, and plugins for everything else.

    With no command, it opens the interactive terminal in this folder, and takes a prompt and the options of `run`.
    """
    if version:
        import importlib.metadata

        print(f"hookhost {importlib.metadata.version('hookhost')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def app_for(name: str = "--help", following: str = "") -> typer.Typer:
    """Plugins are asked for their commands only when the name is none of ours, or a subcommand of `sessions`."""
    app = new_app()
    app.callback(invoke_without_command=True)(root)
    if name == "plugins":
        from .plugins import plugins_app

        app.add_typer(plugins_app(), name=name)
        return app
    for each in [name] if name in COMMANDS else COMMANDS if name in ("-h", "--help") else ():
        add_command(app, _built_in(each))
    if name == "sessions" and following not in ("", "--all"):
        from .contributed import add_forwarder, subcommand_help

        if following.startswith("-"):
            app.command(epilog=subcommand_help(name))(_built_in(name))
        else:
            add_forwarder(app, name, COMMANDS)
    elif name not in (*COMMANDS, "--version"):
        from .contributed import add_forwarder, summaries

        for each, summary in sorted(summaries().items()) if name.startswith("-") else [(name, "")]:
            add_forwarder(app, each, COMMANDS, summary)
    return app


def _built_in(name: str) -> Any:
    return getattr(importlib.import_module(f"{__package__}.{name}"), name)


def command_for(arguments: list[str]) -> Callable[[], Any]:
    """With no command, or with flags or a sentence in its place, a terminal is wanted."""
    first = arguments[0] if arguments else ""
    if first not in ("-h", "--help", "--version") and (
        first.startswith("-") or " " in first or (not first and os.isatty(0))
    ):
        from .front_end import DEFAULT, start_front_end

        return functools.partial(start_front_end, DEFAULT, arguments)
    command = typer.main.get_command(app_for(*arguments[:2]))
    return functools.partial(command.main, arguments, prog_name="hookhost", standalone_mode=False)
