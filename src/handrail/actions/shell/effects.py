"""What a script has done so far, one simple command at a time."""

import posixpath
from collections.abc import Callable, Sequence

from handrail.actions.shell.readers import only_reads, printed
from handrail.actions.shell.words import HOME, UNKNOWN
from handrail.actions.shell.wrappers import inner_script, program, unwrapped
from handrail.actions.shell.writers import Place, spelled_text, written
from handrail.core.calls import Write

_SURE_TO_SUCCEED = ("cd", "echo", "printf", "true", ":", "set", "pwd")
_MOST_WRAPPERS = 16


class Effects:
    """The findings, and the shell's state that the next command depends on."""

    def __init__(self, cwd: str, run: Callable[[str], str]) -> None:
        self.writes: list[Write] = []
        self.commands: list[tuple[Sequence[str], str]] = []
        """Each command without its wrappers, and the folder that it runs in."""
        self.may_write = False
        self.give_up: str | None = None
        self.conditional = False
        """The command at hand may not run, so it is no decision to give up."""
        self.fallible = False
        """Some command so far could have failed."""
        self.variables = {"HOME": HOME, "PWD": cwd or "."}
        self.functions: set[str] = set()
        self.files: dict[str, str] = {}
        self.inner_subject: str | None = None
        self._start = cwd
        self._run = run

    def place(self, stdin: str = UNKNOWN) -> Place:
        """Where the next command runs."""
        cwd = self.variables.get("PWD", UNKNOWN)
        moved = posixpath.normpath(cwd) != posixpath.normpath(self._start)
        return Place("" if cwd == "." else cwd, stdin, self.files, moved)

    def restore(self, saved: dict[str, str]) -> None:
        """Leave a subshell."""
        self.variables.clear()
        self.variables.update(saved)

    def doubt(self, saved: dict[str, str]) -> None:
        """Leave a branch: what it changed may or may not have changed."""
        self.restore({name: old for name, old in saved.items() if self.variables.get(name) == old})

    def command(self, words: Sequence[str], stdin: str) -> str:
        """Take one command, and return what it prints."""
        place = self.place(stdin)
        for _ in range(_MOST_WRAPPERS):
            if not words or not (inner := unwrapped(words)):
                break
            words, folder, may_write = inner
            place = place.within(folder)
            self.may_write |= may_write
        if not words:
            return UNKNOWN
        name, rest = program(words[0]), words[1:]
        if name in self.functions:
            self.may_write = self.fallible = True
            self.variables.clear()
            return UNKNOWN
        self.commands.append(([name, *rest], place.cwd))
        self._program(name, rest, place)
        self.fallible |= name not in _SURE_TO_SUCCEED
        if name == "cat" and len(rest) == 1:
            return place.text(rest[0])
        return self.variables.get("PWD", UNKNOWN) if name == "pwd" else printed(name, rest, stdin)

    def _program(self, name: str, words: Sequence[str], place: Place) -> None:
        if name in ("cd", "pushd", "popd"):
            self._move(name, [w for w in words if w not in ("-L", "-P", "--")], place)
        elif name == "handrail" and words[:1] == ["give-up"]:
            self._give_up(words[1:])
        elif name in ("read", "mapfile", "getopts") or (name == "printf" and "-v" in words):
            self.variables.update(dict.fromkeys(self.variables.keys() & set(words), UNKNOWN))
        elif (script := inner_script(name, words, place.stdin)) is not None:
            self._nested(script, place, same_shell=name == "eval")
        elif not only_reads(name, words):
            self.may_write = True
            self.writes += written(name, words, place)
            self.conditional |= name == "handrail"  # `handrail undo` must get to run first

    def _move(self, name: str, words: Sequence[str], place: Place) -> None:
        """The folder stack is a variable too, so that subshells and branches treat it alike."""
        here = self.variables.get("PWD", UNKNOWN)
        stack = self.variables.get(" stack", UNKNOWN)
        word = words[0] if words else (HOME if name == "cd" else UNKNOWN)
        there = place.path(word) if word[:1] not in "+-" else UNKNOWN
        if name == "popd":
            there, _, self.variables[" stack"] = stack.partition("\n")
        elif name == "pushd":
            self.variables[" stack"] = f"{here}\n{stack}"
        elif word == "-":
            there = self.variables.get("OLDPWD", UNKNOWN)
        known = UNKNOWN not in there and 0 < len(there) < 4096
        self.variables.update(OLDPWD=here, PWD=posixpath.normpath(there) if known else UNKNOWN)

    def _give_up(self, words: Sequence[str]) -> None:
        if self.conditional or "--help" in words or "-h" in words:
            self.may_write = True
        elif self.give_up is None:
            reason = " ".join(word for word in words if word not in ("--", "--reason"))
            self.give_up = spelled_text(reason).replace(UNKNOWN, "...").strip()

    def _nested(self, script: str, place: Place, *, same_shell: bool) -> None:
        saved = dict(self.variables)
        if not same_shell:
            self.restore({"HOME": HOME, "PWD": place.cwd or "."})
        self.inner_subject = self._run(spelled_text(script))
        if not same_shell:
            self.restore(saved)
