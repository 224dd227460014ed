"""Fires one event in a run that does nothing else."""

from typing import Any

from ..errors import ConfigError, choices
from ..events import Event
from ..events.dispatch import Outcome
from ..loop.assemble import select_tools
from ..loop.result import ERRORS, Halt
from ..loop.setup.models import choose_model
from ..loop.setup.opening import open_session
from ..loop.state import RunState


async def fire_alone[E: Event[Any]](run: RunState, event: E | type[E], fields: dict[str, Any]) -> Outcome[E]:
    await open_session(run)
    try:
        run.model = await choose_model(run)
        await select_tools(run)
        outcome = await run.dispatch(event if isinstance(event, Event) else _made(run, event, fields))
        await run.store_states()
        return outcome
    except Halt as halt:
        raise ERRORS.get(halt.ending.status, ConfigError)(halt.ending.reason) from None
    finally:
        await run.outlet.close()
        await run.session.writer.close()


def _made[E: Event[Any]](run: RunState, kind: type[E], fields: dict[str, Any]) -> E:
    """Fills in the fields that a test seldom cares about."""
    for name in fields.keys() - kind.model_fields.keys():
        raise ConfigError(f"{kind.__name__} has no field {name}.{choices(name, kind.model_fields)}")
    tool = run.find_tool(fields.get("tool", ""))
    usual: dict[str, Any] = {
        "call_id": "call_1",
        "input": {},
        "effect": tool.value.effect if tool else "execute",
        "owner": tool.plugin if tool else "agent",
        "agent": run.agent.name,
        "session_id": run.session_id,
        "turn": 1,
        **dict.fromkeys(["seconds", "depth", "continuations"], 0),
    }
    required = {name for name, field in kind.model_fields.items() if field.is_required()}
    if missing := sorted(required - fields.keys() - usual.keys()):
        raise ConfigError(f"To fire {kind.__name__}, also give {' and '.join(missing)}.")
    return kind(**{name: usual[name] for name in required & usual.keys()} | fields)
