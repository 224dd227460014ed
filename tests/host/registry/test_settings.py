import pytest
from pydantic import BaseModel, Field, model_validator

from hookhost import ConfigError, Data, Host, hookimpl
from support import write_files

EXTENSION = """
from typing import Annotated
from hookhost import Data, Tightens, hookimpl

class Settings(Data):
    a: int = 0
    b: int = 0
    c: int = 0
    d: int = 0
    name: str = ""
    never: Annotated[list[str], Tightens] = []

@hookimpl
def register(registry):
    print(registry.settings(Settings))
"""


def test_settings_are_layered_from_user_project_environment_and_flag(cli, home, project, monkeypatch):
    write_files(home, {"extensions/my-team.py": EXTENSION, "config.toml": "[my-team]\na=1\nb=1\nc=1\nd=1\nnever=['u']"})
    write_files(project, {".hookhost/config.toml": "[my-team]\nb=2\nc=2\nd=2\nnever=['p']"})
    monkeypatch.setenv("HOOKHOST_MY_TEAM__C", "3")
    monkeypatch.setenv("HOOKHOST_MY_TEAM__D", "3")
    flags = ["--set", "my-team.d=4", "--set", "my-team.name=007", "--set", 'my-team.never=["f"]']
    assert "a=1 b=1 c=3 d=4 name='007' never=['u', 'p', 'f']" in cli("plugins", *flags).stderr
    cli("trust", "--yes")
    assert "a=1 b=2 c=3 d=4 name='007' never=['u', 'p', 'f']" in cli("plugins", *flags).stderr


def test_a_file_saved_on_windows_gives_the_same_settings(cli, home):
    write_files(home, {"extensions/team.py": EXTENSION, "Config.TOML": b"\xef\xbb\xbf\r\n[Team]\r\n\r\na = 1\r\n"})
    assert "a=1 " in cli("plugins").stderr


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (b"[host]\nmax_retry = 1", "config.toml:2: there is no setting host.max_retry. Did you mean host.max_retries?"),
        (b"\n[limts]\nmax_turns = 1", "config.toml:2: no loaded plugin has settings named limts. Did you mean limits?"),
        (
            b"[providers]\nmax_tokens = 9\n[limits]\nmax_tokens = 'x'",
            "config.toml:4: limits.max_tokens: Input should be a valid integer",
        ),
        (
            b"[providers.servers.a]\nbase_url = ''\napi_key = ''",
            "config.toml:3: providers.servers.a.api_key: Extra inputs",
        ),
        (b"model = 'sonet'", "config.toml:1: The model sonet is not of the form PROVIDER/NAME. Did you mean sonnet?"),
        (b"\n[host\n", "config.toml:2: this is not valid TOML"),
        ("[host]".encode("utf-16"), "config.toml:1: this is not UTF-8 text."),
    ],
)
def test_a_wrong_file_gets_one_line_with_the_place(cli, home, config, expected):
    write_files(home, {"config.toml": config})
    assert expected in cli.error("run", "Go.")


def test_a_wrong_variable_is_named(cli, monkeypatch):
    monkeypatch.setenv("HOOKHOST_HOST__MAX_RETRIES", "many")
    assert cli.error("run", "Go.").startswith("hookhost: HOOKHOST_HOST__MAX_RETRIES: host.max_retries: Input should be")


async def test_a_variable_for_a_plugin_that_the_program_left_out_is_no_error(monkeypatch):
    class Settings(Data):
        size: int = 0

    seen = []

    @hookimpl
    def register(registry):
        seen.append(registry.settings(Settings))

    monkeypatch.setenv("HOOKHOST_LIMITS__MAX_TURNS", "5")
    async with Host(plugins=[register], settings={"register": {"size": 2}}):
        assert seen == [Settings(size=2)]


def test_a_flag_sets_a_nested_key(cli, server):
    server.reply("Hi.")
    keys = [f"servers.lab.base_url={server.url}", 'prices."lab/a.1".input=1000', 'prices."lab/a.1".output=0']
    assert "$1.1000" in cli("run", "-m", "lab/a.1", *(f"--set=providers.{key}" for key in keys), "Go.").stderr


class Required(Data):
    token: str


class CheckedWhole(Data):
    token: str = ""

    @model_validator(mode="after")
    def needs_token(self):
        raise ValueError("give a token")


class CheckedDefault(Data):
    token: str = Field("", min_length=1, validate_default=True)


@pytest.mark.parametrize("model", [Required, CheckedWhole, CheckedDefault])
async def test_a_table_that_is_left_out_is_still_checked(model):
    @hookimpl
    def register(registry):
        registry.settings(model)

    with pytest.raises(ConfigError, match="token"):
        async with Host(plugins=[register]):
            pass


class Aliased(BaseModel):
    size: int = Field(1, alias="maxSize")


class OwnInit(BaseModel):
    size: int = 1

    def __init__(self, **given):
        super().__init__(**{"size": 5, **given})


@pytest.mark.parametrize(("model", "table"), [(Aliased, {"size": 5}), (OwnInit, {})])
async def test_an_alias_or_an_init_loses_no_value(model, table):
    seen = []

    @hookimpl
    def register(registry):
        seen.append(registry.settings(model).size)

    async with Host(plugins=[register], settings={"register": table}):
        assert seen == [5]


def test_a_list_is_joined_though_its_items_type_is_defined_later(cli, home, project):
    extension = "from __future__ import annotations" + EXTENSION.replace("list[str]", "list[Name]") + "Name = str\n"
    write_files(home, {"extensions/team.py": extension, "config.toml": "[team]\nnever=['u']"})
    write_files(project, {".hookhost/config.toml": "[team]\nnever=['p']"})
    assert "never=['u', 'p', 'f']" in cli("plugins", "--set", 'team.never=["f"]').stderr
