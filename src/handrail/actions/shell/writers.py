"""What ordinary programs write, read from their arguments."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from handrail.actions.patches import patch_writes
from handrail.actions.shell.options import Arguments, split
from handrail.actions.shell.words import HOME, SPELLED, UNKNOWN, spelled
from handrail.core.calls import TextChange, Write

_NOT_A_FILE = re.compile(r"/dev/(?:null|zero|tty|std(?:in|out|err)|fd/\d+)")


class Place(NamedTuple):
    """Where a command runs, and what it is given."""

    cwd: str
    stdin: str
    files: Mapping[str, str]
    """The text of files that the same script has written."""
    moved: bool = False
    """`cwd` is not where the script started."""

    def path(self, word: str) -> str:
        """A word as seen from here. It holds UNKNOWN if it, or the folder, is not known."""
        if word.startswith("~"):  # it was quoted, so it is not the home folder
            word = f"./{word}"
        return word if word.startswith(HOME) else posixpath.join(self.cwd, word)

    def within(self, folder: str | None) -> "Place":
        """The same, for a program that changes folder first."""
        return self._replace(cwd=self.path(folder), moved=True) if folder else self

    def text(self, word: str | None) -> str:
        """What reading a file, or standard input, would give."""
        return self.stdin if word in (None, "-") else self.files.get(self.path(word or ""), UNKNOWN)

    def writes(self, words: Iterable[str], **how: Any) -> list[Write]:
        """A write for each word that certainly names a file."""
        paths = (self.path(word) for word in words if word and not is_device(word))
        known = (spelled(path) for path in paths if UNKNOWN not in path)
        return [Write(path=path, pattern=pattern, **how) for path, pattern in known]


def is_device(word: str) -> bool:
    """Whether writing there changes no file."""
    return _NOT_A_FILE.fullmatch(word) is not None


def literal_change(text: str, *, append: bool) -> TextChange | None:
    """Writing `text`, if all of it is known."""
    return None if UNKNOWN in text else TextChange(text=spelled_text(text), append=append)


def spelled_text(text: str) -> str:
    """A word as the text that it stands for, taking its patterns to match nothing."""
    return text.translate(SPELLED)


def written(name: str, words: Sequence[str], place: Place) -> list[Write]:
    """The writes that a program's arguments spell out. It may make others."""
    rule = _RULES.get(name)
    if rule is None or "--help" in words or "--version" in words:
        return []
    return rule(words, place)


def _rm(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words)
    return place.writes(found.operands, kind="delete", recursive=found.has("r", "R", "recursive"))


def _tee(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words)
    change = literal_change(place.stdin, append=found.has("a", "append"))
    return place.writes(found.operands, change=change)


def _operands(valued: str) -> Callable[[Sequence[str], Place], list[Write]]:
    return lambda words, place: place.writes(split(words, valued).operands)


def _output(names: str, valued: str = "") -> Callable[[Sequence[str], Place], list[Write]]:
    def rule(words: Sequence[str], place: Place) -> list[Write]:
        found = split(words, f"{names} {valued}")
        path = found.value(*names.split())
        return place.writes([path]) if path and path != "-" and not found.has("output-dir") else []

    return rule


def _dd(words: Sequence[str], place: Place) -> list[Write]:
    return place.writes(word[3:] for word in words if word.startswith("of="))


def _chmod(words: Sequence[str], place: Place) -> list[Write]:
    """A recursive `chmod` leaves most files as they were, so only the disk can tell."""
    found = split(words)
    mode_is_option = found.has("r", "w", "x", "reference")
    return [] if found.has("R", "recursive") else place.writes(found.operands[not mode_is_option :])


def _sed(words: Sequence[str], place: Place) -> list[Write]:
    words = [word for word in words if word]  # BSD's `-i ''`
    found = split(words, "e f l expression file line-length", attached="i")
    if not found.has("i", "in-place"):
        return []
    files = found.operands
    if found.value("i") == "" and files and re.fullmatch(r"\.\w+", files[0]):  # BSD's `-i .bak`
        files = files[1:] if len(files) > 2 else files
    files = files if found.has("e", "f", "expression", "file") else files[1:]
    return place.writes(files, kind="content" if found.has("follow-symlinks") else "entry")


def _perl(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "e E I r", attached="iMmFxCdD", in_order=True)
    files = found.operands if found.has("e", "E") else found.operands[1:]
    return place.writes(files, kind="entry") if found.has("i") else []


def _awk(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "i v F f", in_order=True)
    files = [word for word in found.operands[not found.has("f") :] if "=" not in word]
    return place.writes(files, kind="entry") if found.value("i") == "inplace" else []


def _transfer(found: Arguments, place: Place, **how: Any) -> tuple[list[str], list[Write]]:
    """The sources of `cp` and its like, and the write that they land in."""
    folder = found.value("t", "target-directory")
    if not found.operands or (folder is None and len(found.operands) < 2):
        return [], []
    *sources, target = [*found.operands, f"{folder}/"] if folder else found.operands
    if found.has("n", "no-clobber", "parents"):
        return sources, []
    paths = tuple(write.path for write in place.writes(sources))
    if found.has("T", "no-target-directory") or not paths:
        named_like_a_file = "." in posixpath.basename(target).strip(".")
        return sources, place.writes([target], **how) if named_like_a_file else []
    return sources, place.writes([target], sources=paths, **how)


