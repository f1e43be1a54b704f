"""Columns of text, and telling text from ids and from plain categories."""

import re
import unicodedata
from collections import Counter
from typing import ClassVar, Self

import numpy as np

from nn_core.data.columns import Categories, Column, Kind, as_categories
from nn_core.errors import InputError
from nn_core.features.kinds.base import Feature, Unusable
from nn_core.features.terms import Terms, sample_of, stands_alone

_SAMPLED_CHARACTERS, _SAMPLED_LENGTH = 100_000, 300
_MANY_TEXTS = 20  # with fewer, each can be learned whole
_LEAST_WORDS = 5  # different ones that recur. Ids have a prefix or two
_SHORTEST_WORD = 3  # letters. Shorter runs recur among ids by chance
_HANGUL_SYLLABLE = re.compile("[가-힣]")
_WORDY_SHARE = 0.3  # of the texts, which hold a word that recurs
_PROSE_WORDS = 10  # in a text, on average
_RARE_ROWS, _RARE_SHARE = 20, 0.02
_UNTIDY_LEVELS = 50  # with fewer, a category is a tidy list


class TextFeature(Feature, frozen=True, tag=Kind.TEXT.value):
    """Fills one bag slot with its terms, and keeps no cell whole."""

    kind: ClassVar[Kind] = Kind.TEXT
    takes_cells: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.terms is None:
            raise InputError("a column of text needs terms")

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        column = as_categories(column)
        if column.codes.min() == column.codes.max():
            return Unusable("empty" if column.codes[0] < 0 else "constant")
        terms = Terms.fit(column)
        return cls(name, terms=terms) if terms else Unusable("text in which nothing recurs")

    def checked(self, column: Column) -> Column:
        return as_categories(column)

    @property
    def numbers(self) -> int:
        return 0


def words_per_text(column: Categories) -> float:
    """The mean number of words in the column's distinct texts, or 0 if they share too few to learn from.

    That is so of ids, codes and plain labels.
    """
    if len(column.levels) < _MANY_TEXTS:
        return 0.0
    cells, _ = sample_of(column, _SAMPLED_CHARACTERS, _SAMPLED_LENGTH)
    texts = _words(cells)
    counts = Counter(word for words in texts for word in set(words))
    least = 2 + len(texts) // 1000
    recurring = {word for word, count in counts.items() if least <= count <= 0.9 * len(texts)}
    wordy = sum(not recurring.isdisjoint(words) for words in texts)
    if len(texts) < _MANY_TEXTS or len(recurring) < _LEAST_WORDS or wordy < _WORDY_SHARE * len(texts):
        return 0.0
    return sum(map(len, texts)) / len(texts)


def is_prose(words: float) -> bool:
    """Whether texts of this many words are too revealing to keep whole, even those that recur."""
    return words >= _PROSE_WORDS


def has_rare_levels(column: Categories) -> bool:
    """Whether enough rows have a level too rare to learn alone, for its spelling to be worth reading."""
    rows = np.bincount(column.codes + 1)[1:]
    return bool(
        np.count_nonzero(rows) >= _UNTIDY_LEVELS and rows[rows < _RARE_ROWS].sum() >= _RARE_SHARE * rows.sum()
    )


def _words(cells: list[str]) -> list[list[str]]:
    """Each cell's words that hold no digit. A character of a script without spaces counts as one."""
    characters = set().union(*cells)
    alone = set(filter(stands_alone, characters))
    spaced = {ord(each): " " for each in characters if unicodedata.category(each)[0] not in "LMN"}
    spaced |= {ord(each): f" {each} " for each in alone}
    return [
        [
            word
            for word in cell.translate(spaced).lower().split()
            if word in alone or (_letters(word) >= _SHORTEST_WORD and not re.search(r"\d", word))
        ]
        for cell in cells
    ]


def _letters(word: str) -> int:
    """A Korean syllable is one character of at least two letters, and most words have just two."""
    return len(word) + len(_HANGUL_SYLLABLE.findall(word))
