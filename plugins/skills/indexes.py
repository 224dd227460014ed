"""What the model is told of the skills: all of them while they fit the budget, and past that, how to search them."""

import inspect
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path

from hookhost import (
    ConfigError,
    Context,
    SkillIndex,
    ToolError,
    did_you_mean,
    estimate_tokens,
    rank,
    touched_files,
)
from hookhost.events import AddContext, PostToolUse

from .library import SUBFOLDERS, Library
from .skill import Skill

REVEALED = "revealed"
MAX_FOUND = 8


class Descriptions(Mapping[str, str]):
    """Of the skills that the model may load. Each is read when it is reached, so an index pays only for what it shows.

    Those that wait for a file are left out unless they are `revealed`.
    """

    def __init__(self, library: Library, revealed: Container[str] = ()) -> None:
        self._library, self._revealed = library, revealed

    def __getitem__(self, name: str) -> str:
        if (skill := self._library.get(name)) is None or not self._holds(skill):
            raise KeyError(name)
        return skill.description

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in self._library if self._holds(each))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(self)

    def _holds(self, skill: Skill) -> bool:
        return skill.for_model and (not skill.waits or skill.name in self._revealed)


def line(name: str, description: str) -> str:
    return f"- {name}: {description}" if description else f"- {name}"


def _list_all(skills: Mapping[str, str], ctx: Context) -> str:
    advice = "When one of these skills fits the task, load it with the skill tool before you start:"
    return "\n".join([advice, *itertools.starmap(line, sorted(skills.items()))])


def _point_to_search(skills: Mapping[str, str], ctx: Context) -> str:
    advice = (
        "You have many skills: instructions for particular tasks, tools and file types. Before you start a task, "
        "look for one with skill_search, and load what fits with the skill tool."
    )
    return f"{advice} They are: {', '.join(sorted(skills))}." if _fit(skills, ctx.settings.budget // 4) else advice


def _fit(texts: Iterable[str], budget: int) -> bool:
    return all(total <= budget for total in itertools.accumulate(estimate_tokens(text) + 1 for text in texts))


CATALOGUE = SkillIndex(_list_all)
SEARCH = SkillIndex(_point_to_search, lambda query, skills, ctx: rank(query, skills, MAX_FOUND))


def index_name(ctx: Context) -> str:
    """The one that the settings choose, in any letter case. It may not exist."""
    wanted: str = ctx.settings.index
    if wanted.casefold() == "auto":
        return "catalogue" if _fit(itertools.starmap(line, resident(ctx).items()), ctx.settings.budget) else "search"
    return next((name for name in ctx.services(SkillIndex) if name.casefold() == wanted.casefold()), wanted)


def _index(ctx: Context) -> SkillIndex:
    name, known = index_name(ctx), ctx.services(SkillIndex)
    if name not in known:
        hint = did_you_mean(name, ["auto", *known]) or f" Choose from: auto, {', '.join(known)}."
        raise ConfigError(f"skills.index: no index is named {name!r}.{hint}")
    return known[name]


def can_search(ctx: Context) -> bool:
    """A wrong name is left for `section` to report, as wrong configuration."""
    return getattr(ctx.services(SkillIndex).get(index_name(ctx)), "search", None) is not None


def resident(ctx: Context) -> Descriptions:
    """Those that wait for a file are announced in a message instead, so that the prompt stays as it is."""
    return Descriptions(Library.of(ctx))


def offered(ctx: Context) -> Descriptions:
    return Descriptions(Library.of(ctx), ctx.state.get(REVEALED, ()))


async def section(ctx: Context) -> str | None:
    return await described(ctx) if "skill" in ctx.tools else None


async def described(ctx: Context) -> str | None:
    index, skills = _index(ctx), resident(ctx)
    text = index.describe(skills, ctx) if skills else None
    return await text if inspect.isawaitable(text) else text


async def skill_search(ctx: Context, query: str) -> str:
    """Find skills. query is a few keywords for the task."""
    skills = offered(ctx)
    if (search := _index(ctx).search) is None:
        raise ToolError("The skills are all listed in your instructions.")
    found = search(query, skills, ctx)
    names = await found if inspect.isawaitable(found) else found
    return "\n".join(line(name, skills[name]) for name in names if name in skills) or "No skill matches."


def takes_skills(ctx: Context) -> bool:
    """An agent with a list of its own tools gets skills only if that names `skill`."""
    return not ctx.aside and ("*" in ctx.agent.tools or "skill" in ctx.agent.tools)


@PostToolUse.on(when=takes_skills)
def reveal_for_paths(event: PostToolUse, ctx: Context) -> AddContext | None:
    """A skill with `paths`, or in a subfolder, is offered once a tool has touched a file that it is for."""
    if not (touched := touched_files(event, ctx)):
        return None
    seen = ctx.scratch.setdefault("looked at", set())  # this runs after every call, so each folder is looked at once
    unseen = [file for file in touched if file.rpartition("/")[0] not in seen]
    seen.update(file.rpartition("/")[0] for file in unseen)
    if not ((unseen and _enter_subfolders(unseen, ctx)) or "skill" in ctx.tools):
        return None
    waiting = [each for each in Library.of(ctx).conditional if each.name not in ctx.state.get(REVEALED, ())]
    if not (new := [each for each in waiting if each.is_for(touched)]):
        return None
    ctx.state.setdefault(REVEALED, []).extend(each.name for each in new)
    return AddContext(_list_all({each.name: each.description for each in new}, ctx), pinned=True)


def _enter_subfolders(files: list[str], ctx: Context) -> bool:
    """Whether one above these files has skills."""
    if not (project := ctx.project):
        return False
    above = dict.fromkeys(folder for file in files for folder in reversed(Path(file).parents))
    found = [
        str(each)
        for each in above
        if project.has_part(project.root / each) and not ctx.cwd.is_relative_to(project.root / each)
    ]
    if found and (new := [each for each in found if each not in ctx.root.state.get(SUBFOLDERS, ())]):
        ctx.root.state.setdefault(SUBFOLDERS, []).extend(new)
        ctx.shared_cache.pop("library", None)
        Library.of(ctx)  # so that its problems are reported
    if found and "skill" not in ctx.tools:
        ctx.refresh_prompt()
    return bool(found)
