#!/usr/bin/env python3
"""Run a command beside a real PostgreSQL, with pgvector, and a real Temporal. Both stop when it ends.

python3 scripts/servers.py python3 scripts/dev.py test

The command finds them through TEST_POSTGRES_URL and TEST_TEMPORAL_ADDRESS. PostgreSQL listens on a private socket, and
Temporal on the loopback interface. Their data is thrown away. The first use installs them with micromamba.
"""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PACKAGES = ("postgresql", "pgvector", "temporalio-cli")
IS_ROOT = os.geteuid() == 0
# PostgreSQL refuses to run as root, and the account that it gets instead may not be able to enter the checkout.
PREFIX = Path("/var/cache/hookhost-servers") if IS_ROOT else Path(__file__).resolve().parent.parent / ".cache/servers"
BIN = PREFIX / "bin"
START_SECONDS = 60


def install():
    if (stamp := PREFIX / "installed").exists():
        return
    if not shutil.which("micromamba"):
        sys.exit("The servers come from conda-forge, so micromamba must be on the PATH.")
    print(f"Installing {', '.join(PACKAGES)} into {PREFIX}. This happens once.", file=sys.stderr)
    create = [
        "micromamba",
        "create",
        "--quiet",
        "--yes",
        "--prefix",
        PREFIX,
        "--override-channels",
        "-c",
        "conda-forge",
    ]
    subprocess.run([*create, *PACKAGES], check=True, umask=0o022)
    stamp.touch()


@contextlib.contextmanager
def serving(command, probe, log, **options):
    with log.open("w") as file:
        # In a session of its own, so that Ctrl+C reaches the tests first and the server is stopped once.
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run(probe, capture_output=True).returncode:
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0].name} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield
    finally:
        server.send_signal(signal.SIGINT)
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@contextlib.contextmanager
def postgres(folder):
    account = {"cwd": folder}
    if IS_ROOT:
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        account |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    data = folder / "data"
    initdb = [BIN / "initdb", "-D", data, "-U", "hookhost", "--auth=trust", "-E", "UTF8", "--no-locale", "--no-sync"]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **account)
    command = [BIN / "postgres", "-D", data, "-k", folder, "-c", "listen_addresses="]
    with serving(command, [BIN / "pg_isready", "-h", folder], folder / "postgres.log", **account):
        yield f"postgresql://hookhost@/postgres?host={folder}"


@contextlib.contextmanager
def temporal(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    command = [BIN / "temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    command += ["--dynamic-config-value", "frontend.WorkflowPauseEnabled=true"]
    probe = [BIN / "temporal", "operator", "namespace", "describe", "--namespace", "default", "--address", address]
    with serving(command, probe, folder / "temporal.log"):
        yield address


def main(command):
    if not command:
        sys.exit(__doc__)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    install()
    # A socket's path has a limit of about 100 bytes, which the usual temporary folder of macOS nearly uses up.
    with (
        tempfile.TemporaryDirectory(prefix="hookhost-servers-", dir="/tmp") as folder,
        postgres(Path(folder)) as url,
        temporal(Path(folder)) as address,
    ):
        return subprocess.call(command, env=os.environ | {"TEST_POSTGRES_URL": url, "TEST_TEMPORAL_ADDRESS": address})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
