"""FileChanged. Files are looked at before each turn and each call, so a hook's variables are there for the next one."""

from pathlib import Path

from hookhost import Context

from .gathering import hooks_in_force
from .sessions import Session, fire_with_env, hooks_for


async def look_for_changes(ctx: Context) -> None:
    if ctx.parent or ctx.rehearsing or not (hooks := [h for h in hooks_in_force(ctx) if h.event == "FileChanged"]):
        return
    session = Session.of(ctx)
    named = [name for hook in hooks for name in map(str.strip, hook.matcher.split("|")) if name]
    for path in _stamped([*named, *session.watch_paths], ctx):
        before, session.stamps[path] = session.stamps[path], _stamp(path)
        if before != (now := session.stamps[path]):
            fields = {"file_path": str(path), "event": "change" if before and now else "add" if now else "unlink"}
            await fire_with_env(ctx, hooks_for(ctx, "FileChanged", [path.name]), fields)
            session.stamps[path] = _stamp(path)  # what the hook did to the file must not set it off again
    _stamped(session.watch_paths, ctx)


def _stamped(names: list[str], ctx: Context) -> list[Path]:
    """A file that is new to the list is compared with how it is now."""
    stamps, paths = Session.of(ctx).stamps, [ctx.cwd / each for each in dict.fromkeys(names)]
    stamps |= {path: _stamp(path) for path in paths if path not in stamps}
    return paths


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
