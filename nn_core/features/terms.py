"""The terms that a model knows of a column's texts, and the bags of them that networks read."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Label
from nn_core.data.vocabulary import spelling
from nn_core.errors import InputError
from nn_core.kernels import terms as kernels
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.kernels.terms import EMPTY, INDEX_BITS, LONGEST_TEXT, OTHER, ROOM, SPACE, Int32s, Texts

LEAST_ROWS = 3  # that must hold a term or a character. A rarer one could identify a row
_MOST_TERMS = 1 << 15, 1 << 17  # as many as there are texts, within these bounds
_MOST_BAGS = 1 << 24  # an encoded row names its bag in a float32
_SAMPLED_CHARACTERS = 1 << 23  # from which terms are chosen
_COUNTING_SLOTS = 1 << 22

_CHUNK = 4096  # texts that are cut at once
_SORT_WEIGHTS = np.array([1.0, 0.8, 0.35])  # a word has several runs of characters, which say much the same
_LAST_CODE_POINT = 0x10FFFF
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI ")


class Terms(msgspec.Struct, frozen=True, dict=True):
    """An alphabet, and the keys and weights of terms. It holds no text. See `kernels/terms.py`."""

    characters: np.ndarray  # code points
    symbols: np.ndarray  # of each character
    keys: np.ndarray
    weights: np.ndarray  # of each key: its inverse document frequency

    def __post_init__(self) -> None:
        bounds = (
            (self.characters, self.symbols, _LAST_CODE_POINT + 1),
            (self.symbols, self.characters, 1 << kernels.SYMBOL_BITS),
            (self.keys, self.weights, 1 << kernels.KEY_BITS),
            (self.weights, self.keys, 1e6),
        )
        for array, twin, bound in bounds:
            sized = array.ndim == 1 and array.shape == twin.shape and 0 < len(array) < 1 << INDEX_BITS
            if not (sized and array.min() >= 0 and array.max() < bound):
                raise InputError("a column's terms do not fit together")

    @classmethod
    def fit(cls, column: Categories) -> Self | None:
        """The terms that the most texts hold, or None if none recurs."""
        cells, rows = sample_of(column, _SAMPLED_CHARACTERS)
        texts = _code_points(cells)
        characters, symbols = _alphabet(texts, rows)
        table = _empty_table(min(2 * len(texts.characters), _COUNTING_SLOTS // 2))
        tallies = np.zeros((len(table), 3), np.int32)
        kernels.count_terms(texts, rows, _look_up(characters, symbols), _scratch(cells, 0), table, tallies)
        kept = np.flatnonzero(tallies[:, 0] >= LEAST_ROWS)
        if not len(kept):
            return None
        most = int(np.clip(len(column.levels), *_MOST_TERMS))
        kept = kept[np.lexsort((table[kept], -tallies[kept, 0], -tallies[kept, 1]))[:most]]
        keys = table[kept] >> INDEX_BITS
        rarity = 1 + np.log(rows.sum() / tallies[kept, 0])
        weights = (rarity * _SORT_WEIGHTS[keys % kernels.SORTS]).astype(np.float32)
        return cls(characters.astype(float), symbols.astype(float), keys.astype(float), weights)

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, cells: Sequence[str], first: int, terms: Int32s, starts: Indices) -> None:
        """Write the cells' terms, numbered from `first`, into a bag each. See `find_terms`."""
        alphabet, table = self._look_ups
        kernels.find_terms(
            _code_points(cells), alphabet, _scratch(cells, len(table)), table, first, terms, starts
        )

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        """Where each of a text's words starts and ends, as `kernels/terms.py` cuts them."""
        alphabet, characters = self._look_ups[0], _code_points([_text(text)]).characters
        symbols = np.where(characters < len(alphabet), alphabet.take(characters, mode="clip"), OTHER)
        cuts = np.flatnonzero(~(symbols[:-1] & symbols[1:]) & 1) + 1
        spans = pairwise([0, *cuts.tolist(), len(symbols)])
        return [(start, end) for start, end in spans if start < end and symbols[start] != SPACE]

    @property
    def shares(self) -> NDArray[np.float64]:
        """The share of training's rows that held each term, from which `fit` made its weight."""
        factors = _SORT_WEIGHTS.take(self.keys.astype(int) % kernels.SORTS, mode="clip")
        return np.asarray(np.exp(1 - self.weights / factors))

    def prepare(self) -> tuple[Int32s, Indices]:
        """Load the kernel and build the look-up tables ahead of the first text. Returns the tables."""
        self.find([], 0, np.empty(0, np.int32), np.zeros(1, np.int64))
        return self._look_ups

    @cached_property
    def _look_ups(self) -> tuple[Int32s, Indices]:
        """Each code point's symbol, and the hash table of the keys."""
        table = _empty_table(len(self))
        kernels.index_terms(self.keys.astype(np.int64), table)
        return _look_up(self.characters.astype(np.int64), self.symbols), table


