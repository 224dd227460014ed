"""A workflow as plain data: its shape, its steps' names and their types. A run keeps the plan that it began with."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Literal

from hookhost import ConfigError, Data, Tool, Workflow, WorkflowStep, did_you_mean

from .actions import Action, adapter_for

NO_TYPES = ("title", "description", "default", "examples")


class Node(Data):
    """A workflow's parts are its lines, and a line begins once the steps in `after` are done.

    A branch has one part for each condition, and one more if it has an `otherwise`.
    """

    kind: Literal["step", "workflow", "line", "parallel", "branch", "foreach", "dountil"]
    name: str = ""
    parts: tuple[Node, ...] = ()
    conditions: tuple[Node, ...] = ()
    after: tuple[str, ...] = ()
    limit: int = 1
    label: str = ""
    types: str = ""
    suspends: bool = False

    def steps(self, *, looped: bool = True) -> Iterator[Node]:
        """With conditions. Without `looped`, those inside loops are left out."""
        if self.kind == "step":
            yield self
        elif looped or self.kind not in ("foreach", "dountil"):
            for part in (*self.conditions, *self.parts):
                yield from part.steps(looped=looped)


class Program:
    """A workflow's plan, and the action behind each of its steps."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.actions: dict[str, Action] = {}
        self.tools: dict[str, Tool] = {}
        self.plan = self._workflow(workflow)
        self.input = adapter_for(workflow.input_type, workflow.name)
        self.digest = hashlib.sha256(self.plan.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]

    def _workflow(self, workflow: Workflow) -> Node:
        _ = workflow.input_type  # which refuses a workflow with no steps
        lines: list[tuple[tuple[str, ...], list[Node]]] = [((), [])]
        for stage in workflow.stages:
            if stage.kind == "after":
                earlier = [each.name for _, nodes in lines for node in nodes for each in node.steps(looped=False)]
                lines.append((self._earlier([part.name for part in stage.parts], earlier), []))
                continue
            conditions = tuple(map(self._condition, stage.conditions))
            parts = tuple(
                self._workflow(each) if isinstance(each, Workflow) else self._step(each) for each in stage.parts
            )
            if stage.kind == "parallel" and len({part.name for part in parts}) < len(parts):
                raise self._error("the parts of parallel need different names.")
            lines[-1][1].append(
                parts[0]
                if stage.kind == "then"
                else Node(kind=stage.kind, parts=parts, conditions=conditions, limit=stage.limit)
            )
        made = tuple(Node(kind="line", after=after, parts=tuple(nodes)) for after, nodes in lines)
        return Node(kind="workflow", name=workflow.name, parts=made)

    def _earlier(self, names: list[str], earlier: list[str]) -> tuple[str, ...]:
        for name in (name for name in names if name not in earlier):
            raise self._error(
                f"after names {name}, which is no earlier step outside a loop.{did_you_mean(name, earlier)}"
            )
        return tuple(names)

    def _step(self, step: WorkflowStep) -> Node:
        if step.name in self.actions:
            raise self._error(f'two steps are named {step.name}. Name one, as in step({step.name}, name="other").')
        if isinstance(tool := step.action, Tool) and self.tools.setdefault(tool.name, tool) is not tool:
            raise self._error(f"two different tools are named {tool.name}.")
        action = self.actions[step.name] = Action(step)
        return self._node(step.name, action)

    def _condition(self, step: WorkflowStep) -> Node:
        """Conditions are often lambdas, or used twice, so they are numbered."""
        name = f"{step.name} #{sum(each.decides for each in self.actions.values()) + 1}"
        action = self.actions[name] = Action(step, decides=True)
        return self._node(name, action, label=step.name)

    def _node(self, name: str, action: Action, label: str = "") -> Node:
        described = json.dumps([action.step.version, action.kind, _bare(action.schemas())], sort_keys=True)
        types = hashlib.sha256(described.encode()).hexdigest()[:16]
        return Node(kind="step", name=name, label=label or action.kind, types=types, suspends=bool(action.resume))

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(f"Workflow {self.workflow.name}: {problem}")


def changes(then: Node, now: Node) -> str:
    """How two plans differ, in words. Empty if they do not."""
    if then == now:
        return ""
    old, new = ({each.name: each for each in plan.steps()} for plan in (then, now))
    found = [f"{name} was removed" for name in old if name not in new]
    found += [f"{name} was added" for name in new if name not in old]
    found += [f"{name} has other types or another version" for name in old if new.get(name, old[name]) != old[name]]
    return ", ".join(found) or "they are joined in another way"


def _bare(schema: Any, key: str = "") -> Any:
    """Only the types. A docstring is none, and a default or the order of a set may differ in every process."""
    match schema:
        case dict() if key in ("properties", "$defs"):  # whose keys are the user's names
            return {name: _bare(value) for name, value in schema.items()}
        case dict():
            return {name: _bare(value, name) for name, value in schema.items() if name not in NO_TYPES}
        case list() if key in ("required", "enum", "anyOf", "oneOf"):
            return sorted(json.dumps(_bare(each), sort_keys=True) for each in schema)
        case list():
            return list(map(_bare, schema))
        case _:
            return schema
