"""The proxy and the certificates that a run's environment names, as libcurl's options.

By itself libcurl reads only the process's environment, and not as the vendors' SDKs do.
"""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

import pycurl

THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # to a proxy, these are the proxy's own machine
CERTIFICATE_VARIABLES = {
    pycurl.CAINFO: "SSL_CERT_FILE",
    pycurl.CAPATH: "SSL_CERT_DIR",
    pycurl.PROXY_CAINFO: "SSL_CERT_FILE",
    pycurl.PROXY_CAPATH: "SSL_CERT_DIR",
}


def network_options(url: str, env: Mapping[str, str]) -> dict[int, bytes]:
    parts = urlsplit(url)
    proxy = _variable(env, f"{parts.scheme.upper()}_PROXY") or _variable(env, "ALL_PROXY")
    exempt = list(_exempt(_variable(env, "NO_PROXY"), parts.port or (443 if parts.scheme == "https" else 80)))
    if not proxy or parts.hostname in THIS_MACHINE or "*" in exempt:
        proxy, exempt = "", []
    options = {option: path for option, name in CERTIFICATE_VARIABLES.items() if (path := _variable(env, name))}
    options |= {pycurl.PROXY: proxy, pycurl.NOPROXY: ",".join(exempt)}
    return {option: os.fsencode(value) for option, value in options.items()}


def _variable(env: Mapping[str, str], name: str) -> str:
    """A run that is given only a key still needs this machine's way out."""
    from_a_visitor = name == "HTTP_PROXY" and "REQUEST_METHOD" in os.environ  # under CGI, a header sets it
    names = [name.lower()] if from_a_visitor else [name.lower(), name]
    return next((source[each].strip() for source in (env, os.environ) for each in names if each in source), "")


def _exempt(no_proxy: str, port: int) -> Iterator[str]:
    """libcurl would silently ignore an entry with a port, brackets or `*.`."""
    for entry in no_proxy.replace(",", " ").split():
        found = re.fullmatch(r"\[(.+)\](?::(\d+))?", entry) or re.fullmatch(r"([^:]+):(\d+)", entry)
        host, only = found.groups() if found else (entry, None)
        if only in (None, str(port)):
            yield host.removeprefix("*.")
