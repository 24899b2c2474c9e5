"""Decompress a body as it arrives, never into more memory than is allowed."""

import sys
import zlib
from typing import Any

from handrail.gateway.http.errors import Malformed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPTED = "gzip, deflate, zstd"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Decoder:
    """A body may be several compressed frames, one after another."""

    def __init__(self, coding: str) -> None:
        self._coding = coding.lower()
        self._frame: Any = None

    def decode(self, data: bytes, most: int) -> bytes:
        """What `data` adds. If that comes to `most` bytes, the rest is lost."""
        plain = bytearray()
        try:
            while data and len(plain) < most:
                frame = self._frame or self._new_frame()
                plain += frame.decompress(data, most - len(plain))
                data, self._frame = (frame.unused_data, None) if frame.eof else (b"", frame)
        except (zlib.error, zstd.ZstdError):
            raise Malformed("its body cannot be decompressed") from None
        return bytes(plain)

    def end(self) -> None:
        """The body is over."""
        if self._frame:
            raise Malformed("its compressed body is cut short")

    def _new_frame(self) -> Any:
        if self._coding not in ACCEPTED.split(", "):
            raise Malformed(f"its content-encoding is none of {ACCEPTED}")
        zstandard = self._coding == "zstd"
        return zstd.ZstdDecompressor() if zstandard else zlib.decompressobj(_GZIP_OR_ZLIB)
