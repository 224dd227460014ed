"""Where a session stands: what a footer shows."""

from ..contracts.data import Data
from ..contracts.entries import MessageEntry, RunEntry
from ..contracts.messages import AssistantMessage, Usage
from ..contracts.model import Effort
from .result import Spent
from .setup.choices import known_modes
from .state import RunState


class SessionStatus(Data):
    """`model` is None if none can be had, as with no key. `modes` describes each mode that can be chosen.

    `usage` and `cost` are the whole session's: every branch, with children and summaries. `cost` is in US dollars, or
    None if a price is unknown, and `known_cost` is then the part that has one.
    """

    session_id: str
    agent: str
    model: str | None
    effort: Effort | None
    mode: str | None
    modes: dict[str, str]
    context_tokens: int
    window: int | None
    usage: Usage
    cost: float | None
    known_cost: float


def status_of(run: RunState) -> SessionStatus:
    spent, modes = session_spent(run), known_modes(run)
    model = getattr(run, "model", None) if isinstance(run.model_choice, str | None) else run.model_choice
    mode = run.settings["permissions"].mode if modes else ""
    return SessionStatus(
        session_id=run.session_id,
        agent=run.agent.name,
        model=getattr(model, "name", None),
        effort=run.effort,
        mode=next((name for name in modes if name.casefold() == mode.casefold()), mode or None),
        modes={name: each.description for name, each in modes.items()},
        context_tokens=run.projection.tokens(),
        window=getattr(model, "window", None),
        usage=spent.usage,
        cost=spent.cost,
        known_cost=spent.known_cost,
    )


def session_spent(run: RunState) -> Spent:
    """This run's spending, the total that the last run recorded, and the replies of any that was killed since."""
    total = Spent(usage=run.spent.usage, known_cost=run.spent.known_cost, all_priced=run.spent.all_priced)
    for entry in run.session.earlier():
        match entry:
            case MessageEntry(message=AssistantMessage() as reply):
                total.add(reply)
            case RunEntry():
                total.include(entry)
                break
    return total
