"""Losses, each beside its derivative, and the tests of whether a row's answer is correct."""

import numpy as np

from nn_core.kernels.activations import SOFTMAX, activate_backward
from nn_core.kernels.jit import inlined
from nn_core.kernels.scalars import HALF, ONE, TWO, ZERO, Real, exp
from nn_core.kernels.simd import Pointer

# The last three are for a linear last layer.
LOSSES = ("squared_error", "cross_entropy", "huber", "poisson", "tweedie", "pinball")
SQUARED_ERROR, CROSS_ENTROPY, HUBER, POISSON, TWEEDIE, PINBALL = range(len(LOSSES))

_LOG_LIMIT = np.float32(20)  # keeps the square of a gradient within 32 bits


@inlined
def row_loss(
    loss: int, delta: Real, activation: int, outputs: Pointer, slopes: Pointer, errors: Pointer, width: int
) -> Real:
    """One row's loss. `errors` arrives holding the targets, and leaves as the gradient by sums."""
    total = ZERO
    if loss >= POISSON:
        for i in range(width):
            if loss == POISSON:
                value, errors[i] = _poisson(outputs[i], errors[i])
            elif loss == TWEEDIE:
                value, errors[i] = _tweedie(outputs[i], errors[i])
            else:
                value, errors[i] = _pinball(outputs[i], errors[i], np.float32((i + 0.5) / width))
            total += value
    elif loss != CROSS_ENTROPY:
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
def _poisson(log_mean: Real, target: Real) -> tuple[Real, Real]:
    """Half the Poisson deviance, and its slope."""
    miss = exp(min(log_mean, _LOG_LIMIT)) - target
    return (miss + target * (np.log(target) - log_mean) if target > ZERO else miss), miss


@inlined
def _tweedie(log_mean: Real, target: Real) -> tuple[Real, Real]:
    """Half the Tweedie deviance for a variance of mean^1.5, and its slope."""
    root = exp(HALF * min(max(log_mean, -_LOG_LIMIT), _LOG_LIMIT))
    gap = root - np.sqrt(target)
    return TWO * gap * gap / root, root - target / root


@inlined
def _pinball(output: Real, target: Real, level: Real) -> tuple[Real, Real]:
    """The loss that is least at the `level` quantile (Koenker and Bassett, 1978), and its slope."""
    slope = ONE - level if output > target else -level
    return slope * (output - target), slope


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
