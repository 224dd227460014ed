"""What a hook's exit status and output mean."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from hookhost import one_line

from .declared import GUARD, STOPS, Hook
from .handlers import Output

PLAIN_TEXT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")
TAKES_PLAIN_TEXT = (*PLAIN_TEXT_IS_CONTEXT, "WorktreeCreate")
# A bell, a title or a notification, and nothing that can move the cursor or reach the clipboard.
_HARMLESS = re.compile(r"(\a|\x1b\](0|1|2|9|99|777);[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{0,4096}(\a|\x1b\\)){1,16}")
AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)  # "Deny" must not be ignored


class _Reply(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, defer_build=True)


class Behaviour(_Reply):
    behavior: Annotated[Literal["allow", "deny"], AnyCase]
    updated_input: dict[str, Any] | None = None
    updated_permissions: Any = None
    message: str | None = None
    interrupt: bool | None = None


class Specific(_Reply):
    additional_context: str | None = None
    permission_decision: Annotated[Literal["allow", "deny", "ask", "defer"] | None, AnyCase] = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    updated_tool_output: Any = None
    updated_mcp_tool_output: Any = Field(default=None, alias="updatedMCPToolOutput")
    decision: Behaviour | None = None
    retry: bool | None = None
    action: Annotated[Literal["accept", "decline", "cancel"] | None, AnyCase] = None
    content: dict[str, Any] | None = None
    worktree_path: str | None = None
    watch_paths: list[str] | None = None
    reload_skills: bool | None = None
    display_content: str | None = None
    initial_user_message: str | None = None
    session_title: str | None = None


class Reply(_Reply):
    goes_on: bool | None = Field(None, alias="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    terminal_sequence: str | None = None
    decision: Annotated[Literal["approve", "block", "allow", "deny"] | None, AnyCase] = None
    reason: str | None = None
    hook_specific_output: Specific | None = None


@dataclass
class Answer:
    """`block` is why the hook objects, and `halt` why it ends the run. `notices` and `warnings` are for the user.

    `printed` is the output of a hook that succeeded, if that is not JSON. `sequence` is for the terminal.
    """

    hook: Hook
    block: str | None = None
    halt: str | None = None
    context: str = ""
    printed: str = ""
    sequence: str = ""
    specific: Specific = field(default_factory=Specific)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def no_answer(hook: Hook, why: str) -> Answer:
    """Here we differ from Claude: a guard that has not said yes has said no."""
    problem = f"The {hook} {why}"
    return Answer(hook, problem if hook.event == GUARD or _blocks_on_failure(hook) else None, warnings=[problem])


def interpret(hook: Hook, output: Output) -> Answer:
    answer = Answer(hook)
    reply, problem = _parse(output.out)
    if reply:
        _take(reply, answer)
    elif output.status == 0 and hook.event in TAKES_PLAIN_TEXT and not (problem and output.out.endswith("}")):
        answer.printed, problem = output.out, None
        answer.context = output.out if hook.event in PLAIN_TEXT_IS_CONTEXT else ""
    if output.status == 2 or answer.block == "":
        answer.block = answer.block or output.errors or f"The {hook} objects, and gives no reason."
    if output.status != 2 and (problem or (output.status and not reply)):
        why = problem or f"failed with status {output.status}. {one_line(output.errors, 500)}"
        answer.warnings.append(f"The {hook} {why}".strip())
        if _blocks_on_failure(hook):
            answer.block = answer.block or answer.warnings[-1]
    return answer


def joined(texts: Iterable[str | None]) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _parse(text: str) -> tuple[Reply | None, str | None]:
    """The reply, and what is wrong with it. A wrong field loses no other, since one of those may be a denial."""
    if not text.startswith("{"):
        return None, None
    try:
        values = json.loads(text)
    except ValueError, RecursionError:
        return None, "printed what is not valid JSON."
    problem = None
    while True:
        try:
            return Reply.model_validate(values), problem
        except ValidationError as error:
            wrong = error.errors()[0]
            keys = [str(key) for key in wrong["loc"][:2]]
            problem = problem or f"printed JSON with a wrong {'.'.join(keys)}, which is ignored: {wrong['msg']}."
            del (values[keys[0]] if keys[1:] else values)[keys[-1]]


def _take(reply: Reply, answer: Answer) -> None:
    hook, specific = answer.hook, reply.hook_specific_output or Specific()
    answer.specific, answer.context = specific, specific.additional_context or ""
    answer.notices += filter(None, [reply.system_message])
    if reply.goes_on is False:
        answer.halt = reply.stop_reason or f"The {hook} ended the run."
    if reply.decision in ("block", "deny") or specific.permission_decision == "deny":
        reason = specific.permission_decision_reason or reply.reason
        # Many hooks put their reason only in systemMessage or on standard error.
        answer.block = reason or reply.system_message or ""
    elif reply.decision and specific.permission_decision is None:
        specific.permission_decision, specific.permission_decision_reason = "allow", reply.reason
    if _HARMLESS.fullmatch(sequence := reply.terminal_sequence or ""):
        answer.sequence = sequence
    elif sequence:
        answer.warnings.append(f"The {hook} gave a terminalSequence that is no bell, title or notification.")


def _blocks_on_failure(hook: Hook) -> bool:
    blocks = hook.handler.on_failure == "block" or hook.event == "WorktreeCreate"
    return blocks and hook.event not in STOPS and not hook.in_background
