"""Using a skill: by the model's `skill` tool, or by `/name arguments`."""

import asyncio
import dataclasses
import html
from typing import NamedTuple, cast

from hookhost import (
    ConfigError,
    Context,
    Delegator,
    Effort,
    Image,
    Text,
    ToolError,
    ToolResult,
    UserMessage,
    did_you_mean,
    estimate_tokens,
    place,
)
from hookhost.events import AddContext, SkillLoaded

from .active import FORKS, PENDING, Use, in_background, in_use, open_folder, set_in_use, this_run
from .indexes import offered
from .library import Library
from .render import attachments, render, variables
from .skill import Skill
from .template import Filler
from .wishes import Wishes

PINNED_SHARE = 1 / 3  # of the window, so that a compaction can always make room
USUAL_WINDOW = 200_000


class Loaded(NamedTuple):
    """A skill's `instructions` are a message of their own, which can be pinned. `content` goes with the request."""

    content: list[Text | Image]
    instructions: AddContext | None = None
    use: Use | None = None


async def skill(ctx: Context, skill: str, args: str = "") -> ToolResult:
    """Load a skill's instructions, by its name. args is what the skill should work on, if it takes anything."""
    library = Library.of(ctx)
    if (found := library.get(skill)) is None:
        # Only the listed name is taken, so that a rule such as Skill(deploy) cannot be passed by another.
        other = library.by_any_name.get(skill.removeprefix("/"))
        raise ToolError(f"No skill is named {skill}.{did_you_mean(other.name if other else skill, offered(ctx))}")
    if not found.for_model:
        raise ToolError(f"Only the user can start {skill}, by typing /{skill}.")
    if skill not in offered(ctx):
        raise ToolError(f"{skill} is only for work on {found.waits}. Read such a file first.")
    async with ctx.scratch.setdefault("loading", asyncio.Lock()):  # calls that only read run side by side
        loaded = await _load(found, args, ctx, by_model=True)
        if loaded.use:
            set_in_use(ctx, [*(use for use in in_use(ctx) if use != loaded.use), loaded.use])
        if loaded.instructions:
            await ctx.add_context(loaded.instructions.text, pinned=loaded.instructions.pinned)
    return ToolResult(content=loaded.content, details={"name": found.name, "path": str(found.path)})


async def as_prompt(skill: Skill, arguments: str, ctx: Context) -> UserMessage:
    loaded = await _load(skill, arguments, ctx, by_model=False)
    ctx.scratch[PENDING] = [loaded.use] if loaded.use else [], loaded.instructions
    return UserMessage(content=loaded.content)


def preloaded(ctx: Context) -> str:
    """The text of the skills that the agent names. Their commands do not run, and their fields have no effect."""
    library, texts = Library.of(ctx), []
    for name in ctx.agent.skills:
        if found := library.by_any_name.get(name):
            texts.append(_framed(found, Filler("", (), variables(found, ctx)).variables(found.body)))
        else:
            ctx.notify(
                f"Agent {ctx.agent.name}: no skill is named {name}.{did_you_mean(name, library.skills)}", warning=True
            )
    return "\n\n".join(texts)


