"""Where the time to the first request goes, by Python's own import profile. Run it with hookhost's Python."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from mock_model import MockModel

RUNS = 15
PARTS = {
    "pydantic": ("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
    "the host": ("hookhost",),
    "bundled plugins, less each one's `__init__.py`": ("hookhost_plugins",),
}


def part_of(module):
    top = module.partition(".")[0]
    other = "the standard library" if top in sys.stdlib_module_names else "typer, pluggy and pycurl"
    return next((part for part, tops in PARTS.items() if top in tops), other)


def start(folder):
    """The ms until the request, and each module's own."""
    records = []
    with MockModel(folder, records.append) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        env = {"PATH": os.defpath, "HOME": folder, "ANTHROPIC_BASE_URL": mock.url, "ANTHROPIC_API_KEY": "dummy"}
        command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("hookhost"), "run", "Hi."]
        with tempfile.TemporaryFile("w+") as log:
            started = time.monotonic()
            subprocess.run(command, cwd=folder, env=env, input=b"", stdout=subprocess.DEVNULL, stderr=log, check=True)
            log.seek(0)
            imports = re.findall(r"^import time: +(\d+) \|.*\| +(\S+)$", log.read(), re.MULTILINE)
        mock.shutdown()
    return (records[0]["arrived"] - started) * 1000, {module: int(own) / 1000 for own, module in imports}


def main():
    with tempfile.TemporaryDirectory() as folder:
        total, modules = min((start(folder) for _ in range(RUNS)), key=lambda run: run[0])
    times, counts = Counter(), Counter(map(part_of, modules))
    for module, own in modules.items():
        times[part_of(module)] += own
    print("| Before the first request | modules | ms |\n|---|---|---|")
    for part, own in times.most_common():
        print(f"| importing {part} | {counts[part]} | {own:.0f} |")
    print(f"| all else: finding and loading plugins, validators, the run | | {total - times.total():.0f} |")
    print(f"| in all, with the profiler's own cost | {len(modules)} | {total:.0f} |")


if __name__ == "__main__":
    main()
