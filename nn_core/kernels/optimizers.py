"""Turning a gradient into a step: penalties, clipping, the rate's schedule and the update rules."""

import math

import numpy as np

from nn_core.kernels.jit import inlined
from nn_core.kernels.layout import Records, record_type
from nn_core.kernels.matmul import dot
from nn_core.kernels.scalars import ONE, ZERO, Real, Record
from nn_core.kernels.simd import Pointer, at

OPTIMIZERS = ("adamw", "sgd")
ADAMW, SGD = range(len(OPTIMIZERS))
SCHEDULES = ("constant", "cosine", "linear", "exponential")
CONSTANT, COSINE, LINEAR, EXPONENTIAL = range(len(SCHEDULES))

# A run of parameters that share their rate, their decoupled decay and their penalties.
GROUP = record_type("start size", "rate decay l1 l2")

_EPSILON = np.float32(1e-8)
# A moment that decays for ever would reach the denormals.
_NEGLIGIBLE = np.float32(1e-30)


@inlined
def rate_factor(schedule: int, warmup: float, done: float) -> float:
    """The share of the full rate to use once `done` of the run, from 0 to 1, is over."""
    if done < warmup:
        return done / warmup
    done = (done - warmup) / (1 - warmup)
    if schedule == COSINE:
        return (1 + math.cos(math.pi * done)) / 2
    if schedule == LINEAR:
        return 1 - done
    return math.pow(0.01, done) if schedule == EXPONENTIAL else 1.0


@inlined
def regularise(groups: Records, parameters: Pointer, gradient: Pointer, size: int, clip: Real) -> None:
    """Add the gradient of l1 |w| + l2 w^2 / 2, then shorten the whole gradient to `clip`."""
    for group in groups:
        l1, l2 = group.l1, group.l2
        if l1 > ZERO or l2 > ZERO:
            w, g = at(parameters, group.start), at(gradient, group.start)
            for i in range(group.size):
                g[i] += l2 * w[i] + (l1 if w[i] > ZERO else -l1 if w[i] < ZERO else ZERO)
    if clip > ZERO:
        length = np.sqrt(dot(gradient, gradient, size))
        if length > clip:
            for i in range(size):
                gradient[i] *= clip / length


@inlined
def _flushed(value: Real) -> Real:
    return ZERO if abs(value) < _NEGLIGIBLE else value


@inlined
def sgd(w: Pointer, g: Pointer, velocity: Pointer, group: Record, factor: Real, momentum: Real) -> None:
    """Gradient descent with Polyak's (1964) momentum."""
    rate = group.rate * factor
    kept = ONE - rate * group.decay
    for i in range(group.size):
        velocity[i] = _flushed(momentum * velocity[i] + g[i])
        w[i] = kept * w[i] - rate * velocity[i]


@inlined
def adamw(
    w: Pointer, g: Pointer, m: Pointer, v: Pointer, group: Record, factor: Real, rules: Record, state: Record
) -> None:
    """Adam (Kingma and Ba, 2015) with decoupled weight decay (Loshchilov and Hutter, 2019)."""
    beta1, beta2, rate = rules.momentum, rules.beta2, group.rate * factor
    kept = ONE - rate * group.decay
    # Both moments start at zero; `mass` is the weight that real gradients have in them so far.
    root = np.float32(math.sqrt(state.second_mass))
    step, epsilon = rate * root / np.float32(state.first_mass), _EPSILON * root
    for i in range(group.size):
        first = _flushed(beta1 * m[i] + (ONE - beta1) * g[i])
        second = beta2 * v[i] + (ONE - beta2) * (g[i] * g[i] + _NEGLIGIBLE)
        m[i], v[i] = first, second
        w[i] = _flushed(kept * w[i] - step * first / (np.sqrt(second) + epsilon))
