"""Prompts of the form `/name arguments`, which plugins answer."""

import contextlib
import inspect
import re
from pathlib import Path

from ...concurrency import resolved
from ...contracts.commands import Command
from ...contracts.messages import UserMessage
from ...errors import ConfigError, nearest
from ...events import PreCommand
from ...registry.registrations import Registration
from ..scope import Scope
from ..state import RunState


def known_commands(scope: Scope, *, described: bool = True) -> dict[str, Registration]:
    """One that was registered by name comes before one from a source. Describing a `Late` one imports it."""
    registrations = scope.generation.registrations
    found = {
        name: Registration("command", name, source.plugin, command)
        for source in registrations.active("command source").values()
        for name, command in source.value(scope.context_for(source.plugin)).items()
    }
    return found | {
        name: each._replace(value=Command(each.value, (described and inspect.getdoc(each.value)) or ""))
        for name, each in registrations.active("command").items()
    }


def find_command(run: RunState, prompt: str | None) -> tuple[Registration, str] | None:
    """A prompt that only looks like a command, such as one that starts with a path, is left as it is."""
    match = re.fullmatch(r"/([^\s/]+)(?:\s+(.*))?", prompt or "", re.DOTALL) if run.options.get("commands") else None
    if match is None:
        return None
    name, known = match[1], known_commands(run, described=False)
    if name in known:
        return known[name], (match[2] or "").rstrip()
    for source in run.generation.registrations.active("command source").values():
        with contextlib.suppress(KeyError):
            unlisted = source.value(run.context_for(source.plugin))[name]
            return Registration("command", name, source.plugin, unlisted), (match[2] or "").rstrip()
    if len(name) <= 100 and not Path("/", name).exists() and (near := nearest(name, known)):
        raise ConfigError(f"No command is named /{name}. Did you mean /{near}? To send it as text, put a space first.")
    return None


async def run_command(run: RunState, command: Registration, arguments: str) -> UserMessage | None:
    """Returns the prompt that the command makes, if it makes one."""
    await run.emit(PreCommand(name=command.name, arguments=arguments))
    prompt: str | UserMessage | None = await resolved(command.value.run(arguments, run.context_for(command.plugin)))
    return UserMessage(content=prompt) if isinstance(prompt, str) else prompt
