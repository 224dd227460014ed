import pytest

from hookhost import ConfigError
from hookhost.events import Notification


def test_plugins_lists_what_reload_has_loaded(kit):
    def answer_to(command):
        kit.run([], command, commands=True)
        return kit.seen(Notification)[-1].message

    kit.load("inventory", "coding")
    kit.write(kit.home / "extensions/late.py", "")
    assert "tool: read" in (listing := answer_to("/plugins")) and "late" not in listing
    answer_to("/reload")
    assert answer_to("/plugins LATE").startswith("late  (user: ")
    with pytest.raises(ConfigError, match="Did you mean coding"):
        answer_to("/plugins codng")
