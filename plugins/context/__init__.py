"""What a request holds, and what it costs: `hookhost context` and `/context` show it, and its cache is kept warm."""

from hookhost import Data, Late, Registry, hookimpl

from .warming import stop_warming, warm_while_tools_run

__all__ = ["stop_warming", "warm_while_tools_run"]
HOOKHOST_API = 1


class Settings(Data):
    warm_cache: bool = True


@hookimpl
def register(registry: Registry) -> None:
    registry.settings(Settings)
    registry.cli_command("context", Late(__name__, "chart.context"))
    registry.command("context", Late(__name__, "chart.on_command"))
