"""Sessions in PostgreSQL, so that several machines share them. `host.store = "postgres"` switches it on."""

import importlib.util
from pathlib import Path

from pydantic import SecretStr

from hookhost import ConfigError, Data, Registry, SessionStore, expand_home, hookimpl

HOOKHOST_API = 1


class Settings(Data):
    url: SecretStr | None = None
    output_folder: Path | None = None


@hookimpl
def register(registry: Registry) -> None:
    settings = registry.settings(Settings)

    def make(home: Path | None) -> SessionStore:
        if settings.url is None:
            raise ConfigError('host.store is "postgres", so set postgres.url, as in "postgresql://USER@HOST/DATABASE".')
        if not importlib.util.find_spec("psycopg"):
            raise ConfigError("This store needs the package psycopg. Install hookhost with the extra [postgres].")
        from .database import Database
        from .store import PostgresStore

        folder = settings.output_folder or (home and home / "sessions/postgres")
        return PostgresStore(Database(settings.url.get_secret_value()), folder and expand_home(folder).absolute())

    registry.session_store("postgres", make)
