"""Paths as people write them."""

from pathlib import Path

from ..errors import ConfigError


def expand_home(path: str | Path) -> Path:
    """`Path.expanduser`, with a `ConfigError` that says which home folder is unknown."""
    try:
        return Path(path).expanduser()
    except RuntimeError, ValueError:
        user = Path(path).parts[0].removeprefix("~")
        cause = (
            f"there is no user named {user}. For a file of that name, write ./{path}."
            if user
            else "your home folder is not known. Set HOME."
        )
        raise ConfigError(f"{path}: {cause}") from None
