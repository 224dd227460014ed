"""FileChanged. Files are looked at before each turn and each call, so a hook's variables are there for the next one.

Between a front end's runs they are polled. They are few, and may be links or lie in folders that do not exist yet.
"""

import asyncio
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from hookhost import Context

from .declared import Hook
from .gathering import Setup, hooks_in_force
from .sessions import Session, fire_with_env, hooks_for, matching

EVENT = "FileChanged"
POLL_SECONDS = 0.25


async def look_for_changes(ctx: Context) -> None:
    if not (ctx.parent or ctx.rehearsing) and (hooks := _watching(hooks_in_force(ctx))):
        session = Session.of(ctx)
        for path in _watched(hooks, session, ctx.cwd):
            found = hooks_for(ctx, EVENT, [path.name])
            await _if_changed(path, session, functools.partial(fire_with_env, ctx, found))
        _watched(hooks, session, ctx.cwd)


async def while_idle(run: Context) -> None:
    """After this run, and until the next. It follows reloads, so a hook that is taken out stops at once."""
    session, ctx, of_files = Session.of(run), run.outside, Setup.of(run).hooks
    scene, own = session.scene(run), [each for each in hooks_in_force(run) if each not in of_files]

    async def fire(hooks: Sequence[Hook], fields: dict[str, str]) -> None:
        env, project = {**scene.env, **session.env}, ctx.project
        trusted = project.snapshot if project and project.trusted else scene.trusted
        now = dataclasses.replace(scene, env=env | session.env_file(), trusted=trusted)
        await session.take_settings(await session.run(hooks, now, fields, ctx), scene.cwd, env, ctx)

    while hooks := _watching([*Setup.of(ctx).hooks, *own]):
        async with session.looking:
            for path in _watched(hooks, session, scene.cwd):
                found = matching(hooks, EVENT, [path.name])
                if found and not any(each.needs_run or each.handler.once for each in found):  # those wait for a turn
                    await _if_changed(path, session, functools.partial(fire, found))
        await asyncio.sleep(POLL_SECONDS)


def _watching(hooks: Sequence[Hook]) -> list[Hook]:
    return [each for each in hooks if each.event == EVENT]


async def _if_changed(path: Path, session: Session, fire: Callable[[dict[str, str]], Awaitable[object]]) -> None:
    before, session.stamps[path] = session.stamps[path], _stamp(path)
    if before != (now := session.stamps[path]):
        await fire({"file_path": str(path), "event": "change" if before and now else "add" if now else "unlink"})
        session.stamps[path] = _stamp(path)  # what the hook did to the file must not set it off again


def _watched(hooks: Sequence[Hook], session: Session, cwd: Path) -> list[Path]:
    """A file that is new to the list is compared with how it is now."""
    named = [name for hook in hooks for name in map(str.strip, hook.matcher.split("|")) if name]
    paths = [cwd / each for each in dict.fromkeys([*named, *session.watch_paths])]
    session.stamps |= {path: _stamp(path) for path in paths if path not in session.stamps}
    return paths


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
