import re
from pathlib import Path

import pytest

from hookhost import Agent, ConfigError, hookimpl
from hookhost.events import BuildPrompt
from support import write_files


def sections(kit, *plugins, trusted=False, **options):
    kit.load(*plugins, installed=True, trusted=trusted, agent=Agent(preset="coding", tools=["*"]))
    kit.run(**options)
    return {section.name: section.text for section in kit.seen(BuildPrompt)[0].sections}


def test_the_eight_sections_come_in_order_and_any_can_be_replaced(kit, home, project):
    class Plugin:
        @hookimpl
        def register(self, registry):
            registry.prompt_section("skills", "One skill.", replace=True)
            registry.prompt_section("rules", "My rules.", replace=True)
            registry.prompt_section("house_style", "British spelling.")

    write_files(home, {"APPEND_SYSTEM.md": "More.", "AGENTS.md": "Mine."})
    found = sections(kit, Plugin)
    assert list(found) == [
        "preamble",
        "tools",
        "rules",
        "docs",
        "addendum",
        "house_style",
        "project_context",
        "skills",
        "cwd",
    ]
    assert (found["rules"], found["skills"], found["cwd"]) == ("My rules.", "One skill.", f"Working folder: {project}")
    assert Path(re.search(r"manual in (.*)\.", found["docs"])[1], "plugins.md").is_file()


def test_system_files_of_the_user_and_of_a_trusted_project(kit, home, project):
    write_files(home, {"SYSTEM.md": "User's.", "APPEND_SYSTEM.md": "One."})
    write_files(
        project, {".hookhost/system.md": b"\xef\xbb\xbfThe\r\nproject's.\r\n", ".hookhost/APPEND_SYSTEM.md": "Two."}
    )
    found = sections(kit)
    assert (found["preamble"], found["addendum"]) == ("User's.", "One.")
    found = sections(kit, trusted=True)
    assert (found["preamble"], found["addendum"]) == ("The\nproject's.", "One.\n\nTwo.")


def test_instructions_come_from_the_user_and_from_the_root_down(kit, home, project):
    write_files(home, {"CLAUDE.md": "USER"})
    write_files(project.parent, {"AGENTS.md": "ABOVE"})
    write_files(
        project,
        {
            ".git/HEAD": "",
            "AGENTS.md": "ROOT",
            "CLAUDE.md": "ROOTTOO",
            "a/agents.md": b"\xef\xbb\xbf\r\nMIDDLE\r\n",
            "a/b/AGENTS.md": "HERE",
            "a/b/c/AGENTS.md": "BELOW",
            "z/AGENTS.md": "BESIDE",
        },
    )
    (project / "a/b/CLAUDE.md").symlink_to("AGENTS.md")
    text = sections(kit, cwd=project / "a/b")["project_context"]
    assert re.findall(r">\n(.*)\n</", text) == ["USER", "ROOT", "ROOTTOO", "MIDDLE", "HERE"]


def test_an_untrusted_project_pulls_in_nothing_from_outside(kit, project):
    write_files(project.parent, {"secret": "SECRET"})
    (project / "AGENTS.md").symlink_to("../secret")
    assert "project_context" not in sections(kit)
    assert "SECRET" in sections(kit, trusted=True)["project_context"]


@pytest.mark.parametrize("target", [".env", ".git/config"])
def test_an_untrusted_project_cannot_link_its_instructions_to_a_secret_inside_it(kit, project, target):
    write_files(project, {target: "SECRET"})
    (project / "AGENTS.md").symlink_to(target)
    assert "project_context" not in sections(kit)


def test_instructions_that_link_to_a_file_that_a_rule_hides_are_skipped(kit, project):
    write_files(project, {"private.md": "SECRET"})
    (project / "AGENTS.md").symlink_to("private.md")
    assert "SECRET" in sections(kit)["project_context"]
    assert "project_context" not in sections(kit, deny=["read(private.md)"])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nol\xe9", "AGENTS.md:2: this is not UTF-8"), (b"x" * 1_000_001, "is over 1,000,000 bytes")],
    ids=["latin-1", "huge"],
)
def test_instructions_that_cannot_be_used_are_an_error(kit, project, content, message):
    write_files(project, {"AGENTS.md": content})
    with pytest.raises(ConfigError, match=message):
        sections(kit)
