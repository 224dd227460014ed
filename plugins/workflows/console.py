"""What the commands read and print."""

import json
import shlex
import sys
import time
from collections.abc import Sequence
from typing import Any

from hookhost import ConfigError, Context, Workflow, WorkflowResult, decode_text, expand_home, one_line, printable
from hookhost.events import Event, Notification, PluginFailed

from .agents import Answer
from .events import StepEnded
from .records import Standing
from .values import MAX_VALUE_BYTES

EXIT_STATUS = {"done": 0, "invalid": 2, "blocked": 3, "limit": 4, "suspended": 5, "waiting": 5}


def read_json(given: str | None) -> Any:
    if given is None:
        return None
    if given == "-" or given.startswith("@"):
        try:
            with sys.stdin.buffer if given == "-" else expand_home(given[1:]).open("rb") as file:
                content = file.read(MAX_VALUE_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"{given[1:]} cannot be read: {error.strerror}.") from None
        if len(content) > MAX_VALUE_BYTES:
            raise ConfigError(f"The value is over {MAX_VALUE_BYTES:,} bytes.")
        given = decode_text(content, given.removeprefix("@"))
    try:
        return json.loads(given)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The value is not JSON: {error}. Text needs its quotes, as in '\"hello\"'.") from None


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_event(event: Event[Any]) -> None:
    match event:
        case StepEnded():
            detail = f": {one_line(event.value, 200)}" if event.state == "failed" else ""
            say(f"[{event.run_id}] {event.step} {event.state}{detail}")
        case Notification() | PluginFailed():
            say(event.message)


def report(result: WorkflowResult, as_json: bool) -> int:
    if as_json:
        print(json.dumps(result.model_dump(mode="json")))
    elif result.status == "done":
        print(_shown(result.output))
    elif result.status == "suspended":
        for each in result.waiting:
            say(f"Waiting at {each.step}" + ("" if each.question is None else f": {_shown(each.question)}"))
            say(f"Go on with: hookhost workflow resume {result.id} --step {shlex.quote(each.step)} JSON")
    elif result.status == "ended":
        say(f"hookhost: {result.reason}")
    else:
        say(f"hookhost: {result.reason}\nTo try again from there: hookhost workflow resume {result.id}")
    return EXIT_STATUS.get(result.status, 1)


def report_answer(session: str, answer: Answer | None) -> int:
    if answer is None:
        print(session)
        return 0
    if answer.status == "done":
        print(_shown(answer.output))
    else:
        say(f"hookhost: {answer.reason}")
    return EXIT_STATUS.get(answer.status, 1)


def listing(ctx: Context, runs: Sequence[Standing], everything: bool) -> str:
    lines = [
        f"{one_line(name, 100)}  {one_line(each.description, 100)}" for name, each in ctx.services(Workflow).items()
    ]
    lines = lines or ["No plugin defines a workflow."]
    shown = [each for each in runs if everything or each.result.status != "done"]
    lines += [""] * bool(shown)
    for run in sorted(shown, key=lambda each: -each.header.time):
        result, began = run.result, time.strftime("%Y-%m-%d %H:%M", time.localtime(run.header.time))
        detail = result.reason or ", ".join(each.step for each in result.waiting)
        lines.append(f"{result.id}  {began}  {one_line(result.workflow, 100)}  {result.status}  {one_line(detail, 80)}")
    return "\n".join(line.rstrip() for line in lines)


def _shown(value: Any) -> str:
    return printable(value) if isinstance(value, str) else json.dumps(value)
