"""Tell a prompt that was reworded from a template that was filled in again.

Both read much like the prompt before. But a rewording keeps what it is about, and a template puts
another figure, name or passage in the same place.
"""

import re
from functools import cached_property

from rapidfuzz.distance import Indel

_END = 256
_READ = 4096
_ALIKE = 0.7
_PASSAGE_WORDS = 8
_INCIDENTAL = re.compile(
    r"(?i:attempt|try|again|round|variant|version|iteration|time)\W{0,3}\d+"
    r"|(?<![\d.])\d[\d.]*+"
    r"(?:(?:st|nd|rd|th) (?:attempt|try|time)|:\d\d[\d:.]*| ?(?:m?s|seconds?)\b)"
)
_FIGURE = re.compile(r"\d+")
_NAME = re.compile(
    r"""\d+ | "[^"\n]{1,80}" | (?<=[a-z,:]\ )[A-Z][a-z]+
    | \b[a-zA-Z]++(?>[_./@]\w++)++  # a path or an identifier""",
    re.VERBOSE,
)
_WORD = re.compile(r"\w{4,}")


class Opening:
    """The prompt of a request that has no reply in it yet."""

    def __init__(self, text: str) -> None:
        self._ends = text[:_END] + text[_END:][-_END:]
        self._text = text[:_READ] + text[_READ:][-_READ:]

    def rewords(self, other: "Opening") -> float:
        """How alike the two are, or 0 if this is another task."""
        score = Indel.normalized_similarity(self._ends, other._ends, score_cutoff=_ALIKE)
        return 0 if score and self._text != other._text and self._refills(other) else score

    def _refills(self, other: "Opening") -> bool:
        """Something took the place of something else. To add or to drop is only to reword."""
        (figures, names, words), (its_figures, its_names, its_words) = self._about, other._about
        return (
            (len(figures) == len(its_figures) and figures != its_figures)
            or not (names <= its_names or its_names <= names)
            or min(len(words - its_words), len(its_words - words)) >= _PASSAGE_WORDS
        )

    @cached_property
    def _about(self) -> tuple[list[str], set[str], set[str]]:
        text = _INCIDENTAL.sub("", self._text)
        return _FIGURE.findall(text), set(_NAME.findall(text)), set(_WORD.findall(text.lower()))
