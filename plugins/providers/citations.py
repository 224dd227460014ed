"""In the Messages format, each cited phrase is a block of its own, in the middle of its sentence.

The host gets one text, after an opaque block that says where to cut it again. That block goes whenever the search's
results go, as it must, since a citation points into them.
"""

import zlib

from hookhost import Opaque, Text

from .wire import Json

CITATIONS = "citations"


def cited_text(phrases: list[tuple[str, list[Json]]]) -> list[Opaque | Text]:
    """From each block's text and citations."""
    if not any(citations for _, citations in phrases):
        return [Text(text="".join(text for text, _ in phrases))]
    whole, cuts = "", []
    for text, citations in phrases:
        whole += Text(text=text).text
        if text.strip():  # a blank block would be refused, so it joins the next
            cuts.append([len(whole), citations])
    return [Opaque(raw={"type": CITATIONS, "checksum": zlib.crc32(whole.encode()), "cuts": cuts}), Text(text=whole)]


def text_blocks(text: str, cited: Json | None) -> list[Json]:
    """A text that a plugin has changed goes without its citations."""
    if not cited or cited["checksum"] != zlib.crc32(text.encode()):
        return [{"type": "text", "text": text}] if text.strip() else []
    starts = [0, *(end for end, _ in cited["cuts"])]
    return [
        {"type": "text", "text": text[start:end], **({"citations": citations} if citations else {})}
        for start, (end, citations) in zip(starts, cited["cuts"], strict=False)
    ]
