"""The source of a small plugin, with a gate and a command. Any number of tools can follow it."""

SMALL = """
from hookhost import Registry, hookimpl
from hookhost.events import Deny, PreToolUse

@PreToolUse.on(tool="read")
def guard(event: PreToolUse) -> Deny | None:
    return Deny("Not that.") if "secret{number}" in event.input["file_path"] else None

@hookimpl
def register(registry: Registry) -> None:
    registry.command("command{number}", lambda arguments, ctx: arguments)
"""
TOOL = '''
    @registry.tool(effect="read")
    def {tool}(words: list[str], limit: int = 10) -> int:
        """Give number {number}."""
        return {number}
'''
