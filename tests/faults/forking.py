"""Runs `hookhost` many times from one process that has imported it, since a start costs more than the run.

Each line of input is [arguments, a limit on the size of files]. It prints the child's id, and then its exit status.
"""

import json
import os
import resource
import sys

import hookhost.cli.app
import hookhost.cli.run
import hookhost_plugins.permissions.shell
import hookhost_plugins.providers.routes  # noqa: F401
from hookhost.registry.generation import installed

for point in installed():
    point.load()

for line in sys.stdin:
    arguments, limit = json.loads(line)
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if limit is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        sys.argv[1:] = arguments
        hookhost.cli.main()
    print(child, flush=True)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # not reaped yet, so its id is safe to signal
    sys.stdin.readline()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
