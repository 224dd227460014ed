"""A skill's text for one use. Its inline commands and `@file` mentions are tool calls, which pass every gate."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from hookhost import ConfigError, Context, Image, RunBlockedError, RunFailedError, Text, run_hooks

from .skill import SHELLS, Skill
from .template import Filler, mentions, pieces

MAX_MENTIONS = 50
# For these, status 1 is an answer: nothing matched, or something differs.
_ONE_IS_AN_ANSWER = re.compile(
    r"(?:^|[|;&\n])\s*(?:[ef]?grep|rg|find|diff|test|\[|git +(?:diff|grep))(?:\s[^|;&\n]*)?\Z"
)
_QUOTED_OR_REDIRECTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[<>]&|&>""")


def variables(skill: Skill, ctx: Context) -> dict[str, Callable[[], object]]:
    values: dict[str, Callable[[], object]] = {
        "SKILL_DIR": lambda: skill.folder,
        "PROJECT_DIR": lambda: ctx.project.root if ctx.project else ctx.cwd,
        "SESSION_ID": lambda: ctx.session_id,
        "EFFORT": lambda: skill.header.word("effort") or ctx.agent.effort or "",
    }
    if plugin := skill.source.plugin:
        values["PLUGIN_ROOT"] = lambda: skill.source.plugin_root
        if home := ctx.home:
            values["PLUGIN_DATA"] = lambda: _made(home / "plugin-data" / plugin)
    return {f"{prefix}_{name}": value for name, value in values.items() for prefix in ("CLAUDE", "HOOKHOST")}


async def render(skill: Skill, filler: Filler, ctx: Context, *, by_model: bool) -> str:
    # A guide to commands speaks of $ARGUMENTS in its prose too. Unless it says that it takes some, they follow it.
    takes = skill.kind == "command" or "argument-hint" in skill.header or "arguments" in skill.header
    prose = filler.text if takes or not skill.examples else filler.variables
    # Every command is filled in first, so that none runs if a later one cannot.
    with _naming(skill):
        parts = [
            (prose(text) + example, command and filler.command(command, powershell=skill.shell == "powershell"))
            for text, command, example in pieces(skill.body, skill.examples)
        ]
    return "".join([text + (await _output_of(each, skill, ctx, by_model) if each else "") for text, each in parts])


async def attachments(skill: Skill, filler: Filler, ctx: Context) -> list[Text | Image]:
    """A mention of something that is no file, such as `@alice`, is only text."""
    with _naming(skill):
        named = map(filler.path, dict.fromkeys(mentions(skill.body)))
        files = dict.fromkeys(filter(None, (_file(each, skill, ctx) for each in named)))
        if len(files) > MAX_MENTIONS:
            raise ConfigError(f"it attaches over {MAX_MENTIONS} files.")
    blocks: list[Text | Image] = []
    for file in files:
        result = await ctx.call_tool("read", {"file_path": str(file)}, ask=False)
        if result.is_error:
            ctx.notify(f"{skill.name} could not attach {file}. {result.text}", warning=True)
        heading = f"The file {file} is not attached. " if result.is_error else f"The file {file}:\n"
        blocks += [Text(text=heading + result.text), *(each for each in result.content if isinstance(each, Image))]
    return blocks


@contextlib.contextmanager
def _naming(skill: Skill) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{skill.name} was not used: {error}") from None


async def _output_of(command: str, skill: Skill, ctx: Context, by_model: bool) -> str:
    if not ctx.settings.inline_commands:
        return "[An inline command was not run: skills.inline_commands is off.]"
    if skill.shell not in SHELLS:
        raise ConfigError(f"{skill.name} was not used: its shell is {skill.shell}. Choose from: {', '.join(SHELLS)}.")
    call = {"tool_name": SHELLS[skill.shell], "tool_input": {"command": command}, "tool_use_id": os.urandom(8).hex()}
    about = {"command_name": skill.name, "command_source": skill.source.origin}
    try:
        await run_hooks(ctx, "PreSkillShellCommand", **call, **about, invoked_by="claude" if by_model else "user")
    except RunBlockedError as error:
        raise RunBlockedError(f"{skill.name} was not used, because a hook refused `{command}`. {error}") from None
    result = await ctx.call_tool(skill.shell, {"command": command}, ask=False)
    details = result.details if isinstance(result.details, dict) else {}
    is_answer = details.get("exit_code") == 1 and _ONE_IS_AN_ANSWER.search(_QUOTED_OR_REDIRECTED.sub("_", command))
    if not result.is_error or is_answer:
        return "" if details.get("bytes") == 0 else result.text.removeprefix("Exit code 1\n" if is_answer else "")
    why = " ".join(result.text.split())[:500]
    if details:
        raise RunFailedError(f"{skill.name} was not used, because `{command}` failed. {why}")
    raise RunBlockedError(
        f"{skill.name} was not used, because `{command}` may not run. {why} "
        "An inline command never asks: it needs an allow rule, or one in allowed-tools."
    )


def _file(written: str, skill: Skill, ctx: Context) -> Path | None:
    """In the working folder, or else beside the skill. The sentence's punctuation is no part of the name."""
    for name in filter(None, (written, written.rstrip(".,;:!?)\"'*"))):
        for path in (ctx.path(name), skill.folder / name):
            try:
                if path.is_file():
                    return path
            except OSError:  # too long to be a name
                return None
    return None


def _made(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
