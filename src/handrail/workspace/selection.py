"""What a person means by `--path`."""

import os
from collections.abc import Callable, Sequence

from handrail.core.errors import UsageError
from handrail.core.paths import checked_glob, matches
from handrail.workspace.trees import parents


def selector(texts: Sequence[str], root: str) -> Callable[[str], bool] | None:
    """Paths and globs count from the project's root, and those that start with `./` from here.

    A file's exact name always works, whatever it holds. Only a name reaches into `.git`.
    """
    if not texts:
        return None
    names, globs = set(texts), []
    for text in texts:
        if text.startswith(("./", "../", "/")) or text in (".", ".."):
            folder, name = os.path.split(os.path.abspath(text))
            text = os.path.join(os.path.realpath(folder), name)
            if not f"{text}/".startswith(f"{root}/"):
                raise UsageError(f"--path {text} is outside the project, {root}.")
        if os.path.lexists(place := os.path.join(root, text)) and text:
            names.add(os.path.relpath(place, root))
            continue
        try:
            globs.append(checked_glob(text, root))
        except UsageError:
            if "*" in text or not text:
                raise
    in_git = [glob for glob in globs if f"{glob}/".startswith(".git/")]

    def selects(path: str) -> bool:
        ours = not path.startswith(".git/")
        by_name = not names.isdisjoint((path, *parents(path))) or (ours and "." in names)
        return by_name or matches(globs if ours else in_git, path)

    return selects
