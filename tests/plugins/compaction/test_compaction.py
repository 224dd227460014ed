import itertools

import pytest

from hookhost import (
    Agent,
    AssistantMessage,
    ConfigError,
    Handoff,
    Host,
    ModelError,
    Opaque,
    RunFailedError,
    Usage,
    estimate_tokens,
    hookimpl,
    tool,
)
from hookhost.events import AddContext, CacheBreak, Deny, Notification, PostCompact, PostToolUse, PreCompact, Rewrite
from hookhost.testing import FakeModel, call
from support import of_type, results_of, rules, run_script, wait_until, write_files, written
from support.streams import Call, Think


def page(number: int) -> str:
    return f"PAGE-{number} " + "word " * 800


class Reader:
    """A model that reads pages of 1,000 tokens, and refuses a request of more than `limit`."""

    name = "reader"

    def __init__(self, pages, *, window=None, limit=8000, summary="SUMMARY", then=()):
        self.window, self.limit, self.summary = window, limit, summary
        self.script = itertools.chain((call("page", number=n) for n in range(pages)), then, itertools.repeat("Done."))
        self.requests, self.summaries, self.refused = [], [], 0

    async def respond(self, request, emit):
        size = estimate_tokens(request.system) + estimate_tokens(request.messages)
        if size > self.limit:
            self.refused += 1
            raise ModelError("overflow", f"prompt is too long: {size} tokens > {self.limit} maximum")
        if not request.system.startswith("You summarise"):
            self.requests.append(request)
            return AssistantMessage(content=next(self.script))
        self.summaries.append(request)
        if isinstance(self.summary, Exception):
            raise self.summary
        return AssistantMessage(content=self.summary)


def text_of(request):
    return "\n".join(message.text for message in request.messages)


@pytest.fixture
async def session():
    """`await session(model, *prompts)` sends each prompt in turn, and returns the last result."""

    async def session(model, /, *prompts, plugins=(), instructions="", **settings):
        session.events, session.failures, id = [], [], None
        agent = Agent(model=model, tools=[page], instructions=instructions)
        async with Host(
            extra_plugins=plugins, settings={"compaction": settings}, listener=session.events.append
        ) as host:
            for prompt in prompts:
                try:
                    result = prompt() if callable(prompt) else await host.run(agent, prompt, session=id, commands=True)
                except RunFailedError as error:
                    if prompt != "/compact":
                        raise
                    result = error.result
                    session.failures.append(str(error))
                id = result.session_id if result else id
            session.entries = (await host.store.read(id)).entries
        return result

    return session


def warnings(session):
    return [each.message for each in of_type(session.events, Notification) if each.level == "warning"]


@pytest.mark.parametrize("strategy", ["clear_output", "summary", "chunks", "window"])
async def test_each_strategy_keeps_a_long_run_inside_the_window(session, strategy):
    pin = PostToolUse.on(lambda event: AddContext("Be brief.", pinned=True) if event.input["number"] == 1 else None)
    model = Reader(30, window=8000)
    assert (await session(model, "THE TASK", plugins=[pin], strategies=[strategy], keep_turns=2)).output == "Done."
    last = model.requests[-1]
    assert model.refused == 0 and len(of_type(session.events, PostCompact)) >= 3
    assert all(each in text_of(last) for each in ("THE TASK", "Be brief.", page(28), page(29))) and page(
        0
    ) not in text_of(last)
    assert bool(model.summaries) == (strategy in ("summary", "chunks"))
    assert sum(entry.type == "message" and entry.message.role == "tool" for entry in session.entries) == 30
    assert {each.plugin for each in of_type(session.events, CacheBreak)} == {"compaction"}


@pytest.mark.parametrize("strategy", ["clear_output", "summary", "chunks", "window"])
async def test_each_strategy_keeps_the_last_turns_as_they_are(session, strategy):
    await session(model := Reader(5), "Go.", "/compact", "On.", strategies=[strategy], keep_turns=3)
    assert [number for number in range(5) if page(number) in text_of(model.requests[-1])] == [3, 4]


async def test_a_low_threshold_is_kept_to(session):
    model = Reader(0, window=8000, then=([f"{n} " + "talk " * 300, call("skip", number=n)] for n in range(30)))
    await session(model, "Go.", threshold=0.3)
    assert max(estimate_tokens(each.messages) for each in model.requests) < 2400 and not warnings(session)


async def test_a_chain_stops_at_the_first_strategy_that_makes_room(session):
    await session(model := Reader(10, window=8000), "Go.", keep_turns=1)
    assert [each.strategies for each in of_type(session.events, PostCompact)] == [
        ("clear_output",)
    ] and not model.summaries


async def test_an_overflow_teaches_an_unknown_window(session):
    assert (await session(model := Reader(30), "Go.")).output == "Done."
    assert model.refused == 1
    assert of_type(session.events, PostCompact)[0].trigger == "overflow"


