"""Activations, each beside its derivative. To add one, write its function and list it in the table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nn_core.kernels.jit import inlined, kernel
from nn_core.kernels.matmul import dot
from nn_core.kernels.scalars import ONE, TWO, ZERO, Real, exp
from nn_core.kernels.simd import Pointer, at

_LEAK = np.float32(0.01)


def _linear(z: Real) -> tuple[Real, Real]:
    return z, ONE


def _relu(z: Real) -> tuple[Real, Real]:
    # Without abs, LLVM would skip the unchanged values with a masked store, which is slow on AMD's AVX2.
    return (ZERO, ZERO) if z <= ZERO else (abs(z), ONE)


def _leaky_relu(z: Real) -> tuple[Real, Real]:
    slope = _LEAK if z <= ZERO else ONE
    return slope * z, slope


def _sigmoid(z: Real) -> tuple[Real, Real]:
    odds = exp(-z)
    value = ONE / (ONE + odds)
    return value, odds * value * value  # value * (1 - value), without the cancellation


def _tanh(z: Real) -> tuple[Real, Real]:
    value = ONE - TWO / (exp(TWO * z) + ONE)
    return value, ONE - value * value


def _silu(z: Real) -> tuple[Real, Real]:
    gate = ONE / (ONE + exp(-z))
    value = z * gate
    return value, gate + value * (ONE - gate)


def _step(z: Real) -> tuple[Real, Real]:
    # With a slope of 1, descending the squared error is the perceptron rule.
    return (ONE if z >= ZERO else ZERO), ONE


def _exponential(z: Real) -> tuple[Real, Real]:
    return exp(z), ONE


class Activation(NamedTuple):
    value_and_slope: Callable[[Real], tuple[Real, Real]]
    rectifier: bool = False  # zeroes about half of its inputs, so wants He's initial weights


ACTIVATIONS = {
    "relu": Activation(_relu, rectifier=True),
    "silu": Activation(_silu, rectifier=True),
    "leaky_relu": Activation(_leaky_relu, rectifier=True),
    "linear": Activation(_linear),
    "softmax": Activation(_exponential),  # `activate` normalises each row
    "tanh": Activation(_tanh),
    "sigmoid": Activation(_sigmoid),
    "step": Activation(_step),
}
CODES = {name: code for code, name in enumerate(ACTIVATIONS)}
SOFTMAX = CODES["softmax"]

_Elementwise = Callable[[int, Pointer, Pointer, int], None]


def _dispatcher(names: list[str]) -> _Elementwise:
    """Chain one loop per activation: a choice made inside a loop would stop it vectorising."""
    code, function = CODES[names[0]], inlined(ACTIVATIONS[names[0]].value_and_slope)
    others = _dispatcher(names[1:]) if names[1:] else _no_activation

    def apply(activation: int, values: Pointer, slopes: Pointer, count: int) -> None:
        if activation == code:
            for i in range(count):
                values[i], slopes[i] = function(values[i])
        else:
            others(activation, values, slopes, count)

    apply.__qualname__ = f"apply_{names[0]}"  # compiled symbols need distinct names
    return inlined(apply)


@inlined
def _no_activation(activation: int, values: Pointer, slopes: Pointer, count: int) -> None:
    return  # the end of the chain


_apply_elementwise = _dispatcher(list(ACTIVATIONS))


@kernel
def activate(activation: int, values: Pointer, slopes: Pointer, rows: int, width: int) -> None:
    """Turn sums (rows, width) into outputs in place, noting each slope for the backward pass."""
    if activation == SOFTMAX:
        for row in range(rows):
            sums = at(values, row * width)
            largest = sums[0]
            for i in range(1, width):
                largest = sums[i] if sums[i] > largest else largest
            for i in range(width):
                sums[i] -= largest
    _apply_elementwise(activation, values, slopes, rows * width)
    if activation == SOFTMAX:
        for row in range(rows):
            powers = at(values, row * width)
            total = ZERO
            for i in range(width):
                total += powers[i]
            share = ONE / total
            for i in range(width):
                powers[i] *= share


@inlined
def activate_backward(
    activation: int, errors: Pointer, outputs: Pointer, slopes: Pointer, rows: int, width: int
) -> None:
    """Turn the loss's gradient by outputs (rows, width) into its gradient by sums, in place."""
    if activation != SOFTMAX:
        for i in range(rows * width):
            errors[i] *= slopes[i]
        return
    for row in range(rows):  # the whole Jacobian: diag(p) - p p^T
        error, p = at(errors, row * width), at(outputs, row * width)
        shared = dot(error, p, width)
        for i in range(width):
            error[i] = p[i] * (error[i] - shared)
