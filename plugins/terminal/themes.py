"""Themes: the bundled three, those that plugins register, and `themes/NAME.toml` files."""

import re
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit.styles import Style

from hookhost import ConfigError, Context, Theme, decode_text, did_you_mean, parse_toml, place

# role: (plain, dark, light). Plain uses the terminal's own palette, so it suits any background.
ROLES = {
    "accent": ("cyan", "#5fafff", "#005faf"),
    "muted": ("dim", "#8a8a8a", "#6c6c6c"),
    "border": ("dim", "#585858", "#b2b2b2"),
    "user": ("bold", "bold #eeeeee", "bold #1c1c1c"),
    "thinking": ("dim italic", "italic #8a8a8a", "italic #6c6c6c"),
    "heading": ("bold magenta", "bold #d7afff", "bold #5f00af"),
    "literal": ("cyan", "#87d7d7", "#005f87"),
    "link": ("underline", "underline #5fafff", "underline #005faf"),
    "choice": ("bold cyan", "bold #5fafff", "bold #005faf"),
    "success": ("green", "#87d787", "#008700"),
    "warning": ("yellow", "#ffd75f", "#af5f00"),
    "error": ("red", "#ff8787", "#d70000"),
    "added": ("green", "#87d787", "#005f00 on #d7ffd7"),
    "removed": ("red", "#ff8787", "#870000 on #ffd7d7"),
}
BUNDLED = {
    name: Theme({role: styles[column] for role, styles in ROLES.items()}, name, code)
    for column, (name, code) in enumerate([("plain", "ansi_light"), ("dark", "github-dark"), ("light", "default")])
}
NAMED_COLOUR = "black|red|green|yellow|blue|magenta|cyan|white"
STYLE = re.compile(rf"(?:(?:bold|dim|italic|underline|reverse|(?:on )?(?:#[0-9a-f]{{6}}|{NAMED_COLOUR}))(?: |$))*")


def theme_names(ctx: Context) -> list[str]:
    return list(dict.fromkeys(["auto", *BUNDLED, *ctx.services(Theme), *(name for name, _, _ in _files(ctx))]))


def find_theme(name: str, ctx: Context) -> Theme:
    """With every role filled in. A file comes before a plugin's theme, and that before a bundled one."""
    if name == "auto":
        return BUNDLED[_suited_to(ctx.env.get("COLORFGBG", ""))]
    for each, path, content in _files(ctx):
        if each == name.casefold():
            return _completed(_parsed(decode_text(content, path), place(path)), place(path))
    if theme := ctx.services(Theme).get(name) or BUNDLED.get(name.casefold()):
        return _completed(theme, f"The theme {name}")
    names = theme_names(ctx)
    raise ConfigError(f"No theme is named {name}.{did_you_mean(name, names) or ' Choose from: ' + ', '.join(names)}")


def editor_style(theme: Theme) -> Style:
    """The same styles in prompt_toolkit's spelling, as classes."""
    return Style.from_dict(
        {
            role: re.sub(NAMED_COLOUR, r"ansi\g<0>", style).replace("on ", "bg:").replace("ansiwhite", "ansigray")
            for role, style in theme.styles.items()
        }
    )


def _suited_to(colours: str) -> str:
    background = colours.rpartition(";")[2]
    return "plain" if not background.isdigit() else "light" if background in ("7", "15") else "dark"


def _files(ctx: Context) -> Iterator[tuple[str, Path, bytes]]:
    for shelf in ctx.shelves("themes"):
        for path, content in shelf.folder.files.items():
            if path.casefold().endswith(".toml"):
                yield Path(path).stem.casefold(), shelf.folder.root / path, content


def _parsed(text: str, where: str) -> Theme:
    try:
        values = {key.casefold(): str(value) for key, value in parse_toml(text).items()}
    except ValueError as error:
        raise ConfigError(f"{where}: {error}.") from None
    base, code = values.pop("base", "plain"), values.pop("code", "")
    return Theme(values, base, code)


def _completed(theme: Theme, where: str) -> Theme:
    if (base := BUNDLED.get(theme.base.casefold())) is None:
        raise ConfigError(f"{where}: the base must be plain, dark or light, not {theme.base}.")
    styles = {role: " ".join(str(style).casefold().split()) for role, style in theme.styles.items()}
    for role, style in styles.items():
        if role not in ROLES:
            raise ConfigError(f"{where}: there is no role named {role}.{did_you_mean(role, ROLES)}")
        if not STYLE.fullmatch(style):
            raise ConfigError(f'{where}: {role} = "{style}" is no style. Write it like "bold #ff8700 on black".')
    if theme.code not in ("", *(each.code for each in BUNDLED.values()), "ansi_dark"):
        from pygments.styles import get_all_styles

        if theme.code not in (known := list(get_all_styles())):
            raise ConfigError(f"{where}: Pygments has no style {theme.code}.{did_you_mean(theme.code, known)}")
    return Theme({**base.styles, **styles}, base.base, theme.code or base.code)
