"""Put saved entries on the disk: back into the project, or into a copy of it."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence

from handrail.workspace.coverage import UNDO_SCRATCH
from handrail.workspace.locate import is_real_folder
from handrail.workspace.objects import Objects
from handrail.workspace.trees import Difference, Entry, parents


def unrestorable(steps: Sequence[Difference]) -> dict[str, str]:
    """The steps that would lose data or need data that is not there, with the reason."""
    lost = {}
    for path, was, wanted in steps:
        if wanted and not wanted.saved:
            lost[path] = "its earlier content was too large or unreadable, so was not saved"
        elif was and not was.saved:
            lost[path] = "it is too large or unreadable, so could not be saved first"
    for path, _, _ in steps if lost else ():
        if folder := next((folder for folder in parents(path) if folder in lost), None):
            lost[path] = f"{folder} could not be saved"
    for path, was, wanted in steps if lost else ():
        if was and wanted and was.is_folder and wanted.is_folder and wanted.saved:
            lost.pop(path, None)
    return lost


def restore(root: str, steps: Iterable[Difference], objects: Objects) -> dict[str, str]:
    """Take each path from its first entry to its second. Gives the reason for each that failed.

    A file is replaced whole or not at all. Nothing is removed or overwritten that the steps do not
    name, and nothing is written through a link. A folder that still holds something stays.
    """
    ordered, failed = sorted(steps, key=lambda step: step[0]), {}
    phases = ((_clear, ordered[::-1]), (_place, ordered), (_set_folder_mode, ordered[::-1]))
    for phase, paths in phases:
        for path, was, wanted in paths:
            try:
                if path not in failed:
                    phase(f"{root}/{path}", was, wanted, objects)
            except OSError as error:
                failed[path] = error.strerror or str(error)
    return failed


def export(folder: str, steps: Iterable[Difference], objects: Objects) -> None:
    """The same for a copy that is ours, where whatever is in the way is removed."""
    made: set[str] = set()
    modes = []
    os.makedirs(folder, exist_ok=True)
    for path, _, wanted in sorted(steps, key=lambda step: step[0]):
        if path == ".git" or path.startswith(".git/"):
            continue
        place = f"{folder}/{path}"
        fresh = path.rpartition("/")[0] in made
        if not fresh and not _make_way(folder, path, wanted):
            continue
        if wanted and wanted.is_folder:
            modes.append((place, wanted.mode | stat.S_IRWXU))
            with contextlib.suppress(FileExistsError):
                os.mkdir(place)
                made.add(path)
        elif wanted and wanted.saved:
            _write(place, wanted, objects)
    for place, mode in modes:
        os.chmod(place, stat.S_IMODE(mode))


def _make_way(folder: str, path: str, wanted: Entry | None) -> bool:
    for above in reversed(list(parents(path))):
        if not is_real_folder(place := f"{folder}/{above}"):
            if wanted is None:
                return False
            with contextlib.suppress(FileNotFoundError):
                os.unlink(place)
            os.mkdir(place)
    if not is_real_folder(place := f"{folder}/{path}"):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(place)
    elif not (wanted and wanted.is_folder):
        shutil.rmtree(place)
    return True


def _clear(place: str, was: Entry | None, wanted: Entry | None, _: Objects) -> None:
    if was is None or (wanted and wanted.is_folder == was.is_folder):
        return
    with _open_folder(place):
        if not was.is_folder:
            os.unlink(place)
            return
        with contextlib.suppress(OSError):
            os.unlink(f"{place}/{UNDO_SCRATCH}")
        if wanted or not os.listdir(place):
            os.rmdir(place)


def _place(place: str, was: Entry | None, wanted: Entry | None, objects: Objects) -> None:
    if wanted is None:
        return
    replacing = was is not None and was.is_folder == wanted.is_folder
    if wanted.is_folder and is_real_folder(place):
        os.chmod(place, stat.S_IMODE(wanted.mode) | stat.S_IRWXU)
        return
    with _open_folder(place, create=True) as scratch:
        if not replacing and os.path.lexists(place):
            raise FileExistsError(0, "something that was not saved is in its place")
        if wanted.is_folder:
            os.mkdir(place, 0o700)
            return
        try:
            _write(scratch, wanted, objects)
            os.replace(scratch, place)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(scratch)
            raise


def _set_folder_mode(place: str, was: Entry | None, wanted: Entry | None, _: Objects) -> None:
    if wanted and wanted.is_folder:
        os.chmod(place, stat.S_IMODE(wanted.mode))


@contextlib.contextmanager
def _open_folder(place: str, *, create: bool = False) -> Iterator[str]:
    """Make the folder of `place` writable for a moment. Gives a free name in it."""
    folder = os.path.dirname(place)
    if os.path.realpath(folder) != folder:
        raise NotADirectoryError(0, "one of its folders is now a link")
    if create:
        os.makedirs(folder, exist_ok=True)
    mode = stat.S_IMODE(os.stat(folder).st_mode)
    with contextlib.ExitStack() as stack:
        if not os.access(folder, os.W_OK | os.X_OK):
            os.chmod(folder, mode | stat.S_IRWXU)
            stack.callback(os.chmod, folder, mode)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{folder}/{UNDO_SCRATCH}")
        yield f"{folder}/{UNDO_SCRATCH}"


def _write(place: str, entry: Entry, objects: Objects) -> None:
    data = objects.get(entry.oid)
    if entry.is_link:
        os.symlink(data, os.fsencode(place))
        return
    descriptor = os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
        os.fchmod(descriptor, stat.S_IMODE(entry.mode))
    finally:
        os.close(descriptor)
