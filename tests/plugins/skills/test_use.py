"""Loading a skill, and what its front matter changes."""

import asyncio

import pytest

from hookhost import Agent, ConfigError, Host, RunBlockedError, hookimpl
from hookhost.events import CacheBreak, Deny, SkillLoaded, UserPromptSubmit
from hookhost.testing import FakeModel, call
from support import of_type, write_files
from support.rules import extends
from support.streams import Call

LOAD = call("skill", skill="pdf")
TOUCH = call("bash", command="touch made")


@pytest.fixture
def pdf(home):
    def pdf(fields="", body="RULE-7"):
        write_files(home, {"skills/pdf/SKILL.md": f"---\ndescription: For PDFs.\n{fields}\n---\n{body}"})

    return pdf


async def test_the_model_loads_a_body_once(go, pdf, home):
    pdf()
    run = await go("Go.", LOAD, call("skill", skill="pdf", args="a.pdf"))
    (body,) = [each for each in run.sent if "RULE-7" in each]
    assert str(home / "skills/pdf") in body
    assert run.results[1] == "Use the skill pdf. Its instructions are above.\n\nARGUMENTS: a.pdf"
    event = of_type(run.events, SkillLoaded)[0]
    assert (event.name, event.source, event.invoked_by) == ("pdf", "user", "model")


@pytest.mark.parametrize("prompt", ["/pdf a.pdf", "/pdf-tools a.pdf"])
async def test_a_skill_is_reached_by_its_folder_and_by_its_name(go, pdf, prompt):
    pdf("name: pdf-tools")
    request, body = (await go(prompt)).sent
    assert (request.endswith("ARGUMENTS: a.pdf"), "RULE-7" in body) == (True, True)


@pytest.mark.parametrize("start", [("/pdf",), ("Go.", LOAD)])
async def test_a_loaded_skill_survives_compaction(go, pdf, start):
    pdf(body="RULE-7 holds.")  # the name alone would be carried over as an identifier
    session = (await go(*start, "Chatter. " * 500)).session
    await go("More.", session=session)
    await go("/compact", "A summary.", session=session, settings={"compaction.keep_turns": 0})
    sent = "".join((await go("And?", session=session)).sent)
    assert ("RULE-7 holds." in sent, "A summary." in sent, "Chatter." in sent) == (True, True, False)


async def test_skills_never_pin_so_much_that_compaction_has_no_room(go, pdf):
    pdf(body="word " * 4000)
    run = await go("/pdf", window=10_000)
    assert not run.calls[0].messages[1].pinned
    assert "may summarise pdf" in run.warnings[0]


async def test_who_may_invoke(go, pdf):
    pdf("disable-model-invocation: true")
    run = await go("Go.", LOAD, tools=["skill"])
    assert ("pdf" in run.calls[0].system, run.results) == (False, ["Only the user can start pdf, by typing /pdf."])
    assert "RULE-7" in (await go("/pdf")).sent[1]
    pdf("user-invocable: no")
    assert (await go("/pdf")).sent == ["/pdf"]
    assert "RULE-7" in (await go("Go.", LOAD)).sent[-1]


async def test_a_rule_against_a_skill_holds_for_its_other_name_too(go, pdf):
    pdf("name: pdf-tools")
    run = await go("Go.", LOAD, call("skill", skill="pdf-tools"), deny=["Skill(pdf *)"])
    assert ("Denied" in run.results[0], "Did you mean pdf?" in run.results[1]) == (True, True)
    assert "RULE-7" not in "".join(run.sent)


async def test_a_refused_prompt_leaves_nothing_of_its_skill(go, pdf):
    pdf("allowed-tools: Bash")
    session = (await go("Hi.")).session
    with pytest.raises(RunBlockedError):
        await go("/pdf", session=session, plugins=[UserPromptSubmit.on(lambda: Deny("No."))])
    assert (await go("Again.", session=session)).sent == ["Hi.", "Done.", "Again."]


@pytest.mark.parametrize("start", [("/pdf",), ("Go.", LOAD)])
async def test_allowed_tools_last_until_the_next_user_message(go, pdf, start):
    pdf("allowed-tools: Bash(touch *)")
    first = await go(*start, TOUCH)
    assert first.results[-1] == "(No output.)"
    assert "Denied" in (await go("Again.", TOUCH, session=first.session)).results[-1]


async def test_a_queued_message_ends_a_grant_too(pdf, home, project):
    pdf("allowed-tools: Bash(touch *)")
    async with Host(home=home) as host:
        run = host.start(Agent(model=FakeModel([LOAD, "Done.", TOUCH, "Done."]), tools=["*"]), "Go.")
        run.follow_up("Now touch it.")
        assert len((await run).denied) == 1


async def test_rules_hold_after_a_deferred_approval(go, pdf, project):
    pdf("allowed-tools: Bash(touch *)")
    first = await go("/pdf", [call("bash", command="mkdir new"), TOUCH], settings={"host.unanswered": "defer"})
    assert first.status == "waiting"
    await go(None, session=first.session, allow=["Bash(mkdir *)"])
    assert (project / "made").exists()


@pytest.mark.parametrize("options", [{"deny": ["Bash(touch *)"]}, {"ask": ["Bash(touch *)"]}, {"mode": "plan"}])
async def test_a_grant_never_beats_a_rule_or_plan_mode(go, pdf, project, options):
    pdf("allowed-tools: Bash")
    run = await go("Go.", LOAD, TOUCH, **options)
    assert ("RULE-7" in "".join(run.sent), "Denied" in run.results[1]) == (True, True)
    assert not (project / "made").exists()


