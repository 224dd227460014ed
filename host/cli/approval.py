"""Asking at a terminal: for approval, and the questions of plugins and tools."""

import asyncio
import json
import os
import sys

from ..contracts.printable import printable
from ..events import Allow, Answer, Deny, PermissionRequest, TrustRequest, UserQuestion


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(2)


class Keyboard:
    """Calls that run side by side take turns to ask."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    def is_asking(self) -> bool:
        return self._turn.locked()

    async def approve(self, request: PermissionRequest) -> Allow | Deny:
        asker = f"The subagent {request.subagent}: " if request.subagent else ""
        shown = f"\n{asker}{request.tool} needs approval. {request.reason}\n{described(request.input)}"
        answers = {"y": Allow("Approved at the terminal.")}
        offer = "[y] yes, once"
        if request.rules:
            answers["s"] = Allow("Approved for this session.", remember="session")
            answers["a"] = Allow("Approved for this project.", remember="always")
            offer += f"  [s] for this session, [a] always here: {', '.join(request.rules)}"
        typed = await self._ask(f"{shown}\n{offer}\n[n] no, or type what to do instead")
        if answer := answers.get({"yes": "y"}.get(typed.lower(), typed.lower())):
            return answer
        return Deny(
            "The user refused it." if typed.lower() in ("", "n", "no") else f"The user refused it, and said: {typed}"
        )

    def plugins(self, *, reloads: bool) -> list[object]:
        @UserQuestion.on(priority=-100)
        async def ask_question(event: UserQuestion) -> Answer | None:
            return await self._answer(event)

        @TrustRequest.on
        async def ask_for_trust(event: TrustRequest) -> Allow | Deny:
            typed = await self._ask(f"\n{event.review}", "Trust these changes? [y/N] ")
            return Allow() if typed.lower() in ("y", "yes") else Deny()

        return [ask_question, ask_for_trust] if reloads else [ask_question]

    async def _answer(self, event: UserQuestion) -> Answer | None:
        lines = ["", f"{event.header}: {event.question}" if event.header else event.question]
        labels = {str(number): label for number, label in enumerate(event.options, start=1)}
        meanings = {label: f": {text}" for label, text in zip(event.options, event.descriptions, strict=False) if text}
        lines += [f"  [{number}] {label}{meanings.get(label, '')}" for number, label in labels.items()]
        if labels:
            lines.append(f"Type {'one or more numbers' if event.multiple else 'a number'}, or an answer of your own")
        typed = await self._ask("\n".join(lines))
        chosen = dict.fromkeys(typed.replace(",", " ").split() if event.multiple else [typed])
        if chosen and chosen.keys() <= labels.keys():
            return Answer(", ".join(labels[number] for number in chosen))
        return Answer(typed) if typed else None

    async def _ask(self, text: str, prompt: str = "> ") -> str:
        async with self._turn:
            return await _read_line(printable(f"{text}\n{prompt}"))


def described(input: dict[str, object]) -> str:
    """All of the input, since what is not shown cannot be approved. An edit is shown as its old and new lines."""
    signs = {"old_string": "- ", "new_string": "+ ", "content": "+ "}
    lines = []
    for key, value in input.items():
        first, *rest = (value if isinstance(value, str) else json.dumps(value)).split("\n")
        lines += (
            [signs[key] + line for line in (first, *rest)]
            if key in signs
            else [f"{key}: {first}", *(f"  {each}" for each in rest)]
        )
    return "\n".join(f"    {line}" for line in lines)


async def _read_line(prompt: str) -> str:
    import termios

    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    termios.tcflush(0, termios.TCIFLUSH)  # keys typed before the question are no answer to it
    sys.stderr.write(prompt)
    sys.stderr.flush()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 4096).decode(errors="replace").strip()
