"""A 64-bit hash of each row's cells, by which copies of a row are recognised.

Versions store these hashes, so the method must never change.
"""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import EXACT, Categories, Column, Label, Table, row_count
from nn_core.data.vocabulary import spelling

Hashes = NDArray[np.uint64]

_MISSING = np.uint64(0x7FF8_0000_0000_0000)
_BOOLEANS = {"false": 0.0, "true": 1.0}


def row_hashes(table: Table) -> Hashes:
    """Equal for rows whose columns have the same names and values, in any order, dtype or spelling.

    3, 3.0 and "3" are one value, as are True, 1 and "true", and "Red" and " red". Fractions are compared
    as 32-bit floats, and times to the microsecond.
    """
    total = np.zeros(row_count(table), np.uint64)
    for name, column in table.items():
        parts = column.T if isinstance(column, np.ndarray) and column.ndim == 2 else [column]
        for position, part in enumerate(parts):
            total += _mixed(_cell_bits(part) ^ _text_bits(f"{position}:{name}"))
    return total


def _cell_bits(column: Column) -> Hashes:
    if isinstance(column, Categories):
        return np.append(_level_bits(list(column.levels)), _MISSING)[column.codes]
    if column.dtype.kind in "Mm":
        microseconds = column.astype(f"{column.dtype.kind}8[us]").view(np.uint64)
        return np.where(np.isnat(column), _MISSING, microseconds)
    return _number_bits(column.astype(np.float64))


def _number_bits(values: NDArray[np.float64]) -> Hashes:
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
        # Whole numbers may be ids or timestamps, of which every digit counts.
        exact = (values == np.floor(values)) | (rounded == 0) | (np.abs(rounded) >= 2**23)
        canonical = np.where(exact, values, rounded) + 0.0  # -0.0 + 0.0 is 0.0
    return np.where(np.isnan(values), _MISSING, canonical.view(np.uint64))


def _level_bits(levels: list[Label]) -> Hashes:
    texts = [spelling(level).casefold() for level in levels]
    numbers = [_number_in(text) for text in texts]
    bits = _number_bits(np.array(numbers, np.float64))
    for index, (text, number) in enumerate(zip(texts, numbers, strict=True)):
        if text and number is None:
            bits[index] = _text_bits(text)
    return bits


def _number_in(text: str) -> float | None:
    """The number that a level spells, if it would be written just so: "03" stays text."""
    if text[:1] not in "-0123456789":  # which spares most texts an exception
        return _BOOLEANS.get(text)
    try:
        number = float(text)
    except ValueError:
        return None
    return number if abs(number) < EXACT and spelling(number) == text else None


def _text_bits(text: str) -> np.uint64:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def _mixed(bits: Hashes) -> Hashes:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014): each bit affects all the others."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58_476D_1CE4_E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D0_49BB_1331_11EB)
    return bits ^ (bits >> np.uint64(31))
