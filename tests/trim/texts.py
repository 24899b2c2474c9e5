"""Tool results to trim, and a model's-eye reading of what became of them."""

import re

from handrail.trim.diff import rebuild

POINTER = re.compile(
    r"\[(?:Same as|As) the result of (\S*) ?\(.*\) above.*`handrail recall (\w+)`\]"
)
MASK = re.compile(
    r"\[Old result hidden\. Run `(handrail recall (\w+))`, or read its source again\]"
)


def source(name, lines=60):
    return [f"def {name}_{n}(value): return value * {n} + len('{name}')" for n in range(lines)]


def listing(lines, form="{:6}\t{}"):
    return "\n".join(form.format(number, line) for number, line in enumerate(lines, 1))


def unique(name, lines=60):
    return "\n".join(source(f"file{name}", lines))


def assert_readable(sent, originals):
    """Each of `sent`, by call id, is the original, a mask, or rebuilds it from one sent in full."""
    for position, (call, text) in enumerate(sent.items()):
        if pointer := POINTER.match(text):
            base = pointer[1]
            assert base in list(sent)[:position] and sent[base] == originals[base]
            assert rebuild(sent[base], text.partition("\n")[2]) == originals[call]
        else:
            assert text == originals[call] or MASK.fullmatch(text)
