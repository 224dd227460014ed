"""What the plugins that put instruction files, such as AGENTS.md, before the model have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ..loop.context import Context


class InstructionFilter(Protocol):
    """Whether the user wants an instruction file left out. It is asked before the file is read."""

    def __call__(self, path: Path, ctx: Context, /) -> bool: ...


def tag_instructions(path: Path, text: str) -> str:
    import html

    return f'<instructions from="{html.escape(str(path))}">\n{text}\n</instructions>'
