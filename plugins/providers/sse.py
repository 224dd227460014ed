"""Server-sent events. Only their data matters, since each format repeats an event's name inside it."""

import codecs
import io

MAX_EVENT_BYTES = 32_000_000


class EventReader:
    def __init__(self) -> None:
        self._text = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
        self._line: list[str] = []
        self._data: list[str] = []
        self._size = 0

    def feed(self, piece: bytes | bytearray, *, final: bool = False) -> list[str]:
        """The data of each event that this piece of the stream completes."""
        *lines, rest = self._text.decode(piece, final).split("\n")
        if lines:
            lines[0], self._line = "".join([*self._line, lines[0]]), []
        self._line.append(rest)
        events, data = [], self._data
        for line in lines:
            if line.startswith("data:"):
                data.append(line[5:].removeprefix(" "))
            elif data and not line:
                events.append("\n".join(data))
                data.clear()
        self._size = len(rest) if events else self._size + len(piece)
        if self._size > MAX_EVENT_BYTES:
            raise ValueError(f"an event is over {MAX_EVENT_BYTES:,} bytes")
        return events
