"""The plugins at a `--dev` path: a file, a package, a folder of extensions, or a project with entry points."""

import importlib.metadata
from pathlib import Path

from ..contracts.toml import parse_toml
from ..errors import ConfigError, place
from ..trust.folder import decode_text, read_folder
from .code import Package
from .discovery import Plugin, extension_plugins


def dev_plugins(path: Path) -> list[Plugin]:
    if not path.exists():
        raise ConfigError(f"--dev {place(path)}: there is no such file or folder.")
    if (path / "pyproject.toml").is_file():
        found = _from_entry_points(path / "pyproject.toml")
    else:
        parts = dev_parts(path)
        names = [part.name.casefold() for part in parts]
        found = extension_plugins(read_folder(parts[0].parent, names, confined=False), "dev") if parts else []
    if not found:
        raise ConfigError(f"--dev {place(path)} holds no plugin. Give a .py file, a package, or a plugin's project.")
    return found


def dev_parts(path: Path) -> list[Path]:
    """What counts as being at the path. A file or a package comes with the helpers beside it."""
    if path.is_dir() and not (path / "__init__.py").exists():
        return sorted(path.iterdir())
    return [path, *(each for each in path.parent.glob("_*") if not each.name.startswith("__"))]


def _from_entry_points(file: Path) -> list[Plugin]:
    try:
        project = parse_toml(decode_text(file.read_bytes(), file)).get("project", {})
    except ValueError as error:
        raise ConfigError(f"{place(file)}: this is not valid TOML: {error}.") from None
    plugins = []
    for name, value in project.get("entry-points", {}).get("hookhost", {}).items():
        point = importlib.metadata.EntryPoint(name, value, "hookhost")
        top = point.module.partition(".")[0]
        places = [f"{src}{top}{end}" for src in ("", "src/") for end in ("/__init__.py", ".py")] + ["__init__.py"]
        if (module := next(filter(Path.is_file, (file.parent / each for each in places)), None)) is None:
            raise ConfigError(f"{place(file)} names the module {top}, which is neither beside it nor in src/.")
        plugins.append(Plugin(name, "dev", value, Package(point, module)))
    return plugins
