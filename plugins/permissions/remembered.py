"""Approvals that hold for a session, or for good. The latter are kept outside the project."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from hookhost import ConfigError, Context, Placed

from .rules import RuleList

FORMAT_VERSION = 1


def parsed(ctx: Context) -> RuleList:
    """Read again when one is added, or the session's state is another's, as in a replay."""
    root = ctx.root
    scratch, for_session = root.scratch, tuple(root.state.get("allow", ()))
    if "remembered" not in scratch or scratch["remembered"][0] != for_session:
        scratch["remembered"] = for_session, RuleList(rules(ctx), restricts=False)
    found: RuleList = scratch["remembered"][1]
    return found


def rules(ctx: Context) -> list[Placed]:
    for_session = [Placed(text=rule, place="approved for this session") for rule in ctx.root.state.get("allow", ())]
    path = _file(ctx)
    return [*for_session, *(Placed(text=rule, place=str(path)) for rule in _saved(path))]


def add(ctx: Context, new: Sequence[str], *, for_good: bool) -> None:
    """A host with no user's folder has nowhere to save rules, so they then hold for the session."""
    if for_good and (path := _file(ctx)):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # One line for each rule, appended in one write, so that two runs cannot undo each other's.
        lines = [json.dumps({"version": FORMAT_VERSION, "folder": str(ctx.cwd), "allow": rule}) + "\n" for rule in new]
        unended = path.exists() and path.read_bytes()[-1:] not in b"\n"  # as an editor may leave it
        with path.open("a", encoding="ascii") as file:
            file.write("\n" * unended + "".join(lines))
    else:
        ctx.root.state.setdefault("allow", []).extend(new)
    ctx.root.scratch.pop("remembered", None)


def _file(ctx: Context) -> Path | None:
    return ctx.home and ctx.home / "approvals" / f"{hashlib.sha256(bytes(ctx.cwd)).hexdigest()[:32]}.jsonl"


def _saved(path: Path | None) -> list[str]:
    saved = []
    for number, line in enumerate(path.read_bytes().splitlines() if path and path.exists() else (), start=1):
        try:
            if line.strip():
                record = json.loads(line)
                if record["version"] != FORMAT_VERSION:
                    raise ConfigError(f"{path}:{number}: this approval is from a newer hookhost. Upgrade to use it.")
                saved.append(str(record["allow"]))
        except ValueError, LookupError, TypeError, RecursionError:
            raise ConfigError(f"{path}:{number}: this saved approval is damaged. Delete the line.") from None
    return saved
