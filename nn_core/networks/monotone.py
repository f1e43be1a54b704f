"""Monotone networks, whose outputs move only one way with some of their inputs.

Every value in such a network has a direction: it rises with those inputs, falls with them, or is free of
them. A weight between two values that have directions has the sign of their product. A free value may feed
any other, and reads only free ones. ReLU keeps a value's direction; the rising units make convex shapes
and the falling ones concave. All of these steps are monotone in floating point too.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nn_core.kernels.activations import CODES
from nn_core.kernels.layout import NO_BAGS, Bags, Floats, Indices
from nn_core.networks.architecture import Architecture
from nn_core.networks.network import Network

LARGEST_LOGIT = 60.0

_HIDDEN_DIRECTIONS = (1, -1, 0, 0)  # repeated along each hidden layer. Model files rely on it


def made_monotone(shape: Architecture, directions: Sequence[tuple[int, int]]) -> Architecture:
    """The network, with a direction for some of its inputs."""
    *hidden, last = shape.layers
    layers = (*(replace(layer, activation="relu") for layer in hidden), last)
    return replace(shape, layers=layers, directions=tuple(directions))


def bounds_of(network: Network) -> Floats:
    """(2, parameters): the least and the most that each may be. Empty if no input has a direction."""
    shape = network.architecture
    if not shape.directions:
        return np.empty((2, 0), np.float32)
    bounds = np.repeat(np.array([[-np.inf], [np.inf]], np.float32), len(network.parameters), axis=1)

    def limit(start: int, may_be_negative: NDArray[np.bool_], may_be_positive: NDArray[np.bool_]) -> None:
        for side, allowed in zip(bounds, (may_be_negative, may_be_positive), strict=True):
            side[start:][: allowed.size][~allowed.ravel()] = 0

    below, by_input = np.zeros(shape.widths[0], np.int8), dict(shape.directions)
    below[list(by_input)] = list(by_input.values())
    for each in network.layout.embeddings:
        if each["column"] in by_input:  # its bins and its gates keep the number's direction
            below[each["place"] :][: each["width"]] = by_input[each["column"]]
            bounds[0, each["table"] :][: each["rows"] * each["width"]] = 0
    if shape.gated:
        bounds[0, network.offsets["gates"] + np.flatnonzero(below)] = 0
    for number, layer in enumerate(shape.layers, 1):
        outputs = (-1, 1) if layer.activation == "softmax" else (1,)
        pattern = outputs if number == len(shape.layers) else _HIDDEN_DIRECTIONS
        above = np.resize(np.array(pattern, np.int8), layer.size)
        signs, is_free = np.outer(below, above), below[:, None] == 0
        limit(network.offsets[f"weights{number}"], is_free | (signs < 0), is_free | (signs > 0))
        below = above
    return bounds


def keeps_directions(network: Network) -> bool:
    """Whether the last layer's sums really are monotone in the inputs that have directions."""
    if not network.architecture.directions:
        return True
    least, most = bounds_of(network)
    rectified = all(layer.activation == "relu" for layer in network.architecture.layers[:-1])
    return rectified and bool(((least <= network.parameters) & (network.parameters <= most)).all())


def inplace_fit_signs(network: Network) -> None:
    """Give freshly drawn weights the signs that they must have."""
    if not network.architecture.directions:
        return
    may_be_negative, may_be_positive = bounds_of(network) != 0
    signs, is_bounded = (
        may_be_positive.astype(np.float32) - may_be_negative,
        ~(may_be_negative & may_be_positive),
    )
    network.parameters[is_bounded] = (signs * np.abs(network.parameters))[is_bounded]
    for name, weights in network.arrays.items():
        if name.startswith("weights"):
            # Terms of one sign add up, where those of random signs would mostly cancel.
            own = is_bounded[network.offsets[name] :][: weights.size].reshape(weights.shape)
            weights /= np.where(own, np.sqrt(own.sum(axis=0)), 1)


class MonotoneClassifier(Network):
    """A monotone network for two classes, or for yes/no targets.

    It finds probabilities in 64 bits. The kernels' own may fall by a last digit when a logit rises.
    """

    kind: ClassVar[str] = "monotone_classifier"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.layout.layers["activation"][-1] = CODES["linear"]

    def add_answers(
        self,
        out: NDArray[np.float64],
        share: float,
        temperature: float,
        x: Floats,
        rows: Indices,
        bags: Bags = NO_BAGS,
    ) -> bool:
        logits = np.zeros(out.shape)
        finite = self.add_outputs(logits, 1.0, temperature, x, rows, bags)
        against = logits[:, ::-1] - logits if self.gives_probabilities else -logits
        out += share / (1 + np.exp(np.minimum(against, LARGEST_LOGIT)))
        return finite
