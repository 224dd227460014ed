"""What several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..contracts.agent import Agent
from ..contracts.home import expand_home
from ..contracts.model import Effort
from ..errors import ConfigError
from ..loop.options import RunOptions, own_settings
from ..registry.settings import Layer, pair_layers, parse_value

Disable = Annotated[list[str] | None, typer.Option("--disable", metavar="PLUGIN", help="Do not load this plugin.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Change a setting.")]
ModelName = Annotated[
    str | None, typer.Option("--model", "-m", metavar="PROVIDER/NAME", help="The model, or an alias.")
]
Mode = Annotated[str | None, typer.Option("--mode", metavar="NAME", help="The permission mode, such as acceptEdits.")]
AllowRules = Annotated[
    list[str] | None, typer.Option("--allow", metavar="RULE", help="Allow such calls: 'bash(npm *)'.")
]
AskRules = Annotated[list[str] | None, typer.Option("--ask", metavar="RULE", help="Always ask about such calls.")]
DenyRules = Annotated[list[str] | None, typer.Option("--deny", metavar="RULE", help="Refuse such calls.")]
Tools = Annotated[
    list[str] | None, typer.Option("--tool", metavar="NAME", help="Switch on a tool, such as grep or web_fetch.")
]
Dev = Annotated[
    list[Path] | None,
    typer.Option("--dev", metavar="PATH", help="Load this plugin file or folder too, and reload on every save."),
]
Sandbox = Annotated[bool, typer.Option("--sandbox", help="Confine commands and file tools to the project.")]


def new_app() -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    return typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)


def add_command(app: typer.Typer, function: Callable[..., Any], name: str | None = None, **options: Any) -> None:
    """The list of commands shows the whole first sentence of each, which would otherwise be cut to one line."""
    text = options.get("help") or function.__doc__ or ""
    app.command(name, short_help=re.split(r"(?<=\.)\s", text, maxsplit=1)[0], **options)(function)


def coding_agent(effort: Effort | None = None) -> Agent:
    return Agent(name="hookhost", preset="coding", tools=["*"], effort=effort)


def user_folder() -> Path:
    return expand_home(os.environ.get("HOOKHOST_HOME") or "~/.hookhost").absolute()


def flag_layers(
    assignments: Sequence[str] | None,
    disable: Sequence[str] | None,
    model: str | None = None,
    tools: Sequence[str] | None = None,
) -> list[Layer]:
    layers = pair_layers({"disable": disable or ()}, "--disable")
    layers += pair_layers({"tools": [name for each in tools or () for name in each.split(",")]}, "--tool")
    for assignment in assignments or ():
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise ConfigError(f"--set {assignment}: write it as TABLE.KEY=VALUE.")
        layers += pair_layers({key: parse_value(value, f"--set {key}")}, "--set")
    return [*layers, Layer({"host": {"model": model}}, lambda _: "--model")] if model else layers


def policy(
    mode: str | None, allow: list[str] | None, ask: list[str] | None, deny: list[str] | None, sandbox: bool
) -> dict[str, Any]:
    """These flags as a run's own settings, which a deferred run keeps for its resume."""
    return own_settings(
        RunOptions(mode=mode, allow=allow or (), ask=ask or (), deny=deny or (), sandbox=sandbox or None)
    )