async def test_an_abandoned_skill_grants_nothing(go, pdf):
    pdf("allowed-tools: Bash(touch *)", "!`cat absent`")
    run = await go("Go.", LOAD, TOUCH)
    assert ("was not used" in run.results[0], "Denied" in run.results[1]) == (True, True)


async def test_disallowed_tools_are_withdrawn_until_the_next_user_message(go, pdf):
    pdf("disallowed-tools: Write, Bash(touch *)")
    write = call("write", file_path="a", content="")
    first = await go("Go.", LOAD, [TOUCH, write], mode="bypassPermissions")
    assert all("disallowed-tools of pdf" in each for each in first.results[1:])
    second = await go("Again.", [TOUCH, write], session=first.session, mode="bypassPermissions")
    assert not any("Denied" in each or "no longer" in each for each in second.results[-2:])


async def test_a_restriction_that_cannot_be_applied_refuses_the_skill(go, pdf):
    pdf("disallowed-tools: Bash()")
    with pytest.raises(ConfigError, match=r"disallowed-tools: 'Bash\(\)' is not a rule"):
        await go("/pdf")


async def test_a_skills_own_folder_is_readable_but_no_more(go, pdf, home):
    pdf()
    write_files(home, {"skills/pdf/more.txt": "MORE", "private.txt": "PRIVATE"})
    (home / "skills/pdf/link").symlink_to(home / "private.txt")
    reads = [call("read", file_path=str(home / "skills/pdf" / name)) for name in ("more.txt", "link")]
    write = call("write", file_path=str(home / "skills/pdf/more.txt"), content="")
    session = (await go("/pdf")).session
    more, *others = (await go("Later.", [*reads, write], session=session)).results
    assert (more, ["Denied" in each for each in others]) == ("MORE", [True, True])


async def test_model_and_effort_hold_until_the_next_user_message(server, pdf, home):
    pdf("model: opus\neffort: low")
    server.reply(Call("skill", {"skill": "pdf"}), "Done.", "Again.")
    async with Host(home=home) as host:
        first = await host.run(Agent(tools=["*"]), "Go.", model="sonnet")
        await host.run(Agent(tools=["*"]), "More.", session=first.session_id)
    assert [each.body["model"].split("-")[1] for each in server.requests] == ["sonnet", "opus", "sonnet"]
    assert ['"effort": "low"' in each for each in server.requests] == [False, True, False]


async def test_a_model_that_cannot_be_had_is_a_warning(go, pdf):
    pdf("model: haiku")
    run = await go("/pdf")
    assert (len(run.calls), "haiku cannot be used" in run.warnings[0]) == (1, True)


async def test_loading_a_skill_keeps_the_cache(server, pdf, home):
    pdf("disallowed-tools: Write")
    server.reply(Call("skill", {"skill": "pdf"}), "Done.", "Again.")
    async with Host(home=home, listener=(events := []).append) as host:
        first = await host.run(Agent(tools=["*"]), "Go.")
        await host.run(Agent(tools=["*"]), "More.", session=first.session_id)
    one, two, three = (each.body for each in server.requests)
    assert (extends(one, two), extends(two, three), of_type(events, CacheBreak)) == (True, True, [])


@pytest.mark.parametrize("start", [("/pdf a.pdf",), ("HISTORY", call("skill", skill="pdf", args="a.pdf"))])
async def test_a_fork_works_without_the_history_and_only_its_report_comes_back(go, pdf, project, start):
    pdf("context: fork\nallowed-tools: Bash(touch *)", "RULE-7 on $0")
    run = await go(*start, LOAD, TOUCH, "REPORT", call("bash", command="touch after"))
    (task,) = run.calls[len(start) - 1].messages
    assert ("RULE-7 on a.pdf" in task.text, "HISTORY" in task.text) == (True, False)
    assert ("REPORT" in "".join(run.sent), "RULE-7" in "".join(run.sent)) == (True, False)
    assert [each.name for each in project.iterdir()] == ["made"]


async def test_with_a_person_there_a_fork_works_in_the_background_under_rules_of_its_own(go, pdf, project):
    parent_went_on = asyncio.Event()

    async def reply(request):
        done = [each.tool for each in request.messages if each.role == "tool"]
        if "RULE-7" in request.messages[0].text:
            await parent_went_on.wait()
            return [LOAD, TOUCH, "REPORT"][len(done)]
        if len(done) < 2:
            return [LOAD, call("bash", command="touch parent")][len(done)]
        parent_went_on.set()
        return "Done."

    pdf("context: fork\nallowed-tools: Bash(touch *)", "RULE-7")
    run = await go("Go.", *[reply] * 9, interactive=True)
    assert "You will be told its result" in run.results[0] and "REPORT" in run.sent[-1]
    assert [each.name for each in project.iterdir()] == ["made"]

    pdf("context: fork\nbackground: no")
    assert "Its report:\nREPORT" in (await go("/pdf", "REPORT", interactive=True)).sent[0]


async def test_a_fork_runs_as_the_agent_that_it_names(go, pdf):
    class Plugin:
        @hookimpl
        def register(self, registry):
            registry.agent(Agent(name="scout", instructions="You explore."))

    pdf("context: fork\nagent: scout")
    assert (await go("/pdf", "Report.", plugins=[Plugin])).calls[0].system == "You explore."
    assert "no plugin provides scout" in (await go("/pdf", "Report.")).warnings[0]


def test_hookhost_run_takes_a_command_of_a_trusted_project(cli, server, project, trust):
    write_files(project, {".claude/commands/tidy.md": b"\xef\xbb\xbfTidy $ARGUMENTS\r\nwith !`echo care`\r\n"})
    trust()
    server.reply("Tidied.")
    assert cli("run", "/tidy a.py").stdout == "Tidied.\n"
    assert "Tidy a.py\\nwith care" in server.requests[0]
