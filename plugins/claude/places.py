"""Where things are kept: on disk, and in the dictionaries of `ctx`."""

import os
from pathlib import Path

from hookhost import expand_home

PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")  # weakest first

APPROVED = "approved"  # in scratch: the calls that a hook allowed, by id
FOLDER = "folder"  # in the outermost run's scratch: what the model may read of its session's files
RUNNING = "running"  # in lasting
UPDATES = "updates"  # in the outermost run's state: what hooks changed of its permissions
SKILL_HOOKS = "skill_hooks"  # in the outermost run's state


def user_folder() -> Path:
    return expand_home(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").absolute()


def user_settings() -> Path:
    return user_folder() / "settings.json"


def scratch_root(home: Path) -> Path:
    return home / "claude/sessions"


def saved_updates(home: Path) -> Path:
    return home / "claude/permissions.jsonl"