def bags_of(columns: Sequence[tuple[Terms, Sequence[Label | None]]], weights: Floats) -> Bags:
    """A bag for each cell of each column in turn. `weights` are those of all the columns' terms."""
    count = sum(len(cells) for _, cells in columns)
    if count > _MOST_BAGS:
        raise InputError(f"{count:,} different texts pass the limit of {_MOST_BAGS:,}; give fewer rows")
    starts, terms = np.zeros(count + 1, np.int64), np.empty(0, np.int32)
    bag = first = 0
    for known, cells in columns:
        for start in range(0, len(cells), _CHUNK):
            chunk = [_text(cell) for cell in cells[start : start + _CHUNK]]
            # Growing in place, the largest array of a training is never held twice.
            terms.resize(int(starts[bag]) + (ROOM - 1) * sum(map(len, chunk)), refcheck=False)
            known.find(chunk, first, terms, starts[bag:])
            bag += len(chunk)
        first += len(known)
    terms.resize(int(starts[-1]), refcheck=False)
    terms.setflags(write=False)
    starts.setflags(write=False)
    return Bags(starts, terms, weights)


def bags_from(terms: Sequence[NDArray[np.integer[Any]]], weights: Floats) -> Bags:
    """A bag for each array of terms."""
    return joined_bags([Bags(np.array([0, len(each)]), each.astype(np.int32), weights) for each in terms])


def terms_in(bags: Bags, bag: float) -> Int32s:
    """The terms of the bag that a row's slot names."""
    return bags.terms[bags.starts[int(bag)] : bags.starts[int(bag) + 1]]


def joined_bags(parts: Sequence[Bags]) -> Bags:
    """The bags of each part in turn. All have the same weights."""
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
    terms = np.concatenate([part.terms for part in parts], dtype=np.int32)
    starts.flags.writeable = terms.flags.writeable = False
    return Bags(starts, terms, parts[0].weights)


def sample_of(
    column: Categories, most_characters: int, longest: int = LONGEST_TEXT
) -> tuple[list[str], Indices]:
    """Some of a column's distinct texts, and how many rows hold each."""
    rows = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
    order = np.random.default_rng(0).permutation(np.flatnonzero(rows))

    def texts() -> Iterator[str]:
        left = most_characters
        for index in order:
            yield (text := _text(column.levels[index])[:longest])
            if (left := left - len(text)) <= 0:
                return

    cells = list(texts())
    return cells, rows[order[: len(cells)]]


@cache
def stands_alone(character: str) -> bool:
    """Whether it belongs to a script that is written without spaces, and so counts as a word."""
    return unicodedata.name(character, "").startswith(_UNSPACED)


def _text(cell: Label | None) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell)[:LONGEST_TEXT]
    return "" if cell is None else spelling(cell)


def _code_points(cells: Sequence[str]) -> Texts:
    characters = np.frombuffer("".join(cells).encode("utf-32-le", "surrogatepass"), np.uint32)
    return Texts(characters, np.array(list(accumulate(map(len, cells))), np.int64))


def _scratch(cells: Sequence[str], slots: int) -> Indices:
    return np.empty(ROOM * (max(map(len, cells), default=0) + 2) + slots // 64, np.int64)


def _empty_table(keys: int) -> Indices:
    return np.full(1 << math.ceil(math.log2(max(2 * keys, 64))), EMPTY, np.int64)


def _look_up(characters: Indices, symbols: NDArray[np.generic]) -> Int32s:
    table = np.full(characters.max() + 1, OTHER, np.int32)
    table[characters] = symbols
    return table


def _alphabet(texts: Texts, rows: Indices) -> tuple[Indices, Indices]:
    """The characters that enough rows hold, in every case and width, and white space; and their symbols."""
    seen = np.flatnonzero(np.bincount(texts.characters))
    spellings = _common_symbols() | {code: _symbol(chr(code)) for code in seen.tolist()}
    characters, symbols = np.array(sorted(spellings.items())).T
    distinct, ranks = np.unique(symbols, return_inverse=True)
    counts, rank_of = np.zeros(len(distinct), np.int64), _look_up(characters, ranks)
    for text, times in zip(np.split(texts.characters, texts.ends[:-1]), rows, strict=False):
        counts[rank_of[text]] += times  # once for each symbol, however often it is repeated
    kept = (counts[ranks] >= LEAST_ROWS) | (symbols == SPACE) | (characters < 128)
    return characters[kept], symbols[kept]


@cache
def _common_symbols() -> dict[int, int]:
    """The symbols of the blocks that hold white space, letters with cases, and full-width forms."""
    return {code: _symbol(chr(code)) for code in (*range(0x2200), 0x3000, *range(0xFF00, 0xFFA0))}


def _symbol(character: str) -> int:
    if character.isspace() or unicodedata.category(character) == "Cc":
        return SPACE
    plain = unicodedata.normalize("NFKC", character).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    folded = (plain if len(plain) == 1 else character).casefold()
    letter = folded[0] if len(folded) == 1 else character.lower()[0]
    joins = unicodedata.category(letter)[0] in "LMN" and not stands_alone(letter)
    return ord(letter) * 5_184_443 % (1 << kernels.SYMBOL_BITS - 1) * 2 + joins
