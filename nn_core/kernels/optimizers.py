"""Turning a gradient into a step: penalties, the rate's schedule and the update rules."""

import math

import numpy as np

from nn_core.kernels.jit import inlined, kernel
from nn_core.kernels.run import Run
from nn_core.kernels.scalars import ONE, ZERO, Real, Record
from nn_core.kernels.simd import Pointer, at

OPTIMIZERS = ("adamw", "sgd")
ADAMW, SGD = range(len(OPTIMIZERS))
SCHEDULES = ("constant", "cosine", "linear", "exponential")
CONSTANT, COSINE, LINEAR, EXPONENTIAL = range(len(SCHEDULES))

_EPSILON = np.float32(1e-8)
# A moment that decays for ever would reach the denormals.
_NEGLIGIBLE = np.float32(1e-30)


@inlined
def begin_step(run: Run) -> None:
    """Work out what the updates of all parameters have in common."""
    rules, state, current = run.rules[0], run.state[0], run.current[0]
    current.factor = ONE
    if rules.schedule != CONSTANT or rules.warmup > ZERO:
        done = max((state.rows + current.batch / 2) / rules.row_limit, state.time_fraction)
        current.factor = _rate_factor(rules.schedule, rules.warmup, done)
    # Adam's moments start at zero; `mass` is the weight that real gradients have in them so far.
    state.first_mass += (1 - state.first_mass) * (1 - rules.momentum)
    state.second_mass += (1 - state.second_mass) * (1 - rules.beta2)
    if len(run.average):  # early on it forgets quickly, so that the random start does not linger in it
        current.average_rate = min(max(rules.averaging, 8 * current.batch / (state.rows + current.batch)), 1)


@inlined
def _rate_factor(schedule: int, warmup: float, done: float) -> float:
    """The share of the full rate to use once `done` of the run, from 0 to 1, is over."""
    if done < warmup:
        return done / warmup
    if schedule == CONSTANT:
        return 1.0
    done = (done - warmup) / (1 - warmup)
    if schedule == COSINE:
        return (1 + math.cos(math.pi * done)) / 2
    return 1 - done if schedule == LINEAR else math.pow(0.01, done)


@inlined
def penalise(run: Run, group: Record, start: int, size: int, g: Pointer) -> None:
    """Add the gradient of l1 |w| + l2 w^2 / 2, for `size` of a group's parameters from `start` on."""
    w, l1, l2 = at(run.parameters, start), group.l1, group.l2
    if l1 > ZERO or l2 > ZERO:
        for i in range(size):
            g[i] += l2 * w[i] + (l1 if w[i] > ZERO else -l1 if w[i] < ZERO else ZERO)


@inlined
def descend(run: Run, group: Record, start: int, size: int, g: Pointer, scale: Real) -> None:
    """Move `size` of a group's parameters, from `start` on, down the gradient `scale` * g."""
    rules, state, current = run.rules[0], run.state[0], run.current[0]
    w, m, v = at(run.parameters, start), at(run.first_moments, start), at(run.second_moments, start)
    rate, beta1, beta2 = group.rate * current.factor, rules.momentum, rules.beta2
    kept = ONE - rate * group.decay
    if rules.optimizer == ADAMW:  # Kingma and Ba, 2015, with the decay of Loshchilov and Hutter, 2019
        root = np.sqrt(np.float32(state.second_mass))
        step, epsilon = rate * root / np.float32(state.first_mass), _EPSILON * root
        for i in range(size):
            slope = scale * g[i]
            first = _flushed(beta1 * m[i] + (ONE - beta1) * slope)
            second = beta2 * v[i] + (ONE - beta2) * (slope * slope + _NEGLIGIBLE)
            m[i], v[i] = first, second
            w[i] = _flushed(kept * w[i] - step * first / (np.sqrt(second) + epsilon))
    elif beta1 > ZERO:  # Polyak, 1964
        for i in range(size):
            m[i] = velocity = _flushed(beta1 * m[i] + scale * g[i])
            w[i] = kept * w[i] - rate * velocity
    else:
        for i in range(size):
            w[i] = kept * w[i] - rate * scale * g[i]
    if len(run.bounds):
        _clip(w, at(run.bounds, start), at(run.bounds, len(run.parameters) + start), size)
    if len(run.average):
        average, average_rate = at(run.average, start), current.average_rate
        for i in range(size):
            average[i] += average_rate * (w[i] - average[i])


@kernel
def _clip(w: Pointer, least: Pointer, most: Pointer, size: int) -> None:
    """Not inlined: that would slow the steps of small networks that have no bounds."""
    for i in range(size):
        w[i] = min(max(w[i], least[i]), most[i])


@inlined
def _flushed(value: Real) -> Real:
    return ZERO if abs(value) < _NEGLIGIBLE else value
