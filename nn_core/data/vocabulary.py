"""Which spellings of a label mean the same: 3, 3.0 and "3"; "Red" and " red". "03" stays apart."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Label

MISSING, UNKNOWN = -1, -2

# Lower-case words that mean "no value" wherever they stand, so a class with such a name earns a remark.
NULL_WORDS = frozenset({"?", "na", "n/a", "#n/a", "nan", "null"})
# Those that mean it among numbers, dates and booleans. Among text they are values like any other.
MISSING_WORDS = (
    NULL_WORDS
    | {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a.", "<na>", "\\n", "none", "-nan", "nat"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
YES_NO = dict.fromkeys(["true", "yes", "y", "t", "on", "1"], 1.0) | dict.fromkeys(
    ["false", "no", "n", "f", "off", "0"], 0.0
)
# Those that pandas reads from a file as missing even among text, in exactly these spellings.
GAP_WORDS = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "None"}
)

_WHOLE = re.compile(r"(-?\d+)\.0+")
_ESCAPED = re.compile(r"'[=@+-]")
_ALPHABET = 8  # more single letters than this are an alphabet, in which "a" is not "A"


def label_text(label: Label) -> str:
    """A label as replies and exported files write it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def spelling(label: Label) -> str:
    """The normal form by which labels are matched: single spaces, NFC, and 3 for 3.0. Case is kept."""
    if isinstance(label, str):
        text = unicodedata.normalize("NFC", " ".join(label.split()))
        if whole := _WHOLE.fullmatch(text):
            return whole[1]
        return label if text == label else text  # an equal copy would double a vocabulary's memory
    if isinstance(label, bool):
        return label_text(label)
    return str(int(label)) if isinstance(label, int) or label.is_integer() else repr(label)


def unescaped(text: str) -> str:
    """Text without the apostrophe that exports put before what a spreadsheet would run as a formula."""
    return text[1:] if _ESCAPED.match(text) else text


def without_gap_words(column: Categories) -> Categories:
    """The column, with each of the GAP_WORDS as a missing value."""
    if GAP_WORDS.isdisjoint(column.levels):
        return column
    codes = [MISSING if level in GAP_WORDS else code for code, level in enumerate(column.levels)]
    return Categories(np.array([*codes, MISSING], np.int32)[column.codes], column.levels)


class Vocabulary:
    """A fixed list of labels, which finds a label's index from any of its spellings."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = tuple(labels)
        exact = {spelling(label): index for index, label in enumerate(labels)}
        self._indices = (
            {unescaped(text).casefold(): index for text, index in exact.items()} | exact | {"": MISSING}
        )
        if all(isinstance(label, bool) for label in labels):  # for which 0 and 1 can mean nothing else
            self._indices |= {str(int(label)): index for index, label in enumerate(labels)}

    @classmethod
    def of(cls, column: Categories) -> Self:
        """The column's distinct labels, most frequent first, each in its commonest spelling."""
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        texts = [unescaped(spelling(level)) for level in column.levels]
        cased = len(set(texts)) > _ALPHABET and max(map(len, texts)) == 1
        labels: dict[str, Label] = {}
        totals: dict[str, int] = {}
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
            if key := texts[index] if cased else texts[index].casefold():
                level = column.levels[index]
                labels.setdefault(key, unescaped(level.strip()) if isinstance(level, str) else level)
                totals[key] = totals.get(key, 0) + int(counts[index])
        ordered = [labels[key] for _, key in sorted((-total, key) for key, total in totals.items())]
        del texts, labels, totals  # before the vocabulary makes as many keys of its own
        return cls(ordered)

    def find(self, label: Label) -> int:
        if type(label) is str and label in self._indices:
            return self._indices[label]
        text = spelling(label)
        index = self._indices.get(text)
        return self._indices.get(unescaped(text).casefold(), UNKNOWN) if index is None else index

    def index(self, column: Categories) -> NDArray[np.int32]:
        """Each row's place among the labels, or MISSING or UNKNOWN."""
        return np.array([*map(self.find, column.levels), MISSING], np.int32)[column.codes]
