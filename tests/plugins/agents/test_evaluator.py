import pytest

from hookhost import Agent, Host, LimitReachedError, RunFailedError, Until
from hookhost.testing import FakeModel
from support.streams import Call


def verdicts(*passed):
    return FakeModel([f'{{"passed": {str(each).lower()}, "feedback": "Too long."}}' for each in passed])


async def test_a_judge_in_its_own_context_sends_work_back_until_it_passes():
    writer, judge = FakeModel(["Draft one.", "Draft two."]), verdicts(False, True)
    async with Host() as host:
        result = await host.run(
            Agent(model=writer, until=Until(criteria="Short.", judge=Agent(model=judge))), "A poem."
        )
    assert result.output == "Draft two." and "Too long." in writer.calls[1].messages[-1].text
    (case,) = judge.calls[1].messages
    assert all(each in case.text for each in ("A poem.", "Short.", "Draft two.")) and "Draft one." not in case.text


@pytest.mark.parametrize(("judge", "error"), [((False, False), LimitReachedError), ((), RunFailedError)])
async def test_work_that_did_not_pass_is_never_done(judge, error):
    until = Until(judge=Agent(model=verdicts(*judge)), rounds=2)
    async with Host() as host:
        with pytest.raises(error):
            await host.run(Agent(model=FakeModel(["A.", "B.", "C."]), until=until), "Go.")


async def test_a_command_that_runs_out_of_time_has_not_passed():
    model = FakeModel(["A.", "B."])
    async with Host() as host:
        with pytest.raises(LimitReachedError):
            await host.run(Agent(model=model, until=Until(command="sleep 60", timeout=0.05, rounds=2)), "Go.")
    assert "was stopped after 0.05 s" in model.calls[1].messages[-1].text


def test_run_until_a_command_passes(cli, server):
    server.reply("Done, I think.", Call("write", {"file_path": "made", "content": ""}), "Done.", "No.", "No.")
    assert cli("run", "--until", "ls made", "--mode", "acceptEdits", "Go.").stdout == "Done.\n"
    assert "`ls made` exited with" in server.requests[1] and "No such file" in server.requests[1]
    assert "in 2 rounds" in cli("run", "--until", "false", "--rounds", "2", "Go.", status=4).stderr
