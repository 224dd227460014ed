import asyncio
import itertools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hookhost import Agent, Guardrail, Host, LimitReachedError, Reject
from hookhost.events import (
    Deny,
    Notification,
    PermissionRequest,
    Rewrite,
    SubagentEvent,
    SubagentStart,
    SubagentStop,
    TextDelta,
)
from hookhost.testing import FakeModel, call
from support import of_type, results_of, until, write_files
from support.streams import Call


def write(path="a"):
    return call("write", file_path=path, content="new")


def child(*replies, **options):
    return Agent(name="child", model=FakeModel(replies), **options)


def task(**input):
    return call("agent", **{"prompt": "Work.", "subagent_type": "child", **input})


def control(action, **input):
    def reply(request):
        id = re.findall(r"id:? (\w{12})", " ".join(each.text for each in request.messages))[0]
        return call("agent_control", agent_id=id, action=action, **input)

    return reply


async def lead(helper, *replies, plugins=(), host=None, agent=None, **options):
    model = FakeModel([*replies, "Done."])
    async with Host(extra_plugins=plugins, listener=id, **host or {}) as open_host:
        return await open_host.run(Agent(model=model, subagents=[helper], **agent or {}), "SECRET", **options)


async def test_children_run_side_by_side_in_fresh_contexts_and_only_results_come_back():
    both = asyncio.Barrier(2)

    async def meet(request):
        await both.wait()
        return f"Saw {len(request.messages)} message: {request.messages[0].text}"

    helper = Agent(name="Spell checker", model=FakeModel([meet, meet]))
    model = FakeModel([[call("spell_checker", prompt="A"), call("spell_checker", prompt="B")], "Done."])
    async with Host() as host:
        run = host.start(Agent(model=model, tools=[helper.as_tool()]), "SECRET")
        events = [event async for event in run.events()]
        result = await run
    assert [each.text for each in results_of(result)] == ["Saw 1 message: A", "Saw 1 message: B"]
    assert result.usage.input_tokens == 40 and [each.text for each in of_type(events, TextDelta)] == ["Done."]
    seen = {(each.agent, each.call_id, each.depth) for each in of_type(events, SubagentEvent)}
    assert seen == {("Spell checker", each.call_id, 1) for each in results_of(result)}


async def test_a_supervisor_changes_or_refuses_a_delegation_and_its_result():
    helper = child(lambda request: request.messages[0].text)
    start = SubagentStart.on(
        lambda event: Deny("No.") if event.prompt == "Bad." else Rewrite(prompt="Be kind."), role="rewriter"
    )
    stop = SubagentStop.on(lambda event: Rewrite(result=event.result.upper()))
    refused, changed = results_of(await lead(helper, task(prompt="Bad."), task(), plugins=[start, stop]))
    assert refused.is_error and "No." in refused.text and changed.text.startswith("BE KIND.")


async def test_a_result_is_withheld_if_its_rewriter_fails():
    (result,) = results_of(
        await lead(child("PRIVATE"), task(), plugins=[SubagentStop.on(lambda: 1 / 0, role="rewriter")])
    )
    assert "withheld" in result.text and "PRIVATE" not in result.text


async def test_a_child_cannot_ask_the_user():
    await lead(helper := child("Hi.", tools=["ask_user_question", "read"]), task())
    assert [each.name for each in helper.model.calls[0].tools] == ["read"]


async def test_an_unknown_agent_and_a_crash_are_results_and_the_parent_goes_on():
    result = await lead(child(RuntimeError("Boom")), task(subagent_type="chil"), task())
    unknown, crashed = results_of(result)
    assert "Did you mean child?" in unknown.text and crashed.is_error and "RuntimeError: Boom" in crashed.text
    assert result.output == "Done."


@pytest.mark.parametrize(
    ("options", "agent", "own", "written"),
    [
        ({"mode": "acceptEdits"}, {}, {}, True),
        ({}, {"mode": "acceptEdits"}, {}, True),
        ({"mode": "default"}, {"mode": "acceptEdits"}, {}, False),
        ({}, {}, {"mode": "bypassPermissions"}, False),
        ({"mode": "bypassPermissions"}, {}, {"mode": "plan"}, False),
        ({"mode": "acceptEdits", "deny": ["edit(a)"]}, {}, {}, False),
        ({"mode": "acceptEdits"}, {"disallowed_tools": ["write"]}, {}, False),
        ({"mode": "acceptEdits"}, {"tools": ["read"]}, {"tools": ["*"]}, False),
        (
            {"mode": "acceptEdits"},
            {"guardrails": [Guardrail("tool_input", lambda _: Reject("No."), tools=["write"])]},
            {},
            False,
        ),
    ],
)
async def test_a_child_can_only_narrow_what_its_parent_may_do(project, options, agent, own, written):
    helper = child(write(), "Tried.", **{"tools": ["write"], **own})
    result = await lead(helper, task(), agent=agent, **options)
    assert (project / "a").exists() == written and results_of(result)[0].text.startswith("Tried.")


