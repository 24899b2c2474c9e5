"""Small ignored files that a call names, such as `.env`, saved privately for `undo` alone.

They stay out of a checkpoint's tree, so nothing that compares trees can show or judge them.
"""

import os
import stat
from collections.abc import Iterable

from handrail.core.paths import is_cache
from handrail.workspace.borrow import stamp_of
from handrail.workspace.content import capture
from handrail.workspace.coverage import Coverage
from handrail.workspace.locate import is_real_folder
from handrail.workspace.objects import Objects
from handrail.workspace.trees import Entry, Listing, pack_listing, parents

LARGEST_RESCUED = 1 << 20
MOST_RESCUED = 1000
ABSENT = Entry(0, b"")


class Rescued:
    """Once named, a file is followed to the end of the run."""

    def __init__(self, root: str, objects: Objects) -> None:
        self.entries: Listing = {}
        self._root = root
        self._objects = objects
        self._stamps: dict[str, int | None] = {}
        self._saved: tuple[Listing, str] = {}, ""

    def follow(self, paths: Iterable[str], coverage: Coverage) -> None:
        """Add the files that scans do not reach, and their folders for the sake of their modes."""
        for path in paths:
            full = len(self.entries) >= MOST_RESCUED and "/" in path
            if full or is_cache(path) or ".git" in path.split("/"):
                continue
            if not (coverage.holds(path, False) or is_real_folder(f"{self._root}/{path}")):
                for place in (path, *(p for p in parents(path) if not coverage.holds(p, True))):
                    self.entries.setdefault(place, ABSENT)

    def look(self) -> None:
        """Bring the entries up to date."""
        for path, previous in self.entries.items():
            self.entries[path], self._stamps[path] = self._state(path, previous) or (ABSENT, None)

    def save(self) -> str:
        """The id of a blob that lists the entries. Empty while there are none."""
        if self.entries != self._saved[0]:
            blob = self._objects.put(b"blob", pack_listing(self.entries), private=True)
            self._saved = dict(self.entries), blob.hex()
        return self._saved[1]

    def _state(self, path: str, previous: Entry) -> tuple[Entry, int | None] | None:
        place = f"{self._root}/{path}"
        try:
            status = os.lstat(place)
        except OSError:
            return None
        if stat.S_ISDIR(status.st_mode):
            return Entry(status.st_mode, b""), None
        if (stamp := stamp_of(status)) == self._stamps.get(path):
            return previous, stamp
        if os.path.realpath(folder := os.path.dirname(place)) != folder:
            return None
        return capture(place, self._objects, private=True, limit=LARGEST_RESCUED, previous=previous)
