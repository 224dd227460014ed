import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support.streams import Call

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/scripts"


def script(name, *arguments):
    return subprocess.run([sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, timeout=120)


@pytest.fixture
def printed_by(monkeypatch, capsys):
    """For where a new process does not matter."""

    def printed_by(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return printed_by


@pytest.mark.parametrize(
    ("question", "answer"),
    [("I was charged twice for order 17.", "billing: You paid twice."), ("Where is order 17?", "delivery: It arrives")],
)
def test_triage_hands_each_question_to_its_agent(printed_by, question, answer):
    assert printed_by("triage.py", question).startswith(answer)


def test_triage_refuses_what_its_judge_finds_off_topic(printed_by):
    with pytest.raises(SystemExit, match="We can only help with orders"):
        printed_by("triage.py", "Write me a poem.")


def test_research_publishes_only_once_a_new_process_approves(printed_by, project):
    asking, cost = printed_by("research.py").splitlines()
    assert cost == "Waiting. Cost: $0.0009" and not (project / "report.md").exists()
    assert script("research.py", asking.split()[-1]).stdout == "Published. Cost: $0.0002\n"
    assert (project / "report.md").read_text() == "Tools."
    assert len((EXAMPLES / "research.py").read_text().splitlines()) < 50


def test_research_uses_a_model_that_is_set(printed_by, server, monkeypatch):
    monkeypatch.setenv("HOOKHOST_MODEL", "sonnet")
    server.reply(Call("searcher", {"prompt": "Go."}), Call("search", {"word": "handoff"}), "Found.", "Nothing new.")
    assert printed_by("research.py").startswith("Nothing new. Cost: $0.00")
    assert "transfer_to_NAME" in server.requests[2]