async def test_a_handoff_does_not_free_a_background_child_from_its_parents_guardrails(project):
    async def slowly(request):
        await asyncio.sleep(0.05)
        return write()

    guard = Guardrail("tool_input", lambda _: Reject("No."), tools=["write"])
    agent = {"guardrails": [guard], "handoffs": [Agent(name="next")]}
    replies = [task(run_in_background=True), call("transfer_to_next")], "Taken over."
    result = await lead(child(slowly, "Tried.", tools=["write"]), *replies, agent=agent, mode="acceptEdits")
    assert not (project / "a").exists()
    assert result.agent.name == "next" and "Tried." in result.messages[-2].text


async def test_a_call_can_choose_a_model_but_only_of_the_parents_provider(server):
    delegate = Call("agent", {"prompt": "Go.", "model": "haiku"})
    server.reply(*[delegate, "Child.", "Done."] * 2)
    async with Host() as host:
        for model in ("sonnet", "openai/local"):
            await host.run(Agent(model=model, tools=["agent"]), "Go.")
    assert "haiku" in server.requests[1].body["model"] and server.requests[4].body["model"] == "local"


async def test_a_supervisor_can_choose_another_agent_and_model(server):
    server.reply("From the other.")
    swap = SubagentStart.on(lambda: Rewrite(agent="Explore", model="openai/small"), role="rewriter")
    (result,) = results_of(await lead(child(), task(), plugins=[swap]))
    assert result.details["agent"] == "Explore" and server.requests[0].body["model"] == "small"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="it needs bubblewrap")
async def test_a_child_is_in_its_parents_sandbox(project, home):
    helper = child(call("bash", command=f"touch inside {project.parent}/outside"), "Tried.", tools=["bash"])
    await lead(helper, task(), host={"home": home, "project": project}, mode="bypassPermissions", sandbox=True)
    assert ((project / "inside").exists(), (project.parent / "outside").exists()) == (True, False)


async def test_a_childs_request_for_approval_reaches_the_handle_with_its_name(project):
    agent = Agent(model=FakeModel([task(), "Done."]), subagents=[child(write(), "Wrote.", tools=["write"])])
    async with Host() as host:
        run = host.start(agent, "Go.")
        async for event in run.events():
            if isinstance(event, PermissionRequest) and event.subagent == "child":
                run.approve(event.call_id)
    assert (project / "a").exists()


async def test_a_call_that_a_child_would_defer_is_denied_and_listed():
    result = await lead(child(write(), "No.", tools=["write"]), task(), settings={"unanswered": "defer"})
    assert result.done and "cannot wait" in result.denied[0].reason


async def test_depth_count_and_budget_are_limited_for_the_whole_tree():
    def deeper(request):
        return request.messages[-1].text if request.messages[1:] else call("agent", prompt="Go.")

    agent = Agent(model=FakeModel(itertools.repeat(deeper)), tools=["agent"])
    async with Host() as host:
        assert "5 levels of agents" in (await host.run(agent, "Go.")).output
        assert "2 agents" in (await host.run(agent, "Go.", settings={"limits.max_agents": 2})).output
        with pytest.raises(LimitReachedError) as raised:
            await host.run(agent, "Go.", max_turns=3)
    assert raised.value.result.usage.input_tokens == 30


async def test_cancelling_the_parent_cancels_every_child():
    started, ended = asyncio.Barrier(3), []

    async def hang(request):
        try:
            await started.wait()
            await asyncio.Event().wait()
        finally:
            ended.append(request.messages[0].text)

    model = FakeModel([[task(prompt="A", run_in_background=True), task(prompt="B")]])
    async with Host() as host:
        run = host.start(Agent(model=model, subagents=[child(hang, hang)]), "Go.")
        await started.wait()
        run.abort()
        assert (await run).status == "aborted" and sorted(ended) == ["A", "B"]