async def _load(skill: Skill, arguments: str, ctx: Context, *, by_model: bool) -> Loaded:
    wishes = Wishes(skill, ctx)
    if wishes.refusal:
        raise ConfigError(f"{place(skill.path)}: {wishes.refusal}")
    use = await _use_of(skill, wishes, ctx)
    for note in wishes.notes:
        ctx.notify(f"{place(skill.path)}: {note}", warning=True)
    if skill.kind == "skill" and (skill.folder / skill.path.name).is_file():  # its link may lead elsewhere by now
        open_folder(ctx, skill.folder)

    filler, before = Filler(arguments, skill.header.items("arguments"), variables(skill, ctx)), in_use(ctx)
    forked = [*ctx.root.scratch.get("forks", ()), *(each["name"] for each in in_background(ctx))]
    forks = skill.forks and skill.name not in forked  # its own fork must not fork again
    # Its inline commands and its fork count its rules. One that the user typed ends those of earlier skills.
    set_in_use(ctx, [*(before if by_model else ()), use])
    try:
        body = await render(skill, filler, ctx, by_model=by_model) or skill.description
        files = await attachments(skill, filler, ctx)
        await _announce(skill, ctx, by_model=by_model)
        given = f"\n\nARGUMENTS: {arguments}" if arguments else ""
        task = (_framed(skill, body) if skill.kind == "skill" else body) + ("" if filler.took_arguments else given)
        if forks:
            task = "\n\n".join([task, *(each.text for each in files if isinstance(each, Text))])
            news = await _fork(skill, task, use, wishes, ctx)
            return Loaded([Text(text=f"The skill {skill.name} went to a separate agent.{given}\n\n{news}")])
    finally:
        set_in_use(ctx, [each for each in in_use(ctx) if each is not use] if by_model else before)
    if skill.kind == "command":
        return Loaded([Text(text=task), *files], None, use)
    instructions = _instructions(skill, _framed(skill, body), ctx)
    lead = f"Use the skill {skill.name}. Its instructions {'follow' if instructions else 'are above'}."
    return Loaded([Text(text=lead + given), *files], instructions, use)


async def _use_of(skill: Skill, wishes: Wishes, ctx: Context) -> Use:
    model, filler = wishes.model, Filler("", (), variables(skill, ctx))
    if model:
        try:
            await ctx.find_model(model)
        except ConfigError as error:
            wishes.notes.append(f"model: {model} cannot be used, so the model stays as it is. {error}")
            model = None
    allow, deny = ([filler.variables(rule) for rule in rules] for rules in (wishes.allow, wishes.deny))
    return Use(name=skill.name, run=this_run(ctx), allow=allow, deny=deny, model=model, effort=wishes.effort)


async def _announce(skill: Skill, ctx: Context, *, by_model: bool) -> None:
    await ctx.emit(
        SkillLoaded(
            name=skill.name,
            kind=skill.kind,
            path=str(skill.path),
            source=skill.source.label,
            invoked_by="model" if by_model else "user",
            fields=dict(skill.header.fields),
        )
    )


def _framed(skill: Skill, body: str) -> str:
    folder = f"Relative paths in this skill start at {skill.folder}"
    return f'<skill name="{html.escape(skill.name)}">\n{folder}\n\n{body}\n</skill>'


def _instructions(skill: Skill, text: str, ctx: Context) -> AddContext | None:
    """None if the model has this very text already."""
    added = [each for each in ctx.messages if isinstance(each, UserMessage) and each.source == ctx.plugin]
    if any(each.text == text for each in added):
        return None
    room = int((ctx.window or USUAL_WINDOW) * PINNED_SHARE)
    fits = estimate_tokens(each for each in added if each.pinned) + estimate_tokens(text) <= room
    if not fits:
        ctx.notify(f"Skills fill over {room:,} tokens, so a compaction may summarise {skill.name}.", warning=True)
    return AddContext(text, pinned=fits)


async def _fork(skill: Skill, task: str, use: Use, wishes: Wishes, ctx: Context) -> str:
    agent = wishes.agent or dataclasses.replace(
        ctx.agent, name=skill.name, model=None, output_type=None, stop_at=(), handoffs=(), until=None
    )
    effort = cast(Effort | None, use["effort"]) or agent.effort
    agent = dataclasses.replace(agent, model=use["model"] or agent.model, effort=effort)
    delegate = ctx.services(Delegator).get("default")
    if delegate and wishes.background and ctx.interactive:
        started = await delegate(agent, task, ctx, background=True)
        ctx.root.state.setdefault(FORKS, {})[started.details["session_id"]] = use
        return started.text
    forks = ctx.root.scratch.setdefault("forks", [])
    forks.append(skill.name)
    try:
        if wishes.agent and delegate:
            return f"Its report:\n{(await delegate(agent, task, ctx)).text}"
        return f"Its report:\n{(await ctx.run_agent(agent, task)).output}"
    finally:
        forks.remove(skill.name)
