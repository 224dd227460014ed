"""Agents as Markdown files, in Claude Code's format."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from hookhost import (
    Agent,
    ConfigError,
    Context,
    Effort,
    FrontMatter,
    McpServer,
    Shelf,
    decode_text,
    hook_problems,
    one_line,
    place,
    read_front_matter,
)

NOT_HONOURED = ("memory", "initialPrompt")
RESTRICTIONS = ("tools", "disallowedTools", "permissionMode", "maxTurns", "isolation", "hooks")


class Definitions:
    """`notes` says what is ignored in a file that loads, and `problems` why a file does not.

    `warnings` are about what seems meant to restrict an agent, and does not.
    """

    def __init__(self, ctx: Context) -> None:
        self.agents: dict[str, Agent] = {}
        self.paths: dict[str, Path] = {}
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self._ctx, self._tools = ctx, ctx.tool_names
        # A project's agent beats the user's, as in Claude Code.
        for source in sorted(ctx.shelves("agents"), key=lambda each: each.origin != "project"):
            self.problems += source.problems
            for name, content in source.folder.files.items():
                if name.casefold().endswith(".md") and "/." not in f"/{name}":
                    self._read(source.folder.root / name, name, content, source)

    @classmethod
    def of(cls, ctx: Context) -> Definitions:
        if "definitions" not in ctx.shared_cache:
            found = ctx.shared_cache["definitions"] = cls(ctx)
            warned = ctx.lasting.setdefault("warned", set())
            for warning in (*(f"{each} It was skipped." for each in found.problems), *found.warnings):
                if warning not in warned:
                    warned.add(warning)
                    ctx.notify(warning, warning=True)
        return cast(Definitions, ctx.shared_cache["definitions"])

    def _read(self, path: Path, relative: str, content: bytes, shelf: Shelf) -> None:
        try:
            header = read_front_matter(decode_text(content, path))
            if header.fields or path.name.casefold() != "readme.md":
                self._add(self._agent(header, path, relative, shelf), path)
        except ConfigError as error:
            self.problems.append(str(error) if str(error).startswith(place(path)) else f"{place(path)}: {error}")

    def _add(self, agent: Agent, path: Path) -> None:
        if self.agents.setdefault(agent.name, agent) is agent:
            self.paths[agent.name] = path
        else:
            self.notes.append(f"{place(path)}: {agent.name} is shadowed by {place(self.paths[agent.name])}.")

    def _agent(self, header: FrontMatter, path: Path, relative: str, shelf: Shelf) -> Agent:
        plugin, root = shelf.plugin, shelf.plugin_root
        name, description = header.word("name") or (path.stem if plugin else ""), header.text("description")
        if not name or not (description or plugin):
            raise ConfigError("An agent needs a name and a description in its front matter.")
        if ":" in name or name.startswith("-") or "\n" in name:
            raise ConfigError(f"{name!r:.60} cannot name an agent: use one line with no colon, and no - at its start.")
        turns, isolation, model = header.word("maxTurns"), header.word("isolation").casefold(), header.word("model")
        if turns and not re.fullmatch(r"[1-9]\d{0,8}", turns, re.ASCII):
            raise ConfigError(f"maxTurns is {turns!r:.60}. Write a number above 0.")
        if isolation not in ("", "worktree"):
            raise ConfigError(f"isolation is {isolation!r:.60}. The only choice is worktree.")
        ignored = [
            key for key in (*NOT_HONOURED, *["hooks", "mcpServers", "permissionMode"] * bool(plugin)) if key in header
        ]
        self.notes += [f"{place(path)}: {key} is ignored." for key in ignored]
        self.notes += [f"{place(path)}: {each}" for each in ([] if plugin else hook_problems(header, self._ctx))]
        self.warnings += [f"{place(path)}: {each}" for each in self._idle_restrictions(header)]
        return Agent(
            name=":".join([plugin, *Path(relative).parent.parts, name]) if plugin else name,
            description=description,
            instructions=header.body.replace("${CLAUDE_PLUGIN_ROOT}", str(root)) if root else header.body,
            preset="project",
            model=None if model.casefold() in ("", "inherit") else model,
            effort=cast(Effort | None, header.word("effort").casefold() or None),
            mode=None if plugin else header.word("permissionMode") or None,
            max_turns=int(turns) if turns else None,
            skills=header.items("skills"),
            mcp_servers=() if plugin else _mcp_servers(header.value("mcpServers"), path),
            background=header.flag("background", False),
            worktree=bool(isolation),
            front_matter={} if plugin else header.fields,
            disallowed_tools=[each for entry in header.items("disallowedTools") for each in self._meant(entry)],
            **self._tool_fields(header, path),
        )

    def _idle_restrictions(self, header: FrontMatter) -> Iterator[str]:
        for key in header.fields:
            plain = re.sub("[-_]", "", key.casefold())
            meant = "tools" if plain == "allowedtools" else _slip_for(plain, RESTRICTIONS)
            if meant and meant not in header:
                yield f"{key} restricts nothing. Did you mean {meant}?"
        for entry in header.items("disallowedTools"):
            if not fnmatch.filter(self._tools, self._meant(entry)[0]) and (meant := _slip_for(entry, self._tools)):
                yield f"disallowedTools: {entry} restricts nothing. Did you mean {meant}?"

    def _tool_fields(self, header: FrontMatter, path: Path) -> dict[str, Any]:
        entries = header.items("tools")
        if "*" in entries or not header.text("tools"):
            return {"tools": ["*"]}
        tools: list[str] = []
        subagents = None
        for entry in entries:
            found = [name for pattern in self._meant(entry) for name in fnmatch.filter(self._tools, pattern)]
            if entry.startswith("mcp__") and not found:  # a server's tools are not known before it has started
                found = [entry.partition("(")[0].strip()]
            tools += found
            if found == ["agent"] and "(" in entry:
                subagents = re.findall(r"[^,\s]+", entry.partition("(")[2].removesuffix(")"))
            elif not found or "(" in entry:
                why = "only permission rules can narrow a tool" if found else "there is no such tool"
                self.notes.append(f"{place(path)}: tools: {entry}: {why}.")
        if entries and not tools:
            raise ConfigError(f"None of its tools is here: {', '.join(entries)}.")
        return {"tools": list(dict.fromkeys(tools)), "subagents": subagents}

    def _meant(self, entry: str) -> Sequence[str]:
        """Patterns for our names. `WebFetch` is web_fetch, `Task` is agent, and an MCP server is all its tools."""
        name = entry.partition("(")[0].strip()
        if name.startswith("mcp__"):
            return [name, f"{name}__*"]
        plain = {"task": "agent"}.get(name.casefold(), name.casefold().replace("_", ""))
        return [each for each in self._tools if each.casefold().replace("_", "") == plain] or [name]


def _slip_for(word: str, names: Iterable[str]) -> str | None:
    """Files have many keys and tools that are not ours, so only a near miss counts."""
    alike = [name for name in names if abs(len(name) - len(word)) < 2 and name[0].casefold() == word[:1].casefold()]
    return next((name for name in alike if len(set(name.casefold()) ^ set(word.casefold())) < 2), None)


def _mcp_servers(given: Any, path: Path) -> list[McpServer | str]:
    """Each item names a server that is declared elsewhere, or maps names to entries as in .mcp.json."""
    servers: list[McpServer | str] = []
    for item in given if isinstance(given, list) else [given] if given else []:
        if isinstance(item, str):
            servers += re.findall(r"[^,\s]+", item)
        elif isinstance(item, dict):
            servers += [McpServer(str(name), entry, variables={}, origin=place(path)) for name, entry in item.items()]
        else:
            raise ConfigError("mcpServers must list servers' names, or entries as in .mcp.json.")
    return servers


def listing(ctx: Context) -> str:
    """List the agents that are defined, and what could not be used."""
    found = Definitions.of(ctx)

    def lines() -> Iterator[str]:
        for name, agent in ctx.agents.items():
            tools = ", ".join(each if isinstance(each, str) else getattr(each, "name", "") for each in agent.tools)
            yield f"{name}  ({place(found.paths[name]) if found.agents.get(name) is agent else 'from a plugin'})"
            yield f"    {one_line(agent.description, 110)}"
            yield f"    tools: {'all' if tools == '*' else tools or 'none'}"
        yield from (f"note: {note}" for note in (*found.warnings, *found.notes))

    return "\n".join(lines())
