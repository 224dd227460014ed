"""The model, effort and mode chosen for a session. They are the host's state, so they follow the branch."""

import math
import time
from typing import TypedDict, get_args

from ...contracts.entries import StateEntry
from ...contracts.model import Effort
from ...contracts.permissions import PermissionMode
from ...contracts.services import run_hooks
from ...errors import ConfigError, choices
from ...events import ChoiceMade
from ...registry.api import service_kind
from ...registry.settings import pair_layers
from ..options import SHORTHANDS, own_settings
from ..scope import Scope
from ..state import RunState
from .models import find_model

EFFORTS = (*get_args(Effort), "default")


class Choices(TypedDict, total=False):
    model: str
    effort: str
    mode: str


def known_modes(scope: Scope) -> dict[str, PermissionMode]:
    """None without the plugin that applies them."""
    active = scope.generation.registrations.active(service_kind(PermissionMode))
    return {name: each.value for name, each in active.items()} if "permissions" in scope.settings else {}


def follow_choices(run: RunState) -> None:
    """Put the branch's choices in force, but for those that the run's own options or flags overrule."""
    settings, run.model_choice = run.unchosen = run.unchosen or (run.own_settings, run.model_choice)
    run.effort_choice = None
    if settings != run.own_settings:
        run.use_settings(settings)
    since = run.options.get("choices_since", math.inf)
    for name, made in run.projection.state.get("host", {}).items():
        if made["time"] >= since or not _is_given(run, name):
            _apply(run, name, made["value"])


async def checked(run: RunState, wanted: Choices) -> dict[str, str]:
    """Each choice by its proper name. If any is wrong or refused, none is made."""
    found: dict[str, str] = {}
    for name, value in wanted.items():
        text = str(value).strip()
        match name:
            case "model":
                found[name] = (await find_model(run, text)).name
                await run_hooks(run.context_for("host"), "PreModelSwitch", to_model=found[name], requested_model=text)
            case "effort":
                found[name] = _among(EFFORTS, text, "effort")
            case "mode":
                found[name] = _among(tuple(known_modes(run)), text, "permission mode")
            case _:
                known = sorted(Choices.__optional_keys__)
                raise ConfigError(f"A session has no choice of {name}.{choices(name, known)}")
    return found


async def make_choices(run: RunState, chosen: dict[str, str]) -> None:
    for name, value in chosen.items():
        before = {"before": run.settings["permissions"].mode} if name == "mode" else {}  # for a replay
        run.state_of("host")[name] = {"value": value, "time": time.time(), **before}
        _apply(run, name, value)
    await run.append(StateEntry, plugin="host", data=run.state_of("host"))
    await run.emit(ChoiceMade.model_validate(chosen))


def _among(known: tuple[str, ...], wanted: str, kind: str) -> str:
    for name in known:
        if name.casefold() == wanted.casefold():
            return name
    raise ConfigError(f"No {kind} is named {wanted[:100]}.{choices(wanted[:100], known)}")


def _apply(run: RunState, name: str, value: str) -> None:
    match name:
        case "model":
            run.model_choice = run.models.get(value, value)
        case "effort":
            run.effort_choice = value
        case "mode" if "permissions" in run.settings:
            run.use_settings(run.own_settings | {SHORTHANDS["mode"]: value})
            run.prompt_is_stale = True


def _is_given(run: RunState, name: str) -> bool:
    if name == "effort":
        return run.given_agent.effort is not None
    layers = [*run.generation.overrides, *pair_layers(own_settings(run.options), "")]
    path = ("host", "model") if name == "model" else ("permissions", "mode")
    return any(layer.holds(path) == 2 for layer in layers) or bool(run.options.get(name))
