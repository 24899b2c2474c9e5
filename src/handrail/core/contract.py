"""A plan that binds: the files that a task may change, and how to tell that it is done."""

import re

from msgspec import Struct


class Contract(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stored format. Paths are literal, relative to the project, with links resolved."""

    version: int = 1
    task: str = ""
    files_to_create: tuple[str, ...] = ()
    files_to_modify: tuple[str, ...] = ()
    acceptance_criteria: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        """Every file that may change."""
        return tuple(dict.fromkeys((*self.files_to_create, *self.files_to_modify)))

    @property
    def text(self) -> str:
        """For a person or a model to read. Each entry keeps to one line."""
        sections = {
            "Files to create": self.files_to_create,
            "Files to modify": self.files_to_modify,
            "Acceptance criteria": self.acceptance_criteria,
            "Steps": self.steps,
            "Risks": self.risks,
        }
        return "\n".join(
            line
            for title, entries in sections.items()
            if entries
            for line in (f"{title}:", *(f"  - {' '.join(entry.split())}" for entry in entries))
        )


def literal_glob(path: str) -> str:
    """The glob that matches this path alone: `app/[id].ts` is not `app/i.ts`."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)
