"""Quantiles that follow each row's own uncertainty, from small networks that learned a regressor's errors."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Floats
from nn_core.networks.architecture import Architecture
from nn_core.networks.network import Network, read_only

KNOT_GAP = 1e-3  # keeps a row's knots apart, in units of its error's usual size


class ErrorScale(msgspec.Struct, frozen=True):
    """How large errors usually are at each predicted value, and where that value stands among the others."""

    factor: float
    floor: float
    power: float
    centre: float
    width: float

    def sizes(self, predictions: Doubles) -> Doubles:
        return np.asarray(self.factor * (np.abs(predictions) + self.floor) ** self.power)

    def standing(self, predictions: Doubles) -> Doubles:
        """Between -1 and 1."""
        offsets = predictions - self.centre
        return np.asarray(offsets / (self.width + np.abs(offsets)))


class QuantileModel(msgspec.Struct, frozen=True, dict=True):
    """One target's quantiles.

    The networks' mean outputs, sorted, are a row's knots: evenly spaced quantiles of its scaled error.
    Calibration places each level among the knots, and a higher level never has a lower place, so
    quantiles cannot cross.
    """

    scale: ErrorScale
    slots: tuple[int, ...]  # of the encoded row, which the networks read after the prediction's standing
    architecture: Architecture
    weights: tuple[dict[str, np.ndarray], ...]  # each network's
    places: np.ndarray  # of evenly spaced levels from 0 to 1: see `places_of`

    @cached_property
    def networks(self) -> list[Network]:
        return [Network.of(self.architecture, each) for each in self.weights]

    def accepts(self, numbers: int, code_sizes: Sequence[int]) -> bool:
        """Whether it is whole, and can read the encoder's rows. Kernels do not check indices."""
        count = self.architecture.inputs - 1
        read, coded = self.slots[:count], self.slots[count:]
        return (
            len(read) == count
            and all(0 <= slot < numbers for slot in read)
            and all(0 <= slot - numbers < len(code_sizes) for slot in coded)
            and all(
                each.accepts(count + 1, [code_sizes[slot - numbers] for slot in coded])
                for each in self.networks
            )
            and bool(self.weights and self.places.ndim == 1 and self.places.size)
            and self.architecture.outputs > 1
            and min(self.scale.factor, self.scale.floor, self.scale.width) > 0
        )

    def at(self, levels: Sequence[float], predictions: Doubles, x: Floats) -> Doubles:
        """(rows, levels), for one target's predictions and their encoded rows."""
        inputs = inputs_of(self.scale, predictions, x[:, list(self.slots)])
        knots = with_outer_knots(mean_outputs(self.networks, inputs))
        below, fractions = self.segments(levels)
        errors = knots[:, below] + fractions * (knots[:, below + 1] - knots[:, below])
        return np.asarray(predictions[:, None] + self.scale.sizes(predictions)[:, None] * errors)

    def segments(self, levels: Sequence[float]) -> tuple[NDArray[np.int64], Doubles]:
        """For each level, the knot that it is measured from, and how far it lies towards the next."""
        places = np.interp(levels, np.linspace(0, 1, len(self.places)), self.places)
        below = np.clip(np.floor(places), 0, self.architecture.outputs).astype(np.int64)
        return below, places - below


def inputs_of(scale: ErrorScale, predictions: Doubles, x: Floats) -> Floats:
    """What the networks read, given the slots of `x` that are theirs."""
    inputs = np.empty((len(x), 1 + x.shape[1]), np.float32)
    inputs[:, 0], inputs[:, 1:] = scale.standing(predictions), x
    return read_only(inputs)


def mean_outputs(networks: Sequence[Network], inputs: Floats) -> Doubles:
    outputs, rows = np.zeros((len(inputs), networks[0].architecture.outputs)), np.arange(len(inputs))
    for network in networks:
        network.add_answers(outputs, 1 / len(networks), 1.0, inputs, rows)
    return outputs


def with_outer_knots(outputs: Doubles) -> Doubles:
    """The outputs in rising order, between two more knots that lie as far out again as they span."""
    knots = np.sort(outputs, axis=1) + KNOT_GAP * np.arange(outputs.shape[1])
    first, last = knots[:, :1], knots[:, -1:]
    return np.hstack([first - (last - first), knots, last + (last - first)])


def places_of(errors: Doubles, knots: Doubles) -> Doubles:
    """Where each row's error lies among its knots: 2.5 is halfway from the third to the fourth."""
    below = np.clip((knots <= errors[:, None]).sum(axis=1) - 1, 0, knots.shape[1] - 2)
    low, high = (knots[np.arange(len(knots)), below + step] for step in (0, 1))
    return np.asarray(below + (errors - low) / (high - low))
