"""`hookhost plugins new`: writes a plugin from the files in template/."""

import importlib.util
import os
import re
import shlex
import shutil
from pathlib import Path
from string import Template

from ..errors import ConfigError, place
from ..registry.generation import installed
from ..registry.settings import HostSettings, canonical
from ..trust.project import locate_project
from .options import user_folder

TEMPLATES = Path(__file__).with_name("template")
PACKAGE = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    ".gitignore": "gitignore",
    "src/$module/__init__.py": "plugin.py",
    "src/$module/py.typed": None,
    "src/$module/resources/commands/$plugin-count.md": "command.md",
    "tests/test_$module.py": "test.py",
}
SHIPPING = {
    "imports": "\nfrom pathlib import Path\n",
    "resources": '\n    registry.resources(Path(__file__).parent / "resources")  # skills, commands, agents and themes',
}
MAX_NAME = 40  # a tool's name, which holds it, may have 64 characters
TRY_IT = '"Count the words in: one two three."'


def new_package(name: str) -> list[str]:
    """Returns what to tell the user."""
    wanted, folder = _plugin_name(name), Path(name)
    if os.path.lexists(folder):
        raise ConfigError(f"./{name} exists already. Choose another name, or move it away.")
    words = _words(plugin := _free(wanted)) | SHIPPING
    folder.mkdir()
    try:
        for path, template in PACKAGE.items():
            _write(folder / Template(path).substitute(words), template, words)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return [
        f"Made ./{name}, with the code in {folder / 'src' / words['module'] / '__init__.py'}.",
        *_renaming(wanted, plugin),
        "Next:",
        *([] if importlib.util.find_spec("pytest") else ["  hookhost plugins install pytest"]),
        f"  hookhost plugins test ./{name}",
        f"  hookhost run --dev ./{name} {TRY_IT}",
        f"  hookhost plugins install -e ./{name}",
    ]


def new_extension(name: str) -> list[str]:
    wanted = _plugin_name(name)
    folder = locate_project(Path.cwd(), user_folder())[0] / ".hookhost/extensions"
    existing = extensions_in(folder)
    plugin = wanted if canonical(wanted) in existing else _free(wanted)
    if earlier := existing.get(canonical(plugin)):
        raise ConfigError(f"{place(earlier)} exists already. Choose another name, or move it away.")
    file = folder / f"{canonical(plugin)}.py"
    _write(file, "plugin.py", _words(file.stem) | dict.fromkeys(SHIPPING, ""))
    return [
        f"Made {place(file)}.",
        *_renaming(wanted, file.stem),
        "Next:",
        f"  hookhost run --dev {shlex.quote(place(file))} {TRY_IT}",
        "  hookhost trust",
    ]


def _plugin_name(name: str) -> str:
    if len(name) > MAX_NAME or not re.fullmatch(r"[A-Za-z0-9]+([-_.][A-Za-z0-9]+)*", name):
        raise ConfigError(
            f"{name!r:.60} cannot name a plugin. Use up to {MAX_NAME} letters and digits, joined by - or _."
        )
    return re.sub("[_.]", "-", name.lower()).removeprefix("hookhost-")


def _free(name: str) -> str:
    """A plugin replaces another of its name, which may be a guard, and a package replaces another of its own."""
    taken = {
        "host",
        *HostSettings.model_fields,  # in config.toml, a table with such a name is the host's setting
        *(canonical(point.name) for point in installed()),
        *extensions_in(user_folder() / "extensions"),
    }
    while canonical(name) in taken or importlib.util.find_spec(_words(name)["module"]):
        name = f"my-{name}"
    return name


def extensions_in(folder: Path) -> dict[str, Path]:
    return {canonical(each.name).removesuffix(".py"): each for each in folder.glob("*")}


def _renaming(wanted: str, plugin: str) -> list[str]:
    return [f"The name {wanted} is taken, so the plugin is named {plugin}."] * (canonical(wanted) != canonical(plugin))


def _words(plugin: str) -> dict[str, str]:
    """The prefix keeps the module clear of keywords, the standard library and other packages."""
    return {"plugin": plugin, "module": f"hookhost_{canonical(plugin)}", "tool": f"count_words_{canonical(plugin)}"}


def _write(path: Path, template: str | None, words: dict[str, str]) -> None:
    text = (TEMPLATES / f"{template}.tmpl").read_text(encoding="utf-8") if template else ""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(Template(text).substitute(words))
