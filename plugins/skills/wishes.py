"""What a skill's front matter asks of the run, sorted into what can be honoured and what cannot."""

from typing import get_args

from hookhost import Agent, ConfigError, Context, Effort, RuleChecker, hook_problems, nearest

from .skill import SHELLS, Skill
from .template import counts_from_one

GENERAL_AGENT = "general-purpose"
_FIELDS = ("allowed-tools", "disallowed-tools", "disable-model-invocation", "user-invocable", "argument-hint")


class Wishes:
    """`notes` has a sentence for each thing that is not honoured. `refusal` says why it cannot be used at all."""

    def __init__(self, skill: Skill, ctx: Context) -> None:
        self._header, self._ctx = skill.header, ctx
        self.notes: list[str] = []
        self.refusal: str | None = None
        self.allow = self._rules("allowed-tools", restricts=False)
        self.deny = self._rules("disallowed-tools", restricts=True)
        self.model = None if (model := self._header.word("model")).casefold() in ("", "inherit") else model
        self.effort = self._choice("effort", get_args(Effort))
        self.agent = self._agent() if skill.forks else None
        self._choice("context", ("fork", "inline"))
        self._choice("shell", tuple(SHELLS))
        self.background = self._background()
        self._note_the_rest(skill)

    def _rules(self, field: str, *, restricts: bool) -> list[str]:
        check, usable = self._ctx.services(RuleChecker).get("default"), []
        for rule in self._header.items(field):
            problem = check(rule, restricts=restricts) if check else f"{rule} needs the permissions plugin."
            if problem is None:
                usable.append(rule)
            elif restricts:  # to go on without it would widen access
                self.refusal = f"{field}: {problem}"
            elif check:
                self.notes.append(f"{field}: {problem}")
        return usable

    def _choice(self, field: str, choices: tuple[str, ...]) -> str | None:
        word = self._header.word(field).casefold()
        if word and word not in choices:
            self.notes.append(f"{field}: {word} is not supported. Choose from: {', '.join(choices)}.")
        return word if word in choices else None

    def _agent(self) -> Agent | None:
        name = self._header.word("agent") or GENERAL_AGENT
        agent = None if name == GENERAL_AGENT else self._ctx.agents.get(name)
        if agent is None and name != GENERAL_AGENT:
            self.notes.append(f"agent: no plugin provides {name}, so the fork runs as a copy of the current agent.")
        return agent

    def _background(self) -> bool:
        try:
            return self._header.flag("background", True)
        except ConfigError as error:
            self.notes.append(str(error))
            return False

    def _note_the_rest(self, skill: Skill) -> None:
        header = self._header
        takes_arguments = skill.kind == "command" or "argument-hint" in header
        one_based = takes_arguments and not skill.examples and counts_from_one(skill.body)
        notes = {
            "tools: only an agent has this field. Use allowed-tools or disallowed-tools.": "tools" in header,
            "background: it has no effect without `context: fork`.": "background" in header and not skill.forks,
            "agent: it has no effect without `context: fork`.": "agent" in header and not skill.forks,
            "paths: it has no effect on a command.": "paths" in header and skill.kind == "command",
            "It has $1 but no $0, and $0 is the first argument.": one_based,
        }
        self.notes += hook_problems(header, self._ctx)
        self.notes += [note for note, applies in notes.items() if applies]
        for key in header.fields:
            if (
                len(key) > 10
                and (near := nearest(key, _FIELDS))
                and near not in header
                and abs(len(near) - len(key)) < 3
            ):
                self.notes.append(f"{key}: no field has this name. Did you mean {near}?")
