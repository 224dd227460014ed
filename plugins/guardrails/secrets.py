"""Finds secrets in text: keys of well-known formats, and the values of this process's own credentials."""

import os
import re
from collections.abc import Iterator, Mapping

MARKER = re.compile(r"\[redacted secret: [\w -]+\]")
# Each format is one long word that starts with fixed text, which is looked for first because that is far quicker.
FORMATS = (
    ("Anthropic key", "sk-ant-", r"[\w-]{20,}"),
    ("API key", "sk-", r"(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|(?=[A-Za-z]*\d)[A-Za-z0-9]{32,})"),
    ("AWS key id", "AKIA", r"(?!IOSFODNN7EXAMPLE)[A-Z0-9]{16}\b"),
    ("AWS key id", "ASIA", r"(?=[A-Z]*\d)[A-Z0-9]{16}\b"),
    ("GitHub token", "gh", r"[pousr]_[A-Za-z0-9]{36,}"),
    ("GitHub token", "github_pat_", r"\w{40,}"),
    ("GitLab token", "glpat-", r"[\w-]{20,}"),
    ("Google key", "AIza", r"[\w-]{35}"),
    ("Groq key", "gsk_", r"[A-Za-z0-9]{40,}"),
    ("Hugging Face token", "hf_", r"(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{34,}"),
    ("npm token", "npm_", r"[A-Za-z0-9]{36}\b"),
    ("PyPI token", "pypi-AgE", r"[\w-]{50,}"),
    ("Slack token", "xox", r"[abeprs]-\d[\w-]{20,}"),
    ("Stripe key", "sk_live_", r"[A-Za-z0-9]{20,}"),
    ("Stripe key", "rk_live_", r"[A-Za-z0-9]{20,}"),
    ("JSON web token", "eyJ", r"(?<![_-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}"),
)
AWS_SECRET = r"(?i)(aws_secret_access_key[\"']?\s*[=:]\s*[\"']?)(?!.{30}EXAMPLEKEY)[A-Za-z0-9/+]{40}"
KEY_EDGE = r"-----(BEGIN|END) [A-Z ]*PRIVATE KEY"
KEY_LINE = r"(?<![A-Za-z0-9+/])(?![0-9a-f]+\b)[A-Za-z0-9+/]{40,}={0,2}"
CREDENTIAL_NAME = r"(?i)(API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_PWD|(^|_)(KEY|PASS|PAT))(_|$)"
NO_CREDENTIAL_NAME = (
    r"(?i)_(FILE|PATH|DIR|URL|URI|NAME|TYPE|ENV|ID)$|(CACHE|PARTITION|PRIMARY|PUBLIC|SORT)_KEY|^GIT_CONFIG"
)
_SHAPES = bytes(ord("w" if code > 127 or chr(code).isalnum() or chr(code) in "_-." else " ") for code in range(256))
_SHORTEST_KEY = b"w" * 20


class Redactor:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._own = sorted(_credentials(env), key=lambda pair: -len(pair[1]))

    def __call__(self, text: str) -> str:
        for name, value in self._own:
            text = text.replace(value, _marker(name))
        words = _long_words(text)
        for name, start, rest in FORMATS if words else ():
            if start in words:
                text = re.sub(_whole(start, rest), _marker(name), text)
        if "PRIVATE KEY" in text:
            text = _without_private_keys(text)
        if "ccess_key" in words.lower():
            text = re.sub(AWS_SECRET, rf"\1{_marker('AWS secret key')}", text)
        return text


def _long_words(text: str) -> str:
    """Those that could be keys. They are a small part of ordinary text, so searching them saves most of the time."""
    data = text.encode(errors="surrogatepass") + b" "
    shape, words, end = data.translate(_SHAPES), [], 0
    while (start := shape.find(_SHORTEST_KEY, end)) >= 0:
        words.append(data[start : (end := shape.find(b" ", start))])
    return b" ".join(words).decode("latin-1")


def _whole(start: str, rest: str) -> str:
    """A key is not the tail of a longer word, though it may follow an escape such as \\n or a colour code."""
    fixed = re.escape(start)
    return rf"{fixed}(?:(?<![A-Za-z0-9]{fixed})|(?<=\\[nt]{fixed})|(?<=[\[\d][mK]{fixed})){rest}"


def _without_private_keys(text: str) -> str:
    """Goes inwards from a key's first or last line, whatever `cat -n`, grep or a diff has put before each."""
    lines = text.split("\n")
    for edge, line in enumerate(lines):
        if "PRIVATE KEY" in line and (found := re.search(KEY_EDGE, line)):
            gap = 0
            for at in range(edge, len(lines)) if found[1] == "BEGIN" else range(edge, -1, -1):
                lines[at], count = re.subn(KEY_LINE, _marker("private key"), lines[at])
                if (gap := 0 if count else gap + 1) > 4:  # headers and a short last line make small gaps
                    break
    return "\n".join(lines)


def _marker(name: str) -> str:
    return f"[redacted secret: {re.sub(r'[^A-Za-z0-9_ -]', '_', name)}]"


def _credentials(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        if len(value) < 8:
            continue
        found = re.findall(r"://[^/\s:@]*:([^/\s@]+)@", value) if "@" in value else []
        if name.endswith("_HEADERS"):
            found += [
                line.split()[-1] for line in value.splitlines() if re.match(r"(?i)[\w-]*(auth|key|token).*: *\S", line)
            ]
        if re.search(CREDENTIAL_NAME, name) and not re.search(NO_CREDENTIAL_NAME, name):
            found.append(value.strip())
        yield from ((name, secret) for secret in found if _could_be_no_word(secret))


def _could_be_no_word(value: str) -> bool:
    """Replacing `postgres`, `true` or a path wherever it stands would spoil ordinary text."""
    if value.isdigit() or value.startswith(("~/", "./")) or (value[:1] == "/" and os.path.lexists(value)):
        return False
    return len(value) >= 16 or (len(value) >= 8 and any(character.isdigit() for character in value))
