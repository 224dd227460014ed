"""Takes in what the user sends."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from ...contracts.images import MAX_IMAGES, Image
from ...contracts.messages import UserMessage
from ...errors import ConfigError
from ...events import UserPromptSubmit
from ..execute import abandon_calls
from ..state import RunState


async def submit(run: RunState, message: UserMessage) -> None:
    """Store a prompt, once its handlers have passed it."""
    images = tuple(block for block in message.content if isinstance(block, Image))
    outcome = await run.dispatch(UserPromptSubmit(prompt=message.text, images=images))
    prompt = run.outlet.passed(outcome)
    await abandon_calls(run)
    if outcome.rewritten_by:
        message = UserMessage(content=(*prompt.images, prompt.prompt), pinned=message.pinned)
    await run.record(message)
    await run.add_context(outcome)


async def load_images(given: Sequence[Image | str | Path]) -> list[Image]:
    if isinstance(given, str):
        raise ConfigError("Give images as a list.")
    if len(given) > MAX_IMAGES:
        raise ConfigError(f"A prompt may have {MAX_IMAGES} images, and this one has {len(given):,}.")
    try:
        return [
            await (
                asyncio.to_thread(each.checked) if isinstance(each, Image) else asyncio.to_thread(Image.from_file, each)
            )
            for each in given
        ]
    except ValueError as error:
        raise ConfigError(f"images: {error}.") from error
