"""The default engine: steps run in this process, and a journal keeps what they came to."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hookhost import ConfigError, Context, RunOptions, WorkflowResult, did_you_mean

from .events import StepEnded
from .journal import Journal, create, standing_of
from .order import advance
from .plan import Program
from .records import Header, Job, Outcome, Record, Resumed, Settled, Standing
from .steps import in_run, perform


@dataclass
class InProcess:
    program: Program
    journal: Journal
    ctx: Context

    async def perform(self, job: Job) -> Outcome:
        return await perform(self.program, job, self.ctx)

    async def announce(self, event: StepEnded) -> None:
        await self.ctx.emit(event)

    async def save(self, record: Record) -> None:
        await self.journal.save(record)


class EmbeddedRuns:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        if ctx.settings.folder:
            self._folder = ctx.path(ctx.settings.folder)
        elif ctx.home:
            self._folder = ctx.home / "workflows"
        else:  # like the sessions of such a host, they last as long as it does
            if "folder" not in ctx.lasting:
                ctx.lasting["folder"] = tempfile.TemporaryDirectory(prefix="hookhost-workflows-")
            self._folder = Path(ctx.lasting["folder"].name)

    async def start(self, program: Program, header: Header, input: Any, options: RunOptions) -> WorkflowResult:
        create(path := self._folder / f"{header.id}.jsonl", header, input)
        with Journal(path, sync=self._ctx.settings.sync) as journal:
            return await self._advance(program, journal, options)

    async def resume(
        self, program: Program, id: str, decide: Callable[[Standing], Resumed], options: RunOptions
    ) -> WorkflowResult:
        with Journal(self._path_of(id), sync=self._ctx.settings.sync) as journal:
            cwd, project = Path(journal.progress.header.cwd), self._ctx.project
            if cwd.is_dir() and not options.get("cwd"):
                if project and not cwd.is_relative_to(project.root):
                    raise ConfigError(f"Run {id} belongs to {cwd}, and to that project's guards. Resume it there.")
                options = options | {"cwd": cwd}
            await journal.save(decide(journal.progress.standing("interrupted")))
            return await self._advance(program, journal, _within(journal.progress.header.limits, options))

    async def standing(self, id: str) -> Standing:
        return standing_of(self._path_of(id))

    async def all(self) -> list[Standing]:
        found = []
        for path in self._folder.glob("*.jsonl"):
            try:
                found.append(standing_of(path))
            except ConfigError as error:
                self._ctx.notify(str(error), warning=True)
            except OSError as error:
                self._ctx.notify(f"{path} cannot be read: {error.strerror}.", warning=True)
        return found

    async def _advance(self, program: Program, journal: Journal, options: RunOptions) -> WorkflowResult:
        progress = journal.progress

        async def work(ctx: Context) -> None:
            await advance(progress, InProcess(program, journal, ctx))

        ended = await in_run(program, work, self._ctx, options)
        if progress.settled:
            return progress.settled
        await journal.save(Settled(result=(result := progress.result("failed", reason=ended.reason))))
        return result

    def _path_of(self, id: str) -> Path:
        known = {path.stem: path for path in self._folder.glob("*.jsonl")}
        if id not in known:
            hint = did_you_mean(id[:100], known)
            if not (hint or self._ctx.home or self._ctx.settings.folder):
                hint = " A Host forgets its runs when it closes, unless it has a `home` or `workflows.folder` is set."
            raise ConfigError(f"No workflow's run has the id {id[:100]}.{hint}")
        return known[id]


def _within(limits: dict[str, Any], options: RunOptions) -> RunOptions:
    """A resume stays under the rules, the mode and the sandbox that the run began with, unless it names others."""
    given: dict[str, Any] = {
        name: value for name, value in options.items() if name not in limits or value not in (None, ())
    }
    rules = {name: [*_listed(limits[name]), *_listed(given.get(name, ()))] for name in limits.keys() & {"ask", "deny"}}
    return cast(RunOptions, limits | given | rules)


def _listed(rules: str | Sequence[str]) -> Sequence[str]:
    return [rules] if isinstance(rules, str) else rules
