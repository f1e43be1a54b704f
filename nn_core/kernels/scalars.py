"""Scalar helpers that vectorise when called in a loop, as the C library's do not."""

import math
from typing import Any, TypeAlias

import numpy as np

from nn_core.kernels.jit import inlined

# A float32. A bare literal beside one would widen the arithmetic to float64, hence the constants.
Real: TypeAlias = Any
Record: TypeAlias = Any  # one element of a structured array

ZERO, HALF, ONE, TWO = map(np.float32, (0, 0.5, 1, 2))

# e^-60 is as good as zero, yet far enough from the denormals, which slow some CPUs a hundredfold.
_EXP_LIMIT = np.float32(60)
_LOG2_E = np.float32(np.log2(np.e))
_LN2_HIGH = np.float32(355 / 512)  # so short that its multiples are exact
_LN2_LOW = np.float32(np.log(2) - 355 / 512)
_C2, _C3, _C4, _C5, _C6, _C7 = (np.float32(1 / math.factorial(n)) for n in range(2, 8))


@inlined
def exp(x: Real) -> Real:
    """e^x = 2^n e^r, with r small enough for a Taylor series to reach float32's precision."""
    x = _EXP_LIMIT if x > _EXP_LIMIT else x
    x = -_EXP_LIMIT if x < -_EXP_LIMIT else x
    n = np.floor(x * _LOG2_E + HALF)
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    square = r * r  # terms in pairs, so that fewer multiplications wait for one another
    series = ONE + r + square * (_C2 + r * _C3 + square * (_C4 + r * _C5 + square * (_C6 + r * _C7)))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@inlined
def bfloat16_pair(low: Real, high: Real) -> Real:
    """The bits of two numbers, each rounded to its upper 16, in one float."""
    low_bits = np.uint32(np.float32(low).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16)
    high_bits = np.uint32(np.float32(high).view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)
    return np.uint32(low_bits | high_bits).view(np.float32)


@inlined
def next_random(state: Record) -> int:
    """63 random bits from SplitMix64 (Steele, Lea and Flood, 2014), whose state is one integer."""
    state.random += np.uint64(0x9E3779B97F4A7C15)
    bits = state.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)))


@inlined
def random_below(state: Record, bound: int) -> int:
    return int((next_random(state) >> 10) * 2.0**-53 * bound)


@inlined
def coin_toss(chance: Real, seed: int, index: int) -> bool:
    """A coin toss hashed from its index, so that many can be tossed at once."""
    bits = np.uint32(np.uint32(seed + index) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA77))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE3D))
    return bool(bits < np.uint32(chance * np.float32(2**32)))
