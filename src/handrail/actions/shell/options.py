"""Split a program's arguments as getopt would, without knowing all of its options."""

from collections.abc import Sequence
from typing import NamedTuple


class Arguments(NamedTuple):
    """Options by name, without dashes. An option that takes no value maps to ""."""

    options: dict[str, str]
    operands: list[str]

    def has(self, *names: str) -> bool:
        """Whether any of the options was given."""
        return any(name in self.options for name in names)

    def value(self, *names: str) -> str | None:
        """The value of the first of the options that was given."""
        return next((self.options[name] for name in names if name in self.options), None)


def split(
    words: Sequence[str], valued: str = "", *, attached: str = "", in_order: bool = False
) -> Arguments:
    """`valued` names the options that take a value; `attached`, those whose value is optional.

    With `in_order`, options end at the first operand, as they do for a wrapper.
    """
    takes = valued.split()
    found = Arguments({}, [])
    rest = iter(words)
    for word in rest:
        if word == "--":
            found.operands.extend(rest)
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            found.options[name] = next(rest, "") if name in takes and not equals else value
        elif word.startswith("-") and word != "-":
            for at, name in enumerate(word[1:], 2):
                found.options[name] = ""
                if name in takes or name in attached:
                    found.options[name] = word[at:] or ("" if name in attached else next(rest, ""))
                    break
        else:
            found.operands.append(word)
            if in_order:
                found.operands.extend(rest)
    return found
