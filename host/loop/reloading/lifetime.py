"""Starts each loaded copy of a plugin, and closes it once no generation that is in use has it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from ...concurrency import is_own_failure, resolved
from ...errors import describe
from ...events import Event, HostShutdown, HostStart, PluginFailed, PluginLoaded
from ...registry.generation import Generation
from ...registry.instance import Instance
from ...registry.registrations import Registration
from ..scope import Scope


async def start_plugins(scope: Scope, names: Collection[str], *, first: bool) -> None:
    generation = scope.generation
    for plugin in generation.loaded:
        if plugin.name in names:
            await scope.emit(PluginLoaded(plugin=plugin.name, origin=plugin.origin, location=plugin.location))
    started = HostStart(plugins=tuple(plugin.name for plugin in generation.loaded))
    await (scope.emit(started) if first else _tell_only(scope, generation, names, started))
    for name in names:
        instance = generation.instances[name]
        for task in instance.of_kind("task"):
            instance.tasks.append(asyncio.create_task(_guarded(scope.emit, task, scope.context_for(name))))


async def retire(scope: Scope, generation: Generation, still_open: Collection[Generation]) -> None:
    """Close a generation that a reload has replaced."""
    own = _only_in(generation, still_open)
    await _tell_only(scope, generation, own, HostShutdown())
    await close_generation(scope.emit, generation, still_open)


async def close_generation(
    emit: Callable[[Event[Any]], Awaitable[object]], generation: Generation, still_open: Collection[Generation] = ()
) -> None:
    own = _only_in(generation, still_open).values()
    tasks = [task for instance in own for task in instance.tasks]
    for task in tasks:
        task.cancel()
    if tasks:  # one that swallows its cancellation must not hold up everything else
        await asyncio.wait(tasks, timeout=generation.host_settings.handler_deadline)
    for clean_up in reversed([each for instance in own for each in instance.of_kind("clean-up")]):
        await _guarded(emit, clean_up)
    generation.close(still_open)


def _only_in(generation: Generation, others: Collection[Generation]) -> Mapping[str, Instance]:
    shared = {instance for other in others for instance in other.instances.values()}
    return {name: instance for name, instance in generation.instances.items() if instance not in shared}


async def _tell_only(host: Scope, generation: Generation, names: Collection[str], event: Event[Any]) -> None:
    if chain := [each for each in generation.chains.get(type(event).__name__, ()) if each.plugin in names]:
        scope = Scope(host.runtime, {}, generation)
        scope.outlet.chains = {**generation.chains, type(event).__name__: chain}
        listeners = host.outlet.listeners
        scope.outlet.listeners = [lambda told: told is event or [listener(told) for listener in listeners]]
        await scope.emit(event)


async def _guarded(
    emit: Callable[[Event[Any]], Awaitable[object]], registration: Registration, *arguments: object
) -> None:
    try:
        await resolved(registration.value(*arguments))
    except BaseException as error:
        if not is_own_failure(error):
            raise
        message = f"A {registration.kind} of {registration.plugin} failed: {describe(error)}"
        await emit(PluginFailed(plugin=registration.plugin, message=message))
