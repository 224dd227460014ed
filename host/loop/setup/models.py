"""From a model's name to a model."""

import weakref

from ...concurrency import resolved
from ...contracts.model import Model
from ...errors import ConfigError, choices
from ...events import Notification
from ..state import RunState

MAX_ALIASES = 10


async def choose_model(run: RunState) -> Model:
    """The run's own choice comes first, then a flag's or variable's, then the session's, then a file's."""
    configured, source = run.settings["host"].model, run.generation.settings.source_of(("host", "model"))
    remembered = None if configured and not (source and source.folder) else run.projection.chosen_model
    choice = run.model_choice or remembered or configured
    try:
        model = await find_model(run, choice or "default")
    except ConfigError as error:
        if run.model_choice is None and source and choice == configured:
            raise ConfigError(f"{source.locate(('host', 'model'))}: {error}") from error
        if not _is_a_wish(run, choice):
            raise
        callers = run.parent.model_choice if run.parent else run.given_agent.model
        model = await find_model(run, run.usual_model or callers or remembered or configured or "default")
        await run.emit(Notification(message=f"{run.agent.name} runs on {model.name}. {error}", level="warning"))
    run.model_choice = model
    return model


def _is_a_wish(run: RunState, choice: str | Model | None) -> bool:
    """An agent's file from elsewhere says `sonnet`, whatever provider the user has."""
    agent, by_name = run.agent, run.parent or run.agent is not run.given_agent
    return bool(by_name) and agent.preset == "project" and choice is not None and choice == agent.model


async def find_model(run: RunState, choice: str | Model) -> Model:
    if not isinstance(choice, str) and _from_before_a_reload(run, choice):
        choice = choice.name
    if isinstance(choice, str):
        model = run.models.get(choice)
        if model is None or _from_before_a_reload(run, model):
            model = run.models[choice] = await _ask_providers(run, choice)
    else:
        model = choice
    if not (isinstance(getattr(model, "name", None), str) and hasattr(model, "respond")):
        raise ConfigError(f"{model!r} is not a model: it needs a `name` and `async def respond(request, emit)`.")
    run.models[model.name] = model
    return model


def _from_before_a_reload(run: RunState, model: Model) -> bool:
    """The plugin that made such a model may have closed."""
    provided = run.root.provided_models.get(id(model))
    return provided is not None and provided[1]() is not run.generation


async def _ask_providers(run: RunState, name: str) -> Model:
    providers, found = run.generation.registrations.active("provider"), name
    for _ in range(MAX_ALIASES):
        prefix = found.partition("/")[0]
        if (provider := providers.get(prefix) or providers.get("*")) is None:
            wanted = "No model is set" if found == "default" else f"No plugin provides the model {found}"
            raise ConfigError(f"{wanted}.{choices(prefix, providers) or ' Is the providers plugin disabled?'}")
        answer: str | Model = await resolved(provider.value(found, run.context_for(provider.plugin)))
        if not isinstance(answer, str):
            run.root.provided_models[id(answer)] = answer, weakref.ref(run.generation)
            return answer
        found = answer
    raise ConfigError(f"The aliases of the model {name} go round in a circle.")
