"""Walk a script's syntax tree in the order that the shell would run it."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from handrail.actions.shell.effects import Effects
from handrail.actions.shell.heredocs import Lifted
from handrail.actions.shell.readers import READERS
from handrail.actions.shell.subject import HIDDEN, masked, private_words
from handrail.actions.shell.words import (
    HEREDOC,
    HERESTRING,
    RESERVED,
    UNKNOWN,
    Expander,
    assigned,
    fields,
    text_of,
)
from handrail.actions.shell.writers import WRITERS, is_device, literal_change
from handrail.core.calls import Action

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LONGEST = 1 << 22
_MOST_NODES = 20_000
_MOST_TURNS = 64
_ONLY_WORDS = re.compile(r"[\w./-]+(?: +[\w@%+:,./-]+)*", re.ASCII)
_BREAKS = re.compile(r"[;&|<>()\[\]{}$`\n]")
_REDIRECT = "file_redirect"
_FROM_STDOUT = (">", ">>", ">|", "1>", "1>>", "&>", "&>>")
_BRANCHES = ("if_statement", "case_statement", "while_statement", "c_style_for_statement")
_ARMS = ("elif_clause", "else_clause", "case_item")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_CHOOSES = re.compile(rb"\b(?:if|case|test|continue|break)\b|\[ |&&|\|\|")


def shell_action(command: str, cwd: str, *, typed: bool = False) -> Action:
    """What a script does. `typed` text went to some open program, which may not be a shell."""
    script = _Script(cwd, typed)
    subject = script.follow(command)
    found = script.effects
    end = found.place()
    return Action(
        kind="shell",
        may_write=found.may_write or typed,
        writes=tuple(dict.fromkeys(found.writes)),
        subject=subject if found.may_write or typed else command.strip(),
        give_up=found.give_up,
        moved_to=end.cwd if end.moved and end.cwd.isprintable() else "",
    )


def commands_in(command: str, cwd: str) -> list[tuple[Sequence[str], str]]:
    """The simple commands of a script, each with the folder that it runs in."""
    script = _Script(cwd, typed=False)
    script.follow(command)
    return script.effects.commands


def _is_file(operator: str, word: str, node: "Node") -> bool:
    duplicate = operator.endswith(("&", "-")) and re.fullmatch(r"\d*-?", word)
    return not (duplicate or is_device(word) or node.type == "process_substitution")


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


class _Script:
    def __init__(self, cwd: str, typed: bool) -> None:
        self.effects = Effects(cwd, self.run)
        self._typed = typed
        self._word = Expander(self.effects.variables, self._substitute).word
        self._source = b""
        self._bodies: list[str] = []
        self._hidden: list[tuple[int, int, str]] = []
        self._nodes = 0

    def follow(self, command: str) -> str:
        """`run`, keeping what was found before a script grew too large or odd to follow."""
        try:
            return self.run(command)
        except (OverflowError, RecursionError):
            return self.unreadable(command)

    def run(self, command: str) -> str:
        """Take a script, and return it fit to be shown."""
        if len(command) > _LONGEST or RESERVED.search(command):
            return self.unreadable(command)
        if _ONLY_WORDS.fullmatch(command) and not private_words(command.split(), ()):
            self.effects.command(command.split(), UNKNOWN)
            return command
        from tree_sitter import Parser

        lifted = Lifted(command)
        self.effects.may_write |= lifted.runs_commands
        outer = self._source, self._bodies, self._hidden
        self._source, self._bodies, self._hidden = (
            lifted.code.encode(errors="replace"),
            lifted.bodies,
            [],
        )
        self._spend(len(lifted.code) // 64 + len(_BREAKS.findall(lifted.code)) // 4)
        self._spend(lifted.code.count("|") ** 2 // 50)  # the parser is quadratic in a pipeline
        root = Parser(_bash()).parse(self._source).root_node
        if root.has_error:
            self._sequence(self._sound_lines(root))
            shown = self.unreadable(command)
        else:
            self._sequence(root.children)
            shown = masked(self._source, self._hidden).strip()
        self._source, self._bodies, self._hidden = outer
        return shown

    def unreadable(self, command: str) -> str:
        """Its effects are unknown, and so is which part of it is a file's content."""
        self.effects.may_write = True
        first = re.match(r"\s*([\w./-]{0,100})", command)
        return f"{first[1] if first else ''} {HIDDEN}".strip()

    def _sound_lines(self, root: "Node") -> list["Node"]:
        """The shell runs the whole lines before a syntax error."""
        nodes = root.children if root.type == "program" else []
        count = next((at for at, node in enumerate(nodes) if node.has_error), 0)
        while (
            count and b"\n" not in self._source[nodes[count - 1].end_byte : nodes[count].start_byte]
        ):
            count -= 1
        return nodes[:count]

    def _spend(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > _MOST_NODES:
            raise OverflowError

    def _sequence(self, nodes: Sequence["Node"]) -> str:
        outputs = []
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if following is not None and following.type == "&":
                self._isolated([node])
            elif node.is_named:
                outputs.append(self._walk(node))
        return outputs[0] if len(outputs) == 1 else UNKNOWN

    def _isolated(self, nodes: Sequence["Node"]) -> str:
        saved = dict(self.effects.variables)
        output = self._sequence(nodes)
        self.effects.restore(saved)
        return output

    def _substitute(self, node: "Node") -> str:
        output = self._walk(node)
        return output.rstrip("\n") if node.type == "command_substitution" else UNKNOWN

    def _walk(self, node: "Node", redirects: Sequence["Node"] = (), stdin: str = UNKNOWN) -> str:
        """Take one node, and return what it prints.

        The grammar hangs redirects on a whole list or pipeline. They belong to its last command.
        """
        self._spend(1)
        kind = node.type
        if kind == "command":
            return self._command(node.named_children, redirects, stdin)
        if kind == "redirected_statement":
            body = node.child_by_field_name("body")
            own = [child for child in node.named_children if child != body]
            if body is None:
                return self._command([], [*own, *redirects], stdin)
            return self._walk(body, [*own, *redirects], stdin)
        if kind == "list":
            self._list(node, redirects)
            return UNKNOWN
        if kind in ("pipeline", "negated_command"):
            *earlier, last = (child for child in node.named_children if child.type != "comment")
            for child in earlier:
                stdin = self._walk(child, (), stdin)
            return self._walk(last, redirects, stdin)
        if redirects:
            self._command([], redirects, UNKNOWN)
        return self._compound(node, kind)

    def _list(self, node: "Node", redirects: Sequence["Node"]) -> None:
        links = []
        while node.type == "list":
            left, operator, *_, right = node.children
            links.append((operator.type, right))
            node = left
        self._walk(node)
        for at, (joint, right) in reversed(list(enumerate(links))):
            self._after(joint, right, redirects if at == 0 else ())

    def _after(self, operator: str, node: "Node", redirects: Sequence["Node"] = ()) -> None:
        effects = self.effects
        saved, conditional = dict(effects.variables), effects.conditional
        effects.conditional |= operator != "&&" or effects.fallible
        self._walk(node, redirects)
        effects.conditional = conditional
        if operator != "&&":
            effects.doubt(saved)

    def _compound(self, node: "Node", kind: str) -> str:
        effects = self.effects
        if kind in _SUBSHELLS:
            return self._isolated(node.children)
        if kind == "variable_assignment":
            self._assign(node)
        elif kind == "function_definition":
            effects.functions.add(text_of(node.named_children[0]))
            self._hide(node.named_children[-1])
        elif kind == "for_statement":
            self._for(node)
        elif kind in _BRANCHES or kind in _ARMS:
            self._branch(node.children)
        elif kind == "unset_command":
            effects.restore({"PWD": effects.variables.get("PWD", UNKNOWN)})
        elif kind == _REDIRECT:
            self._command([], [node], UNKNOWN)
        elif kind.startswith("here"):  # one that was not lifted out, so its end is in doubt
            raise OverflowError
        elif kind == "comment":
            self._hide(node, "")
        else:
            effects.fallible |= kind == "test_command"
            self._sequence(node.children)
        return UNKNOWN

    def _branch(self, nodes: Sequence["Node"]) -> None:
        effects = self.effects
        saved, conditional = dict(effects.variables), effects.conditional
        effects.conditional = True
        for node in nodes:
            if node.type in _ARMS:
                effects.doubt(saved)
            if node.is_named:
                self._walk(node)
        effects.conditional = conditional
        effects.doubt(saved)

    def _for(self, node: "Node") -> None:
        name, body = text_of(node.named_children[0]), node.named_children[-1]
        listed = node.children_by_field_name("value")
        values = [word for child in listed for word in fields(self._word(child))]
        for child in listed:
            self._hide(child)
        if not 0 < len(values) <= _MOST_TURNS or _CHOOSES.search(body.text or b""):
            values = [UNKNOWN]
        for value in values:
            self.effects.variables[name] = value
            self._branch([body])

    def _assign(self, node: "Node") -> None:
        value = node.child_by_field_name("value")
        word = assigned(self._word(value)) if value else ""
        name, operator = node.children[:2]
        self.effects.variables[text_of(name)] = word if operator.type == "=" else UNKNOWN
        if value:
            self._hide(value)

    def _command(self, parts: Sequence["Node"], redirects: Sequence["Node"], stdin: str) -> str:
        redirects = [*(part for part in parts if part.type == _REDIRECT), *redirects]
        nodes = [part for part in parts if part.type != _REDIRECT]
        outputs: list[tuple[str, str]] = []
        for redirect in redirects:
            if redirect.type != _REDIRECT:
                self._walk(redirect)
            if not (targets := redirect.children_by_field_name("destination")):
                continue
            nodes += targets[1:]  # the grammar takes `echo a > f b` to have two destinations
            operator = self._source[redirect.start_byte : targets[0].start_byte].decode().strip()
            word = self._word(targets[0])
            if ">" not in operator:
                stdin = self._input(redirect, word)
            elif _is_file(operator, word, targets[0]):
                outputs += [(operator, path) for path in fields(word)[:1]]
        if not self._on_one_line(nodes):
            raise OverflowError
        place = self.effects.place()
        name, text = self._simple(nodes, stdin)
        for operator, word in outputs:
            self.effects.may_write = True
            own = text if operator in _FROM_STDOUT else UNKNOWN
            self.effects.files[place.path(word)] = UNKNOWN if ">>" in operator else own
            if not self._typed or name in READERS or name in WRITERS:
                change = literal_change(own, append=">>" in operator)
                self.effects.writes += place.writes([word], change=change)
        return UNKNOWN if any(operator in _FROM_STDOUT for operator, _ in outputs) else text

    def _simple(self, nodes: Sequence["Node"], stdin: str) -> tuple[str, str]:
        """A command's name, and what it prints."""
        effects = self.effects
        words, origins = [], []
        for node in nodes:
            if node.type == "variable_assignment":
                self._isolated([node])
                continue
            for word in fields(self._word(node)):
                words.append(word)
                origins.append(node)
        self._spend(len(words) // 8)
        before = len(effects.writes)
        text = effects.command(words, stdin)
        inner, effects.inner_subject = effects.inner_subject, None
        paths = {write.path for write in effects.writes[before:]}
        files = {word for word in words if effects.place().path(word) in paths} if paths else ()
        for at in private_words(words, files):
            is_script = inner and words[at - 1].endswith("c")
            self._hide(origins[at], f"'{inner}'" if is_script else HIDDEN)
        return words[0] if words else "", text

    def _input(self, redirect: "Node", word: str) -> str:
        """The text that an input redirect supplies."""
        if word.startswith(HEREDOC):
            self._hide(redirect, f"<<{HIDDEN}")
            return self._bodies[int(word[1:])] if word[1:].isdecimal() else UNKNOWN
        if word.startswith(HERESTRING):
            self._hide(redirect, f"<<< {HIDDEN}")
            return f"{assigned(word[1:])}\n"
        return self.effects.place().text(word)

    def _on_one_line(self, nodes: Sequence["Node"]) -> bool:
        """False where the grammar has run two commands together."""
        ordered = sorted(nodes, key=lambda node: node.start_byte)
        gaps = (self._source[a.end_byte : b.start_byte + 1] for a, b in pairwise(ordered))
        return b"\n" not in self._source or not any(b"\n" in gap for gap in gaps)

    def _hide(self, node: "Node", shown: str = HIDDEN) -> None:
        self._hidden.append((node.start_byte, node.end_byte, shown))
