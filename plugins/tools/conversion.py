"""HTML on standard input, as Markdown on standard output: conversion.py URL

It is a process of its own because some pages take minutes, and a thread could not be stopped.
"""

import contextlib
import signal
import sys
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import ATX, MarkdownConverter

NOT_CONTENT = ["script", "style", "template", "svg", "iframe", "title"]
MARKDOWN_CPU_SECONDS = 4


def convert(html: str, url: str) -> str:
    soup = BeautifulSoup(html, "lxml")  # unlike html.parser, it closes <li> and <p> where a browser does
    title = soup.title.get_text(" ", strip=True) if soup.title else ""
    for tag in soup.find_all(NOT_CONTENT):
        tag.clear()
    for tag in soup.find_all(["a", "img"]):
        key = "href" if tag.name == "a" else "src"
        if key in tag.attrs:
            tag[key] = _absolute(str(tag[key]), url)
    converter = MarkdownConverter(heading_style=ATX, bullets="-", escape_underscores=False, escape_asterisks=False)
    signal.signal(signal.SIGPROF, _give_up)
    try:
        signal.setitimer(signal.ITIMER_PROF, MARKDOWN_CPU_SECONDS)
        text = converter.convert_soup(soup).strip()
        signal.setitimer(signal.ITIMER_PROF, 0)
    except RecursionError, TimeoutError:  # too deep or too long for Markdown, but plain text is quick
        signal.setitimer(signal.ITIMER_PROF, 0)
        text = soup.get_text("\n", strip=True)
    return f"Title: {title}\n\n{text}".strip() if title else text


def _give_up(*_: object) -> None:
    raise TimeoutError


def _absolute(link: str, base: str) -> str:
    """Empty for inline data and the like, which would only cost tokens."""
    with contextlib.suppress(ValueError):
        if (whole := urljoin(base, link.strip())).startswith(("http://", "https://", "mailto:")):
            return whole
    return ""


if __name__ == "__main__":
    sys.stdout.buffer.write(convert(sys.stdin.buffer.read().decode(), sys.argv[1]).encode(errors="replace"))
