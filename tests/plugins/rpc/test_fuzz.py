"""Seeded nonsense for the real server. A failure shows the line, and the same seed gives the same lines."""

import json
import random
from pathlib import Path

from support.protocol import Client

SCHEMA = json.loads((Path(__file__).parents[3] / "docs/rpc-schema.json").read_text())
SEED, LINES = 7, 300
CODES = {-32700, -32600, -32601, -32602, -32000}  # not -32603, which is a fault of ours
TEXTS = [
    "",
    " ",
    "x",
    "/",
    "/mode plan",
    "/nothing",
    "plan",
    "low",
    "~nobody9",
    "a\0b",
    "\ud800",
    "名🎉",
    "\x1b[2J",
    "*",
]
ATOMS = [None, True, False, 0, -1, 1.5, 10**30, "x" * 5000, "a\nb\u2028", *TEXTS]
SCRAPS = [b"", b"{", b"]", b'"', b"\\", b",", b"\0", b"\xff", b"\r", b"NaN", b"1e999", b"9" * 5000, b"[" * 70]


def any_value(chance, depth=0):
    kind, size = chance.randrange(5 if depth < 3 else 3), chance.randrange(3)
    if kind == 3:
        return [any_value(chance, depth + 1) for _ in range(size)]
    if kind == 4:
        return {chance.choice(["type", "data", *TEXTS]): any_value(chance, depth + 1) for _ in range(size)}
    return chance.choice(ATOMS)


def any_request(chance, session):
    """Mostly well formed, so that it gets as far as the method."""
    method = chance.choice(sorted(SCHEMA["methods"]))
    fields = SCHEMA["$defs"][SCHEMA["methods"][method]["params"]["$ref"].rpartition("/")[2]]["properties"]
    params = {name: chance.choice(TEXTS) if chance.random() < 0.7 else any_value(chance) for name in fields}
    params = {name: value for name, value in params.items() if chance.random() < 0.6}
    if "/" in str(params.get("cwd")) + str(params.get("model")):  # stay in the project, and spare litellm's slow import
        params = {}
    if "session_id" in fields and method != "session/close" and chance.random() < 0.7:
        params["session_id"] = session
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return request | ({chance.choice([*request, "result"]): any_value(chance)} if chance.random() < 0.2 else {})


def any_line(chance, session):
    requests = [any_request(chance, session) for _ in range(3)]
    line = json.dumps(chance.choices([requests[0], requests, any_value(chance)], [8, 1, 1])[0]).encode()
    if chance.random() < 0.25:
        place = chance.randrange(len(line))
        line = line[:place] + chance.choice(SCRAPS) + line[place + chance.randrange(3) :]
    return line


def is_owed_an_answer(line):
    """JSON-RPC has none for a notification or a response. A mangled key can make one of those of a request."""
    try:
        message = json.loads(line)
    except ValueError:
        return bool(line.strip())
    return not isinstance(message, dict) or ("id" in message and ("method" in message or "result" not in message))


def test_any_line_gets_an_error_or_a_result_and_the_server_goes_on(cli):
    rpc, chance, outcomes = Client(cli, "rpc"), random.Random(SEED), set()
    session = rpc.call("session/open")["session_id"]
    for line in filter(is_owed_an_answer, (any_line(chance, session) for _ in range(LINES))):
        rpc.write(line + b"\n")
        answer = next(each for each in iter(rpc.read, None) if "method" not in each)
        for response in answer if isinstance(answer, list) else [answer]:
            assert response.keys() in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"}), line
            outcomes.add(code := response.get("error", {}).get("code"))
            assert code is None or (code in CODES and response["error"]["message"]), (line, response)
    assert outcomes == {None, *CODES}
    rpc.write({"jsonrpc": "2.0", "id": "last", "method": "session/status", "params": {"session_id": session}})
    assert rpc.result("last")["session_id"] == session
    rpc.close()


def test_nesting_is_refused_just_past_its_limit(cli):
    rpc = Client(cli, "rpc")
    for depth, code in [(64, -32602), (65, -32700)]:
        rpc.write(
            b'{"jsonrpc":"2.0","id":1,"method":"reload","params":%b1%b}\n' % (b"[" * (depth - 1), b"]" * (depth - 1))
        )
        assert rpc.read()["error"]["code"] == code
    rpc.close()