@pytest.mark.parametrize(("window", "refused"), [(8000, 0), (None, 1)])
async def test_a_history_larger_than_the_window_is_summarised_in_pieces_that_fit(session, window, refused):
    model = Reader(20, limit=100_000)

    def shrink():
        model.window, model.limit = window, 8000

    result = await session(model, "Go.", shrink, "/compact the tables", "Next.", strategies=["chunks"], keep_turns=2)
    assert (result.output, model.refused) == ("Done.", refused)
    assert all(f"PAGE-{number}" in "".join(map(text_of, model.summaries)) for number in range(19))
    assert "the tables" in model.summaries[0].system and "Earlier summary:\nSUMMARY" in text_of(model.summaries[1])


async def test_a_second_compaction_with_nothing_new_changes_nothing(session):
    model = Reader(6, summary="FACT-1")
    await session(model, "Go.", "/compact", "/compact", "Next.", keep_turns=2)
    assert len(model.summaries) == sum(entry.type == "context" for entry in session.entries) == 1
    assert "FACT-1" in text_of(model.requests[-1])
    assert warnings(session) == ["There is nothing old enough to compact."]


@pytest.mark.parametrize("summary", [ModelError("rejected", "Down."), " "])
async def test_a_failure_changes_nothing_and_is_shown_and_recorded(session, summary):
    await session(model := Reader(6, summary=summary), "Go.", "/compact", "Next.")
    assert page(0) in text_of(model.requests[-1])
    assert [entry.data for entry in session.entries if entry.type == "custom"] == session.failures != []


async def test_instructions_that_fill_the_window_stop_compaction_after_a_few_tries(session):
    model = Reader(12, window=8000, limit=100_000)
    await session(model, "Go.", instructions="rule " * 6000, strategies=["summary"])
    assert len(model.summaries) <= 3
    (warning,) = warnings(session)
    assert "7,499 go to the section instructions" in warning


async def test_an_overflow_that_nothing_can_cure_fails_and_says_what_fills_the_window(session):
    with pytest.raises(RunFailedError, match="too long"):
        await session(Reader(0), "Go.", instructions="rule " * 9000)
    assert "go to the section instructions" in warnings(session)[0]


async def test_identifiers_that_the_summary_drops_are_carried_over(session):
    names = ["src/app/main.py", "https://a.test/x?y=1", "9fceb02d0ae5", "JIRA-42", "cus_9s6XKzkNRi", "setup.cfg"]
    names += ["app.test.ts", "intro.mp4", "docs/résumé.md", "文档/说明.md"]
    await session(
        model := Reader(6), f"See {', '.join(names)}.", "Then.", "/compact", "More.", "/compact", "Next.", keep_turns=0
    )
    assert len(model.summaries) >= 1 and all(name in text_of(model.requests[-1]) for name in names)
    assert "See src" not in text_of(model.requests[-1])


async def test_code_and_dates_are_not_taken_for_identifiers(session):
    prompt = (
        "Fix self.year and job.run() by 2031-01-01 in main.ts(line 3), 2031-01-01.log and self.py at abc1234(HEAD)."
    )
    await session(model := Reader(6), prompt, "Then.", "/compact", "Next.", keep_turns=0)
    (carried,) = (each.text for each in model.requests[-1].messages if each.text.startswith("Named in"))
    names = [name for name in carried.split(": ")[1].split() if not name.startswith("PAGE")]
    assert names == ["main.ts", "2031-01-01.log", "self.py", "abc1234"]


async def test_a_url_is_carried_whole_although_it_holds_a_date_or_code(session):
    url = "https://example.com/report?from=2031-01-01&sort=this.year&page=2"
    await session(model := Reader(6), f"See {url}.", "Then.", "/compact", "Next.", keep_turns=0)
    (carried,) = (each.text for each in model.requests[-1].messages if each.text.startswith("Named in"))
    assert url in carried.split()


async def test_after_compaction_and_not_before_the_model_can_search_the_log(session):
    model = Reader(6, then=["Done.", call("search_history", text="page-0 WORD")])
    result = await session(model, "Go.", "/compact", "Find it.")
    assert [[spec.name for spec in model.requests[at].tools] for at in (0, -1)] == [
        ["page"],
        ["page", "search_history"],
    ]
    assert results_of(result)[-1].text.startswith("tool: [result of page] PAGE-0 word")


async def test_pre_compact_cancels_adds_instructions_or_supplies_the_summary(session):
    for reply, expected in [
        (Deny("No."), page(0)),
        (Rewrite(summary="MINE"), "MINE"),
        (Rewrite(instructions="TESTS"), "SUMMARY"),
    ]:
        handler = PreCompact.on(lambda reply=reply: reply, role="rewriter")
        await session(model := Reader(6), "Go.", "/compact", "Next.", plugins=[handler])
        assert expected in text_of(model.requests[-1])
        assert ["TESTS" in each.system for each in model.summaries] == [True] * (expected == "SUMMARY")


