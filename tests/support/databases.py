"""The real servers that scripts/servers.py starts. Without them a test skips, or with CI set it fails."""

import contextlib
import os
import uuid

import pytest


def required(variable, needs="PostgreSQL and Temporal: python3 scripts/servers.py python3 scripts/dev.py test"):
    if not (value := os.environ.get(variable)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {needs}")
    return value


@contextlib.contextmanager
def new_database():
    server, name = required("TEST_POSTGRES_URL"), f"test_{uuid.uuid4().hex}"
    import psycopg

    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield server.replace("/postgres?", f"/{name}?")
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
