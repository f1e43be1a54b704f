"""Losses, each beside its derivative, and the tests of whether a row's answer is correct."""

import numpy as np

from nn_core.kernels.activations import SOFTMAX, activate_backward
from nn_core.kernels.jit import inlined
from nn_core.kernels.scalars import HALF, ONE, ZERO, Real
from nn_core.kernels.simd import Pointer

LOSSES = ("squared_error", "cross_entropy", "huber")
SQUARED_ERROR, CROSS_ENTROPY, HUBER = range(len(LOSSES))


@inlined
def row_loss(
    loss: int, delta: Real, activation: int, outputs: Pointer, slopes: Pointer, errors: Pointer, width: int
) -> Real:
    """One row's loss. `errors` arrives holding the targets, and leaves as the gradient by sums."""
    total = ZERO
    if loss != CROSS_ENTROPY:
        # Huber's loss with no bound is half the squared error.
        bound = delta if loss == HUBER else np.float32(np.inf)
        for i in range(width):
            miss = outputs[i] - errors[i]
            errors[i] = min(max(miss, -bound), bound)
            total += errors[i] * (miss - HALF * errors[i])
        activate_backward(activation, errors, outputs, slopes, 1, width)
    elif activation == SOFTMAX:
        mass, hit, classes = ZERO, ZERO, 0
        for i in range(width):  # with no branch on which class it is, as the CPU could not guess that
            mass += errors[i]
            hit += errors[i] * outputs[i]
            classes += errors[i] != ZERO
        if classes == 1:
            total = -mass * np.log(hit / mass)
        else:
            for i in range(width):
                total -= errors[i] * np.log(outputs[i])
        for i in range(width):
            errors[i] = mass * outputs[i] - errors[i]
    else:  # sigmoids, where slope / output is 1 - output without the rounding
        for i in range(width):
            total -= errors[i] * np.log(outputs[i]) + (ONE - errors[i]) * np.log(slopes[i] / outputs[i])
            errors[i] = outputs[i] - errors[i]
    return total


@inlined
def picks_class(outputs: Pointer, width: int, wanted: int) -> bool:
    """Whether the largest output, ties going to the lowest index, is the wanted one and above zero."""
    score, beaten = outputs[wanted], False
    for i in range(width):
        beaten |= (outputs[i] > score) | ((outputs[i] == score) & (i < wanted))
    return bool(score > ZERO) and not beaten


@inlined
def matches_bits(outputs: Pointer, width: int, targets: Pointer) -> bool:
    """Whether every output is on the same side of 1/2 as its target."""
    right = True
    for i in range(width):
        right &= (outputs[i] >= HALF) == (targets[i] >= HALF)
    return right
