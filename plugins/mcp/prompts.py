"""A server's prompts, as the commands `/mcp__server__prompt arguments`."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from hookhost import Command, ConfigError, Context, RunFailedError, ToolError, UserMessage, choices, one_line, printable

from .connection import Connection
from .pool import Pool

if TYPE_CHECKING:
    from mcp import types


class Prompts(dict[str, Command]):
    """Lists the prompts of the servers that are up. Any other is looked for once its command runs."""

    def __init__(self, ctx: Context) -> None:
        for connection in Pool.of(ctx).connections.values():
            self.update({name: each._replace(run=_by_name(name)) for name, each in connection.offer.prompts.items()})

    def __missing__(self, name: str) -> Command:
        if not name.startswith("mcp__"):
            raise KeyError(name)
        return Command(_by_name(name))


def _by_name(name: str) -> Callable[[str, Context], Awaitable[Any]]:
    """Two runs may each have a server of one name, so the run that gets the command decides which is meant."""

    async def run(arguments: str, ctx: Context) -> Any:
        connection = Pool.of(ctx).find(name.split("__")[1], ctx)
        try:
            await connection.ready()
            if (command := connection.offer.prompts.get(name)) is None:
                raise ConfigError(f"No command is named /{name}.{choices(name, connection.offer.prompts)}")
            return await cast(Awaitable[Any], command.run(arguments, ctx))
        except ToolError as error:
            raise RunFailedError(str(error)) from None

    return run


def command_for(prompt: types.Prompt, connection: Connection) -> Command:
    wanted, hide = prompt.arguments or [], connection.entry.secrets.from_result
    hint = " ".join(f"<{each.name}>" if each.required else f"[{each.name}]" for each in wanted)

    async def run(arguments: str, ctx: Context) -> UserMessage:
        from .content import blocks

        given = _named(arguments, [each.name for each in wanted])
        if missing := [each.name for each in wanted if each.required and each.name not in given]:
            raise ConfigError(f"The prompt lacks {', '.join(missing)}. Its arguments are: {hint}")
        result = await connection.request(ctx, lambda client: client.get_prompt(prompt.name, given))
        if not (content := await blocks([message.content for message in result.messages], hide)):
            raise ConfigError(f"The MCP server {connection.entry.name} gave an empty prompt.")
        return UserMessage(content=tuple(content))

    return Command(run, printable(one_line(hide(prompt.description or ""), 200)), printable(one_line(hint, 200)))


def _named(text: str, names: Sequence[str]) -> dict[str, str]:
    """Words fill the arguments in order, and the last takes all that are left. `name=value` fills that one."""
    if text and not names:
        raise ConfigError("This prompt takes no arguments.")
    try:
        words = shlex.split(text)
    except ValueError:  # an apostrophe
        words = text.split()
    if len(names) == 1 and len(words) > 1 and not text.startswith(f"{names[0]}="):
        return {names[0]: text}
    given = dict(word.split("=", 1) for word in words if "=" in word and word.partition("=")[0] in names)
    rest = [word for word in words if "=" not in word or word.partition("=")[0] not in names]
    free = [name for name in names if name not in given]
    if rest and not free:
        raise ConfigError("Put a value that holds spaces in quotes.")
    if len(rest) > len(free):
        rest[len(free) - 1 :] = [" ".join(rest[len(free) - 1 :])]
    return given | dict(zip(free, rest, strict=False))
