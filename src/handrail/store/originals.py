"""The tool results that trimming took out of a request, for `handrail recall`.

They are plain private files and never go into the store: a result can quote an ignored file, the
store can be shared, and a host's sandbox lets the agent read a file but not open a socket.
"""

import contextlib
import os
import re
import tempfile
import time
from pathlib import Path

from handrail.core.errors import HandrailError, UsageError

GATEWAY_PATH = "/handrail-originals/"
"""Where a gateway serves them, for an agent on another machine."""
_DAY = 86400


class NotKept(HandrailError):
    """No original has this name."""


class Originals:
    """Named by a digest of their text, so every run on this machine can share them."""

    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "originals"

    def save(self, name: str, text: str) -> None:
        """Keep a text, or mark it as used. Raises OSError."""
        with contextlib.suppress(FileNotFoundError):
            return os.utime(self._folder / name)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, unfinished = tempfile.mkstemp(dir=self._folder)
        with open(descriptor, "wb") as file:
            file.write(text.encode(errors="replace"))
        return os.replace(unfinished, self._folder / name)

    def read(self, name: str) -> bytes:
        """A text, in UTF-8. Raises NotKept."""
        if not re.fullmatch(r"[0-9a-f]{16}", name):
            raise UsageError("Give the 16 letters and digits that follow `handrail recall`.")
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            raise NotKept(
                f"No result {name} is kept in {self._folder}. It was pruned, or is with a gateway "
                "that cannot be reached from here. Repeat the call that gave it."
            ) from None

    def prune(self, days: float, quota: int) -> None:
        """Remove what has been unused for `days`, and the oldest beyond `quota` bytes."""
        with contextlib.suppress(OSError):
            files = [(entry.stat(), entry.path) for entry in os.scandir(self._folder)]
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                quota -= status.st_size
                if quota < 0 or status.st_mtime < time.time() - days * _DAY:
                    os.unlink(path)
