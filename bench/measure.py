"""One harness through one scenario."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from statistics import median

from mock_model import WORDS, MockModel
from peers import COMMAND_LINES, command, environment

SCENARIOS = {  # name: (script, concurrent runs)
    "cold": ({"turns": 0, "deltas": 1}, 1),
    "turns200": ({"turns": 200, "deltas": 1}, 1),
    "turns1000": ({"turns": 1000, "deltas": 1}, 1),
    "burst": ({"turns": 3, "deltas": 20_000, "deltas_at": 2}, 1),
    "paced": ({"turns": 3, "deltas": 1000, "deltas_at": 2, "pace_us": 1000}, 1),
    "concurrent": ({"turns": 10, "deltas": 1}, 100),
}


def tree_usage(pid):
    """CPU seconds and summed peak RSS in MB of a process and its live descendants."""
    cpu = rss = 0
    with contextlib.suppress(OSError, IndexError):
        cpu = time.clock_gettime((~pid << 3) | 2)  # what clock_getcpuclockid(pid) returns on Linux
        rss = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                child_cpu, child_rss = tree_usage(int(child))
                cpu, rss = cpu + child_cpu, rss + child_rss
    return cpu, rss


def measure(work, peer, scenario, timeout):
    script, count = SCENARIOS[scenario]
    home, project, records = work / "scratch/home" / peer, work / "scratch/project", []
    (home / "tmp").mkdir(parents=True, exist_ok=True)

    def observe(record, request):
        if record["final"] or (count == 1 and (record["turn"] < 4 or record["turn"] % 50 == 0)):
            record["cpu"], record["rss"] = tree_usage(process.pid)
        if scenario == "cold":
            (home / "first-request.json").write_text(json.dumps(request))

    mock = MockModel(project, records.append, observe)
    env = environment(work, peer, home, mock.url)
    prompt = "BENCH " + " ".join(f"{k}={v}" for k, v in script.items())
    argv = ["env", "-i", *(f"{k}={v}" for k, v in env.items()), *command(work, peer, home, mock.url), prompt]
    load = os.getloadavg()[0]
    with (home / "stdout").open("w") as out, (home / "stderr").open("w") as err:
        started = time.monotonic()
        process = subprocess.Popen(
            argv + [str(count)] * (count > 1),
            cwd=project,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        timer = threading.Timer(timeout, os.killpg, (process.pid, signal.SIGKILL))  # the group started just above
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
        timer.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    mock.server_close()
    (home / f"{scenario}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))

    scripted = sorted((r for r in records if "turn" in r), key=lambda r: r["arrived"])
    turns = [r for r in scripted if r["id"] != "warm"]
    expected = len(WORDS[0]) * (script["deltas"] + ("deltas_at" in script)) * count
    printed = (home / "stdout").read_text().strip()
    ok = (
        process.returncode == 0
        and len(turns) == (script["turns"] + 1) * count
        and all(r["result_ok"] for r in turns)
        and printed == (WORDS[0].strip() if peer in COMMAND_LINES else str(expected))
    )
    result = {
        "peer": peer,
        "scenario": scenario,
        "ok": ok,
        "exit": process.returncode,
        "requests": len(turns),
        "other_requests": len(records) - len(scripted),
        "load": load,
        "wall_s": wall,
        "cpu_s": usage.ru_utime + usage.ru_stime,
    }
    if not turns:
        return result
    first, last = turns[0], turns[-1]
    result.update(
        first_request_ms=(first["arrived"] - started) * 1e3,
        exit_ms=wall * 1e3,
        rss_mb=max(r.get("rss", 0) for r in turns),
        prompt_bytes=first["system_bytes"] + first["tools_bytes"],
        first_bytes=first["body_bytes"],
        last_bytes=last["body_bytes"],
        first_request_cpu_ms=first.get("cpu", 0) * 1e3,
        tools=first["tools"],
        prefix_breaks=sum(r["extends_previous"] is False for r in turns),
        connections=sum(r["new_connection"] for r in turns),
        cache_markers=last["cache_markers"],
    )
    gaps = [(b["arrived"] - a["ended"]) * 1e3 for a, b in itertools.pairwise(turns)]
    if scenario.startswith("turns") and gaps:
        sampled = [r for r in turns if "cpu" in r][-1]
        result.update(
            turn_ms=median(gaps),
            early_ms=median(gaps[:10]),
            late_ms=median(gaps[-10:]),
            turn_cpu_ms=(sampled["cpu"] - first["cpu"]) * 1e3 / max(sampled["turn"], 1),
        )
    elif ok and "deltas_at" in script:
        result["stream_cpu_ms"] = (last["cpu"] - turns[-2]["cpu"]) * 1e3
    elif ok and count > 1:
        warm = [r for r in scripted if r["id"] == "warm"][-1]
        result.update(batch_wall_s=last["ended"] - warm["ended"], batch_cpu_s=last["cpu"] - warm["cpu"])
    return result