async def test_a_background_child_is_messaged_and_the_answer_waits_for_its_result():
    sent = asyncio.Event()

    async def after_message(request):
        await sent.wait()
        return "First."

    helper = child(after_message, lambda request: f"Got: {request.messages[-1].text}")
    replies = task(run_in_background=True), control("message", message="Hurry."), lambda _: sent.set() or "Early."
    result = await lead(helper, *replies)
    assert result.output == "Done." and "Got: Hurry." in result.messages[-2].text


async def test_a_child_is_cancelled_and_then_resumed_by_another_host(tmp_path):
    asked = asyncio.Event()

    async def hang(request):
        asked.set()
        await asyncio.Event().wait()

    async def cancel(request):
        await asked.wait()
        return control("cancel")(request)

    first = await lead(child(hang), task(run_in_background=True), cancel, host={"store": tmp_path})
    assert "child was cancelled" in results_of(first)[1].text
    helper = child(lambda request: "+".join(each.text for each in request.messages))
    steal = call("agent_control", agent_id=first.session_id, action="message", message="Hi.")
    later = await lead(
        helper, control("message", message="Again."), steal, host={"store": tmp_path}, session=first.session_id
    )
    assert results_of(later)[2].text.startswith("Work.+Again.") and "You started no" in results_of(later)[3].text


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


async def test_a_worktree_keeps_changes_on_a_branch_and_the_parents_rules(project):
    assert "needs a git repository" in results_of(await lead(child(), task(isolation="worktree")))[0].text
    write_files(project, {"a": "old", "secret": "KEY"})
    git("init"), git("add", "."), git("commit", "-m", "Start")
    reads = [call("read", file_path=str(each)) for each in ("secret", project / "secret")]
    helper = child(
        [write(), *reads], "Wrote.", write("b"), "Again.", "Nothing.", tools=["write", "read"], worktree=True
    )
    replies = task(), control("message", message="More."), task()
    result = await lead(helper, *replies, mode="bypassPermissions", deny=["read(./secret)"])
    branch = re.search(r"branch (\S+)\.", results_of(result)[0].text)[1]
    assert (git("show", f"{branch}:a"), git("show", f"{branch}:b"), len(result.denied)) == ("new", "new", 2)
    assert (git("status", "--short"), len(git("worktree", "list").split("\n")), len(git("branch").split("\n"))) == (
        "",
        1,
        2,
    )


async def test_lanes_keep_a_sessions_prompts_in_order_under_a_cap():
    running, most, order = set(), [], []

    async def reply(request):
        running.add(prompt := request.messages[-1].text)
        await asyncio.sleep(0.01)
        most.append(len(running)), order.append(prompt), running.remove(prompt)
        return "Done."

    agent = Agent(model=FakeModel(itertools.repeat(reply)))
    async with Host(settings={"max_runs": 2}) as host:
        first = host.start(agent, "a0")
        same = [host.start(agent, f"a{n}", session=first.session_id) for n in (1, 2, 3)]
        others = [host.start(agent, name) for name in "bcd"]
        same[1].abort()
        results = await asyncio.gather(first, *same, *others)
    assert max(most) == 2 and [each for each in order if each[0] == "a"] == ["a0", "a1", "a3"]
    assert len(results[3].messages) == 6


async def test_a_child_needs_no_lane_of_its_own():
    result = await asyncio.wait_for(lead(child("Hi."), task(), host={"settings": {"max_runs": 1}}), 30)
    assert results_of(result)[0].text.startswith("Hi.")


@pytest.fixture
def repository(project):
    write_files(project, {"a": "old"})
    git("init"), git("add", "."), git("commit", "-m", "Start")


def worktrees():
    return [line.split()[0] for line in git("worktree", "list").split("\n")[1:]]


async def test_a_worktree_runs_no_git_hook(repository, project):
    for name in ("post-checkout", "pre-commit"):
        write_files(project, {f".git/hooks/{name}": f"#!/bin/sh\ntouch {project}/ran"})
        (project / ".git/hooks" / name).chmod(0o755)
    (result,) = results_of(
        await lead(child(write(), "Wrote.", tools=["write"], worktree=True), task(), mode="acceptEdits")
    )
    assert "on the git branch" in result.text and not (project / "ran").exists()


async def test_a_worktrees_changes_are_kept_though_git_is_set_not_to_look_for_them(repository):
    git("config", "core.ignoreStat", "true")
    helper = child(write(), "Wrote.", write("b"), "Again.", tools=["write"], worktree=True)
    first, _ = results_of(await lead(helper, task(), control("message", message="More."), mode="acceptEdits"))
    branch = re.search(r"branch (\S+)\.", first.text)[1]
    assert (git("show", f"{branch}:a"), git("show", f"{branch}:b"), worktrees()) == ("new", "new", [])


