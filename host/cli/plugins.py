"""`hookhost plugins`, and its subcommands."""

import importlib.util
import os
import sys
from typing import Annotated

import typer

from ..errors import ConfigError
from ..registry.listing import describe_plugin
from .options import Dev, Disable, Set, add_command, new_app
from .screen import show
from .survey import survey, warn_about


def plugins(context: typer.Context, dev: Dev = None, disable: Disable = None, assignments: Set = None) -> None:
    """List each plugin and what it registered, or make, test, install or remove one."""
    if context.invoked_subcommand is None:
        generation = survey(assignments, disable, dev)
        for plugin in generation.plugins:
            show(describe_plugin(generation, plugin))
        warn_about(generation)


def new(
    name: str,
    local: Annotated[bool, typer.Option("--local", help="Make one file in .hookhost/extensions/ instead.")] = False,
) -> None:
    """Make a plugin in ./NAME, as a typed package with tests."""
    from .scaffold import new_extension, new_package

    show("\n".join(new_extension(name) if local else new_package(name)))


def run_tests(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="PATH...", help="Whatever pytest takes.")] = None,
) -> None:
    """Run pytest in hookhost's own environment, where it has the fixture `kit`."""
    if not importlib.util.find_spec("pytest"):
        raise ConfigError("hookhost's environment has no pytest. Add it with: hookhost plugins install pytest")
    os.execv(sys.executable, [sys.executable, "-P", "-m", "pytest", *(arguments or ())])


def install(
    arguments: Annotated[list[str], typer.Argument(metavar="SPEC...", help="Whatever `pip install` takes.")],
) -> int:
    """Install plugins in hookhost's own environment, and try to load them."""
    from .packages import changes

    return changes.install(arguments)


def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="A plugin, a package, or its folder.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,  # pip's habit; nothing is asked
) -> None:
    """Uninstall plugins. A bundled one is disabled instead."""
    from .packages import changes

    changes.remove(names)


def plugins_app() -> typer.Typer:
    app = new_app()
    app.callback(invoke_without_command=True)(plugins)
    add_command(app, new)
    passing_on = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
    add_command(app, run_tests, "test", context_settings=passing_on)
    add_command(app, install, context_settings=passing_on)
    add_command(app, remove)
    return app
