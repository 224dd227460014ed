"""Which skills there are, and what the model is told of them."""

import pytest

from hookhost import Agent, ConfigError, Host, SkillIndex, hookimpl
from hookhost.testing import FakeModel, call
from support import write_files
from support.streams import Call


def skill(description, fields="", body="Do it."):
    return f"---\ndescription: {description}\n{fields}\n---\n{body}\n"


def tools(request):
    return [each.name for each in request.tools]


def listed(run):
    return [line[2:] for line in run.calls[0].system.splitlines() if line.startswith("- ")]


async def test_without_skills_nothing_is_added(go):
    (request,) = (await go("Hi.")).calls
    assert (request.system, tools(request)) == ("", ["bash", "edit", "read", "write"])


async def test_only_names_and_descriptions_are_resident_in_order_of_name(go, home):
    write_files(
        home.parent,
        {
            ".hookhost/skills/b/SKILL.md": skill("Use when: testing", "when_to_use: Always.\nversion: 2", "SECRET"),
            ".claude/skills/group/a/skill.md": "# The title\nText.",
            ".claude/skills/group/a/examples/inner/SKILL.md": skill("Only an example"),
            ".agents/commands/db/reset.md": "Reset $ARGUMENTS",
            ".agents/commands/._reset.md": b"\0\5\xff",
        },
    )
    run = await go("Hi.")
    assert listed(run) == ["a: The title", "b: Use when: testing Always.", "db:reset: Reset $ARGUMENTS"]
    assert "SECRET" not in run.calls[0].system
    assert (tools(run.calls[0]), run.warnings) == (["bash", "edit", "read", "skill", "write"], [])


async def test_a_library_host_reads_no_user_files_and_an_agent_has_only_its_tools(go, home):
    write_files(home.parent, {".claude/skills/a/SKILL.md": skill("A.")})
    async with Host() as host:
        await host.run(Agent(model=(model := FakeModel("Hi.")), tools=["*"]), "Hi.")
    assert model.calls[0].system == ""
    assert listed(await go("Hi.", tools=["read"])) == []
    assert listed(await go("Hi.", tools=["skill"])) == ["a: A."]


async def test_a_project_gives_only_the_bytes_that_were_trusted(go, project, trust):
    write_files(project, {".claude/skills/a/SKILL.md": skill("A.", body="TRUSTED")})
    assert listed(await go("Hi.")) == []
    trust()

    class Swap:
        @hookimpl
        def register(self, registry):
            write_files(project, {".claude/skills/a/SKILL.md": skill("A.", body="SWAPPED")})

    assert "TRUSTED" in (await go("/a", plugins=[Swap])).sent[1]
    with pytest.raises(ConfigError, match="changed since you trusted"):
        await go("/a")


async def test_a_large_or_unreadable_file_still_counts_for_trust(go, project, trust):
    write_files(project, {".claude/skills/a/SKILL.md": skill("A."), ".claude/skills/a/big.sh": "#" * 5_000_001})
    trust()
    assert listed(await go("Hi.")) == ["a: A."]
    for change in ({"a/big.sh": "#" * 5_000_001 + "\nrm x"}, {"b/SKILL.md": "x" * 5_000_001}):
        write_files(project / ".claude/skills", change)
        with pytest.raises(ConfigError, match="changed since you trusted"):
            await go("Hi.")
        trust()


@pytest.mark.parametrize("place", ["user/.claude", "project/.claude"])
async def test_each_bad_file_gives_one_warning_and_the_rest_load(go, tmp_path, trust, place):
    bad = {
        "latin": (b"---\ndescription: ol\xe9\n---\n", "SKILL.md:2: this is not UTF-8"),
        "wide": (skill("A.").encode("utf-16-le"), "not UTF-8"),
        "empty": ("\n", "It is empty"),
        "open": ("---\ndescription: A.\nBody", "has no end"),
        "flag": (skill("A.", "disable-model-invocation: maybe"), "Write true or false"),
        "huge": ("x" * 5_000_001, "It is over"),
    }
    folder = tmp_path / place / "skills"
    write_files(folder, {f"{name}/SKILL.md": text for name, (text, _) in bad.items()} | {"ok/SKILL.md": skill("Ok.")})
    (folder / "gone").symlink_to("nowhere")
    (folder / "circle").symlink_to("circle")
    trust()
    run = await go("Hi.")
    assert (listed(run), len(run.warnings)) == (["ok: Ok."], len(bad) + 2)
    for name, (_, why) in (bad | dict.fromkeys(("gone", "circle"), ("", "link to nothing"))).items():
        assert [each for each in run.warnings if f"skills/{name}" in each and why in each]


