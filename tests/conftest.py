import os

import pytest

from hookhost.trust.project import open_project
from support.cli import Cli
from support.databases import new_database, required
from support.server import ModelServer

ORIGINAL_ENV = dict(os.environ)


@pytest.fixture(autouse=True)
def isolated(kit):
    """No test sees the developer's keys, settings or sessions."""


@pytest.fixture
def unchecked(monkeypatch):
    """For tests whose tools must run, and which are not about permissions."""
    monkeypatch.setenv("HOOKHOST_PERMISSIONS__MODE", "bypassPermissions")


@pytest.fixture
def original_env():
    """For tools that need the developer's own caches and package index."""
    return ORIGINAL_ENV


@pytest.fixture
def project(kit):
    return kit.project


@pytest.fixture
def home(kit):
    return kit.home


@pytest.fixture
def trust(project, home):
    """What `hookhost trust --yes` does, without the wait for a process."""

    def trust():
        opened = open_project(project, home)
        opened.approvals.grant(opened.snapshot)

    return trust


@pytest.fixture
def server(monkeypatch):
    """The strict model server. A request that it refuses fails the test, unless the test takes the refusal."""
    with ModelServer() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("HOOKHOST_HOST__RETRY_DELAY", "0")
        yield server
    assert server.refusals == []


@pytest.fixture
def cli(project, home):
    yield (cli := Cli(project, home))
    for process in cli.started:
        process.kill()
        process.communicate()


@pytest.fixture
def postgres_url():
    """The URL of a new, empty database, in which `CREATE EXTENSION vector` works."""
    with new_database() as url:
        yield url


@pytest.fixture
def temporal_address():
    return required("TEST_TEMPORAL_ADDRESS")


@pytest.fixture
def in_postgres(postgres_url, monkeypatch):
    """Every host and command keeps its sessions in PostgreSQL."""
    monkeypatch.setenv("HOOKHOST_HOST__STORE", "postgres")
    monkeypatch.setenv("HOOKHOST_POSTGRES__URL", postgres_url)


@pytest.fixture(params=["files", "postgres"])
def each_store(request):
    if request.param == "postgres":
        request.getfixturevalue("in_postgres")
