"""The real `hookhost` command, in a process of its own."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sysconfig
from pathlib import Path

COMMAND = Path(sysconfig.get_path("scripts"), "hookhost")
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH = 24, 1, 2


class Cli:
    def __init__(self, cwd, home):
        self.cwd, self.home, self.started = cwd, home, []

    def __call__(self, *arguments, status=0, input="", cwd=None, **options):
        """Run to the end, and check the exit status."""
        done = subprocess.run(
            [COMMAND, *arguments],
            cwd=cwd or self.cwd,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    def error(self, *arguments, status=2, **options):
        """The one line that a failing command prints."""
        done = self(*arguments, status=status, **options)
        assert done.stdout == ""
        (line,) = done.stderr.splitlines()
        return line

    def events(self, *arguments, **options):
        return [json.loads(line) for line in self("run", "--json", *arguments, **options).stdout.split("\n")[:-1]]

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        pipe = subprocess.PIPE
        self.started.append(
            subprocess.Popen(
                [COMMAND, *arguments],
                cwd=self.cwd,
                stdin=stdin,
                stdout=pipe,
                stderr=pipe,
                text=True,
                preexec_fn=_heed_signals,
            )
        )
        return self.started[-1]

    def session_files(self):
        return sorted(self.home.glob("sessions/**/*.jsonl"), key=lambda path: path.stat().st_mtime_ns)


def heed_file_modes():
    """As `preexec_fn`: root, who may be running the tests, is otherwise let into every folder."""
    if os.geteuid() == 0:
        for capability in (CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH):
            assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0


def _heed_signals():
    """A test run in the background, or under nohup, would pass on signals that it ignores."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def session_id(done):
    return re.search(r"session (\w+)\]", done.stderr)[1]
