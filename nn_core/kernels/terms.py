"""Cutting texts into terms: words, pairs of words, and runs of three and four characters.

A term is known by its key, a hash of its characters. Model files store keys, and `export/text.py` computes
them again in ONNX, so the method must never change. Its sums stay far inside 64 bits, as ONNX needs.

An alphabet gives each code point a symbol. Odd symbols are letters and digits, which join into words.
Each even one but SPACE is a word by itself: a mark, or a character of a script written without spaces.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.jit import entry_point, inlined, kernel
from nn_core.kernels.layout import Indices
from nn_core.kernels.simd import prefetch

Int32s: TypeAlias = NDArray[np.int32]

SPACE, OTHER = 0x5A5A5A, 0x3C3C3C  # the symbols of white space, and of whatever the alphabet lacks
SYMBOL_BITS, KEY_BITS, INDEX_BITS = 24, 43, 20
LONGEST_TEXT = 10_000  # characters that are read
LONGEST_WORD = 24  # characters that tell one word from another
RUNS = (3, 4)
# A key is the sum of its symbols, each times the factor of its place. Each sort of term has its own.
_FACTORS = np.array([pow(48_271, power, 1_048_573) for power in range(2, LONGEST_WORD + 11)])
WORD_FACTORS, RUN_FACTORS = _FACTORS[:LONGEST_WORD].copy(), _FACTORS[LONGEST_WORD:-1].reshape(2, 4).copy()
PAIR_FACTOR, PAIR_MODULUS = int(_FACTORS[-1]), 2**31 - 1

WORD, PAIR, RUN = range(3)  # a key's remainder by SORTS
SORTS = 4
KEY_MODULUS = (1 << KEY_BITS) // SORTS
EMPTY = -1  # a free slot of a hash table
ROOM = 5  # integers of scratch space for each character: its symbol, and the most keys that it can add


class Texts(NamedTuple):
    characters: NDArray[np.uint32]  # the code points of all, end to end
    ends: Indices


@inlined
def _key(total: int, sort: int) -> int:
    return total % KEY_MODULUS * SORTS + sort


@kernel
def _write_keys(characters: NDArray[np.uint32], alphabet: Int32s, scratch: Indices) -> int:
    """Write a text's keys at the start of `scratch`, and return how many there are."""
    symbols = scratch[(ROOM - 1) * (len(characters) + 2) :]
    symbols[0], length = SPACE, 1
    for character in characters:
        symbols[length] = alphabet[character] if character < len(alphabet) else OTHER
        length += symbols[length] != SPACE or symbols[length - 1] != SPACE
    symbols[length] = SPACE
    length += symbols[length - 1] != SPACE

    count, total, place, previous = 0, 0, 0, 0
    for i in range(1, length - 1):
        if symbols[i] == SPACE:
            continue
        total += symbols[i] * WORD_FACTORS[place] if place < LONGEST_WORD else 0
        place += 1
        if not symbols[i] & symbols[i + 1] & 1:  # the word ends. The first is paired with the text's start
            scratch[count] = _key(total, WORD)
            scratch[count + 1] = _key(previous % PAIR_MODULUS * PAIR_FACTOR + total, PAIR)
            count, previous, total, place = count + 2, total, 0, 0
    for index, run in enumerate(RUNS):
        for i in range(length - run + 1):
            total = 0
            for place in range(run):
                total += symbols[i + place] * RUN_FACTORS[index, place]
            scratch[count] = _key(total, RUN)
            count += (symbols[i + 1] != SPACE) & (symbols[i + run - 2] != SPACE)  # spaces only at its ends
    return count


@inlined
def _first_slot(table: Indices, key: int) -> int:
    return int(np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(36)) & (len(table) - 1))


@inlined
def _slot_of(table: Indices, key: int) -> int:
    """Where a key is, or would go. A slot holds a key above an index, and there are 2^n slots."""
    mask, place = len(table) - 1, _first_slot(table, key)
    while table[place] != EMPTY and table[place] >> INDEX_BITS != key:
        place = (place + 1) & mask
    return int(place)


@entry_point
def count_terms(
    texts: Texts, rows: Indices, alphabet: Int32s, scratch: Indices, table: Indices, tallies: Int32s
) -> None:
    """Put the texts' keys in `table`, until it is three quarters full. Text i stands for rows[i] rows.

    `tallies` is (slots, 3): the rows and the texts that hold a slot's term, and the last such text + 1.
    """
    start, free = 0, len(table) * 3 // 4
    for text, end in enumerate(texts.ends):
        for i in range(_write_keys(texts.characters[start:end], alphabet, scratch)):
            place = _slot_of(table, scratch[i])
            if table[place] == EMPTY and free:
                table[place], free = scratch[i] << INDEX_BITS, free - 1
            if table[place] != EMPTY and tallies[place, 2] != text + 1:
                tallies[place, 0] += rows[text]
                tallies[place, 1] += 1
                tallies[place, 2] = text + 1
        start = end


@entry_point
def index_terms(keys: Indices, table: Indices) -> None:
    """Fill an empty hash table with each key and its index."""
    for index, key in enumerate(keys):
        table[_slot_of(table, key)] = key << INDEX_BITS | index


@entry_point
def find_terms(
    texts: Texts,
    alphabet: Int32s,
    scratch: Indices,
    table: Indices,
    first: int,
    terms: Int32s,
    starts: Indices,
) -> None:
    """Append each text's known terms to `terms`, once each, as `first` + their indices.

    Text i's go from starts[i], of which the first is given, to starts[i + 1]. `scratch` ends with a
    bit for each slot of the table.
    """
    start, filled, seen = 0, starts[0], scratch[len(scratch) - len(table) // 64 :]
    for i in range(len(seen)):
        seen[i] = 0
    for text, end in enumerate(texts.ends):
        count = _write_keys(texts.characters[start:end], alphabet, scratch)
        for i in range(count):
            prefetch(table, _first_slot(table, scratch[i]))
        for i in range(count):
            entry = table[_slot_of(table, scratch[i])]
            index = entry & ((1 << INDEX_BITS) - 1)
            if entry != EMPTY and not seen[index >> 6] >> (index & 63) & 1:
                seen[index >> 6] |= 1 << (index & 63)
                terms[filled], filled = first + index, filled + 1
        for i in range(starts[text], filled):
            seen[(terms[i] - first) >> 6] = 0
        start, starts[text + 1] = end, filled
