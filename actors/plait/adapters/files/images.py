"""Tells an image by its first bytes, and whether a model's provider would take it."""

import re
import struct
from base64 import b64encode

from plait.adapters.files.access import ToolError
from plait_protocol.values import Image

MAX_BYTES = 3_500_000  # in base64 that is just under the 5 MB which providers take
MAX_PIXELS = 8000  # on either side

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n.{16})|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a.{4})|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)
_DIMENSIONS = {"png": struct.Struct(">16xII"), "gif": struct.Struct("<6xHH")}  # the others have no fixed place for them


def as_image(data: bytes, path: str) -> Image | None:
    # Text can start with `GIF89a` too, but holds no NUL.
    if not (found := _SIGNATURE.match(data)) or b"\0" not in data:
        return None
    kind, advice = str(found.lastgroup), "Make a smaller copy, and read that."
    if len(data) > MAX_BYTES:
        raise ToolError(f"{path} is too large: images are shown up to {MAX_BYTES / 1e6:g} MB. {advice}")
    if kind in _DIMENSIONS:
        width, height = _DIMENSIONS[kind].unpack_from(data)
        if max(width, height) > MAX_PIXELS:
            raise ToolError(f"{path} is {width}x{height} pixels: images are shown up to {MAX_PIXELS} a side. {advice}")
    return Image(f"image/{kind}", b64encode(data).decode())
