"""What a plugin's `register` hook is given."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Unpack, overload

from pydantic import BaseModel

from ..contracts.agent import Agent, TextSource
from ..contracts.commands import CommandFunction, CommandSource
from ..contracts.compaction import CompactionStrategy
from ..contracts.entries import CustomEntry, SessionStore
from ..contracts.findings import Check
from ..contracts.guardrails import Guardrail
from ..contracts.messages import ToolResult
from ..contracts.model import Provider
from ..contracts.permissions import PermissionMode
from ..contracts.skills import SkillIndex
from ..contracts.tools import Tool, ToolOptions, tool
from ..events.base import Event
from ..trust.shelves import Shelf
from .contributed import SettingsSource
from .instance import Instance
from .registrations import Registration
from .settings import Settings

if TYPE_CHECKING:
    from ..contracts.screen import KeyFunction, Theme, View
    from ..contracts.workflows import Workflow
    from ..fronts.launch import Launch
    from ..loop.context import Context


def service_kind(protocol: Callable[..., object]) -> str:
    return protocol.__name__


class Registry:
    """Adds things in one plugin's name. Taking a name that another plugin uses needs `replace=True`."""

    def __init__(self, plugin: str, instance: Instance, settings: Settings) -> None:
        self.plugin = plugin
        self._instance = instance
        self._settings = settings

    @overload
    def tool[F: Callable[..., Any] | Tool](
        self, function: F, /, *, replace: bool = False, **options: Unpack[ToolOptions]
    ) -> F: ...
    @overload
    def tool[F: Callable[..., Any] | Tool](
        self, /, *, replace: bool = False, **options: Unpack[ToolOptions]
    ) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, *, replace: bool = False, **options: Unpack[ToolOptions]) -> Any:
        """Add a function or a `Tool`. This also works while the host runs, from the next turn on."""
        if function is None:
            return lambda function: self.tool(function, replace=replace, **options)
        made = function if isinstance(function, Tool) else tool(function, **options)
        self._add("tool", made.name, made, replace)
        return function

    def optional_tool(self, name: str, make: Callable[[], Tool], *, replace: bool = False) -> None:
        """Add a tool that is off until an agent, the setting `host.tools` or a handler of SelectTools names it.

        `make` is not called before then, so the tool costs nothing at the start.
        """
        self._add("optional tool", name, functools.cache(make), replace)

    def tool_source(self, source: Callable[[Context], Iterable[Tool] | Awaitable[Iterable[Tool]]]) -> None:
        """Add tools that depend on the agent: `source(ctx)`, sync or async, returns them each time a run chooses."""
        self._add("tool source", self.plugin, source)

    def agent(self, agent: Agent, *, replace: bool = False) -> Agent:
        """Define an agent, for `--agent`, the `agent` tool and handoffs to name."""
        self._add("agent", agent.name, agent, replace)
        return agent

    def agent_source(self, source: Callable[[Context], Iterable[Agent]]) -> None:
        """Define agents that are found anew for each run. One that is registered by name comes first."""
        self._add("agent source", self.plugin, source)

    def workflow(self, workflow: Workflow, *, replace: bool = False) -> Workflow:
        """Define a workflow, for `hookhost workflow` and `hookhost worker` to name."""
        self._add("Workflow", workflow.name, workflow, replace)
        return workflow

    def session_store(self, name: str, make: Callable[[Path | None], SessionStore], *, replace: bool = False) -> None:
        """Add a store that `host.store` can name. `make` gets the user's folder, if the host has one."""
        self._add("session store", name, make, replace)

    def remove_tool(self, name: str) -> None:
        """Withdraw one of this plugin's tools."""
        self._instance.remove("tool", name)

    def prompt_section(self, name: str, text: TextSource, *, replace: bool = False) -> None:
        """Add a section to every agent's system prompt. A function that returns None leaves it out."""
        self._add("section", name, text, replace)

    def provider(self, prefix: str, provider: Provider, *, replace: bool = False) -> None:
        """Supply the models named `prefix/...`. The prefix "*" gets every name that no other provider has."""
        self._add("provider", prefix, provider, replace)

    def provide(self, protocol: type[Any], service: object, *, name: str = "default", replace: bool = False) -> None:
        """Offer an implementation of a protocol, such as `Workspace`, to whoever calls `ctx.service(protocol)`."""
        self._add(service_kind(protocol), name, service, replace)

    def wrap(self, protocol: type[Any], wrapper: Callable[[Any, Context], object]) -> None:
        """Pass a service through `wrapper(service, ctx)` whenever it is asked for, whoever provides it."""
        self._add(f"{service_kind(protocol)} wrapper", self.plugin, wrapper)

    def permission_mode(self, name: str, mode: PermissionMode, *, replace: bool = False) -> None:
        """Add a mode that `--mode` can name."""
        self.provide(PermissionMode, mode, name=name, replace=replace)

    def guardrail(self, guardrail: Guardrail, *, replace: bool = False) -> Guardrail:
        """Add a guardrail to every agent."""
        self.provide(Guardrail, guardrail, name=guardrail.name, replace=replace)
        return guardrail

    def compaction_strategy(self, name: str, strategy: CompactionStrategy, *, replace: bool = False) -> None:
        """Add a strategy that `compaction.strategies` can name."""
        self.provide(CompactionStrategy, strategy, name=name, replace=replace)

    def skill_index(self, name: str, index: SkillIndex, *, replace: bool = False) -> None:
        """Add a way to tell the model of skills, which `skills.index` can name."""
        self.provide(SkillIndex, index, name=name, replace=replace)

    def resources(self, folder: str | Path) -> None:
        """Ship skills, commands and the like, in a folder that is laid out as `.hookhost/` is."""
        self._add("resources", self.plugin, Path(folder).absolute())

    def shelf_source(self, source: Callable[[Context, str, str | None], Iterable[Shelf]]) -> None:
        """Add to `ctx.shelves`: `source(ctx, kind, stop_at)` returns folders of skills, commands and the like."""
        self._add("shelf source", self.plugin, source)

    def command(self, name: str, function: CommandFunction, *, replace: bool = False) -> None:
        """Answer the prompt `/name arguments`. `function(arguments, ctx)` returns a prompt for the model, or None."""
        self._add("command", name, function, replace)

    def command_source(self, source: CommandSource) -> None:
        """Add commands that are found anew for each run: `source(ctx)` returns them by name."""
        self._add("command source", self.plugin, source)

    def cli_command(self, name: str, function: Callable[..., Any], *, replace: bool = False) -> None:
        """Add `hookhost NAME`. The function takes `ctx`, and then arguments and options as typer reads them.

        It returns text to print, an exit status, or None. A name of two words, like "sessions tree", is a subcommand.
        """
        self._add("CLI command", name, function, replace)

    def check(self, function: Check) -> None:
        """Add to `hookhost doctor`. `function(ctx)` returns or yields `Finding`s, and makes no network request."""
        self._add_unnamed("check", function)

    def front_end(
        self,
        name: str,
        function: Callable[Concatenate[Context, Launch, ...], Awaitable[int | None]],
        *,
        replace: bool = False,
    ) -> None:
        """Add `hookhost NAME`, with the flags of a run and a host that reloads. "terminal" is also plain `hookhost`.

        The name may have two words, and the function options of its own, as with `cli_command`.
        """
        self._add("front end", name, function, replace)

    def key_binding(self, key: str, function: KeyFunction, *, replace: bool = False) -> None:
        """Answer a key, such as "ctrl+t". `function(draft, ctx)` returns a new draft, a `Submit`, or None."""
        from ..contracts.screen import KeyBinding

        binding = KeyBinding(self.plugin, function, inspect.getdoc(function) or "")
        self.provide(KeyBinding, binding, name=key.casefold().replace(" ", ""), replace=replace)

    def tool_renderer(
        self,
        tool: str,
        function: Callable[[dict[str, Any], ToolResult | None], View | None],
        *,
        replace: bool = False,
    ) -> None:
        """Say how a tool's calls look. `function(input, result)` gets no result while the call runs."""
        from ..contracts.screen import ToolRenderer

        self.provide(ToolRenderer, ToolRenderer(self.plugin, function), name=tool, replace=replace)

    def entry_renderer(self, kind: str, function: Callable[[CustomEntry], View | None]) -> None:
        """Show the entries of one kind that this plugin stores with `ctx.record`."""
        from ..contracts.screen import EntryRenderer

        self.provide(EntryRenderer, EntryRenderer(self.plugin, function), name=f"{self.plugin}:{kind}")

    def status_item(self, name: str, function: Callable[[Context], str | None], *, replace: bool = False) -> None:
        """Add a few words to the footer. `function(ctx)` is asked about once a second, so it must be quick."""
        from ..contracts.screen import StatusItem

        self.provide(StatusItem, StatusItem(self.plugin, function), name=name, replace=replace)

    def theme(self, name: str, theme: Theme, *, replace: bool = False) -> None:
        """Add a theme that `terminal.theme` can name."""
        from ..contracts.screen import Theme

        self.provide(Theme, theme, name=name, replace=replace)

    def event(self, event: type[Event[Any]]) -> None:
        """Define an event, so that other plugins can handle it by name."""
        self._add("event", event.__name__, event)

    def settings[M: BaseModel](self, model: type[M]) -> M:
        """Declare the plugin's table of settings, and get its values. A run's own are in `ctx.settings`."""
        self._add("settings", self.plugin, model)
        self._instance.settings = table = self._settings.table(self.plugin, model)
        return table

    def settings_source(self, source: SettingsSource) -> None:
        """Add layers of settings from files of another format. `source(surroundings)` runs at each load and reload.

        They count in `ctx.settings`, but not in what `registry.settings` returned, which was before they were read.
        """
        self._add("settings source", self.plugin, source)

    def task(self, function: Callable[[Context], Awaitable[None]]) -> None:
        """Run an async function of `ctx` in the background, until the host closes or the plugin is reloaded."""
        self._add_unnamed("task", function)

    def on_close(self, function: Callable[[], object]) -> None:
        """Call a function, sync or async, when the host closes or the plugin is reloaded."""
        self._add_unnamed("clean-up", function)

    def _add(self, kind: str, name: str, value: object, replace: bool = False) -> None:
        self._instance.add(Registration(kind, name, self.plugin, value, replace))

    def _add_unnamed(self, kind: str, function: object) -> None:
        self._add(kind, f"{self.plugin}#{len(self._instance.registered):06}", function)