async def test_a_plugin_adds_a_strategy_and_a_wrong_name_is_an_error(session):
    @hookimpl
    def register(registry):
        registry.compaction_strategy("first", lambda old, ctx: old.messages[:2])

    await session(
        model := Reader(7), "Go.", "/compact", "Next.", plugins=[register], strategies=["first"], keep_turns=1
    )
    assert [page(number) in text_of(model.requests[-1]) for number in (0, 1)] == [True, False]
    with pytest.raises(ConfigError, match=r"Did you mean summary\?"):
        await session(Reader(0), "Go.", strategies=["sumary"])


async def test_a_command_may_make_a_prompt_and_other_text_with_a_slash_is_just_text():
    @hookimpl
    def register(registry):
        registry.command("greet", lambda name, ctx: f"Greet {name}.")

    cases = [
        ("/greet you", True, "Greet you."),
        ("/greet you", False, "/greet you"),
        ("/etc/hosts?", True, "/etc/hosts?"),
    ]
    for prompt, commands, sent in cases:
        _, model, _ = await run_script(["Hi."], register, prompt=prompt, commands=commands)
        assert model.calls[0].messages[0].text == sent


@pytest.mark.usefixtures("unchecked")
def test_a_killed_session_compacts_and_goes_on_with_a_strict_provider(cli, server, project):
    write_files(project, {"big": "word " * 4000})
    reads = [[Think("Hm."), Call("bash", {"command": f"cat big; echo {number}"})] for number in range(6)]
    server.reply(*reads, Call("bash", {"command": "echo up > started; exec sleep 30"}))
    process = cli.start("run", "Go.")
    wait_until(written(project / "started"))
    process.kill()
    process.wait()

    server.reply("SUMMARY", [Think("So."), "One."], "Two.")
    done = cli("run", "--continue", "/compact")
    assert done.stdout == "" and "Compacted the context" in done.stderr
    cli("run", "--continue", "hi")
    cli("run", "--continue", "again")
    assert "SUMMARY" in server.requests[-1] and "interrupted" in server.requests[-1] and "So." in server.requests[-1]
    assert rules.extends(server.requests[-2].body, server.requests[-1].body)


async def test_a_prompt_that_can_never_fit_costs_no_history(session):
    with pytest.raises(RunFailedError, match="goes on without that prompt"):
        await session(model := Reader(6, window=8000), "Go.", "word " * 9000)
    assert not model.summaries and not of_type(session.events, PostCompact)


async def test_what_stays_keeps_its_place_among_the_cleared_messages(session):
    model = Reader(2, window=8000, then=["First done.", *(call("page", number=n) for n in range(2, 9))])
    await session(model, "FIRST", "SECOND", strategies=["clear_output"], keep_turns=1)
    said = [each.text for each in model.requests[-1].messages if each.text in ("FIRST", "First done.", "SECOND")]
    assert of_type(session.events, PostCompact) and said == ["FIRST", "First done.", "SECOND"]


@pytest.mark.parametrize(("pages", "whole"), [(5, True), (12, False)])
@pytest.mark.parametrize("keep_turns", [0, 4])
async def test_results_that_the_model_has_not_seen_are_never_cleared(session, pages, whole, keep_turns):
    model = Reader(3, window=8000, then=[[call("page", number=100 + n) for n in range(pages)]])
    await session(model, "Go.", keep_turns=keep_turns)
    results = model.requests[-1].messages[-pages:]
    assert model.refused == 0 and all(each.text.startswith(f"PAGE-{100 + n} word") for n, each in enumerate(results))
    assert [each.text == page(100 + n) for n, each in enumerate(results)] == [whole] * pages


async def test_a_first_result_that_is_larger_than_the_window_is_cut(session):
    await session(model := Reader(1, window=900, limit=900), "Go.")
    assert model.requests[-1].messages[-1].text.startswith("PAGE-0 word") and model.refused == 0


async def test_text_that_counts_for_more_than_its_estimate_is_still_summarised(session):
    class Dense(Reader):
        async def respond(self, request, emit):
            if (size := 2 * estimate_tokens(request.messages)) > self.limit:
                raise ModelError("overflow", f"prompt is too long: {size} tokens > {self.limit} maximum")
            return (await super().respond(request, emit)).model_copy(update={"usage": Usage(input_tokens=size)})

    model = Dense(0, window=8000, then=([f"{n} " + "talk " * 300, call("skip", number=n)] for n in range(30)))
    assert (await session(model, "Go.")).output == "Done." and model.summaries and not warnings(session)


