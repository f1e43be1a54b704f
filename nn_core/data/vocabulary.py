"""Which spellings of a label mean the same: 3, 3.0 and "3"; "Red" and " red". "03" stays apart."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Label

MISSING, UNKNOWN = -1, -2

_WHOLE = re.compile(r"(-?\d+)\.0+")
_ALPHABET = 8  # more single letters than this are an alphabet, in which "a" is not "A"


def spelling(label: Label) -> str:
    """The one text for a label, keeping its letter case."""
    if isinstance(label, str):
        text = " ".join(label.split())
        if whole := _WHOLE.fullmatch(text):
            return whole[1]
        return label if text == label else text  # an equal copy would double a vocabulary's memory
    if isinstance(label, bool):
        return "true" if label else "false"
    return str(int(label)) if isinstance(label, int) or label.is_integer() else repr(label)


class Vocabulary:
    """Numbers a fixed list of labels."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = tuple(labels)
        exact = {spelling(label): index for index, label in enumerate(labels)}
        self._indices = {text.casefold(): index for text, index in exact.items()} | exact | {"": MISSING}
        if all(isinstance(label, bool) for label in labels):  # for which 0 and 1 can mean nothing else
            self._indices |= {str(int(label)): index for index, label in enumerate(labels)}

    @classmethod
    def of(cls, column: Categories) -> Self:
        """The column's distinct labels, most frequent first, each in its commonest spelling."""
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        texts = [spelling(level) for level in column.levels]
        cased = len(set(texts)) > _ALPHABET and max(map(len, texts)) == 1
        labels: dict[str, Label] = {}
        totals: dict[str, int] = {}
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
            if key := texts[index] if cased else texts[index].casefold():
                level = column.levels[index]
                labels.setdefault(key, level.strip() if isinstance(level, str) else level)
                totals[key] = totals.get(key, 0) + int(counts[index])
        ordered = [labels[key] for _, key in sorted((-total, key) for key, total in totals.items())]
        del texts, labels, totals  # before the vocabulary makes as many keys of its own
        return cls(ordered)

    def find(self, label: Label) -> int:
        if type(label) is str and label in self._indices:
            return self._indices[label]
        text = spelling(label)
        index = self._indices.get(text)
        return self._indices.get(text.casefold(), UNKNOWN) if index is None else index

    def index(self, column: Categories) -> NDArray[np.int32]:
        """Each row's place among the labels, or MISSING or UNKNOWN."""
        return np.array([*map(self.find, column.levels), MISSING], np.int32)[column.codes]
