"""A limit on the lines that a server's program writes.

The `mcp` package holds a line of any length. The encoding is the one place where it lets a caller see the bytes first.
"""

import codecs
import encodings.utf_8
from typing import Any

from hookhost import ConfigError

MAX_MESSAGE_BYTES = 50_000_000  # an image comes as one message
ENCODING = "hookhost_mcp_lines"


class _Decoder(encodings.utf_8.IncrementalDecoder):
    _unended = 0

    def decode(self, input: Any, final: bool = False) -> str:
        self._unended = len(input) - end if (end := input.rfind(b"\n") + 1) else self._unended + len(input)
        if self._unended > MAX_MESSAGE_BYTES:
            raise ConfigError(f"It wrote a line of over {MAX_MESSAGE_BYTES:,} bytes.")
        return super().decode(input, final)


def _find(name: str) -> codecs.CodecInfo | None:
    utf_8 = encodings.utf_8
    return codecs.CodecInfo(utf_8.encode, utf_8.decode, incrementaldecoder=_Decoder) if name == ENCODING else None


codecs.register(_find)