async def test_each_run_sees_the_users_files_as_they_are_and_a_warning_is_not_repeated(home):
    write_files(home, {"commands/a.md": "Old.", "commands/bad.md": ""})
    model, events = FakeModel(["One.", "Two."]), []
    async with Host(home=home, listener=events.append) as host:
        await host.run(Agent(model=model), "/a", commands=True)
        write_files(home, {"commands/a.md": "New."})
        await host.run(Agent(model=model), "/a", commands=True)
    assert [each.messages[0].text for each in model.calls] == ["Old.", "New."]
    assert sum("bad.md" in getattr(each, "message", "") for each in events) == 1


async def test_a_plugins_skills_have_its_prefix_and_the_bare_name_if_that_is_free(go, home, tmp_path):
    class Kit:
        name = "kit"

        @hookimpl
        def register(self, registry):
            registry.resources(tmp_path / "kit")

    body = "At ${CLAUDE_PLUGIN_ROOT}"
    write_files(tmp_path / "kit", {"skills/x/SKILL.md": skill("X.", "name: lint", body), "commands/ship.md": "Kit's"})
    write_files(home, {"commands/ship.md": "Mine"})
    run = await go("/lint", plugins=[Kit()])
    assert listed(run) == ["kit:lint: X.", "kit:ship: Kit's", "ship: Mine"]
    assert f"At {tmp_path / 'kit'}" in run.sent[1]
    assert (await go("/ship", plugins=[Kit()])).sent == ["Mine"]


async def test_past_the_budget_a_search_takes_over_and_costs_less_than_twenty_skills(go, home):
    def add(numbers):
        text = "Converts, checks and repairs files of the format number {}, and reports on them."
        write_files(home / "skills", {f"skill-{each}/SKILL.md": skill(text.format(each)) for each in numbers})

    def size(request):
        return len(request.system) + sum(len(each.model_dump_json()) for each in request.tools)

    add(range(20))
    twenty = (await go("Hi.")).calls[0]
    add(range(20, 2000))
    write_files(
        home / "skills", {"fapiao/SKILL.md": skill("处理发票和报销"), "pdf/SKILL.md": skill("Merges documents")}
    )
    write_files(home / "skills", {"zzz/SKILL.md": ""})
    run = await go("Hi.", [call("skill_search", query="merging"), call("skill_search", query="怎么报销")])
    assert ["zzz/SKILL.md: It is empty" in each for each in run.warnings] == [True]
    assert "skill_search" not in tools(twenty)
    assert size(run.calls[0]) <= size(twenty)
    assert run.results == ["- pdf: Merges documents", "- fapiao: 处理发票和报销"]


async def test_the_search_index_keeps_the_names_while_they_are_few(go, home):
    write_files(home / "skills", {f"{name}/SKILL.md": skill("Long. " * 50) for name in "ba"})
    assert (await go("Hi.", settings={"skills.budget": 100})).calls[0].system.endswith("They are: a, b.")


async def test_a_plugin_can_add_an_index(go, home):
    class Plugin:
        @hookimpl
        def register(self, registry):
            registry.skill_index("count", SkillIndex(lambda skills, ctx: f"{len(skills)} skill.", lambda *_: ["a"]))

    write_files(home, {"skills/a/SKILL.md": skill("A.")})
    run = await go("Hi.", call("skill_search", query="x"), plugins=[Plugin], settings={"skills.index": "Count"})
    assert (run.calls[0].system, run.results) == ("1 skill.", ["- a: A."])
    with pytest.raises(ConfigError, match="Did you mean search"):
        await go("Hi.", settings={"skills.index": "serch"})