async def test_a_submodule_that_the_child_left_alone_keeps_no_worktree(repository):
    git("update-index", "--add", "--cacheinfo", f"160000,{git('rev-parse', 'HEAD')},lib"), git("commit", "-m", "Lib")
    helper = child(write(), "Wrote.", tools=["write"], worktree=True)
    (result,) = results_of(await lead(helper, task(), mode="acceptEdits"))
    assert "on the git branch" in result.text and worktrees() == []


async def test_work_inside_a_submodule_is_kept_and_can_be_gone_on_with(repository):
    git("update-index", "--add", "--cacheinfo", f"160000,{git('rev-parse', 'HEAD')},lib"), git("commit", "-m", "Lib")
    helper = child(write("lib/x"), "Wrote.", write("lib/y"), "Again.", tools=["write"], worktree=True)
    first, second = results_of(await lead(helper, task(), control("message", message="More."), mode="acceptEdits"))
    (kept,) = worktrees()
    assert (
        kept in first.text
        and second.text.startswith("Again.")
        and sorted(each.name for each in Path(kept, "lib").iterdir()) == ["x", "y"]
    )
    shutil.rmtree(kept)


async def test_the_user_is_told_where_the_work_of_aborted_children_is(repository):
    written = asyncio.Barrier(4)

    async def reply(request):
        if len(request.messages) == 1:
            return write(request.messages[0].text)
        await written.wait()
        return await asyncio.Event().wait()

    helper = child(*[reply] * 6, tools=["write"], worktree=True)
    agent = Agent(model=FakeModel([[task(prompt=name) for name in "xyz"]]), subagents=[helper])
    async with Host(listener=(events := []).append) as host:
        run = host.start(agent, "Go.", mode="acceptEdits")
        await written.wait()
        run.abort()
        await run
    branches = re.findall(r"hookhost/agent-\w+", " ".join(each.message for each in of_type(events, Notification)))
    assert sorted(git("diff", "--name-only", "HEAD", each) for each in branches) == ["x", "y", "z"]
    assert worktrees() == []


async def test_an_abort_while_a_worktree_is_made_leaves_none(repository, project):
    write_files(project, {".gitattributes": "a filter=slow"})
    git("add", "."), git("commit", "-m", "Filter")
    git("config", "filter.slow.smudge", f"echo >{project}/.git/begun; sleep 0.3; cat")
    async with Host() as host:
        run = host.start(Agent(model=FakeModel([task()]), subagents=[child("Hi.", worktree=True)]), "Go.")
        await until((project / ".git/begun").exists)
        run.abort()
        await run
    assert (worktrees(), git("branch", "--list", "hookhost/*")) == ([], "")


@pytest.mark.parametrize("finished", [True, False])
async def test_a_parent_that_is_resumed_learns_what_became_of_a_background_child(tmp_path, finished):
    ended = asyncio.Event()

    async def work(request):
        return "Found it." if finished else await asyncio.Event().wait()

    async def need_approval(request):
        await (ended.wait() if finished else asyncio.sleep(0.05))
        return write()

    async def slowly(request):
        await asyncio.sleep(0.05)
        return await work(request)

    helper, plugins = child(slowly), [SubagentStop.on(lambda: ended.set())]
    shared = {"host": {"store": tmp_path / "store"}, "agent": {"tools": ["write"]}, "plugins": plugins}
    first = await lead(helper, task(run_in_background=True), need_approval, settings={"unanswered": "defer"}, **shared)
    assert first.status == "waiting"
    for _ in range(2):
        later = await lead(helper, session=first.session_id, **shared)
    (news,) = [each.text for each in later.messages if each.text.startswith("The subagent")]
    assert ("Found it." if finished else "Send it a message to resume it") in news


async def test_a_message_to_a_child_that_has_just_ended_loses_no_result():
    ended = asyncio.Event()

    async def slowly(request):
        await asyncio.sleep(0.05)
        return "First."

    async def message(request):
        await ended.wait()
        return [control("message", message=text)(request) for text in ("More.", "And more.")]

    helper, stop = child(slowly, "Second.", "Third."), SubagentStop.on(lambda: ended.set())
    _, one, other = results_of(await lead(helper, task(run_in_background=True), message, plugins=[stop]))
    assert "First." in one.text and "Second." in one.text and other.text.startswith("Third.")
