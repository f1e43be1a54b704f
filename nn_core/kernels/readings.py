"""Reads one number for each column out of encoded rows, and counts those readings in bins."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.bins import BINS, FAR, MISSING
from nn_core.kernels.jit import brief_entry_point, entry_point, inlined
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.simd import count_edges_at_most

# What a reading is: a number in its own unit; a code; the root mean square of several slots;
# or how many common terms a bag holds. It is NaN for a missing value.
NUMBER, CODE, SIZE, TERMS = range(4)


# How to read and count one column.
PROBE = np.dtype(
    [
        ("sort", "i8"),
        ("slot", "i8"),
        ("extent", "i8"),  # a SIZE's slots, a CODE's code for missing, or the first of TERMS that is rare
        ("scaled", "i8"),  # whether the encoder scaled its slots, and wrote -0.0 for a missing value
        ("centre", "f8"),
        ("spread", "f8"),
        ("low", "f8"),  # a reading below this is far out
        ("high", "f8"),
        ("complete", "i8"),  # whether training saw no missing value
        ("first_code", "i8"),  # where a CODE's part of `code_bins` starts
    ]
)

_Doubles = NDArray[np.float64]
_LEAST_ROOM = 1e-8  # keeps a value that the soft clip has saturated finite


@inlined
def _is_marked(value: float) -> bool:
    return value == 0 and math.copysign(1.0, value) < 0


@inlined
def _unclipped(value: Any) -> float:
    z: float = value / math.sqrt(max(1 - value * value * (1 / 9), _LEAST_ROOM))
    return math.nan if _is_marked(value) else z


@inlined
def _reading(x: Floats, row: int, starts: Indices, terms: NDArray[np.int32], probe: Any) -> float:
    """That of anything but a scaled number."""
    value = float(x[row, probe.slot])
    if probe.sort == NUMBER:
        return value
    if probe.sort == CODE:
        return math.nan if value == probe.extent or _is_marked(value) else value
    total = 0.0
    if probe.sort == SIZE:
        for slot in range(probe.slot, probe.slot + probe.extent):
            value = float(x[row, slot])
            if probe.scaled and _is_marked(value):
                return math.nan
            total += value * value
        return math.sqrt(total / probe.extent)
    first, last = starts[int(value)], starts[int(value) + 1]
    for place in range(first, last):
        total += terms[place] < probe.extent
    return total if last > first else math.nan


@brief_entry_point
def read_columns(
    x: Floats, starts: Indices, terms: NDArray[np.int32], probes: NDArray[Any], readings: _Doubles
) -> int:
    """Fill `readings` (rows, columns). Returns how many are far out, or missing where none ever was."""
    for row in range(len(x)):
        for column in range(len(probes)):
            readings[row, column] = x[row, np.uint64(probes[column].slot)]
    for row in range(len(x)):  # in a loop of their own, the roots and quotients vectorise
        for column in range(len(probes)):
            readings[row, column] = _unclipped(np.float32(readings[row, column]))
    unusual = 0
    for row in range(len(x)):
        for column in range(len(probes)):
            probe = probes[column]
            if probe.sort == NUMBER and probe.scaled:
                value = probe.centre + probe.spread * readings[row, column]
            else:
                value = _reading(x, row, starts, terms, probe)
            readings[row, column] = value
            if not probe.low <= value <= probe.high:
                unusual += (
                    value < probe.low or value > probe.high or (math.isnan(value) and probe.complete > 0)
                )
    return unusual


@brief_entry_point
def count_unusual(readings: _Doubles, probes: NDArray[Any], counts: Indices) -> None:
    """Add to `counts` (2, columns) the readings that are far out, and those missing where none ever was."""
    for row in range(len(readings)):
        for column in range(len(probes)):
            probe, value = probes[column], readings[row, column]
            counts[0, column] += (value < probe.low) | (value > probe.high)
            counts[1, column] += math.isnan(value) & (probe.complete > 0)


@entry_point
def count_bins(
    readings: _Doubles,
    probes: NDArray[Any],
    edges: _Doubles,
    code_bins: NDArray[np.uint8],
    places: NDArray[np.uint64],
    counts: Indices,
) -> None:
    """Add readings to `counts` (columns, COUNTS). `edges` (columns, BINS) rise, and end in NaN.

    `places` is room for a row's bins. Finding them all first keeps each search from waiting on a count.
    """
    for row in range(len(readings)):
        for column in range(len(probes)):
            probe, value, place = probes[column], readings[row, column], 0
            if math.isnan(value):
                place = MISSING
            elif probe.sort == CODE:
                place = code_bins[probe.first_code + int(value)]
            else:
                place = count_edges_at_most(edges, column * BINS, value)
                if (value < probe.low) | (value > probe.high):
                    counts[column, FAR] += 1
            places[column] = place
        for column in range(len(probes)):
            counts[column, places[column]] += 1
