"""The subagents of one run: starts them, and turns however they end into a result for the parent."""

import asyncio
import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from pydantic_core import to_json

from hookhost import Agent, Context, HookhostError, Result, Run, ToolError, ToolResult
from hookhost.events import SubagentStart, SubagentStop

from .hooked import HookedTree
from .worktree import Worktree, open_tree

CUT_SHORT = "It was stopped when an earlier run ended. Send it a message to resume it."


class Record(TypedDict):
    """What the session keeps of a child that the parent can name. `result` is one that the parent has yet to get."""

    agent: str
    tree: str | None
    unreported: bool
    result: NotRequired[tuple[str, bool]]


@dataclass
class Child:
    definition: Agent
    run: Run
    task: asyncio.Task[ToolResult] = field(init=False)
    aborted: bool = False

    async def result(self) -> ToolResult:
        return await asyncio.shield(self.task)


class Children:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.by_id: dict[str, Child] = {}
        self._resuming: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def records(self) -> dict[str, Record]:
        records: dict[str, Record] = self._ctx.state.get("started", {})
        return records

    @classmethod
    def of(cls, ctx: Context) -> Children:
        children: Children = ctx.scratch.get("children") or ctx.scratch.setdefault("children", cls(ctx))
        return children

    async def delegate(
        self,
        agent: Agent,
        prompt: str,
        ctx: Context,
        *,
        background: bool = False,
        worktree: bool = False,
        resume: str | None = None,
        named: bool = False,
    ) -> ToolResult:
        """`ctx` is that of the call. If `named`, the parent is told the child's id, to follow it up with."""
        proposal = SubagentStart(parent=ctx.agent.name, agent=agent.name, prompt=prompt, background=background)
        outcome = await ctx.emit(proposal)
        if outcome.verdict and outcome.verdict.decision == "deny":
            raise ToolError(f"The delegation was refused by {outcome.verdict.plugin}: {outcome.verdict.reason}")
        if (start := outcome.event).agent != agent.name:
            agent = ctx.find_agent(start.agent)

        as_child = _as_child(agent, start.model, ctx)
        earlier = self.records[resume]["tree"] if resume else None
        tree = await open_tree(ctx, earlier) if worktree or earlier or agent.worktree else None
        run = ctx.start(as_child, start.prompt, session=resume, cwd=tree.cwd if tree else ctx.cwd)
        child = self.by_id[run.session_id] = Child(agent, run)
        child.task = asyncio.create_task(self._follow(child, tree, named))
        if named:
            record = Record(agent=agent.name, tree=tree.name if tree else None, unreported=background)
            ctx.state.setdefault("started", {})[run.session_id] = record
        if background:
            about = {"description": start.prompt[:200], "agent_type": agent.name}
            ctx.in_background(child.task, id=run.session_id, type="subagent", **about)
            started = f"Started {agent.name}, with the id {run.session_id}. You will be told its result."
            return ToolResult(content=started, details={"agent": agent.name, "session_id": run.session_id})
        try:
            return await child.result()
        finally:
            run.abort()  # if the call was cancelled

    async def message(self, id: str, text: str, ctx: Context) -> ToolResult:
        """Steer a child, or resume one that has ended. A result that the parent has not had yet comes first."""
        async with self._resuming[id]:
            if (child := self.by_id.get(id)) and child.run.takes_messages:
                child.run.steer(text)
                return ToolResult(content="It gets the message after its current step.")
            earlier, record = await self._outcome(id), self.records[id]
            agent = child.definition if child else ctx.find_agent(record["agent"])
            result = await self.delegate(agent, text, ctx, resume=id, named=True)
        if not record["unreported"]:
            return result
        both = f"Before your message: {earlier.text}\n\nAfter it: {result.text}"
        return ToolResult(content=both, is_error=result.is_error, details=result.details)

    async def collect(self, id: str) -> ToolResult:
        """Wait for a child's result, which then counts as reported."""
        if id not in self.by_id and not self.records[id]["unreported"]:
            raise ToolError(f"{id} ended with an earlier run. Send it a message to resume it.")
        result = await self._outcome(id)
        self._mark_reported(id)
        return result

    async def news(self, *, wait: bool = False) -> str:
        """The results of background children that the parent has not had. They pass the gates, as any result does."""
        texts = []
        for id in [id for id, record in self.records.items() if record["unreported"]]:
            if wait or id not in self.by_id or self.by_id[id].task.done():
                await self._outcome(id)
                result = await self._ctx.call_tool("agent_control", {"agent_id": id, "action": "wait"}, ask=False)
                self._mark_reported(id)
                texts.append(f"The subagent {id} has ended.\n{result.text}")
        return "\n\n".join(texts)

    async def close(self) -> None:
        """The host has ended their runs by now. Worktrees must still be saved, and results kept for a resume."""
        for id, child in self.by_id.items():
            result = await child.result()
            if id in self.records and self.records[id]["unreported"]:
                stopped = f"\n{CUT_SHORT}" if child.aborted else ""
                self.records[id]["result"] = result.text + stopped, result.is_error

    async def _outcome(self, id: str) -> ToolResult:
        if child := self.by_id.get(id):
            return await child.result()
        text, failed = self.records[id].get("result", (CUT_SHORT, True))
        return ToolResult(content=text, is_error=failed)

    def _mark_reported(self, id: str) -> None:
        self.records[id]["unreported"] = False
        self.records[id].pop("result", None)

    async def _follow(self, child: Child, tree: Worktree | HookedTree | None, named: bool) -> ToolResult:
        name, id = child.definition.name, child.run.session_id
        try:
            result = await child.run
        except HookhostError as error:
            assert error.result
            result = error.result
        # A tree that was left by an earlier run may be in use, if that is why this one could not start.
        notes = [await tree.close(name)] if tree and (result.turns or not tree.found) else []
        child.aborted = result.status == "aborted"
        if child.aborted and any(notes):  # the parent may never get to say so
            self._ctx.notify(f"{name} was cancelled. {notes[0]}", warning=True)
        stop = SubagentStop(agent=name, session_id=id, status=result.status, result=_answer(name, result))
        outcome = await self._ctx.emit(stop)
        text = f"Its result is withheld: {outcome.withheld.reason}" if outcome.withheld else outcome.event.result
        notes += [f"(agent_id: {id})"] if named and result.turns else []
        details = {"agent": name, "session_id": id, "status": result.status, "turns": result.turns, "cost": result.cost}
        return ToolResult(content="\n\n".join(filter(None, [text, *notes])), is_error=not result.done, details=details)


def _answer(name: str, result: Result) -> str:
    output = result.output
    text = output if isinstance(output, str) else "" if output is None else to_json(output, fallback=str).decode()
    if result.done:
        return text or f"{name} finished with no answer."
    ending = "was cancelled." if result.status == "aborted" else f"did not finish. {result.reason}"
    return f"{name} {ending}" + (f"\nIts last words: {text}" if text else "")


def _as_child(agent: Agent, model: str | None, ctx: Context) -> Agent:
    """For a child, all tools means those of its parent. Only the parent asks the user questions."""
    tools = [*(ctx.agent.tools if "*" in agent.tools else ()), *(each for each in agent.tools if each != "*")]
    subagents = ctx.agent.subagents if agent.subagents is None and "*" in agent.tools else agent.subagents
    hidden = [*agent.disallowed_tools, "ask_user_question"]
    given = ctx.mcp_servers if ctx.agent is ctx.given_agent and not ctx.parent else ()
    servers = [*([*given, *ctx.agent.mcp_servers] if "*" in agent.tools else ()), *agent.mcp_servers]
    return dataclasses.replace(
        agent,
        model=model or agent.model,
        tools=tools,
        disallowed_tools=hidden,
        subagents=subagents,
        mcp_servers=servers,
    )