def _cp(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "t S target-directory suffix")
    return _transfer(found, place, recursive=found.has("r", "R", "a", "recursive", "archive"))[1]


def _mv(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "t S target-directory suffix")
    sources, arrivals = _transfer(found, place, kind="entry", recursive=True)
    return place.writes(sources, kind="delete", recursive=True) + arrivals


def _ln(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "t S target-directory suffix")
    if len(found.operands) == 1 and not found.has("t", "target-directory"):
        found.operands.append("./")
    if found.has("n", "T") and len(found.operands) == 2:
        return place.writes(found.operands[1:], kind="entry")
    return _transfer(found, place, kind="entry")[1]


def _install(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "t S m o g target-directory suffix mode owner group")
    return [] if found.has("d", "directory") else _transfer(found, place, kind="entry")[1]


def _patched(text: str, place: Place, strip: str | None, *, reverse: bool = False) -> list[Write]:
    if UNKNOWN in place.cwd:
        return []
    level = int(strip) if strip and re.fullmatch("[0-9]{1,3}", strip) else None
    writes = patch_writes(spelled_text(text), spelled_text(place.cwd), level)
    if reverse or UNKNOWN in text:
        return [replace(write, change=None) for write in writes if UNKNOWN not in write.path]
    return writes


def _apply_patch(words: Sequence[str], place: Place) -> list[Write]:
    return _patched(words[0] if words else place.stdin, place, None)


def _patch(words: Sequence[str], place: Place) -> list[Write]:
    found = split(words, "p d i o r F B z strip directory input output reject-file fuzz")
    if found.has("dry-run", "C", "o", "output"):
        return []
    place = place.within(found.value("d", "directory"))
    text = place.text(found.value("i", "input") or next(iter(found.operands[1:]), None))
    writes = _patched(text, place, found.value("p", "strip"), reverse=found.has("R", "reverse"))
    if found.operands:
        return place.writes(found.operands[:1], change=writes[0].change if writes else None)
    return writes


def _git(words: Sequence[str], place: Place) -> list[Write]:
    outer = split(words, "C c git-dir work-tree", in_order=True)
    if not outer.operands or outer.has("git-dir", "work-tree"):
        return []
    place = place.within(outer.value("C"))
    command, *rest = outer.operands
    found = split(rest, "p" if command == "apply" else "s source")
    if found.has("n", "dry-run", "cached", "check", "stat", "numstat", "summary"):
        return []
    if command in ("rm", "mv"):
        return _RULES[command](rest, place)
    if command == "apply":
        return _git_apply(found, place)
    if command == "checkout" and "--" in rest:
        at = rest.index("--")
        return _restored(rest[at + 1 :], next(iter(split(rest[:at]).operands), ""), place)
    in_the_tree = found.has("W", "worktree") or not found.has("S", "staged")
    source = found.value("s", "source") or ("HEAD" if found.has("S", "staged") else "")
    return _restored(found.operands, source, place) if command == "restore" and in_the_tree else []


def _git_apply(found: Arguments, place: Place) -> list[Write]:
    """Below the repository's top, which paths a diff means depends on where that top is."""
    if place.moved or found.has("directory", "include", "exclude"):
        return []
    return [
        write
        for word in found.operands or ["-"]
        for write in _patched(
            place.text(word), place, found.value("p") or "1", reverse=found.has("R", "reverse")
        )
    ]


def _restored(words: Sequence[str], revision: str, place: Place) -> list[Write]:
    """Restoring a folder changes only the files that differ, so only named files count."""
    files = (word for word in words if re.fullmatch(r"[^:*?\x02-\x04]*\.\w+", word))
    return [] if UNKNOWN in revision else place.writes(files, kind="entry", revision=revision)


_RULES: dict[str, Callable[[Sequence[str], Place], list[Write]]] = {
    "apply_patch": _apply_patch,
    "applypatch": _apply_patch,
    "awk": _awk,
    "chmod": _chmod,
    "cp": _cp,
    "curl": _output("o output", "H d X u A F e w b c m T"),
    "dd": _dd,
    "gawk": _awk,
    "git": _git,
    "gsed": _sed,
    "install": _install,
    "ln": _ln,
    "mv": _mv,
    "patch": _patch,
    "perl": _perl,
    "rm": _rm,
    "ruby": _perl,
    "sed": _sed,
    "shred": _operands("n s iterations size"),
    "sort": _output("o output", "k t S T"),
    "sponge": _tee,
    "tee": _tee,
    "touch": _operands("d r t date reference"),
    "truncate": _operands("s r size reference"),
    "unlink": _rm,
    "wget": _output("O output-document", "o a P U t T"),
}
WRITERS = frozenset(_RULES)
