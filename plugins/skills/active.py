"""What the skills in use change until the user's next message: rules, the model and its effort.

It is kept in the outermost run's state, so it holds in child runs, and after a resume from a deferred approval.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from hookhost import Context, ExtraRules, Placed
from hookhost.events import AddContext, PreModelCall, Rewrite, RunEnd, UserPromptSubmit

IN_USE, FOLDERS, PENDING = "in_use", "folders", "pending"
FORKS = "forks"  # the uses of forks in the background, by their sessions


class Use(TypedDict):
    """`run` is the session of the child run that loaded it, or None for the outermost."""

    name: str
    run: str | None
    allow: list[str]
    deny: list[str]
    model: str | None
    effort: str | None


def this_run(ctx: Context) -> str | None:
    return None if ctx.session_id == ctx.root.session_id else ctx.session_id


def in_use(ctx: Context) -> Sequence[Use]:
    uses: Sequence[Use] = ctx.root.state.get(IN_USE, ())
    return uses


def in_background(ctx: Context) -> list[Use]:
    """The forks that this run is, or is part of. Their rules outlast the user's next message, and hold only there."""
    forks = ctx.root.state.get(FORKS)
    uses: list[Use] = []
    while forks and ctx.parent:
        uses += filter(None, [forks.get(ctx.session_id)])
        ctx = ctx.parent
    return uses


def set_in_use(ctx: Context, uses: Sequence[Use]) -> None:
    if list(before := in_use(ctx)) == list(uses):
        return
    if any(use["deny"] for use in (*before, *uses)):
        ctx.refresh_prompt()  # a tool that is denied as a whole is withdrawn
    ctx.root.state[IN_USE] = list(uses)


def open_folder(ctx: Context, folder: Path) -> None:
    """For the rest of the session, since the skill's text stays and goes on pointing there."""
    if str(folder) not in (folders := ctx.root.state.setdefault(FOLDERS, [])):
        folders.append(str(folder))


def extra_rules(ctx: Context) -> ExtraRules | None:
    if not (state := ctx.root.state):
        return None
    uses: Sequence[Use] = [*state.get(IN_USE, ()), *in_background(ctx)]
    return ExtraRules(
        tuple(Placed(text=rule, place=f"allowed-tools of {use['name']}") for use in uses for rule in use["allow"]),
        tuple(Placed(text=rule, place=f"disallowed-tools of {use['name']}") for use in uses for rule in use["deny"]),
        tuple(map(Path, state.get(FOLDERS, ()))),
    )


@UserPromptSubmit.on
async def next_message(ctx: Context) -> AddContext | None:
    """What `/name` brings starts here, so that nothing of it is left if a gate refuses the prompt."""
    uses, text = ctx.scratch.pop(PENDING, ((), None))
    if this_run(ctx) is None:
        set_in_use(ctx, uses)
    elif uses:
        set_in_use(ctx, [*in_use(ctx), *uses])
    return text if isinstance(text, AddContext) else None


@RunEnd.on
def end_with_run(ctx: Context) -> None:
    if run := this_run(ctx):
        set_in_use(ctx, [use for use in in_use(ctx) if use["run"] != run])


@PreModelCall.on(when=in_use, role="rewriter")
async def override_model(ctx: Context) -> Rewrite | None:
    own = [use for use in in_use(ctx) if use["run"] == this_run(ctx)]
    changes = {key: value for use in own for key in ("model", "effort") if (value := use.get(key))}
    return Rewrite(verdict=None, **changes) if changes else None