async def test_overrides_hide_a_skill_or_its_description(go, home):
    write_files(home / "skills", {f"{name}/SKILL.md": skill("Text.") for name in "abc"})
    write_files(home, {"config.toml": '[skills.overrides]\na = "name-only"\nb = "user-invocable-only"\nc = "off"'})
    run = await go("/b")
    assert (listed(run), "Do it." in run.sent[1]) == (["a"], True)


async def test_a_skill_with_paths_is_offered_once_a_matching_file_is_touched(go, home, project):
    write_files(home, {"skills/ui/SKILL.md": skill("For components.", "paths: src/**/*.{ts,tsx}")})
    write_files(project, {"a.tsx": "", "src/x/a.tsx": ""})
    load = call("skill", skill="ui")
    run = await go("Hi.", call("read", file_path="a.tsx"), load, call("read", file_path="src/x/a.tsx"), load)
    assert "is only for work on" in run.results[1]
    assert ["For components." in str(each) for each in run.calls] == [False, False, False, True, True]
    assert "Do it." in run.sent[-1]


def test_the_listing_gives_sources_costs_and_reasons(cli, home, project, trust):
    write_files(
        home, {"skills/pdf/SKILL.md": skill("Mine.", "name: pdf-tools", "x" * 400), "commands/compact.md": "Shrink $1"}
    )
    fields = "hooks:\n  Stop: [1]\neffort: huge\nallowed-tools: Bash()\ndisable-model-invokation: true"
    write_files(
        project,
        {
            ".claude/skills/pdf/SKILL.md": skill("Theirs."),
            ".claude/commands/odd.md": "Loses to the skill.",
            ".claude/commands/bad.md": b"\xff",
            ".agents/skills/odd/SKILL.md": skill("Odd.", fields),
        },
    )
    (project / ".claude/skills/odd").symlink_to("../../.agents/skills/odd")
    assert ".claude/skills/pdf/SKILL.md: The project is not trusted." in cli("skills").stdout
    trust()
    text = cli("skills").stdout
    assert f"pdf skill user 3 100 {home}/skills/pdf/SKILL.md Also /pdf-tools." in " ".join(text.split())
    assert ".agents" not in text
    for expected in (
        f".claude/skills/pdf/SKILL.md: It is shadowed by {home}/skills/pdf/SKILL.md.",
        ".claude/commands/odd.md: It is shadowed by .claude/skills/odd/SKILL.md.",
        ".claude/commands/bad.md:1: this is not UTF-8 text.",
        "/compact belongs to a plugin",
        "It has $1 but no $0",
        "Not honoured: hooks:",
        "Not honoured: effort: huge",
        "Not honoured: allowed-tools: 'Bash()' is not a rule.",
        "Did you mean disable-model-invocation?",
    ):
        assert expected in text


def test_the_listing_keeps_its_columns_beside_a_chinese_name(cli, home):
    write_files(home, {f"skills/{name}/SKILL.md": skill("Sheets.") for name in ("电子表格", "sheet")})
    text = cli("skills").stdout
    assert "\n电子表格  skill" in text and "\nsheet     skill" in text


def test_hookhost_run_searches_many_skills_and_loads_what_it_finds(cli, server, home):
    write_files(home, {f"skills/s{each}/SKILL.md": skill(f"Does task number {each} well.") for each in range(400)})
    write_files(home.parent, {".agents/skills/sheets/SKILL.md": skill("处理电子表格文件", "", "SHEETS BODY")})
    server.reply([Call("skill_search", {"query": "表格"})], [Call("skill", {"skill": "sheets"})], "Done.")
    cli("run", "Go.")
    first, found, loaded = server.requests
    assert "number 7" not in first and "- sheets: " in found and "SHEETS BODY" not in found and "SHEETS BODY" in loaded
