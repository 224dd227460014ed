"""The pytest plugin. It has one fixture and no hooks, so it changes nothing for a test that does not ask for `kit`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from .kit import Kit

DEVELOPERS_OWN = re.compile(
    r"(HOOKHOST|XDG|ANTHROPIC|OPENAI|OLLAMA|GEMINI|DEEPSEEK|AWS|AZURE|CLOUD_ML|VERTEXAI|OTEL)_.*"
    r"|.*_(KEY|TOKEN|SECRET|CREDENTIALS|API_BASE|PROXY)|CLAUDE_CONFIG_DIR",
    re.IGNORECASE,
)


@pytest.fixture
def kit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, pytestconfig: pytest.Config) -> Iterator[Kit]:
    """A hookhost host with a scripted model, in a temporary project, far from your own keys and settings."""
    with Kit(tmp_path, sources=pytestconfig.rootpath) as kit:
        for name in filter(DEVELOPERS_OWN.fullmatch, list(os.environ)):
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(kit.home.parent))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.chdir(kit.project)
        yield kit
