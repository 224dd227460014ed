"""Images, checked and shrunk on entry: one that a provider refuses would fail every later request."""

import base64
import io
import zlib
from pathlib import Path
from typing import Literal, Self

from ..errors import ConfigError, describe
from .data import Data

MAX_SIDE = 2000  # providers refuse more once a request holds over 20 images
MAX_BYTES = 3_700_000  # 5 MB as base64, the lowest cap among providers
MAX_GIVEN_BYTES = 50_000_000
MAX_PIXELS = 64_000_000  # once decoded; each takes 4 bytes, however small the file is
MAX_IMAGES = 100  # in one prompt or result
FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_PNG = b"\x89PNG\r\n\x1a\n"


class Image(Data):
    """A picture, as base64."""

    type: Literal["image"] = "image"
    media_type: str
    data: str

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_GIVEN_BYTES + 1))
        except (OSError, ValueError) as error:
            raise ConfigError(f"{path}: {getattr(error, 'strerror', None) or error}.") from error

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Judge the format by content, and shrink to what providers take. Raises ValueError if it is no image."""
        from PIL import Image as Pillow
        from PIL import ImageOps, UnidentifiedImageError

        if len(content) > MAX_GIVEN_BYTES:
            raise ValueError(f"an image of over {MAX_GIVEN_BYTES:,} bytes")
        content = _without_damaged_extras(content) if content.startswith(_PNG) else content
        try:
            picture = Pillow.open(io.BytesIO(content), formats=FORMATS)
            size = picture.size
            picture.draft(None, (MAX_SIDE, MAX_SIDE))  # a large JPEG is decoded at a fraction of its size
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"an oversized image, of over {MAX_PIXELS:,} pixels")
            picture.load()
        except UnidentifiedImageError:
            raise ValueError("not a PNG, JPEG, GIF or WebP image") from None
        except (OSError, SyntaxError, Pillow.DecompressionBombError) as error:
            raise ValueError(f"a damaged or oversized image ({describe(error)})") from error

        kind = picture.format if picture.format in FORMATS else "JPEG"  # cameras write JPEG with extra frames
        side = MAX_SIDE
        while max(size) > MAX_SIDE or len(content) > MAX_BYTES:
            kind = "JPEG" if kind == "JPEG" else "PNG"
            smaller = ImageOps.exif_transpose(picture).convert("RGB" if kind == "JPEG" else "RGBA")
            smaller.thumbnail((side, side))
            smaller.save(buffer := io.BytesIO(), kind)
            content, size, side = buffer.getvalue(), smaller.size, side * 2 // 3
        return cls(media_type=f"image/{kind.lower()}", data=base64.b64encode(content).decode())

    def checked(self) -> Self:
        """This image as `from_bytes` would have made it."""
        return self.from_bytes(base64.b64decode(self.data))


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers skip an optional chunk, such as a colour profile, whose checksum is wrong. Pillow refuses the file."""
    kept, start = [_PNG], len(_PNG)
    while png[start + 4 : start + 8].isalpha():
        chunk = png[start : (start := start + 12 + int.from_bytes(png[start : start + 4]))]
        if chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
    return b"".join([*kept, png[start:]])
