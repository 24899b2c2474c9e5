"""Take heredocs out of a script before it is parsed.

The grammar ends a heredoc at any line that starts with its delimiter, even an indented one, and
then reads the rest of the text as commands. It also cannot parse two heredocs on a line, and can
join the line after a long pipeline to it. So each heredoc becomes a redirect from a marked word,
and such lines get their `;`.
"""

import re

from handrail.actions.shell.words import HEREDOC, HERESTRING, UNKNOWN

_IN_CODE = re.compile(
    r"""\\.|\$'(?>[^'\\]|\\.)*+'?|'[^']*+'?|\(\([^\n]{0,200}?\)\)|["()\n|]"""
    r"""|(?<![^\s;&|(])#[^\n]*+|<<<[ \t]*+"""
    r"""|<<(-?)[ \t]*+((?>[^\s;&|()<>'"]|'[^'\n]*+'|"[^"\n]*+")++)""",
    re.DOTALL,
)
_IN_QUOTES = re.compile(r'\\.|"|\$\((?!\()', re.DOTALL)
_GOES_ON = re.compile(r"(?:^|[;&|(){]|(?:^|\s)(?:do|then|else|in))\s*\Z")
_EXPANSION = re.compile(r"\\([$`\\])|\$[\w{(]|`")
_MOST_TOKENS = 100_000


class Lifted:
    """`code` is the script without its heredocs, whose texts are in `bodies`."""

    def __init__(self, script: str) -> None:
        self.bodies: list[str] = []
        self.runs_commands = False
        """A body has a command substitution."""
        self._script = script
        self._at = 0
        self._parts: list[str] = []
        self._open = [""]
        self._waiting: list[tuple[str, str]] = []
        self._piped = False
        if "\n" in script or "<<" in script:
            self._scan()
        self.code = "".join([*self._parts, script[self._at :]])

    def _scan(self) -> None:
        for _ in range(_MOST_TOKENS):
            tokens = _IN_QUOTES if self._open[-1] == '"' else _IN_CODE
            found = tokens.search(self._script, self._at)
            if not found:
                break
            self._parts.append(self._script[self._at : found.start()])
            self._at = found.end()
            self._parts.append(self._token(found))
        else:
            raise OverflowError
        self.bodies += [""] * len(self._waiting)

    def _token(self, found: re.Match[str]) -> str:
        token = found[0]
        if token == "\n":
            return self._end_line()
        if token == "\\\n" or token[0] == "#":
            return ""
        if token.startswith("<<<"):
            return f"< '{HERESTRING}'"
        if token.startswith("<<"):
            self._waiting.append((found[1], found[2]))
            return f"< '{HEREDOC}{len(self.bodies) + len(self._waiting) - 1}'"
        if (self._open[-1], token) in (('"', '"'), ("(", ")")):
            self._open.pop()
        elif token in ('"', "(", "$("):
            self._open.append(token[-1])
        self._piped |= token == "|"
        return token

    def _end_line(self) -> str:
        for dash, word in self._waiting:
            self.bodies.append(self._body(word, indented=bool(dash)))
        self._waiting.clear()
        at_risk = self._piped or self._script.startswith("\\", self._at)
        self._piped = False
        line = "".join(self._parts[-4:]).rpartition("\n")[2].rstrip()[-16:] if at_risk else ""
        return "\n" if _GOES_ON.search(line) else ";\n"

    def _body(self, word: str, *, indented: bool) -> str:
        """A body with no closing line runs to the end of the script, as it does in the shell."""
        delimiter = re.sub(r"""['"\\]""", "", word)
        start = self._at
        end = self._closing_line(delimiter, indented)
        text = self._script[start:end]
        if indented:
            text = re.sub(r"(?m)^\t+", "", text)
        if delimiter != word:
            return text
        self.runs_commands |= "`" in text or "$(" in text
        return _EXPANSION.sub(lambda found: found[1] or UNKNOWN, text)

    def _closing_line(self, delimiter: str, indented: bool) -> int:
        """Move past the closing line, and return where it starts."""
        script = self._script
        while self._at < len(script) and (found := script.find(delimiter, self._at)) >= 0:
            start = script.rfind("\n", 0, found) + 1
            self._at = script.find("\n", found) + 1 or len(script)
            line = script[start : self._at].rstrip("\r\n")
            if (line.lstrip("\t") if indented else line) == delimiter:
                return start
        self._at = len(script)
        return self._at
