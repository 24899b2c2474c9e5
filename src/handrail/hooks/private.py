"""The private folder that holds a host's settings for one run."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path


@contextlib.contextmanager
def private_folder(
    folder: Path, files: Mapping[str, str], mirrors: Mapping[str, str]
) -> Iterator[None]:
    """Write `files`, and fill each mirror with links to what its real folder holds.

    What the host creates in a mirror, or renames over a link, is its own state: a session or a
    fresh login. It moves to the real folder at the end. Our `files` never do.
    """
    ours = {folder / name for name in (*files, *mirrors)}
    folder.mkdir(mode=0o700)
    try:
        for name, real in mirrors.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            for entry in Path(real).glob("*"):
                if (link := folder / name / entry.name) not in ours:
                    link.symlink_to(entry)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        yield
    finally:
        for name, real in mirrors.items():
            for entry in (folder / name).glob("*"):
                if entry not in ours and not entry.is_symlink():
                    _hand_back(entry, Path(real, entry.name))
        shutil.rmtree(folder, ignore_errors=True)


def _hand_back(entry: Path, real: Path) -> None:
    real.parent.mkdir(parents=True, exist_ok=True)
    if entry.is_dir():
        shutil.copytree(entry, real, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.move(entry, real.resolve())
