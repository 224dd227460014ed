"""A plan as a tree for the terminal, and as a Mermaid flowchart. In both, a name stays text."""

import re
from dataclasses import dataclass, field

from .plan import Node

type Tree = tuple[str, list[Tree]]
End = tuple[str, str]  # a box that an arrow leaves, and the arrow's label


def as_tree(plan: Node) -> str:
    return "\n".join(_lines(_tree(plan)))


def _lines(tree: Tree) -> list[str]:
    text, children = tree
    lines = [" ".join(text.split())]
    for number, child in enumerate(children, start=1):
        first, *rest = _lines(child)
        joint, stem = ("└─ ", "   ") if number == len(children) else ("├─ ", "│  ")
        lines += [joint + first, *(stem + line for line in rest)]
    return lines


def _tree(node: Node) -> Tree:
    parts = list(map(_tree, node.parts))
    match node.kind:
        case "step":
            return _title(node), []
        case "workflow":
            return node.name, [*parts[0][1], *parts[1:]]
        case "line":
            return f"after {' and '.join(node.after)}", parts
        case "parallel":
            return "in parallel", parts
        case "branch":
            cases = [*(f"if {each.label}" for each in node.conditions), "otherwise"]
            return "branch", [(case, [part]) for case, part in zip(cases, parts, strict=False)]
        case "foreach":
            return f"for each item, {node.limit} at a time", parts
        case "dountil":
            return f"repeat until {node.conditions[0].label}", parts


def _title(step: Node) -> str:
    note = "can suspend" if step.suspends else step.label
    return step.name if note == "function" else f"{step.name} ({note})"


def as_mermaid(plan: Node) -> str:
    chart = Chart()
    chart.box("([", "end", "])", chart.draw(plan, [(chart.box("([", plan.name, "])", []), "")]))
    return "\n    ".join(["flowchart TD", *chart.lines])


@dataclass
class Chart:
    lines: list[str] = field(default_factory=list)
    boxes: int = 0
    steps: dict[str, str] = field(default_factory=dict)

    def box(self, opening: str, text: str, closing: str, ends: list[End]) -> str:
        self.boxes += 1
        escaped = re.sub(r"[^\w ,.()-]", lambda match: f"#{ord(match[0])};", text)
        self.lines.append(f'n{self.boxes}{opening}"{escaped}"{closing}')
        self.join(ends, id := f"n{self.boxes}")
        return id

    def join(self, ends: list[End], id: str) -> None:
        self.lines += [f"{source} -->{f'|{label}|' if label else ''} {id}" for source, label in ends]

    def draw(self, node: Node, ends: list[End]) -> list[End]:
        match node.kind:
            case "step":
                self.steps[node.name] = self.box("[", _title(node), "]", ends)
                return [(self.steps[node.name], "")]
            case "line":
                ends = [(self.steps[name], "") for name in node.after] or ends
                for part in node.parts:
                    ends = self.draw(part, ends)
                return ends
            case "workflow":
                last = [end for part in node.parts for end in self.draw(part, ends)]
                awaited = {self.steps[name] for part in node.parts if part.parts for name in part.after}
                return [end for end in last if end[0] not in awaited]
            case "parallel":
                return [end for part in node.parts for end in self.draw(part, ends)]
            case "branch":
                return self._branch(node, ends)
            case "foreach":
                return self.draw(node.parts[0], [(self.box("[/", "for each item", "/]", ends), "")])
            case "dountil":
                start = self.box("[/", "repeat", "/]", ends)
                question = self.box("{", node.conditions[0].label, "}", self.draw(node.parts[0], [(start, "")]))
                self.join([(question, "no")], start)
                return [(question, "yes")]

    def _branch(self, node: Node, ends: list[End]) -> list[End]:
        taken = []
        for condition, part in zip(node.conditions, node.parts, strict=False):
            question = self.steps[condition.name] = self.box("{", condition.label, "}", ends)
            taken += self.draw(part, [(question, "yes")])
            ends = [(question, "no")]
        return taken + (self.draw(node.parts[-1], ends) if len(node.parts) > len(node.conditions) else ends)
