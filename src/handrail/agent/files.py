"""The file tools, on paths that have already been permitted."""

import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from handrail import HandrailError
from handrail.core.paths import is_cache

_LARGEST = 32 << 20


def read(path: Path, first: int, count: int | None, most: int) -> str:
    """Lines from number `first`, up to about `most` characters."""
    lines = _text(path).encode(errors="replace").decode().split("\n")
    if lines[-1] == "":
        lines.pop()
    if first > len(lines):
        return f"[The file has {len(lines)} lines.]"
    shown = _fitting(itertools.islice(lines, first - 1, count and first - 1 + count), most)
    last = first - 1 + len(shown)
    rest = f"\n[Lines {first}-{last} of {len(lines)}. Go on with offset {last + 1}.]"
    return "\n".join(shown) + (rest if last < len(lines) else "")


def listing(folder: Path, depth: int, most: int) -> str:
    """A folder's entries, the shallowest first."""
    entries = _entries(folder, depth)
    shown = "\n".join(sorted(_fitting(entries, most))) or "[Empty.]"
    return shown + ("\n[There is more. List a subfolder.]" if next(entries, None) else "")


def edit(path: Path, old: str, new: str, every: bool) -> str:
    """Every other byte stays as it is. Models write \\n whatever the file's line endings."""
    text = _text(path)
    if text.count("\r\n") * 2 > text.count("\n") and "\r" not in old + new:
        endings = [part.replace("\n", "\r\n") for part in (old, new)]
        old, new = endings if endings[0] in text else (old, new)
    found = text.count(old) if old else 0
    if not found:
        raise HandrailError("`old_string` is not in the file. Read it again, and copy exactly.")
    if found > 1 and not every:
        raise HandrailError(f"`old_string` occurs {found} times. Add context, or `replace_all`.")
    write(path, text.replace(old, new))
    return f"Replaced {found} occurrence{'s' * (found > 1)}."


def write(path: Path, text: str) -> str:
    """An existing file keeps its mode."""
    content = text.encode(errors="surrogateescape")
    if path.exists():
        _regular(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return f"Wrote {len(content)} bytes."


def _regular(path: Path) -> os.stat_result:
    """Opening a pipe or a device could wait for ever."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise HandrailError(f"That is {'a folder' if path.is_dir() else 'not a regular file'}.")
    return status


def _text(path: Path) -> str:
    if _regular(path).st_size > _LARGEST:
        raise HandrailError(f"The file is larger than {_LARGEST >> 20} MiB. Use search.")
    content = path.read_bytes()
    if b"\0" in content:
        raise HandrailError("The file is binary.")
    return content.decode(errors="surrogateescape")


def _entries(folder: Path, depth: int) -> Iterator[str]:
    level = [folder]
    for _ in range(depth):
        parents, level = level, []
        for entry in (entry for parent in parents for entry in sorted(parent.iterdir())):
            inside = entry.is_dir() and not entry.is_symlink()
            if entry.name != ".git":
                yield f"{entry.relative_to(folder)}{'/' * inside}"
                if inside and os.access(entry, os.R_OK) and not is_cache(entry.name):
                    level.append(entry)


def _fitting(lines: Iterable[str], most: int) -> list[str]:
    taken: list[str] = []
    for line in lines:
        if taken and len(line) > most:
            break
        taken.append(line if len(line) <= most else f"{line[:most]} [The line is cut here.]")
        most -= len(line) + 1
    return taken