async def test_the_results_of_hosted_tools_count_and_can_be_compacted(session):
    found = Opaque(raw={"type": "web_search_tool_result", "content": "found " * 4000})
    model = Reader(0, then=[[found, "Seen."], "Yes."])
    await session(model, "Search.", "Sure?", "/compact", "Next.", keep_turns=1)
    assert all(block.type == "text" for each in model.requests[-1].messages for block in each.content)


async def test_compacting_leaves_a_call_that_waits_for_approval_alone():
    model = Reader(6, then=[call("deploy")])
    agent = Agent(model=model, tools=[page, tool(lambda: "DEPLOYED", name="deploy", needs_approval=True)])
    async with Host(settings={"unanswered": "defer"}, listener=(events := []).append) as host:
        id = (await host.run(agent, "Go.")).session_id
        await host.run(agent, "/compact", session=id, commands=True)
        (run := host.start(agent, None, session=id)).approve()
        await run
    assert "DEPLOYED" in text_of(model.requests[-1])
    assert "waits for approval" in of_type(events, Notification)[-1].message


async def test_pieces_fit_a_summariser_with_a_smaller_window_and_too_many_are_refused_unpaid(session):
    def smaller(window):
        @hookimpl
        def register(registry):
            registry.provider("small", lambda name, ctx: summariser)

        summariser = Reader(0, window=window, limit=window)
        return summariser, {"plugins": [register], "model": "small/one", "strategies": ["chunks"]}

    summariser, settings = smaller(2000)
    await session(Reader(20, window=1_000_000, limit=100_000), "Go.", "/compact", **settings)
    assert summariser.refused == 0 and of_type(session.events, PostCompact)
    summariser, settings = smaller(300)
    await session(Reader(20, window=1_000_000, limit=100_000), "Go.", "/compact", **settings)
    assert not summariser.summaries and "more than 100 requests" in session.failures[0]


async def test_a_window_that_an_overflow_taught_holds_only_for_that_model(session):
    large = Reader(20, window=100_000, limit=100_000)
    large.name = "large"
    switch = PostCompact.on(lambda ctx: ctx.switch_model(large))
    await session(Reader(12), "Go.", plugins=[switch])
    assert len(large.requests) > 20 and len(of_type(session.events, PostCompact)) == 1


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_a_summary_that_was_cut_short_changes_nothing(session, stop):
    class Cut(Reader):
        async def respond(self, request, emit):
            reply = await super().respond(request, emit)
            return reply.model_copy(update={"stop_reason": stop}) if reply.text == "SUMMARY" else reply

    await session(model := Cut(6), "Go.", "/compact", "Next.")
    assert page(0) in text_of(model.requests[-1]) and "changed nothing" in session.failures[0]


async def test_the_summariser_takes_neither_old_instructions_nor_a_plugins_notes_for_the_users_words(session):
    rules = iter(["RULE-A", "RULE-B", "RULE-C", "RULE-C"])

    @hookimpl
    def register(registry):
        registry.prompt_section("house", lambda ctx: next(rules))

    note = PostToolUse.on(lambda: AddContext("NOTE"))
    await session(model := Reader(6), "Go.", "More.", "/compact", plugins=[register, note], keep_turns=0)
    sent = text_of(model.summaries[0])
    assert "RULE-B" not in sent and "NOTE" in sent and "[user] NOTE" not in sent


async def test_a_search_spends_its_matches_on_what_the_model_no_longer_sees(session):
    later = [*(call("page", number=n) for n in range(100, 111)), call("search_history", text="PAGE-")]
    result = await session(Reader(6, limit=100_000, then=["Done.", *later]), "Go.", "/compact", "On.", keep_turns=0)
    found = results_of(result)[-1].text
    assert found.index("PAGE-0") < found.index("PAGE-110") and "There are more matches" in found


async def test_a_search_does_not_show_what_a_handoff_filtered_out():
    second = Reader(6, window=4000, then=[call("search_history", text="code")])
    only_prompts = Handoff(Agent(name="second", model=second, tools=[page]), filter=lambda messages: messages[:1])
    first = Agent(model=FakeModel([["The code is 4711.", call("transfer_to_second")]]), handoffs=[only_prompts])
    async with Host(settings={"compaction.strategies": ["window"]}) as host:
        found = results_of(await host.run(first, "Go."))[-1]
    assert found.tool == "search_history" and not found.is_error and "4711" not in found.text


async def test_a_fork_exists_even_if_its_command_changed_nothing():
    agent = Agent(model=Reader(0))
    async with Host(listener=id) as host:
        first = await host.run(agent, "Go.")
        fork = await host.run(agent, "/compact", session=first.session_id, fork=True, commands=True)
        assert (await host.store.read(fork.session_id)).entries[-1].type == "run"
