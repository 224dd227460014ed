"""Skills in other folders of a repository than the project's root."""

import pytest

from hookhost.testing import call
from support import write_files

READ = call("read", file_path="apps/web/src/a.js")


@pytest.fixture(autouse=True)
def monorepo(project):
    (project / ".git").mkdir()
    names = ("apps/web/.claude/skills/deploy", "apps/web/.agents/skills/lint", "node_modules/x/.claude/skills/x")
    write_files(
        project, {f"{name}/SKILL.md": f"---\ndescription: About {name}.\n---\nBody of {name}." for name in names}
    )
    write_files(project, {"apps/web/src/a.js": "", "apps/b.js": ""})


async def test_a_subfolders_skills_come_once_a_file_there_is_touched(go, cli):
    assert ".claude/skills/deploy/SKILL.md" in (review := cli("trust", "--yes").stdout) and "node_modules" not in review
    run = await go("Go.", call("read", file_path="apps/b.js"), READ, call("skill", skill="deploy"))
    assert ["skill" in [tool.name for tool in each.tools] for each in run.calls[:3]] == [False, False, True]
    assert "- lint: About" in run.calls[2].messages[-1].text + run.calls[2].messages[-2].text
    assert "Body of apps/web/.claude" in "".join(run.sent)
    assert "Body of apps/web/.agents" in (await go("/lint", session=run.session)).sent[-1]
    assert "Offered once a tool touches apps/web/." in cli("skills").stdout


async def test_one_that_clashes_is_named_for_its_folder(go, cli, project):
    write_files(project, {".claude/skills/deploy/SKILL.md": "The root's."})
    cli("trust", "--yes")
    run = await go("Go.", READ, call("skill", skill="apps-web:deploy"), call("skill", skill="deploy"))
    nested, root = (each for each in run.sent if each.startswith("<skill"))
    assert "Body of apps/web/.claude" in nested and "The root's." in root


async def test_each_subfolder_needs_trust_in_its_own_bytes(go, cli, project, trust):
    async def problem():
        run = await go("Go.", READ)
        assert "About" not in "".join(run.sent)
        return run.warnings[0]

    trust()  # the root alone
    assert "apps/web/.claude/skills: It is not trusted. Run `hookhost trust`." in await problem()
    cli("trust", "--yes")
    write_files(project, {"apps/web/.claude/skills/deploy/run.sh": "echo new"})
    assert "has changed since you trusted it" in await problem()
    assert "+echo new" in cli("trust", "--yes").stdout
    cli("trust", "--revoke")
    trust()
    assert "is not trusted" in await problem()


def test_the_folders_from_the_working_one_up_are_read_at_the_start(cli, server, project):
    agent = "---\nname: packer\ndescription: Packs.\n---\nPack."
    write_files(project, {".claude/skills/deploy/SKILL.md": "The root's.", "apps/.claude/agents/packer.md": agent})
    cli("trust", "--yes")
    server.reply("Done.")
    cli("run", "/deploy", cwd=project / "apps/web/src")
    assert "Body of apps/web/.claude" in (sent := str(server.requests[0].body)) and "packer: Packs." in sent
