"""`hookhost skills`"""

from collections.abc import Iterator

from rich.cells import cell_len

from hookhost import Context, did_you_mean, estimate_tokens, place

from .indexes import described, index_name, line, resident
from .library import KINDS, Library, definitions
from .skill import Skill

MAX_NAME = 40


async def skills(ctx: Context) -> str:
    """List skills and commands with their source and cost, and those that are not used, and why."""
    library, index, commands = Library.whole(ctx), index_name(ctx), ctx.commands
    lines = ["There are no skills or commands. Add one as .hookhost/skills/NAME/SKILL.md."]
    if library.skills:
        width = min(max(map(cell_len, ["name", *library.skills])), MAX_NAME)
        sources = max(len("source"), *(len(each.source.label) for each in library.skills.values()))
        lines = [f"{'name':{width}}  kind     {'source':{sources}}  listed  loaded  file"]
        for name, each in library.skills.items():
            listed = estimate_tokens(line(name, each.description)) if each.for_model else 0
            costs = f"{listed:6,}  {estimate_tokens(each.body):6,}"
            padded = name + " " * (width - cell_len(name))  # a Chinese character takes two columns
            lines.append(f"{padded}  {each.kind:7}  {each.source.label:{sources}}  {costs}  {place(each.path)}")
            if each.for_user and each not in getattr(commands[name].run, "args", ()):
                lines.append(f"    /{name} belongs to a plugin, so only the model can use this.")
            lines += [f"    {note}" for note in _remarks(each, library, ctx)]
        lines += ["", await _total(index, ctx)]
    if unused := list(_unused(library, ctx)):
        lines += ["", "Not used:", *(f"  {each}" for each in unused)]
    return "\n".join(lines)


def _remarks(skill: Skill, library: Library, ctx: Context) -> Iterator[str]:
    from .wishes import Wishes

    if skill.for_user and (aliases := [each for each in skill.aliases if library.by_any_name.get(each) is skill]):
        yield f"Also /{', /'.join(aliases)}."
    if not (skill.for_model and skill.for_user):
        yield f"{'Only the model' if skill.for_model else 'Only the user' if skill.for_user else 'Nobody'} can use it."
    if skill.waits:
        yield f"Offered once a tool touches {skill.waits}."
    wishes = Wishes(skill, ctx)
    if wishes.refusal:
        yield f"Cannot be used: {wishes.refusal}"
    yield from (f"Not honoured: {note}" for note in wishes.notes)


async def _total(index: str, ctx: Context) -> str:
    tokens = estimate_tokens(await described(ctx) or "")
    skills = f"{(count := len(resident(ctx))):,} skill{'s' * (count != 1)}"
    return f"Costs are in tokens. The {index} index puts {tokens:,} in every request, for {skills}."


def _unused(library: Library, ctx: Context) -> Iterator[str]:
    for loser, winner in library.shadowed:
        yield f"{place(loser.path)}: It is shadowed by {place(winner.path)}."
    yield from (f"{place(each.path)}: skills.overrides switches it off." for each in library.switched_off)
    yield from library.problems
    known = [*library.skills, *(each.name for each in library.switched_off)]
    for name in sorted(ctx.settings.overrides.keys() - set(known)):
        yield f"skills.overrides: No skill is named {name}.{did_you_mean(name, known)}"
    if (project := ctx.project) is None:
        return
    for name, kind in ((f"{top}/{kind}s", kind) for top in project.FOLDERS for kind in KINDS):
        folder = project.snapshot.under(name)
        for file in () if project.trusted else definitions(folder, kind):
            yield f"{place(folder.root / file)}: The project is not trusted. Run `hookhost trust`."
        for path in project.snapshot.outside:
            if f"{path}/".casefold().startswith(f"{name}/"):
                yield f"{place(project.root / path)}: It links out of the project."
