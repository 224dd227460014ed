"""Run the official MCP conformance suite on the mcp plugin, and print its score. Use the Python that has hookhost.

run.py [client|server] [SCENARIO ...]

The suite needs Node 26 or later. If there is none, micromamba installs one in .cache/. Each revision is scored on the
scenarios that it requires. A scenario passes if no check of it fails. The exit status is 1 if one fails for any reason
but a feature that the server does not offer.
"""

import asyncio
import contextlib
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
WORK = HERE.parents[1] / ".cache/mcp-conformance"
PACKAGE, VERSION = "@modelcontextprotocol/conformance", "0.2.0-alpha.12"
SUITE = WORK / "node_modules" / PACKAGE
REVISIONS = ("2025-11-25", "2026-07-28")
COMMAND = Path(sysconfig.get_path("scripts"), "hookhost")
# The checks that need what `hookhost mcp serve` does not offer. Any other failure is a fault.
NOT_OFFERED = {
    "resources, prompts or completion": (
        "resources-*", "prompts-*", "completion-complete", "sep-2549-prompts-*", "sep-2549-resources-*",
        "sep-2322-non-tool-incomplete",
    ),
    "sampling, roots or logging": (
        "tools-call-sampling", "logging-set-level", "tools-call-with-logging", "sep-2322-sampling-incomplete",
        "sep-2322-list-roots-incomplete", "sep-2322-multiple-inputs-incomplete", "sep-2322-respect-client-capabilities",
        "sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400",
    ),
    "audio or an embedded resource": ("tools-call-audio", "tools-call-embedded-resource", "tools-call-mixed-content"),
    "a form of the suite's own design": (
        "elicitation-sep1034-*", "elicitation-sep1330-*", "sep-2322-elicitation-incomplete",
    ),
}  # fmt: skip
# No revision requires these yet, but they are about tools.
ALSO = {
    ("server", "2026-07-28"): ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"]
}


def install():
    os.environ["PATH"] = f"{WORK / 'node/bin'}{os.pathsep}{os.environ['PATH']}"
    WORK.mkdir(parents=True, exist_ok=True)
    if not shutil.which("node") or int(subprocess.check_output(["node", "-v"])[1:].split(b".")[0]) < 26:
        if not shutil.which("micromamba"):
            sys.exit("The suite needs Node 26 or later. Install that, or micromamba.")
        subprocess.check_call(["micromamba", "create", "-qy", "-p", WORK / "node", "-c", "conda-forge", "nodejs>=26"])
    if not SUITE.exists() or json.loads((SUITE / "package.json").read_text())["version"] != VERSION:
        quietly = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.check_call(["npm", "install", *quietly, "--prefix", WORK, f"{PACKAGE}@{VERSION}"])


@contextlib.asynccontextmanager
async def as_client():
    yield ["--command", shlex.join([sys.executable, str(HERE / "client.py")]), "--timeout", "120000"]


@contextlib.asynccontextmanager
async def as_server():
    token = secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as home:
        server = await asyncio.create_subprocess_exec(
            *(COMMAND, "mcp", "serve", "--http", "0", "--offer", "test_*,json_schema_*", "--mode", "bypassPermissions"),
            *("--dev", HERE / "fixtures.py"),
            cwd=home,
            env=os.environ | {"HOME": home, "HOOKHOST_HOME": f"{home}/.hookhost", "HOOKHOST_MCP_TOKEN": token},
            stderr=subprocess.PIPE,
        )
        try:
            port = int(re.search(rb":(\d+)/mcp", await server.stderr.readline())[1])
            async with await relay(port, token) as front:
                yield ["--url", f"http://127.0.0.1:{front.sockets[0].getsockname()[1]}/mcp"]
        finally:
            server.terminate()
            await server.communicate()


async def relay(port, token):
    """The suite cannot send a token. This adds it, and puts the server's port in place of its own."""

    async def copy(reader, writer, change):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(change(data))

    async def connected(reader, writer):
        def change(data):
            data = re.sub(rb"(?im)^((?:host|origin): .*:)%d\b" % own, rb"\g<1>%d" % port, data)
            return data.replace(b" HTTP/1.1\r\n", b" HTTP/1.1\r\nAuthorization: Bearer %s\r\n" % token.encode())

        own = writer.get_extra_info("sockname")[1]
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, to_server, change), copy(from_server, writer, bytes))

    return await asyncio.start_server(connected, "127.0.0.1", 0)


def feature_for(check):
    return next((name for name, ids in NOT_OFFERED.items() if any(fnmatchcase(check["id"], id) for id in ids)), None)


async def problem_with(role, arguments, revision, scenario):
    """None if it passes. The suite would run all scenarios at once, which a small machine cannot take."""
    results = WORK / "results" / role / revision / scenario
    shutil.rmtree(results, ignore_errors=True)
    suite = await asyncio.create_subprocess_exec(
        *("node", SUITE / "dist/index.js", role, *arguments),
        *("--scenario", scenario, "--spec-version", revision, "--output-dir", results),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    status = await suite.wait()
    checks = [check for file in results.rglob("checks.json") for check in json.loads(file.read_text())]
    failed = [check for check in checks if check["status"] == "FAILURE"]
    if faults := [check for check in failed if role == "client" or not feature_for(check)]:
        return " ".join((faults[0].get("errorMessage") or faults[0]["description"]).split())[:150]
    if failed:
        return feature_for(failed[0])
    if not any(check["status"] == "SUCCESS" for check in checks):
        return "no check passed"
    warned = [check["id"] for check in checks if check["status"] == "WARNING"]
    return f"the suite exited with {status}; warnings: {', '.join(warned) or 'none'}" if status else None


def report(title, problems):
    """Returns how many failures are faults."""
    print(f"{title}: {list(problems.values()).count(None)} of {len(problems)}")
    for feature in NOT_OFFERED:
        if needing := [scenario for scenario, problem in problems.items() if problem == feature]:
            print(f"    {len(needing)} need {feature}: {', '.join(needing)}")
    faults = {scenario: problem for scenario, problem in problems.items() if problem and problem not in NOT_OFFERED}
    for scenario, problem in faults.items():
        print(f"    FAULT in {scenario}: {problem}")
    sys.stdout.flush()
    return len(faults)


async def main(roles, only):
    faults = 0
    for role in roles:
        async with {"client": as_client, "server": as_server}[role]() as arguments:
            for revision in REVISIONS:
                required = yaml.safe_load((SUITE / f"requirements/{revision}.yaml").read_text())[role]
                for kind, listed in (("required", required), ("not required", ALSO.get((role, revision), ()))):
                    if scenarios := [each for each in listed if each in only or not only]:
                        problems = {each: await problem_with(role, arguments, revision, each) for each in scenarios}
                        faults += report(f"{role}, {revision}, {kind}", problems)
    return bool(faults)


if __name__ == "__main__":
    install()
    sys.exit(asyncio.run(main(sys.argv[1:2] or ["client", "server"], sys.argv[2:])))
