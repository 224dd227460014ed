"""The harnesses under test, and how each is started."""

import json
import shutil
from pathlib import Path

DRIVERS = Path(__file__).resolve().parent / "drivers"
MODEL = "claude-sonnet-5"
PYTHON_DRIVERS = {  # name: (environment, driver)
    "claude": ("claude", "peer_claude"),
    "openai-agents": ("openai", "peer_openai"),
    "pydantic-ai": ("pydantic", "peer_pydantic"),
    "litellm": ("litellm", "floor_litellm"),
    "sdk": ("anthropic", "floor_sdk"),
    "httpx2": ("anthropic", "floor_httpx"),
    "libcurl": ("hookhost", "floor_curl"),
    "hookhost-sdk": ("hookhost", "own_sdk"),
}
RIVALS = ["pi", "pi-sdk", "claude", "openai-agents", "mastra", "pydantic-ai"]
FLOORS = ["litellm", "sdk", "httpx2", "libcurl"]  # bare loops, which show what the libraries alone cost
OWN = {  # name: the flags of `hookhost run`, or None for the library
    "hookhost": ["--model", f"anthropic/{MODEL}"],
    "hookhost-chat": ["--model", "openai/mock"],
    "hookhost-sdk": None,
}
PEERS = [*RIVALS, *FLOORS, *OWN]
# These print the final answer, and run one conversation in a process.
COMMAND_LINES = ("pi", "hookhost", "hookhost-chat")
QUIET = [
    "DO_NOT_TRACK",
    "PI_OFFLINE",
    "PI_SKIP_VERSION_CHECK",
    "MASTRA_TELEMETRY_DISABLED",
    "OPENAI_AGENTS_DISABLE_TRACING",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTO_COMPACT",
    "DISABLE_COMPACT",
]


def command(work, peer, home, url):
    node = work / "rt/bin/node"
    if peer.startswith("pi"):
        config = home / ".pi/agent"
        config.mkdir(parents=True, exist_ok=True)
        provider = {
            "baseUrl": url,
            "api": "anthropic-messages",
            "apiKey": "dummy",
            "models": [{"id": MODEL, "contextWindow": 100_000_000, "maxTokens": 4096}],
        }
        (config / "models.json").write_text(json.dumps({"providers": {"mock": provider}}))
        (config / "settings.json").write_text(
            json.dumps({"compaction": {"enabled": False}, "enableInstallTelemetry": False})
        )
        if peer == "pi-sdk":
            return [node, shutil.copyfile(DRIVERS / "peer_pi_sdk.mjs", work / "node-pi/driver.mjs")]
        return [node, work / "node-pi/node_modules/.bin/pi", "--provider", "mock", "--model", MODEL, "-p"]
    if peer == "mastra":
        return [node, shutil.copyfile(DRIVERS / "peer_mastra.mjs", work / "node-mastra/driver.mjs")]
    if OWN.get(peer):
        return [work / "venv-hookhost/bin/hookhost", "run", *OWN[peer], "--max-turns", "10000"]
    venv, driver = PYTHON_DRIVERS[peer]
    return [work / f"venv-{venv}/bin/python", "-B", DRIVERS / f"{driver}.py"]


def environment(work, peer, home, url):
    env = {
        "HOME": home,
        "TMPDIR": home / "tmp",
        "PATH": f"{work}/rt/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "BENCH_URL": url,
        "BENCH_MODEL": MODEL,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PI_TELEMETRY": 0,
        **dict.fromkeys(QUIET, 1),
    }
    if peer.startswith(("claude", "hookhost")):
        env.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="dummy", OPENAI_BASE_URL=f"{url}/v1")
    return env
