import pwd

import pytest

from hookhost import ConfigError, Host, expand_home


@pytest.mark.parametrize("given", [{"home": "~nobody9/x"}, {"dev": ["~nobody9/x"]}, {"store": "~nobody9"}])
def test_an_unknown_users_folder_is_a_clear_error(given):
    with pytest.raises(ConfigError, match="no user named nobody9"):
        Host(**given)


def test_the_command_line_says_so_too(cli, monkeypatch):
    assert "~nobody9/x: there is no user" in cli.error("plugins", "--dev", "~nobody9/x")
    monkeypatch.setenv("HOOKHOST_HOME", "~nobody9/x")
    assert "~nobody9/x: there is no user" in cli.error("run", "Go.")


def test_a_user_with_no_home_is_told_to_set_one(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # as in a container that runs under a bare number
    with pytest.raises(ConfigError, match="Set HOME"):
        expand_home("~/x")
