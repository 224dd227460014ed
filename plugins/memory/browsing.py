"""Memory for the person who runs the host: the commands, and the check for `hookhost doctor`."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from hookhost import ConfigError, Context, Finding, HookhostError, RunFailedError, Spent, describe, printable

from .archive import archive_of, location
from .database import Database, listed
from .embedders import INSTALL, Pay, chosen
from .forgetting import forget_messages, forget_threads
from .notes import excerpt, quoted
from .store import Place, Store

EMPTY = "Nothing is remembered."
SHOWN_MESSAGES = 20
SHOWN_SESSIONS = 10


def is_absent(ctx: Context) -> bool:
    """Looking must not create a database."""
    return isinstance(where := location(ctx), Path) and not where.exists()


async def show(ctx: Context, resource: str | None, thread: str | None) -> str:
    def read(store: Store) -> str:
        if thread is not None:
            return _thread(store, _place(store.database, thread, resource))
        return _overview(store) if resource is None else _resource(store.database, resource)

    return EMPTY if is_absent(ctx) else printable(await archive_of(ctx).use(read))


async def search(ctx: Context, query: str, resource: str | None, thread: str | None, agent: str, limit: int) -> str:
    whose = ctx.settings.resource if resource is None else resource
    if thread is None and not whose:
        raise ConfigError("Say whose memory to search, with --resource or --thread.")
    if thread is not None and agent:
        raise ConfigError("Give either --thread or --agent, not both.")
    if is_absent(ctx):
        return EMPTY

    def find_space(store: Store) -> int:
        if thread is not None:
            return _place(store.database, thread, resource).space
        if (space := _spaces(store.database, whose).get(agent)) is None:
            raise ConfigError(f"{whose} has no memory{f' of the subagent {agent}' if agent else ' but its subagents'}.")
        return space

    archive = archive_of(ctx)
    space, embedder = await archive.use(find_space), archive.embedder(ctx.settings)
    with _saying_the_cost(ctx) as pay:
        found = await archive.search(space, query, embedder, limit, pay=pay)
    lines = [f"{each.line.id} {quoted(each.line, excerpt(each.line.text, query))}" for each in found]
    return printable("\n".join(lines)) or "Nothing matches."


async def forget(ctx: Context, resource: str | None, thread: str | None, messages: list[int]) -> str:
    if (resource is None and thread is None) == (not messages):
        raise ConfigError("Say what to forget: either --resource NAME, --thread NAME or --message ID.")
    if is_absent(ctx):
        raise ConfigError(EMPTY)

    def remove(store: Store) -> set[str]:
        database = store.database
        if thread is not None:
            return forget_threads(store, [_place(database, thread, resource).thread])
        if resource is not None:
            return forget_threads(store, [], list(_spaces(database, resource).values()))
        for id in messages:
            if not database.run("select 1 from memory_messages where id = ?", id):
                raise ConfigError(f"No message has the number {id}. `hookhost memory search` shows the numbers.")
        return forget_messages(store, messages)

    def working_stays(store: Store) -> bool:
        """The store is asked, since the runs that wrote it may have had other settings than this command."""
        if thread is not None:
            spaces = f"id = {_place(store.database, thread, resource).space} and resource <> ''"
        else:
            spaces = f"id in (select space from memory_messages where id in {listed(messages)})"
        return bool(store.database.run(f"select 1 from memory_spaces where working is not null and {spaces}"))

    stays = await archive_of(ctx).use(working_stays)
    sessions = sorted(await archive_of(ctx).use(remove))
    lines = ["Forgotten."]
    if stays:
        lines.append("A resource's working memory stays until the resource is forgotten.")
    if sessions:
        more = f" and {len(sessions) - SHOWN_SESSIONS:,} more" * (len(sessions) > SHOWN_SESSIONS)
        lines.append(
            f"Sessions keep their own logs: hookhost sessions delete {' '.join(sessions[:SHOWN_SESSIONS])}{more}"
        )
    return "\n".join(lines)


async def index(ctx: Context) -> str:
    if chosen(ctx.settings.embedder) is None:
        raise ConfigError(f"There is no embedding model. {INSTALL}")
    if is_absent(ctx):
        return EMPTY
    archive = archive_of(ctx)
    embedder = archive.embedder(ctx.settings)
    assert embedder
    spaces = await archive.use(lambda store: store.database.run("select id from memory_spaces"))
    try:
        with _saying_the_cost(ctx) as pay:
            done = sum([await archive.index(space, embedder, pay) for (space,) in spaces])
    except HookhostError:
        raise
    except Exception as error:
        raise RunFailedError(f"Embedding with {embedder.name} failed: {describe(error)}") from error
    return f"Embedded {_counted(done, 'message')} with {embedder.name}."


async def findings(ctx: Context) -> list[Finding]:
    found, where = [], location(ctx)
    if isinstance(where, Path) and where.exists():
        await archive_of(ctx).use(lambda store: None)
        found.append(Finding("ok", f"Memory is in {where}."))
        if where.stat().st_mode & 0o077:
            found.append(Finding("fault", f"Other users can read {where}.", "Give it the mode 600."))
    if chosen(ctx.settings.embedder) is None and ctx.settings.embedder is None:
        found.append(Finding("note", "Memory is recalled by keywords alone.", INSTALL))
    if not ctx.settings.resource:
        found.append(
            Finding(
                "note", "With no resource, a thread recalls only itself.", "Set memory.resource, or pass --resource."
            )
        )
    return found


@contextlib.contextmanager
def _saying_the_cost(ctx: Context) -> Iterator[Pay]:
    spent = Spent()
    try:
        yield spent.include
    finally:
        if spent.known_cost:
            ctx.notify(f"The embeddings cost ${spent.known_cost:.6f}.")


def _place(database: Database, thread: str, resource: str | None) -> Place:
    find = "select space, t.id, resource from memory_threads t join memory_spaces s on s.id = space where name = ?"
    for space, id, owner in database.run(find, thread):
        if resource in (None, owner):
            return Place(space, id)
    raise ConfigError(f"{'Memory' if resource is None else resource} has no thread named {thread}.")


def _spaces(database: Database, resource: str) -> dict[str, int]:
    if not (
        found := database.run("select agent, id from memory_spaces where resource = ? and resource <> ''", resource)
    ):
        raise ConfigError(f"Memory has no resource named {resource}. `hookhost memory` lists them.")
    return dict(found)


def _overview(store: Store) -> str:
    rows = store.database.run(
        "select resource, private_to, count(distinct m.thread), count(position), count(s.working) + count(t.working)"
        " from memory_spaces s left join memory_threads t on t.space = s.id"
        " left join memory_messages m on m.thread = t.id group by 1, 2 order by 2, 1"
    )
    lines = [
        (
            f"resource {resource}: {_counted(size, 'message')} in {_counted(threads, 'thread')}"
            if resource
            else f"thread {thread}, of no resource: {_counted(size, 'message')}"
        )
        + ", and working memory" * bool(working)
        for resource, thread, threads, size, working in rows
        if threads or working
    ]
    if late := store.all_unreported().known_cost:
        lines.append(f"${late:.6f} was spent after runs had ended. The next run with each memory reports its part.")
    return "\n".join(lines) or EMPTY


def _resource(database: Database, resource: str) -> str:
    lines = []
    for agent, space in sorted(_spaces(database, resource).items()):
        lines += [f"The subagent {agent}:"] * bool(agent)
        for (text,) in database.run("select working from memory_spaces where id = ? and working is not null", space):
            lines.append(f"Working memory:\n{text}\n")
        threads = database.run(
            "select name, count(position) from memory_threads t left join memory_messages on thread = t.id"
            " where t.space = ? group by name having count(time) + count(working) > 0 order by max(time) desc",
            space,
        )
        lines += [f"thread {name}: {_counted(size, 'message')}" for name, size in threads]
    return "\n".join(lines) or EMPTY


def _thread(store: Store, place: Place) -> str:
    working = functools.partial(store.working, place)
    parts = [f"Working memory:\n{text}" for text in (working("resource"), working("thread")) if text]
    parts += [
        f"{'Reflection' if each.reflected else 'Observations'}:\n{each.text}"
        for each in store.observations(place.thread)
    ]
    parts.append("\n".join(f"{line.id} {quoted(line)}" for line in store.latest(place.thread, SHOWN_MESSAGES)))
    return "\n\n".join(parts).strip() or EMPTY


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
