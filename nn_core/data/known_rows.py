"""Recognising the rows that a model was trained on, without keeping them."""

import math
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.hashing import Hashes

# Of rows that were never seen, about this share is recognised all the same. It is high on purpose, so that
# a match proves nothing about any one row.
FALSE_MATCHES = 0.1

_BITS_PER_ROW = 4.8  # with three probes, (1 - exp(-3 / 4.8)) ** 3 is a tenth
_MOST_ROWS = 500_000
_PROBES = np.array([0x9E37_79B9_7F4A_7C15, 0xC2B2_AE3D_27D4_EB4F, 0x1656_67B1_9E37_79F9], np.uint64)
_ALL = 1 << 16


class KnownRows(msgspec.Struct, frozen=True):
    """A Bloom filter (Bloom, 1970) of the hashes of rows' inputs. Model files store it.

    Of a large table it covers only a share of all possible rows, chosen by their hashes.
    """

    columns: tuple[str, ...]  # that are hashed
    bits: bytes
    covered: int = _ALL  # a row is covered if its hash's lowest 16 bits are less than this

    def __post_init__(self) -> None:
        if not self.bits:
            raise ValueError("the filter of training rows is empty")

    @classmethod
    def of(cls, columns: tuple[str, ...], hashes: Hashes) -> Self:
        distinct = np.unique(hashes)
        covered = min(_ALL, max(1, _ALL * _MOST_ROWS // len(distinct)))
        size = max(1, round(np.count_nonzero(distinct % _ALL < covered) * _BITS_PER_ROW / 8))
        return cls(columns, bytes(size), covered).adding(distinct)

    def adding(self, hashes: Hashes) -> Self:
        """The filter with more rows. It does not grow, so more of the other rows match too."""
        flags, hashes = (
            np.unpackbits(np.frombuffer(self.bits, np.uint8)),
            hashes[hashes % _ALL < self.covered],
        )
        for probe in _PROBES:
            flags[_positions(hashes, probe, len(flags))] = 1
        return msgspec.structs.replace(self, bits=np.packbits(flags).tobytes())

    def sort(self, hashes: Hashes) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which rows were probably among the training rows, and which certainly were not."""
        flags = np.unpackbits(np.frombuffer(self.bits, np.uint8)).view(bool)
        covered = hashes % _ALL < self.covered
        matches = covered.copy()
        for probe in _PROBES:
            matches &= flags[_positions(hashes, probe, len(flags))]
        return matches, covered & ~matches


def share_known(matches: int, new: int) -> float:
    """The share of some rows that truly were training rows. It is 0 if false matches may explain them all."""
    rows = matches + new
    excess = matches - FALSE_MATCHES * rows
    noise = 3 * math.sqrt(rows * FALSE_MATCHES) + 0.2 * FALSE_MATCHES * rows  # a filter's own rate varies too
    return excess / (1 - FALSE_MATCHES) / rows if excess > noise else 0.0


def _positions(hashes: Hashes, probe: np.uint64, size: int) -> Hashes:
    return ((hashes * probe) >> np.uint64(32)) % np.uint64(size)
