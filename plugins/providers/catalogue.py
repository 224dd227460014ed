"""What is known about a model: litellm's table, read as a file because importing it takes seconds, and our own rows."""

import bisect
import functools
import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hookhost import Effort, Price, Usage

from .settings import Rates

Row = dict[str, Any]
PIECE = 65_536  # bytes of the table, more than any row
TABLE_PREFIXES = {"vertex": "vertex_ai", "foundry": "azure_ai"}
RATE_KEYS = {
    "input_tokens": "input_cost_per_token",
    "output_tokens": "output_cost_per_token",
    "cache_read_tokens": "cache_read_input_token_cost",
    "cache_write_tokens": "cache_creation_input_token_cost",
}


def _claude_5_6(input: float, output: float) -> Row:
    return _row_for(Rates(input=input, output=output, cache_read=input * 0.05, cache_write=input * 1.25)) | {
        "cache_creation_input_token_cost_above_1hr": input * 2e-6,
        "max_input_tokens": 1_000_000,
        "max_output_tokens": 128_000,
        "supports_reasoning": True,
        "supports_adaptive_thinking": True,
        "supports_xhigh_reasoning_effort": True,
        "supports_max_reasoning_effort": True,
    }


CORRECTIONS: dict[str, Row] = {"claude-sonnet-5": {"supports_mid_conversation_system": False}}
USUAL_SEARCH_PRICE = 0.01
OWN_ROWS = {"anthropic/claude-opus-5-6": (4, 20), "anthropic/claude-sonnet-5-6": (2, 10)}


class Facts(NamedTuple):
    """`row` is empty for a model that is not listed, and the rest then assumes as little as it can."""

    row: Row

    @property
    def max_output(self) -> int | None:
        return int(self.row.get("max_output_tokens") or 0) or None

    @property
    def window(self) -> int | None:
        return int(self.row.get("max_input_tokens") or 0) or None

    @property
    def thinking(self) -> Literal["adaptive", "budget"] | None:
        if self.row.get("supports_adaptive_thinking"):
            return "adaptive"
        return "budget" if self.row.get("supports_reasoning") else None

    @property
    def system_role(self) -> bool:
        return bool(self.row.get("supports_mid_conversation_system"))

    def effort(self, wanted: Effort | None) -> Effort | None:
        """The nearest effort that the model takes."""
        if not self.row or wanted is None:
            return wanted
        if not self.row.get("supports_reasoning"):
            return None
        if wanted == "max" and not self.row.get("supports_max_reasoning_effort"):
            wanted = "xhigh"
        return "high" if wanted == "xhigh" and not self.row.get("supports_xhigh_reasoning_effort") else wanted


def facts_of(name: str) -> Facts:
    """A cloud's copy of a Claude model that is not listed has the abilities of Anthropic's own, but not its price."""
    claude = re.search(r"claude-[a-z]+-\d+(-\d\b)?", name)
    row = find_row(name) or (find_row(f"anthropic/{claude[0]}") if claude else {})
    return Facts(row | CORRECTIONS.get(claude[0], {}) if claude else row)


def price_of(name: str, own: Rates | None, *, long_cache: bool) -> Price | None:
    row = _row_for(own) if own else find_row(name)
    if row.get("input_cost_per_token") is None or row.get("output_cost_per_token") is None:
        return None
    tiers = sorted(
        int(found[1]) for key in row if (found := re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", key))
    )

    search = row.get("search_context_cost_per_query", {}).get("search_context_size_medium", USUAL_SEARCH_PRICE)

    def rate_of(key: str, tier: str) -> float:
        if long_cache and f"{key}_above_1hr" in row:
            key += "_above_1hr"
        rates = (row.get(each) for each in (key + tier, key, f"input_cost_per_token{tier}"))
        return float(next(rate for rate in rates if rate is not None))

    @functools.cache
    def rates_in(passed: int) -> list[tuple[str, float]]:
        tier = f"_above_{tiers[passed - 1]}k_tokens" if passed else ""
        return [(field, rate_of(key, tier)) for field, key in RATE_KEYS.items()]

    def price(usage: Usage) -> float:
        total: float = usage.web_searches * search
        for field, rate in rates_in(bisect.bisect_left(tiers, usage.context_tokens / 1000)):
            total += getattr(usage, field) * rate
        return total

    return price


@functools.lru_cache(maxsize=256)
def find_row(name: str) -> Row:
    if name in OWN_ROWS:
        return _claude_5_6(*OWN_ROWS[name])
    prefix, _, bare = name.partition("/")
    prefix = TABLE_PREFIXES.get(prefix, prefix)
    # Some vendors' models are listed by their bare names, which other vendors' servers may use too.
    row = read_row(bare)
    return row if row.get("litellm_provider", "").startswith(prefix) else read_row(f"{prefix}/{bare}")


def read_row(key: str) -> Row:
    """Search for one row. Parsing all would delay the first request by a fifth, and even their text is 3 MB."""
    opening = b"\n    " + json.dumps(key).encode() + b": "
    with table_path().open("rb") as file:
        for at in range(0, file.seek(0, os.SEEK_END), PIECE):
            if (start := os.pread(file.fileno(), PIECE + len(opening), at).find(opening + b"{")) >= 0:
                text = os.pread(file.fileno(), PIECE, at + start + len(opening)).decode(errors="ignore")
                row: Row = json.JSONDecoder().raw_decode(text)[0]
                return read_row(row["alias_of"]) if "alias_of" in row else row
    return {}


def known_names() -> list[str]:
    """Every listed chat model, as PROVIDER/NAME. Slow, so only for suggestions."""
    rows = json.loads(table_path().read_bytes())
    chat = {key: row["litellm_provider"] for key, row in rows.items() if row.get("mode") == "chat"}
    return [*OWN_ROWS, *(key if "/" in key else f"{provider}/{key}" for key, provider in chat.items())]


def table_path() -> Path:
    spec = find_spec("litellm")
    assert spec and spec.origin, "litellm is a dependency"
    return Path(spec.origin).with_name("model_prices_and_context_window_backup.json")


def _row_for(rates: Rates) -> Row:
    return {
        key: rate / 1e6
        for field, key in RATE_KEYS.items()
        if (rate := getattr(rates, field.removesuffix("_tokens"))) is not None
    }
